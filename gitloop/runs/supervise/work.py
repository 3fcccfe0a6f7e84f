"""Carry out an attempt: let the worker work, and commit what it leaves."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from gitloop import progress
from gitloop.errors import LoopError, listing
from gitloop.execution import needs
from gitloop.execution.job import whereabouts
from gitloop.gate import codes
from gitloop.gate.codes import Code, Outcome
from gitloop.gate.result import Result
from gitloop.git.worktrees import Worktree
from gitloop.process import signals
from gitloop.receipts.quoting import quotes
from gitloop.runs.state.verdicts import with_receipt
from gitloop.runs.supervise import accounting, requested, workspace
from gitloop.runs.supervise.attempt import Attempt
from gitloop.runs.supervise.commit_hooks import REFUSED, Refusal
from gitloop.runs.supervise.straying import Trace
from gitloop.runs.supervise.trace import STRAYED
from gitloop.workers import placed
from gitloop.workers.order import Order, Report


class Done(NamedTuple):
    report: Report
    changed: bool
    failure: Result | None  # of the worker itself
    refusal: Result | None = None  # of what it has left: for a conflict, or by a commit hook


def perform(attempt: Attempt, begin: Callable[[], None] = lambda: None) -> Done:
    """`begin` is called just before the worker starts."""
    repo, worktree = attempt.repo, attempt.worktree
    attempt.conflicts = workspace.catch_up(attempt, attempt.space)
    was_refused = attempt.last_failure is not None and attempt.last_failure.code == REFUSED
    tree_before = repo.tree(attempt.head)
    staged_before = _staged(worktree) if was_refused else None
    order = attempt.order()
    needs.prepare(repo, attempt.terms.site, [attempt.terms.need])
    trace = Trace(repo, attempt.run, attempt.task, worktree)
    begin()
    began = time.time()
    report = _failed_if_unfinished(_run_worker(attempt, order, trace))
    accounting.record(attempt, report)
    strayed = trace.end()
    if strayed:  # its files stay uncommitted: they may hold somebody else's edits
        changed = repo.tree(attempt.head) != tree_before
        return Done(report._replace(may_retry=False, limit=None), changed, failed(STRAYED, strayed))
    if not worktree.exists:
        return Done(report, changed=False, failure=failed("worker-failed", "it deleted its worktree"))
    conflict = _conflict(attempt)
    refusal = None if conflict else _commit(attempt, report)
    changed = repo.tree(attempt.head) != tree_before or (refusal is not None and _staged(worktree) != staged_before)
    if not changed:
        trace.warn_of_edits_since(began)
    failure = None
    if report.code:
        where = whereabouts(report.worker.isolation, report.worker.image, report.worker.node)
        failure = failed(report.code, report.reason + (where if report.code == "worker-failed" else ""), report.tail)
    elif report.denied and not changed:
        reason = f"it changed nothing, and its edits were refused: {listing(report.denied)}"
        failure = failed("edits-denied", reason, report.tail)
    return Done(report, changed, failure, conflict or refusal)


def failed(code: str, message: str, output: str = "") -> Result:
    return Result(outcome=Outcome.FAILED, code=Code(code), message=message, output=output)


def _failed_if_unfinished(report: Report) -> Report:
    reason = report.result.get("unfinished")
    if report.code or not reason:
        return report
    # Its words may repeat a prompt, so they stay with its output.
    tail = f"{report.tail}\nunfinished: {str(reason)[:1500]}".strip()
    return report._replace(code="worker-failed", reason="it says that its work is unfinished", tail=tail)


def _conflict(attempt: Attempt) -> Result | None:
    paths = workspace.unresolved(attempt.worktree, attempt.conflicts)
    message = f"it conflicts with {attempt.run.target} in {listing(paths)}"
    return Result(outcome=Outcome.REJECTED, code=codes.CONFLICT, message=message, files=paths) if paths else None


def _commit(attempt: Attempt, report: Report) -> Result | None:
    repo, task, worktree = attempt.repo, attempt.task, attempt.worktree
    own = _workers_message(attempt, report)
    try:
        workspace.commit(repo, task, worktree, own or _commit_message(attempt))
        if not report.code and requested.carry_out(repo, task, report.result):
            workspace.commit(repo, task, worktree, "Record where the bug came from", own)
    except Refusal as refusal:
        return Result(outcome=Outcome.REJECTED, code=Code(REFUSED), message=refusal.message, output=refusal.output)
    return None


def _run_worker(attempt: Attempt, order: Order, trace: Trace) -> Report:
    terms = attempt.terms
    if terms.need.spec.mode == "worktree" and not terms.site.cluster:  # no other worker can reach this repository
        order = order._replace(variables=order.variables | trace.variables)
    began = time.monotonic()
    try:
        return placed.perform(attempt.repo, attempt.config, attempt.run.target, order)
    except KeyboardInterrupt:
        with signals.uninterrupted(), suppress(LoopError, OSError):
            _save_cancelled(attempt, round((time.monotonic() - began) * 1000), trace)
        raise


def _save_cancelled(attempt: Attempt, duration_ms: int, trace: Trace) -> None:
    has_others_edits = trace.give_stash_back()
    last = attempt.reporter.snapshot  # it gives no report, so its last sample stands in
    conversation = last.conversation or attempt.conversation
    worker = attempt.terms.for_receipt(last.usage)
    accounting.record(attempt, Report(worker, "cancelled", duration_ms=duration_ms, conversation=conversation))
    repo, task = attempt.repo, attempt.task
    if not has_others_edits and not _conflict(attempt):
        workspace.commit(repo, task, attempt.worktree, f"Unfinished work on {attempt.name}", may_wait=False)
    result = Result(outcome=Outcome.CANCELLED, code=Code("cancelled"), message="the worker was cancelled")
    with_receipt(repo, task.name, result)


def _staged(worktree: Worktree) -> str:
    return worktree.git.text("write-tree", check=False)


def _workers_message(attempt: Attempt, report: Report) -> str:
    intent = attempt.task.intent
    given = report.result.get("commit_message")
    if not isinstance(given, str):
        return ""
    # The intent is public, though a hook's output may have repeated it.
    beyond_intent = re.split(re.escape(intent), given, flags=re.IGNORECASE) if intent else [given]
    if quotes(beyond_intent, accounting.private_text(attempt)):
        progress.warn("its commit_message was not used: it repeats part of a prompt or of some output")
        return ""
    return given.strip()


def _commit_message(attempt: Attempt) -> str:
    if attempt.state.failure and attempt.state.failure.code != REFUSED:
        return f"Repair {attempt.name} (attempt {attempt.number})"
    return attempt.task.intent or f"Do {attempt.name}"
