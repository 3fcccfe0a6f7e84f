"""Remove the tasks that have landed, and nothing else."""

from msgspec import Struct

from gitloop import files, progress
from gitloop.errors import LoopError
from gitloop.escapes.surface import ANSWERS
from gitloop.execution import container
from gitloop.git.repo import Repo
from gitloop.landing import standing
from gitloop.process import locks
from gitloop.publish.journal import watched
from gitloop.queue import tickets
from gitloop.tasks import record as tasks
from gitloop.tasks import remove, saved
from gitloop.tasks.record import VERDICTS


class Collected(Struct):
    removed: list[str] = []
    kept: dict[str, str] = {}  # tasks that have landed but stay, and why
    expired: list[str] = []
    containers: list[str] = []  # that a crash had left


def _sweep(repo: Repo, dry_run: bool) -> list[str]:
    try:
        return container.sweep(repo, dry_run=dry_run)
    except LoopError as error:
        progress.warn(f"Containers could not be removed: {error.message}")
        return []


def collect(repo: Repo, *, dry_run: bool = False) -> Collected:
    done = Collected(containers=_sweep(repo, dry_run))
    queued = {change.name for change in tickets.unanswered(repo)}
    queued |= {each.change.name for each in watched(repo)}  # on the target, but they may yet be rolled back
    for task in tasks.ready(repo):
        head = repo.branch(task.branch)
        tip = repo.branch(task.target)
        try:
            if (
                task.name in queued
                or tasks.is_worked_on(repo, task.name)
                or not head
                or not tip
                or not standing.assess(repo, task, head, tip).landed
            ):
                continue
            cause = remove.reason_to_stay(repo, task, head)
            if cause:
                done.kept[task.name] = cause
                continue
            if not dry_run:
                remove.remove(repo, task, "landed")
            done.removed.append(task.name)
        except LoopError as error:
            done.kept[task.name] = error.message
    for folder in saved.expired(repo):
        done.expired.append(str(folder))
        if not dry_run:
            files.remove(folder, within=folder.parent)
    if not dry_run:
        saved.forget_empty(repo)
        for kind in ("task", "work", "run", "next"):
            for path in repo.lock("queue").parent.glob(f"{kind}-*"):
                locks.delete(path)
        branches = [place + name for place in ("refs/heads/", "refs/remotes/") for name in repo.refs(place)]
        live = {tasks.verdict_key(tasks.branch_of(repo, ref)) for ref in branches}
        for key in repo.refs(VERDICTS.prefix).keys() - live:
            VERDICTS.delete(repo, key)
        live |= {tasks.verdict_key(work.task.branch) for work in saved.SAVED.all(repo).values()}
        for key in repo.refs(ANSWERS.prefix).keys() - live:
            ANSWERS.delete(repo, key)
    return done
