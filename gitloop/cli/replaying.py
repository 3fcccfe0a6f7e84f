"""escape replay."""

import time
from pathlib import Path
from typing import Annotated

import typer

from gitloop import progress
from gitloop.checks.checker import Checker
from gitloop.checks.run import gate_worktree
from gitloop.cli.options import Context, NoCache, Target, begin
from gitloop.cli.replay_outcome import Outcome
from gitloop.cli.reply import Reply
from gitloop.display.text import counted, one_line
from gitloop.errors import UsageError, command, options
from gitloop.escapes.ledger.record import Escape
from gitloop.escapes.origin import unknown_origins
from gitloop.escapes.replays.past_bugs import NEWEST, PastBug, PastBugs
from gitloop.escapes.replays.replay import Replay
from gitloop.git import target as targets
from gitloop.policy import load
from gitloop.policy.values import seconds
from gitloop.runs.plan import holes

_BUDGET = "5m"
_PLAN = "tests.toml"


def replay(
    context: Context,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID...]", help="Records, or the commits of any fixes. Default: all records."),
    ] = None,
    infer: Annotated[
        bool, typer.Option("--infer", help=f"Also the last {NEWEST} fixes that history tells of. Writes no record.")
    ] = False,
    budget: Annotated[
        str | None,
        typer.Option(
            "--budget",
            metavar="TIME",
            help=f"Stop after this time; the next call carries on. With --infer or an ID, the default is {_BUDGET}.",
        ),
    ] = None,
    plan: Annotated[
        Path | None,
        typer.Option(
            "--plan", metavar="FILE", help="Write a plan for `run`: a test for each bug that could come back."
        ),
    ] = None,
    no_cache: NoCache = False,
    target: Target = None,
) -> None:
    """Put past bugs back on the target, in a gate worktree, and see which of them no test catches."""
    reply = context.obj
    allowed = _seconds(budget or _BUDGET)
    end = time.monotonic() + allowed
    if plan:
        holes.require_place(plan)
    repo = begin()
    again = [*(names or ()), *(["--infer"] if infer else []), *options({"--target": target})]
    target = targets.choose(repo, target)
    tip = targets.followed(repo, target)
    past = PastBugs(repo, target, tip)
    if names:
        bugs = list({bug.id: bug for name in names for bug in past.named(name)}.values())
    else:
        bugs = past.with_inferred() if infer else past.recorded
    outcome = Outcome(reply, bugs)
    if not bugs:
        also = ", and no commit says that it fixes a bug" if infer else ""
        reply.line(f"The ledger on {target} has no escape to replay{also}.")
        reply.suggest("git loop probe" if infer else "git loop escape replay --infer")
        return
    config = load.require(repo, target, tip).config
    # A CI job replays the ledger's proofs, and must not pass for lack of time.
    is_limited = bool(budget or infer or names)
    with gate_worktree.lease(repo) as gate:
        checker = Checker(gate, target, config, use_cache=not no_cache)
        with outcome.until(end if is_limited else None):
            for result in Replay(checker, tip, past.ledger).results(bugs):
                outcome.add(result)
        outcome.sum_up()
        if plan and not outcome.is_interrupted:
            _write_plan(reply, checker, plan, outcome)
        if is_limited and not outcome.left and not outcome.is_interrupted:
            _find_origins(reply, checker, tip, bugs, end)
    if outcome.left:
        # The run that was stopped starts anew, and may be longer than this budget.
        longer = budget if outcome.results or outcome.is_interrupted else f"{2 * allowed:g}s"
        reply.suggest(_replay(*again, *options({"--budget": longer, "--plan": plan})))
    elif outcome.holes and not plan:
        reply.suggest(_replay(*again, "--plan", _PLAN))
    elif outcome.lost and not plan:
        reply.suggest("git loop escape report")
    if plan and reply.data.get("plan"):
        reply.suggest(holes.run_command(plan, config))


def _replay(*words: object) -> str:
    return command("git", "loop", "escape", "replay", *words)


def _seconds(budget: str) -> float:
    try:
        return seconds(f"{budget}s" if budget.replace(".", "", 1).isdecimal() else budget)
    except ValueError as error:
        raise UsageError("bad-usage", f"--budget: {error}.", _replay("--infer", "--budget", _BUDGET)) from None


def _write_plan(reply: Reply, checker: Checker, path: Path, outcome: Outcome) -> None:
    spans = [bug.span for bug in outcome.holes if bug.span]
    reply.data["plan"] = str(path) if spans else None
    if not spans:
        found = "None of the bugs that were tried so far" if outcome.left else "No bug"
        reply.line(f"{found} needs a new test, so {path} was not written.")
        return
    if saved := holes.write(checker.repo, path, spans, checker.config):
        reply.warn(f"The file that was at {path} is now {saved}")
    reply.line(f"Wrote {path}, with {counted(len(set(spans)), 'task')}.")


def _find_origins(reply: Reply, checker: Checker, tip: str, bugs: list[PastBug], end: float) -> None:
    """With what is left of the budget."""
    records = [bug.record for bug in bugs if bug.record]
    left = end - time.monotonic()
    try:
        with progress.time_limit(left):
            for each in unknown_origins.search(checker, checker.target, tip, records, left):
                reply.line(_origin_of(each))
    except progress.OutOfTime:
        reply.line("The time ran out in the search for an origin. A longer --budget may find it.")


def _origin_of(record: Escape) -> str:
    if record.of:
        return f"Found the origin of {record.id}: {record.of[:7]} ({one_line(record.of_subject or '')})"
    return f"Found no origin of {record.id}: the bug was always there, or its test can't run on the code before it."
