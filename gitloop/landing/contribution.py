"""All that a task would bring to the target: its commits, its edits and its untracked files."""

from functools import partial

from gitloop.gate.merge import own
from gitloop.gate.merge.combine import Conflict, combine, sides
from gitloop.gate.merge.conflicts import resolver
from gitloop.git import snapshot
from gitloop.git import target as targets
from gitloop.git.repo import EMPTY, Repo
from gitloop.landing import standing
from gitloop.tasks import lineage, places
from gitloop.tasks.places import Place


def span(repo: Repo, place: Place) -> tuple[str, str]:
    """Two trees or commits to compare: the task as it is, and where it left the target."""
    head = places.head_of(repo, place)
    tip = targets.followed(repo, place.target)
    history = own.trace(repo, place.ref, head, tip, place.target, place.task).history
    work = _with_uncommitted(repo, place, head)
    bases = repo.git.text("merge-base", "--all", tip, work, check=False).split() or [EMPTY]
    if len(bases) == 1 and not (history.reverts or history.landings or history.copied or history.left_out):
        return bases[0], repo.tree(work)
    # After a rollback, a squash or merges both ways, where it left the target no longer tells what the target lacks.
    git = standing.merging_git(repo, place)
    try:
        return tip, combine(repo, git, tip, work, history, partial(resolver.forecast, repo, git, tip)).tree
    except Conflict as conflict:
        if history.reverts or not conflict.merged:
            return lineage.floor(repo, place.ref, head, tip) or EMPTY, repo.tree(work)
        landed = repo.scratch_commit(tip, tip, *sides(repo, git, tip, head, history).shared)
        return repo.merge_base(landed, work) or EMPTY, repo.tree(work)


def _with_uncommitted(repo: Repo, place: Place, head: str) -> str:
    worktree = place.worktree
    if not worktree or worktree.ref != place.ref or worktree.operation in ("rebase", "bisect"):
        return head
    _, files = snapshot.working_trees(worktree, worktree.git, repo.tree(head))
    return repo.scratch_commit(files, head, *filter(None, [worktree.parked("MERGE_HEAD")]))
