"""Where a task stands against its target."""

from typing import NamedTuple

from gitloop.gate.merge.combine import Conflict, combine
from gitloop.gate.merge.conflicts import resolver
from gitloop.git import trees, worktrees
from gitloop.git.cli import Git
from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.receipts.fingerprint import commits_making, fingerprints
from gitloop.tasks import lineage, places
from gitloop.tasks.lineage import Lineage
from gitloop.tasks.places import Place
from gitloop.tasks.record import Task


class Standing(NamedTuple):
    landed: bool  # it had work, and all of that is on the target
    reverts: list[str]
    conflicts: list[str] | None  # None: it merges cleanly, or its conflicts would be resolved
    changes: list[FileDiff]  # that it would make to the target; if it conflicts, those since it left the target


def merging_git(repo: Repo, place: Place) -> Git:
    """For a forecast, the attributes of an existing checkout are near enough to the target's, and need no gate."""
    checkouts = [*worktrees.using(repo, place.target), place.worktree]
    return next((checkout.git for checkout in checkouts if checkout), repo.git)


def has_landed(repo: Repo, task: Task, head: str, tip: str) -> bool:
    history = lineage.trace(repo, task.ref, head, tip, task)
    git = merging_git(repo, places.of_task(repo, task))
    return assess(repo, git, head, tip, repo.merge_base(tip, head), history).landed


def assess(repo: Repo, git: Git, head: str, tip: str, fork: str | None, history: Lineage) -> Standing:
    reverts = [revert.commit for revert in history.reverts]
    if fork == head and not reverts:
        return Standing(history.has_arrived, [], None, [])
    if not fork:
        return Standing(False, [], [], [])
    changes = trees.changes(repo, fork, head)
    paths = [change.path for change in changes]
    is_plain = not (reverts or history.landings or history.left_out)
    if paths and is_plain and _cannot_clash(paths, trees.changes(repo, fork, tip)):
        return Standing(False, [], None, changes)
    try:
        tree = combine(repo, git, tip, head, history).tree
    except Conflict as conflict:
        # After a squash, later edits to its lines make a merge conflict.
        landed = not reverts and any(commits_making(repo, fingerprints(repo, fork, head), tip, f"^{fork}"))
        is_settled = landed or (conflict.merged and resolver.forecast(repo, git, tip, conflict.merged))
        return Standing(landed, reverts, None if is_settled else conflict.files, changes)
    landed = tree == repo.tree(tip) and (bool(paths) or history.has_arrived)
    return Standing(landed, reverts, None, trees.changes(repo, tip, tree))


def _cannot_clash(paths: list[str], since: list[FileDiff]) -> bool:
    """The target has touched none of these, and renamed nothing. Then there is no need to ask git for a merge."""
    theirs = [change.path for change in since]
    apart = trees.with_folders(paths).isdisjoint(theirs) and trees.with_folders(theirs).isdisjoint(paths)
    return apart and all(change.after != trees.ABSENT for change in since)
