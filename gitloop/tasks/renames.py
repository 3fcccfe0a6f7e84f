"""A task follows its branch, and its target, through `git branch -m`."""

import re
from datetime import datetime

from msgspec.structs import replace

from gitloop.git import reflogs, refs
from gitloop.git.repo import Repo
from gitloop.process import locks
from gitloop.tasks import markers, record, task_locks, verdicts
from gitloop.tasks.record import BRANCHES, Task
from gitloop.tasks.verdicts import AUDITS, VERDICTS

_RENAMED = re.compile(r"Branch: renamed (\S+) to ")


def follow(repo: Repo, task: Task) -> None:
    """For a task whose branch is gone."""
    branch = _new_name(repo, task)
    if not branch or task_locks.is_worked_on(repo, task.name):
        return
    with locks.hold(repo.lock("refs")):
        if record.TASKS.get(repo, task.name) != task:
            return
        for prefix in (VERDICTS.prefix, AUDITS):
            old = prefix + verdicts.verdict_key(task.branch)
            if repo.ref(old):
                refs.write(repo, prefix + verdicts.verdict_key(branch), repo.ref(old))
                refs.write(repo, old, None)
        # A name of the user's own choosing may be meant to last.
        renamed = replace(task, is_removable=branch.startswith(BRANCHES) and task.is_removable)
        record.save(repo, replace(renamed, other_branch=None if branch == BRANCHES + task.name else branch))


def _new_name(repo: Repo, task: Task) -> str | None:
    """git moves a branch's reflog along, and notes the rename there."""
    worktree = markers.worktree_of(repo, task)
    checked_out = worktree.branch if worktree else None
    taken = {branch for other in record.ready(repo) for branch in (other.branch, other.target)}
    for branch in filter(None, [checked_out, *repo.refs("refs/heads/")]):
        if branch in taken or not repo.branch(branch):
            continue
        # An earlier task may have had the same name.
        if _was_called(repo, branch, task.ref, since=0 if branch == checked_out else _began(task)):
            return branch
    return None


def follow_target(repo: Repo, task: Task) -> None:
    """For a task whose target is gone."""
    old = f"refs/heads/{task.target}"
    target = next((each for each in repo.refs("refs/heads/") if _was_called(repo, each, old, _began(task))), None)
    if target and not task.assignment:
        with locks.hold(repo.lock("refs")):
            if record.TASKS.get(repo, task.name) == task:
                record.save(repo, replace(task, target=target))


def _began(task: Task) -> int:
    return int(datetime.fromisoformat(task.at).timestamp())


def _was_called(repo: Repo, branch: str, ref: str, since: int) -> bool:
    entries = reflogs.read(repo, f"refs/heads/{branch}")
    renames = (_RENAMED.match(entry.action) for entry in entries if entry.time >= since)
    return any(found and found[1] == ref for found in renames)
