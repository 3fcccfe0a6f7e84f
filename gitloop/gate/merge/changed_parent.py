"""A parent that has changed the work on which a branch was built, and has yet to land it."""

from typing import NamedTuple

from gitloop.gate.merge import own as owning
from gitloop.gate.merge.combine import Conflict, combine
from gitloop.gate.merge.own import Own, Source
from gitloop.git.cli import Git
from gitloop.git.repo import Repo
from gitloop.tasks import record


class Waiting(NamedTuple):
    head: str
    own: Own
    tree: str | None  # that it makes with the target. None if they conflict


def waiting(repo: Repo, git: Git, parent: Source, target: str, tip: str) -> Waiting | None:
    """None if the parent has nothing left to land, or was rolled back."""
    assert parent.tip  # one that is gone has landed or was dropped
    task = record.by_name(repo, parent.name)
    own = owning.trace(repo, task.ref if task else f"refs/heads/{parent.name}", parent.tip, tip, target, task)
    try:
        tree = combine(repo, git, tip, parent.tip, own.history).tree
    except Conflict:
        tree = None
    return None if tree == repo.tree(tip) or own.history.reverts else Waiting(parent.tip, own, tree)
