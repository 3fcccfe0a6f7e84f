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
from gitloop.files import Manifest
from gitloop.gate.codes import Code, Outcome
from gitloop.gate.result import Result
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.process import signals
from gitloop.receipts.quoting import quotes
from gitloop.runs.state.verdicts import with_receipt
from gitloop.runs.supervise import accounting, requested, workspace
from gitloop.runs.supervise.attempt import Attempt
from gitloop.runs.supervise.commit_hooks import REFUSED, Refusal
from gitloop.runs.supervise.order import order_for
from gitloop.runs.supervise.straying import Trace
from gitloop.runs.supervise.trace import STRAYED
from gitloop.tasks.record import Task
from gitloop.workers import placed
from gitloop.workers.order import Report


class Done(NamedTuple):
    report: Report
    changed: bool
    failure: Result | None  # of the worker itself
    unresolved: list[str]
    refusal: Result | None = None  # by a commit hook
    meanwhile: str = ""  # what has happened in the main checkout, and may not be this worker's doing


def perform(
    attempt: Attempt, task: Task, worktree: Worktree, conflicts: Manifest, begin: Callable[[], None] = lambda: None
) -> Done:
    """`begin` is called just before the worker starts."""
    repo = attempt.repo
    was_refused = attempt.last_failure is not None and attempt.last_failure.code == REFUSED
    before = _tree(repo, task), _staged(worktree) if was_refused else None
    trace = Trace(repo, attempt.run, task, worktree)
    began = time.time()
    report = _run_worker(attempt, task, worktree, conflicts, begin, trace)
    task = accounting.record(attempt, task, report)
    finding = trace.end()
    if finding and finding.is_the_workers:  # its files stay uncommitted: they may hold somebody else's edits
        failure = Result(outcome=Outcome.FAILED, code=Code(STRAYED), message=finding.text)
        return Done(report._replace(may_retry=False, limit=None), _tree(repo, task) != before[0], failure, [])
    if not worktree.exists:
        failure = Result(outcome=Outcome.FAILED, code=Code("worker-failed"), message="it deleted its worktree")
        return Done(report, changed=False, failure=failure, unresolved=[])
    unresolved = workspace.unresolved(worktree, conflicts)
    refusal = None if unresolved else _commit(attempt, task, worktree, report)
    changed = _tree(repo, task) != before[0] or (refusal is not None and _staged(worktree) != before[1])
    finding = finding or (None if changed else trace.edits_since(began))
    if finding:
        progress.warn(finding.text)
    return Done(report, changed, _worker_failure(report, changed), unresolved, refusal, finding.text if finding else "")


def _commit(attempt: Attempt, task: Task, worktree: Worktree, report: Report) -> Result | None:
    repo = attempt.repo
    own = _workers_message(attempt, task, report)
    try:
        workspace.commit(repo, task, worktree, own or _commit_message(attempt, task))
        if not report.code and requested.carry_out(repo, task, report.result):
            workspace.commit(repo, task, worktree, "Record where the bug came from", own)
    except Refusal as refusal:
        return Result(outcome=Outcome.REJECTED, code=Code(REFUSED), message=refusal.message, output=refusal.output)
    return None


def _run_worker(
    attempt: Attempt, task: Task, worktree: Worktree, conflicts: Manifest, begin: Callable[[], None], trace: Trace
) -> Report:
    order = order_for(attempt, task, worktree, conflicts)
    need = placed.need_of(attempt.config, attempt.worker, attempt.site, attempt.allowed, attempt.spec.resources)
    needs.prepare(attempt.repo, attempt.site, [need])
    placement = placed.Placement(attempt.config, attempt.run.target, attempt.site, need)
    variables = trace.begin()
    if need.spec.mode == "worktree" and not attempt.site.cluster:  # no other worker can reach this repository
        order = order._replace(variables=order.variables | variables)
    begin()
    began = time.monotonic()
    try:
        return placed.perform(attempt.repo, attempt.worker, order, placement)
    except KeyboardInterrupt:
        with signals.uninterrupted(), suppress(LoopError, OSError):
            _save_cancelled(attempt, task, worktree, conflicts, round((time.monotonic() - began) * 1000), trace)
        raise


def _save_cancelled(
    attempt: Attempt, task: Task, worktree: Worktree, conflicts: Manifest, duration_ms: int, trace: Trace
) -> None:
    has_others_edits = trace.give_stash_back()
    task = accounting.record_cancelled(attempt, task, duration_ms)
    if not has_others_edits and not workspace.unresolved(worktree, conflicts):
        workspace.commit(attempt.repo, task, worktree, f"Unfinished work on {attempt.name}", may_wait=False)
    result = Result(outcome=Outcome.CANCELLED, code=Code("cancelled"), message="the worker was cancelled")
    with_receipt(attempt.repo, task.name, result)


def _tree(repo: Repo, task: Task) -> str:
    return repo.tree(repo.branch(task.branch) or task.start)


def _staged(worktree: Worktree) -> str:
    return worktree.git.text("write-tree", check=False)


def _workers_message(attempt: Attempt, task: Task, report: Report) -> str:
    given = report.result.get("commit_message")
    if not isinstance(given, str):
        return ""
    # The intent is public, though a hook's output may have repeated it.
    beyond_intent = re.split(re.escape(task.intent), given, flags=re.IGNORECASE) if task.intent else [given]
    if quotes(beyond_intent, accounting.private_text(attempt)):
        progress.warn("its commit_message was not used: it repeats part of a prompt or of some output")
        return ""
    return given.strip()


def _commit_message(attempt: Attempt, task: Task) -> str:
    if attempt.state.failure and attempt.state.failure.code != REFUSED:
        return f"Repair {attempt.name} (attempt {attempt.number})"
    return task.intent or f"Do {attempt.name}"


def _worker_failure(report: Report, changed: bool) -> Result | None:
    if report.code:
        reason = report.reason
        if report.code == "worker-failed":
            reason += whereabouts(report.worker.isolation, report.worker.image, report.worker.node)
        return Result(outcome=Outcome.FAILED, code=Code(report.code), message=reason, output=report.tail)
    if report.denied and not changed:
        reason = f"it changed nothing, and its edits were refused: {listing(report.denied)}"
        return Result(outcome=Outcome.FAILED, code=Code("edits-denied"), message=reason, output=report.tail)
    return None
