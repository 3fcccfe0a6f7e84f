"""Remove the tasks that have landed, and nothing else."""

from msgspec import Struct

from gitloop import files, progress
from gitloop.errors import LoopError
from gitloop.escapes.rules.surface import ANSWERS
from gitloop.execution import container
from gitloop.git import keeping, worktrees
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.landing import standing
from gitloop.process import locks
from gitloop.publish.journal import unfinished_landings
from gitloop.queue import tickets, unattended
from gitloop.tasks import expiry, lookup, proposals, remove, saved, task_locks, verdicts
from gitloop.tasks import record as tasks
from gitloop.tasks.proposals import PROPOSALS
from gitloop.tasks.record import Task
from gitloop.tasks.verdicts import VERDICTS


class SavedFolder(Struct):
    path: str
    bytes: int
    has_repository: bool  # then it is never deleted


class Collected(Struct):
    removed: list[str] = []
    kept: dict[str, str] = {}  # tasks that have landed but stay, and why
    expired: list[str] = []  # saved folders that are deleted, and installs in those that stay
    containers: list[str] = []  # that a crash had left
    runs: list[str] = []  # abandoned ones
    freed_bytes: int = 0  # of `expired`
    saved: list[SavedFolder] = []  # those that stay
    not_ours: list[str] = []  # what lies among them, but was not saved by this clone


def _sweep(repo: Repo, dry_run: bool) -> list[str]:
    try:
        return container.sweep(repo, dry_run=dry_run)
    except LoopError as error:
        progress.warn(f"Containers could not be removed: {error.message}")
        return []


def collect(repo: Repo, *, dry_run: bool = False, purge: bool = False) -> Collected:
    """`purge` deletes saved folders however new they are, but not those that this very call saves."""
    done = Collected(containers=_sweep(repo, dry_run))
    for path, size in expiry.expire(repo, dry_run=dry_run, purge=purge).items():
        done.expired.append(str(path))
        done.freed_bytes += size
    _remove_landed_tasks(repo, done, dry_run)
    if not dry_run:
        _forget_records(repo)
    return done


def collect_without_expiry(repo: Repo) -> Collected:
    done = Collected(containers=_sweep(repo, dry_run=False))
    _remove_landed_tasks(repo, done, dry_run=False)
    _forget_records(repo)
    return done


def list_saved_folders(repo: Repo, done: Collected) -> None:
    """Largest first."""
    ours = keeping.ours(repo)
    staying = (folder for folder in ours if str(folder) not in done.expired)
    found = [
        SavedFolder(str(folder), files.size(folder), expiry.holds_a_repository(folder, ours[folder]))
        for folder in staying
    ]
    done.saved = sorted(found, key=lambda each: -each.bytes)
    done.not_ours = [str(path) for path in keeping.every(repo) if path not in ours]


def _remove_landed_tasks(repo: Repo, done: Collected, dry_run: bool) -> None:
    queued = {change.name for change in tickets.unanswered(repo)}
    queued |= {each.change.name for each in unfinished_landings(repo)}  # on the target, but they may yet be rolled back
    for task in tasks.ready(repo):
        head = repo.branch(task.branch)
        tip = repo.branch(task.target)
        try:
            if (
                task.name in queued
                or task_locks.is_worked_on(repo, task.name)
                or not head
                or not tip
                or not _has_landed(repo, task, head, tip)
            ):
                continue
            cause = remove.reason_to_stay(repo, task, head, is_named=False)
            if cause:
                done.kept[task.name] = cause
                continue
            if not dry_run:
                remove.remove(repo, task, "landed")
            done.removed.append(task.name)
        except LoopError as error:
            done.kept[task.name] = error.message


def _has_landed(repo: Repo, task: Task, head: str, tip: str) -> bool:
    proposal = proposals.of_task(repo, task)
    if proposal and proposal.head == head and proposals.state_of(repo, proposal) == "merged":
        return True
    tips = dict.fromkeys([tip, targets.followed(repo, task.target)])
    return any(standing.has_landed(repo, task, head, each) for each in tips)


def _forget_records(repo: Repo) -> None:
    saved.forget_empty(repo)
    unattended.forget_old(repo)
    tickets.delete_unused_locks(repo)
    for kind in ("task", "work", "run", "next", "update"):
        for path in repo.lock("queue").parent.glob(f"{kind}-*"):
            locks.delete(path)
    branches = [place + name for place in ("refs/heads/", "refs/remotes/") for name in repo.refs(place)]
    branches += [worktree.head_ref for worktree in worktrees.every(repo)]
    live = {verdicts.verdict_key(lookup.branch_of(repo, ref)) for ref in branches}
    for key in repo.refs(VERDICTS.prefix).keys() - live:
        VERDICTS.delete(repo, key)
    ready = {task.id for task in tasks.ready(repo)}
    for key, proposal in PROPOSALS.all(repo).items():
        is_live = verdicts.verdict_key(proposal.local_branch) in live
        if proposal.task not in ready and (not is_live or proposals.state_of(repo, proposal) == "merged"):
            PROPOSALS.delete(repo, key)
    live |= {verdicts.verdict_key(work.task.branch) for work in saved.SAVED.all(repo).values()}
    for key in repo.refs(ANSWERS.prefix).keys() - live:
        ANSWERS.delete(repo, key)
