"""Commits that a branch has from another target, as a backport has from main."""

from enum import Enum, auto

from gitloop.gate.merge.own.branch import Branch
from gitloop.gate.merge.own.sources import Source, Why
from gitloop.git import reflogs


class Merge(Enum):
    """Whether the branch is there to merge another target."""

    NONE = auto()  # it was begun on that target, or merged it in the middle of its work
    ALONE = auto()  # it does nothing else
    WITH_WORK = auto()  # it began with that merge, and has commits on top


def is_long_lived(branch: Branch) -> bool:
    """Whether work lands on the branch itself."""
    if branch.task:
        return False
    name = branch.name.partition("/")[2] if branch.ref.startswith("refs/remotes/") else branch.name
    if name in (branch.target, *branch.other_targets):
        return True
    return any(move.target == name for commit in branch.ahead for move in branch.moves_at(commit))


def add_unless_merged(branch: Branch, name: str) -> Merge:
    """What that target has lost is left out either way."""
    repo = branch.repo
    local = f"refs/heads/{name}"
    for loss in reflogs.losses(repo, local):
        lost = branch.taken_from(local, loss.left) - branch.shared_with([repo.ref(local) or ""])
        branch.leave_out(Source(Why.LOST, name), lost)
    tips = [tip for ref in (local, *branch.upstream_refs(name)) if (tip := repo.ref(ref))]
    theirs = branch.taken_from(local, tips)
    if branch.task and branch.task.target == name:
        theirs |= branch.from_tasks_base()
    merge = _merge_of(branch, theirs)
    if merge is Merge.NONE:
        branch.leave_out(Source(Why.OTHER_TARGET, name), theirs)
    return merge


def _merge_of(branch: Branch, theirs: set[str]) -> Merge:
    repo = branch.repo
    if theirs.isdisjoint(branch.ahead) or branch.history.has_arrived:
        return Merge.NONE
    own = {commit for commit in branch.ahead if commit not in theirs and commit not in branch.sources}
    if not own:  # a fast-forward; but a task for another target has those commits because it was started there
        is_for_another_target = branch.task and branch.task.target != branch.target
        return Merge.NONE if is_for_another_target else Merge.ALONE
    merges = {commit for commit in own if len(repo.parents(commit)) > 1}
    if merges == own:
        return Merge.ALONE
    began_with_a_merge = any(own.isdisjoint(repo.parents(merge)) for merge in merges)
    return Merge.WITH_WORK if began_with_a_merge else Merge.NONE
