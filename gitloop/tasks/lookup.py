"""From a name that a user typed to a task or a full ref, and back."""

import os
import re

from gitloop.errors import UsageError, command, did_you_mean
from gitloop.git import worktrees
from gitloop.git.repo import Repo, is_head
from gitloop.git.worktrees import Worktree
from gitloop.tasks.markers import in_worktree
from gitloop.tasks.record import TASKS, Task, by_name, find, of_ref


def resolve(repo: Repo, name: str) -> str | None:
    """The full ref that a user means by `name`: a task's, a local or a remote-tracking branch, or a worktree's."""
    task = find(repo, name)
    if task:
        return task.ref
    choices = [f"refs/heads/{name}", f"refs/remotes/{name}"]
    if name.startswith(("refs/heads/", "refs/remotes/")) or is_head(name):
        choices.insert(0, name)
    branch = next((ref for ref in choices if repo.ref(ref)), None)
    if branch:
        return branch
    worktree = worktree_named(repo, name)
    return ref_in(repo, worktree) if worktree else None


def on_remotes(repo: Repo, branch: str) -> list[str]:
    """The remote-tracking branches of that name, as REMOTE/BRANCH."""
    return [each for each in repo.refs("refs/remotes/") if each.partition("/")[2] == branch]


def worktree_named(repo: Repo, name: str) -> Worktree | None:
    """By its path, or by git's name for it, which is its folder's as a rule."""
    every = [each for each in worktrees.every(repo) if each.exists and not each.is_gate]
    at_path = (each for each in every if name and os.path.isdir(name) and each.path.samefile(name))
    with_name = (each for each in every if name == _short_head(each.head_ref))
    return next(at_path, None) or next(with_name, None)


def _short_head(ref: str) -> str:
    return ref.removeprefix("worktrees/").removesuffix("/HEAD")


def ref_in(repo: Repo, worktree: Worktree) -> str:
    """A task's worktree stands for the task, even while it has left the task's branch."""
    task = in_worktree(repo, worktree)
    return task.ref if task else worktree.ref


def name_of(repo: Repo, ref: str) -> str:
    """The shortest name that means this ref and no other."""
    task = of_ref(repo, ref)
    return task.name if task else short_name(repo, ref)


def short_name(repo: Repo, ref: str) -> str:
    """The same, for a ref that is no task's."""
    short = _short_head(ref) if is_head(ref) else re.sub("^refs/(heads|remotes)/", "", ref)
    if by_name(repo, short):
        return ref
    if ref.startswith("refs/heads/") and not short.startswith("refs/") and not is_head(short):
        return short
    return short if resolve(repo, short) in (ref, None) else ref


def branch_of(repo: Repo, ref: str) -> str:
    """Its short name, unless it is a remote-tracking branch that a local one hides. Verdicts are kept under this."""
    short = re.sub("^refs/(heads|remotes)/", "", ref)
    return ref if ref.startswith("refs/remotes/") and repo.branch(short) else short


def require(repo: Repo, name: str) -> Task:
    ref = resolve(repo, name)
    task = find(repo, name) or (of_ref(repo, ref) if ref else None)
    if task:
        return task
    if ref and any(worktree.ref == ref for worktree in worktrees.linked(repo)):
        message = f'"{name}" is a worktree that gitloop didn\'t make. Make it a task first.'
        raise UsageError("unknown-task", message, command("git", "loop", "adopt", name))
    raise UsageError(
        "unknown-task", f'There is no task "{name}"{did_you_mean(name, TASKS.all(repo))}.', "git loop status"
    )


def unknown_branch(repo: Repo, name: str) -> UsageError:
    near = did_you_mean(name, [*TASKS.all(repo), *repo.refs("refs/heads/")])
    return UsageError("unknown-branch", f'There is no task or branch "{name}"{near}.', "git loop status")
