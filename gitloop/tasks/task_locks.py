"""A task's two locks: one for a command that changes it, and one for a run that is at work in it."""

from pathlib import Path

from gitloop.errors import Blocked, command
from gitloop.git.repo import Repo
from gitloop.process import locks
from gitloop.tasks.record import Task


def lock(repo: Repo, name: str) -> Path:
    return repo.lock(f"task-{name}")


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
