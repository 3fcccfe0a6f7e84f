"""What becomes of the landings of a task that is dropped."""

from gitloop.errors import command
from gitloop.git.repo import Repo
from gitloop.publish.journal import unfinished_landings
from gitloop.queue import tickets
from gitloop.tasks.record import Task


def call_off_landings(repo: Repo, task: Task) -> str | None:
    """Returns the warning, if it had any."""
    waiting = {change.id for change in tickets.note_drop(repo, task)}
    for landing in unfinished_landings(repo):
        if landing.change.id in waiting:
            way = command("git", "loop", "rollback", landing.receipt.commit[:12], "--target", landing.receipt.target)
            return f"It is too late to stop its landing. To take that back: {way}"
    return "It was waiting to land, and now won't." if waiting else None
