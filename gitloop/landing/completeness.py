"""Warnings that a change is less than someone's work, or more."""

from collections.abc import Collection

from gitloop.errors import listing
from gitloop.gate.change import Change
from gitloop.git import edits, trees, worktrees
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.tasks import absent, markers
from gitloop.tasks import record as tasks
from gitloop.tasks.record import Task
from gitloop.tasks.saved import SAVED


class Completeness:
    """Make it before the changes land. It looks through the tasks and the worktrees once for all of them."""

    def __init__(self, repo: Repo, changes: list[Change]) -> None:
        self._repo = repo
        self._brought_along = _brought_along(repo, changes)
        self._missing_worktrees = {
            change.id: absent.missing_worktree_warning(repo, change.task) for change in changes if change.task
        }
        self._worktrees = [(each.ref, each) for each in worktrees.listed(repo)]

    def warnings(self, change: Change, landed: Collection[str] = ()) -> list[str]:
        """`landed` names the tasks that have landed since."""
        held = [
            f"it holds {count} commit(s) of the task {name}, which had not landed"
            for name, count in self._brought_along[change.id].items()
            if name not in landed
        ]
        return [*filter(None, [self._missing_worktrees.get(change.id)]), *self._left_out(change), *held]

    def _left_out(self, change: Change) -> list[str]:
        """Warnings of uncommitted files in a worktree that is no task's. They may well be meant to stay."""
        own = markers.worktree_of(self._repo, change.task) if change.task else None
        others = [each for ref, each in self._worktrees if ref == change.ref and each != own]
        # The landing may have unregistered one since they were listed.
        found = ((each, edits.uncommitted(each)) for each in others if each.git_dir.exists() and each.exists)
        gone = [each.path for each in others if not each.key and each.git_dir.exists() and not each.path.exists()]
        moved = [f"its worktree is gone from {path}, and if that was moved, any edits are still in it" for path in gone]
        return moved + [
            f"uncommitted changes in {worktree.path} are not part of it: {listing(names)}"
            for worktree, names in found
            if names
        ]


def _brought_along(repo: Repo, changes: list[Change]) -> dict[str, dict[str, int]]:
    """By each change's id: the tasks that haven't landed, and how many of their commits it holds."""
    heads = [(task, repo.branch(task.branch)) for task in tasks.ready(repo)]
    heads += [(work.task, work.head) for work in SAVED.all(repo).values() if work.reason == "dropped"]
    found: dict[str, dict[str, int]] = {change.id: {} for change in changes}
    made = [(task, head, _made_in(repo, task, head)) for task, head in heads if head]
    for change in changes if made else ():
        from gitloop.gate.merge import own
        from gitloop.landing import standing

        tip = targets.followed(repo, change.target)
        brought = set(repo.ahead([change.head], tip))
        for task, head, commits in made:
            shared = brought & commits
            if shared and task.ref != change.ref:
                shared -= own.trace(repo, change.ref, change.head, tip, change.target, change.task).history.left_out
            if shared and task.ref != change.ref and not standing.has_landed(repo, task, head, tip):
                found[change.id][task.name] = len(shared)
    return found


def _made_in(repo: Repo, task: Task, head: str) -> set[str]:
    """Along first parents, so that what the task has merged in doesn't count."""
    since_start = set(repo.ahead([head], task.start))
    commits = set()
    while head in since_start:
        commits.add(head)
        head = trees.before(repo, head)
    return commits
