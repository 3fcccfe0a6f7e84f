"""What is under way. Reads only, and takes none of git's locks."""

from itertools import combinations
from typing import Any

from msgspec import Struct

from gitloop.errors import Blocked, command
from gitloop.git import target as targets
from gitloop.git import worktrees
from gitloop.git.merge import merge
from gitloop.git.repo import Repo
from gitloop.landing import standing, waiting
from gitloop.receipts import history
from gitloop.tasks import record as tasks
from gitloop.tasks.record import Task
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
    queue = [ticket.name for ticket in waiting.unanswered(repo)]
    rows, changed = [], {}
    for task in tasks.ready(repo):
        row = TaskStatus(
            name=task.name, branch=task.branch, target=task.target, path=None, port=task.port, intent=task.intent
        )
        row.queued = task.name in queue
        try:
            changed[task.name] = task, _fill(repo, task, row)
        except (Blocked, OSError) as error:
            if not tasks.find(repo, task.name):
                continue  # removed while this looked at it
            row.problem, row.next = str(error), "git loop doctor"
        rows.append(row)
    for first, second in combinations([row for row in rows if row.name in changed and not row.landed], 2):
        (task, ours), (_, theirs) = changed[first.name], changed[second.name]
        if first.head and second.head and first.target == second.target and _may_clash(ours, theirs):
            merged = merge(repo, standing.merging_git(repo, task), first.head, second.head)
            if not merged.clean:
                first.conflicts[second.name] = second.conflicts[first.name] = merged.conflicts
    ungated = [{"commit": commit, "subject": repo.subject(commit)} for commit in history.ungated(repo, target)]
    saved = [
        {"name": work.task.name, "reason": work.reason, "at": work.at, "ref": SAVED.prefix + key}
        for key, work in SAVED.all(repo).items()
    ]
    return Status(target, targets.tip(repo, target), rows, queue, ungated, saved)


def _may_clash(ours: list[str], theirs: list[str]) -> bool:
    """Only if they share a path, or one's file is the other's folder."""

    def with_folders(paths: list[str]) -> set[str]:
        return {path.rsplit("/", depth)[0] for path in paths for depth in range(path.count("/") + 1)}

    return not (with_folders(ours).isdisjoint(theirs) and with_folders(theirs).isdisjoint(ours))


def _fill(repo: Repo, task: Task, row: TaskStatus) -> list[str]:
    """Returns the paths that the task changes."""
    worktree = tasks.worktree_of(repo, task)
    row.path = str(worktree.path) if worktree else None
    row.head, tip = repo.branch(task.branch), repo.branch(task.target)
    if not row.head or not tip:
        row.problem = f"the branch {task.target if row.head else task.branch} is gone"
        row.next = "git branch" if row.head else command("git", "loop", "drop", task.name)
        return []
    row.behind, row.ahead = map(int, repo.git.words("rev-list", "--left-right", "--count", f"{tip}...{row.head}"))
    if worktree:
        row.dirty = bool(worktree.branch != task.branch or worktree.operation or worktrees.uncommitted(worktree))
    else:
        row.problem = "its worktree is gone"
    if verdict := tasks.VERDICTS.get(repo, tasks.verdict_key(task.branch)):
        row.verdict = LastVerdict(verdict.outcome, verdict.code, verdict.at, verdict.head == row.head)
    found = standing.assess(repo, task, row.head, tip)
    row.landed, row.reverted_by = found.landed, found.reverts
    if found.conflicts is not None:
        row.conflicts_with_target, row.conflicts[task.target] = True, found.conflicts
    row.next = _next(row)
    return found.paths


def _next(row: TaskStatus) -> str:
    there = command("cd", row.path)
    verdict = row.verdict if row.verdict and row.verdict.current else None
    if row.queued:
        return "git loop status"
    if row.landed and not row.dirty:
        return "git loop gc"
    if not row.path:
        return command("git", "loop", "restore", row.name)
    if row.dirty:
        return f"{there} && git status"
    if row.conflicts_with_target:
        return f"{there} && {command('git', 'merge', row.target)}"
    if verdict and verdict.outcome == "held":
        return command("git", "loop", "land", row.name, "--approve")
    if not row.ahead or (verdict and verdict.code in ("check-failed", "bad-config")):
        return there
    return command("git", "loop", "land", row.name)
