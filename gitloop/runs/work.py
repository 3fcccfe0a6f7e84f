"""Carry out an attempt: let the worker work, and commit what it leaves."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from gitloop.errors import LoopError, listing
from gitloop.execution import needs
from gitloop.execution.job import whereabouts
from gitloop.files import Manifest
from gitloop.gate.result import Result
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.process import signals
from gitloop.runs import accounting, requested, workspace
from gitloop.runs.attempt import Attempt
from gitloop.runs.order import order_for
from gitloop.runs.verdicts import with_receipt
from gitloop.tasks.record import Task
from gitloop.workers import placed
from gitloop.workers.order import Report


class Done(NamedTuple):
    report: Report
    changed: bool
    failure: Result | None  # of the worker itself
    unresolved: list[str]


def perform(
    attempt: Attempt, task: Task, worktree: Worktree, conflicts: Manifest, begin: Callable[[], None] = lambda: None
) -> Done:
    """`begin` is called just before the worker starts."""
    repo = attempt.repo
    before = _tree(repo, task)
    report = _run_worker(attempt, task, worktree, conflicts, begin)
    task = accounting.record(attempt, task, report)
    if not worktree.exists:
        failure = Result(outcome="failed", code="worker-failed", message="it deleted its worktree")
        return Done(report, changed=False, failure=failure, unresolved=[])
    unresolved = workspace.unresolved(worktree, conflicts)
    if not unresolved:
        workspace.commit(task, worktree, _commit_message(attempt, task))
        if not report.code and requested.carry_out(repo, task, report.result):
            workspace.commit(task, worktree, "Record where the bug came from")
    changed = _tree(repo, task) != before
    return Done(report, changed, _worker_failure(report, changed), unresolved)


def _run_worker(
    attempt: Attempt, task: Task, worktree: Worktree, conflicts: Manifest, begin: Callable[[], None]
) -> Report:
    order = order_for(attempt, task, worktree, conflicts)
    need = placed.need_of(attempt.config, attempt.worker, attempt.site, attempt.allowed, attempt.spec.resources)
    needs.prepare(attempt.repo, attempt.site, [need])
    placement = placed.Placement(attempt.config, attempt.run.target, attempt.site, need)
    begin()
    began = time.monotonic()
    try:
        return placed.perform(attempt.repo, attempt.worker, order, placement)
    except KeyboardInterrupt:
        with signals.uninterrupted(), suppress(LoopError, OSError):
            _save_cancelled(attempt, task, worktree, conflicts, round((time.monotonic() - began) * 1000))
        raise


def _save_cancelled(attempt: Attempt, task: Task, worktree: Worktree, conflicts: Manifest, duration_ms: int) -> None:
    task = accounting.record_cancelled(attempt, task, duration_ms)
    if not workspace.unresolved(worktree, conflicts):
        workspace.commit(task, worktree, f"Unfinished work on {attempt.name}")
    result = Result(outcome="cancelled", code="cancelled", message="the worker was cancelled")
    with_receipt(attempt.repo, task.name, result)


def _tree(repo: Repo, task: Task) -> str:
    return repo.tree(repo.branch(task.branch) or task.start)


def _commit_message(attempt: Attempt, task: Task) -> str:
    if attempt.state.failure:
        return f"Repair {attempt.name} (attempt {attempt.number})"
    return task.intent or f"Do {attempt.name}"


def _worker_failure(report: Report, changed: bool) -> Result | None:
    if report.code:
        reason = report.reason
        if report.code == "worker-failed":
            reason += whereabouts(report.worker.isolation, report.worker.image, report.worker.node)
        return Result(outcome="failed", code=report.code, message=reason, output=report.tail)
    if report.denied and not changed:
        reason = f"it changed nothing, and its edits were refused: {listing(report.denied)}"
        return Result(outcome="failed", code="edits-denied", message=reason, output=report.tail)
    return None
