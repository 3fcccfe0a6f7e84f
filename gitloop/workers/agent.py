"""A worker that is a coding agent."""

import math
import time
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks.run import log
from gitloop.errors import listing
from gitloop.git import snapshot
from gitloop.git.repo import Repo
from gitloop.receipts.record import Usage
from gitloop.workers import briefing, results, roster
from gitloop.workers.agents import ADAPTERS
from gitloop.workers.agents.base import Call
from gitloop.workers.limits import Sample, Watcher
from gitloop.workers.order import Launcher, Order, Report
from gitloop.workers.stream import Stream
from gitloop.workers.tally import Conversation, Tally

MOST_RESTARTS = 2


def run(launcher: Launcher) -> Report:
    order = launcher.order
    duration = restarts = 0
    conversation = order.conversation
    usage = None
    recap = ""
    while True:
        stream, logged = _start(launcher, conversation, usage, recap, duration)
        code, reason = _failure(order, stream, logged)
        usage = stream.usage
        duration += logged.exit.duration_ms
        # A conversation may have expired, or be too long in a way that the agent doesn't name.
        is_lost = conversation and code == "worker-failed" and not stream.tally.tools
        # One that fell silent may have finished or not. Another conversation can tell, and do the rest.
        is_cut_short = code == "context-full" or (code == "no-result" and _fell_silent(stream))
        if not is_lost and (not is_cut_short or restarts == MOST_RESTARTS):
            break
        key = order.limits.after(usage).used_up()
        if key:
            code, reason = "over-budget", f"its budget.{key} is used up, so it can't start afresh"
            break
        if is_lost:
            why = "its conversation could not be resumed"
        else:
            restarts += 1
            why = f"{'its context is full' if code == 'context-full' else 'it gave no answer'} (restart {restarts})"
        progress.warn(f"it starts afresh: {why}")
        conversation = None
        recap = _recap(launcher.repo, order)
    tally = stream.tally
    if tally.mismatch and code != "model-mismatch":
        progress.warn(launcher.stored(f"it asked for {tally.resolved} and was served {tally.served}"))
    served = tally.served and launcher.stored(tally.served)
    return Report(
        code=code,
        reason=launcher.stored(reason)[:1500],
        tail=launcher.stored(logged.tail),
        duration_ms=duration,
        worker=replace(order.terms.for_receipt(usage), model_served=served, restarts=restarts),
        result=results.from_message(tally.message, launcher.stored),
        message=launcher.stored(tally.message) or None,
        may_retry=code in ("rate-limited", "server-error"),
        retry_at=tally.trouble.until if tally.trouble and code == "rate-limited" else None,
        conversation=None if code == "context-full" else tally.conversation or conversation,
        limit=stream.limit,
        denied=tuple(launcher.stored(each.path) for each in tally.denied),
    )


def _recap(repo: Repo, order: Order) -> str:
    tree = snapshot.working_trees(order.worktree, order.worktree.git, repo.tree(order.base))[1]
    so_far = briefing.diff(repo, order.base, tree, 32 << 10)
    if not so_far:
        return ""
    return f"\n## The work so far\n\nAn earlier conversation left this in the worktree:\n{so_far}\n"


def _start(
    launcher: Launcher, conversation: Conversation | None, earlier: Usage | None, recap: str, elapsed_ms: int
) -> tuple[Stream, log.Logged]:
    order = launcher.order
    worker, limits = order.terms.worker, order.limits
    with TemporaryDirectory(prefix="gitloop-agent-") as folder:
        prompt = Path(folder, "prompt")
        errors = Path(folder, "stderr")
        prompt.write_bytes(order.brief.read_bytes() + recap.encode(errors="replace"))
        call = Call(
            roster.program(worker),
            worker.args,
            worker.model,
            worker.effort,
            conversation.id if conversation else None,
            order.read_only,
            list(dict.fromkeys([*order.commands, *worker.allow])),
            limits.after(earlier).left.get("cost"),
            launcher.root,
            Path(mkdtemp(dir=launcher.scratch)),
            launcher.env,
        )
        adapter = ADAPTERS[worker.agent or ""](call)
        tally = Tally(worker.model, conversation)
        stream = Stream(adapter, tally, limits, earlier, launcher.stored, strict=worker.mismatch == "fail")

        def report(sample: Sample) -> None:
            model = tally.served or worker.model
            order.on_sample(replace(sample, usage=stream.usage, model=model, conversation=tally.conversation))

        def monitor(pid: int, silent: float) -> str:
            return stream.watch(pid, "timeout" if time.monotonic() > deadline else watcher(pid, silent))

        deadline = time.monotonic() + limits.seconds - elapsed_ms / 1000
        watcher = Watcher(limits, order.worktree, report)
        job = launcher.job(adapter.command(), adapter.environment(), math.inf, prompt, errors)
        try:
            logged = launcher.run(job, monitor, stream.feed)
            stream.feed(b"\n")
            stream.take(lambda: adapter.exited(logged.exit.status or 0))
        finally:
            report(Sample(0, 0, []))
    return stream, logged


def _fell_silent(stream: Stream) -> bool:
    tally = stream.tally
    if tally.trouble:
        return tally.trouble.cause == "no-result"
    return tally.done and tally.owes_an_answer and not stream.adapter.tells_why_it_ended


def _failure(order: Order, stream: Stream, logged: log.Logged) -> tuple[str | None, str]:
    worker, tally, exit = order.terms.worker, stream.tally, logged.exit
    if stream.stop:
        code, reason = stream.stop
        if code == "auth-failed":
            how = f"`{stream.adapter.log_in}`" if stream.adapter.log_in else "its own program"
            return code, f"{worker.agent} could not authenticate. Sign in with {how}, or set its API key ({reason})"
        if code == "context-full":
            return code, f"its context is full: {reason}"
        return code, reason
    if tally.trouble:
        minutes = math.ceil(((tally.trouble.until or 0) - time.time()) / 60)
        waiting = f" (the limit ends in {minutes} min)" if minutes > 0 else ""
        return tally.trouble.cause, f"{worker.agent} failed: {tally.trouble.message}{waiting}"
    if exit.failure:
        return "worker-failed", f"the worker failed ({exit.failure})"
    if not tally.done:
        return "no-result", f"{worker.agent} exited without a result"
    if _fell_silent(stream):
        return "no-result", f"{worker.agent} stopped after a tool call, without an answer"
    # A refused file outside the worktree is no part of the work.
    root = order.worktree.path
    refused = [
        each.path
        for each in tally.denied
        if each.certain and (root / each.path.replace("\0", "")).resolve().is_relative_to(root)
    ]
    if refused and not order.read_only:
        return "edits-denied", f"{worker.agent} was not allowed to edit {listing(refused)}; check its own settings"
    return None, ""
