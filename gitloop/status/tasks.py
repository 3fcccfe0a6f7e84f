"""What is under way. Reads only, and takes none of git's locks."""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from typing import Any, NamedTuple

from msgspec import Struct

from gitloop.errors import Blocked, command
from gitloop.gate.conflicts import resolver
from gitloop.git import edits, trees
from gitloop.git import target as targets
from gitloop.git.merge import merge
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.landing import standing
from gitloop.queue import tickets
from gitloop.receipts import history
from gitloop.tasks import record as tasks
from gitloop.tasks.record import Task, Verdict
from gitloop.tasks.saved import SAVED


class LastVerdict(Struct):
    outcome: str
    code: str | None
    at: str
    current: bool  # the branch has not moved since


class TaskStatus(Struct, kw_only=True):
    name: str
    branch: str
    target: str
    path: str | None
    port: int
    intent: str | None
    head: str | None = None
    ahead: int = 0
    behind: int = 0
    dirty: bool = False
    queued: bool = False
    landed: bool = False
    reverted_by: list[str] = []
    verdict: LastVerdict | None = None
    conflicts_with_target: bool = False
    conflicts: dict[str, list[str]] = {}  # files, by the name of the target or of another task
    problem: str | None = None
    next: str = ""


class Status(Struct):
    target: str
    commit: str
    tasks: list[TaskStatus]
    queue: list[str]
    ungated: list[dict[str, Any]]
    saved: list[dict[str, Any]]


def status(repo: Repo, target: str) -> Status:
    queue = [change.name for change in tickets.unanswered(repo)]
    every = tasks.ready(repo)
    with ThreadPoolExecutor(min(8, 2 * (os.cpu_count() or 1))) as pool:  # most of the time goes on waiting for git
        seen = [each for each in pool.map(lambda task: _look_at(repo, task, queue), every) if each]
    rows = [each.row for each in seen]
    for ours, theirs in combinations([each for each in seen if each.paths and not each.row.landed], 2):
        first = ours.row
        second = theirs.row
        # Only if they share a path, or one's file is the other's folder.
        may_clash = not (ours.folders.isdisjoint(theirs.paths) and theirs.folders.isdisjoint(ours.paths))
        if first.head and second.head and first.target == second.target and may_clash:
            git = standing.merging_git(repo, ours.task)
            merged = merge(repo, git, first.head, second.head)
            if not merged.clean and not resolver.forecast(repo, git, targets.tip(repo, first.target), merged):
                first.conflicts[second.name] = second.conflicts[first.name] = merged.conflicts
    ungated = [{"commit": commit, "subject": repo.subject(commit)} for commit in history.ungated(repo, target)]
    saved = [
        {"name": work.task.name, "reason": work.reason, "at": work.at, "ref": SAVED.prefix + key}
        for key, work in SAVED.all(repo).items()
    ]
    return Status(target, targets.tip(repo, target), rows, queue, ungated, saved)


class _Seen(NamedTuple):
    task: Task
    row: TaskStatus
    paths: list[str]
    folders: set[str]  # with the paths themselves


def _look_at(repo: Repo, task: Task, queue: list[str]) -> _Seen | None:
    row = TaskStatus(
        name=task.name, branch=task.branch, target=task.target, path=None, port=task.port, intent=task.intent
    )
    row.queued = task.name in queue
    paths = []
    try:
        paths = _fill(repo, task, tasks.worktree_of(repo, task), row)
    except (Blocked, OSError) as error:
        if not tasks.find(repo, task.name):
            return None  # removed while this looked at it
        row.problem = str(error)
        row.next = "git loop doctor"
    return _Seen(task, row, paths, trees.with_folders(paths))


def _fill(repo: Repo, task: Task, worktree: Worktree | None, row: TaskStatus) -> list[str]:
    """Returns the paths that the task changes."""
    row.path = str(worktree.path) if worktree else None
    row.head = repo.branch(task.branch)
    tip = repo.branch(task.target)
    if not row.head or not tip:
        row.problem = f"the branch {task.target if row.head else task.branch} is gone"
        row.next = "git branch" if row.head else command("git", "loop", "drop", task.name)
        return []
    row.behind = len(repo.ahead([tip], row.head))
    row.ahead = len(repo.ahead([row.head], tip))
    if worktree:
        row.dirty = bool(worktree.branch != task.branch or worktree.operation or edits.uncommitted(worktree))
    elif (listed := tasks.registered_worktree(repo, task)) and listed.is_foreign:
        row.problem = "its worktree is another repository's"
        row.dirty = bool(edits.uncommitted(listed))
    else:
        row.problem = "its worktree is gone"
    verdict = tasks.VERDICTS.get(repo, tasks.verdict_key(task.branch))
    if verdict:
        row.verdict = LastVerdict(verdict.outcome, verdict.code, verdict.at, verdict.head == row.head)
    found = standing.assess(repo, task, row.head, tip)
    row.landed = found.landed
    row.reverted_by = found.reverts
    if found.conflicts is not None:
        row.conflicts_with_target = True
        row.conflicts[task.target] = found.conflicts
    row.next = _next(repo, row, _options_of(verdict))
    return found.paths


def _options_of(verdict: Verdict | None) -> list[str]:
    """Those of its last `land`, which the next should repeat."""
    flags = [option.split("=", 1) for option in verdict.options] if verdict else []
    return [word for flag in flags if flag[0] not in ("--target", "--cluster") for word in flag]


def _next(repo: Repo, row: TaskStatus, options: list[str]) -> str:
    there = command("cd", row.path)
    verdict = row.verdict if row.verdict and row.verdict.current else None
    if row.queued:
        return "git loop status"
    if row.landed and verdict and verdict.outcome == "rollback-failed":
        return command("git", "loop", "rollback", row.name)
    if row.landed and not row.dirty:
        return "git loop gc"
    if not row.path:
        return command("git", "loop", "restore", row.name)
    if row.dirty:
        return f"{there} && git status"
    if row.conflicts_with_target or (verdict and verdict.code == "conflict" and row.behind):
        return f"{there} && {edits.merge_command(repo, row.target)}"
    if verdict and verdict.outcome == "held":
        return command("git", "loop", "check", row.name)  # it shows the hold; only a person may approve
    if not row.ahead or (verdict and verdict.code in ("check-failed", "bad-config", "review-failed")):
        return there
    return command("git", "loop", "land", row.name, *options)
