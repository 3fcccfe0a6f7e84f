"""A task's two locks: one for a command that changes it, and one for a run that is at work in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gitloop.errors import Blocked, command
from gitloop.git.repo import Repo
from gitloop.process import locks
from gitloop.tasks.naming import nearest_name
from gitloop.tasks.record import Task


def lock(repo: Repo, name: str) -> Path:
    return repo.lock(f"task-{name}")


@contextmanager
def hold(repo: Repo, name: str) -> Iterator[None]:
    """`name` may also be a plain branch's, which may not be a valid file name."""
    with locks.hold(lock(repo, nearest_name(name)), f"waiting for another command on {name}"):
        yield


def work_lock(repo: Repo, name: str) -> Path:
    """Held for as long as any process of a run may be at work in the task."""
    return repo.lock(f"work-{name}")


def is_worked_on(repo: Repo, name: str) -> bool:
    return locks.is_taken(work_lock(repo, name))


def refuse_if_worked_on(repo: Repo, task: Task) -> None:
    if task.assignment and is_worked_on(repo, task.name):
        place = task.assignment.place
        message = f"Run {place.id} is at work on {task.name}. Block the task in that run first."
        raise Blocked("task-busy", message, command("git", "loop", "block", place.task, "--run", place.id))
