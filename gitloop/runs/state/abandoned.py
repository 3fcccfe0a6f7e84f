"""Runs that nobody has resumed. `gc` sets them aside, so that they no longer take room or slow `status`."""

from datetime import UTC, datetime, timedelta

from gitloop import progress
from gitloop.errors import LoopError
from gitloop.git import refs
from gitloop.git.repo import Repo
from gitloop.process import locks
from gitloop.runs.plan.schema import MANUAL
from gitloop.runs.state import eventlog
from gitloop.runs.state.eventlog import EventLog
from gitloop.tasks import markers, record, remove, task_locks
from gitloop.tasks.record import Task

AFTER_DAYS = 7


def collect(repo: Repo, *, dry_run: bool, purge: bool) -> list[str]:
    """With `purge`, every run that is stopped. Their tasks are dropped, and `resume RUN` brings all of it back."""
    oldest = datetime.now(UTC) - timedelta(days=AFTER_DAYS)
    stopped = [log for log in eventlog.unfinished(repo) if not log.supervisor]
    chosen = [log for log in stopped if purge or datetime.fromisoformat(log.events[-1].at) < oldest]
    return [log.id for log in chosen if not _is_in_use(log) and (dry_run or _set_aside(log))]


def _tasks_of(log: EventLog) -> list[Task]:
    return [task for task in record.ready(log.repo) if task.assignment and task.assignment.place.id == log.id]


def _is_in_use(log: EventLog) -> bool:
    """A person may be at work on a manual task, for as long as they like."""
    for task in _tasks_of(log):
        worktree = markers.worktree_of(log.repo, task)
        is_manual = task.assignment and task.assignment.worker.name == MANUAL
        if is_manual or task_locks.is_worked_on(log.repo, task.name) or (worktree and remove.in_use(worktree)):
            return True
    return False


def _set_aside(log: EventLog) -> bool:
    repo = log.repo
    with locks.attempt(log.lease_lock) as is_free:  # so that nobody resumes it meanwhile
        if not is_free:
            return False
        try:
            for task in _tasks_of(log):
                remove.remove(repo, task, "dropped")
        except (LoopError, OSError) as error:
            progress.warn(f"The abandoned run {log.id} stays: {error}")
            return False
        log.refresh()
        refs.write(repo, eventlog.ABANDONED + log.id, log.tip)
        refs.write(repo, log.ref, None, log.tip)
    locks.delete(log.lease_lock)
    return True
