"""Finish or undo what a killed command left. Every command starts here."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from gitloop import progress
from gitloop.checks import gate_worktree, shared_hooks
from gitloop.checks.gate_worktree import GateWorktree
from gitloop.errors import LoopError, UsageError
from gitloop.execution import site
from gitloop.gate import environment
from gitloop.gate.result import Result
from gitloop.git import advance, checkout, clearing, relink
from gitloop.git.repo import Repo
from gitloop.landing import merges
from gitloop.landing.finish import finish
from gitloop.process import locks
from gitloop.publish import journal
from gitloop.publish.journal import PLAIN_MERGE, WATCH
from gitloop.queue import tickets, unattended
from gitloop.queue.call import Waiting
from gitloop.receipts.store import Receipts
from gitloop.tasks import absent, renames, task_locks
from gitloop.tasks import record as tasks


def recover(repo: Repo) -> None:
    """A step that can't be finished now only warns: the caller may be on their way to fix it."""
    with _or_warn("the queue"):
        relink.repair(repo)
        if shared_hooks.note_path(repo).exists():
            shared_hooks.finish(repo)
        tickets.withdraw_the_dead(repo)
        if (repo.refs(journal.MOVE.prefix) or merges.orphans(repo)) and not repo.caller_is_worker:
            with locks.reclaim(repo.lock("queue")) as free:
                if free:
                    resume_journal(repo, insist=False)
    with _or_warn("an update"):
        if repo.refs(advance.BEFORE):
            advance.finish_unfinished(repo)
        clearing.finish_rewrites(repo)
    every = tasks.TASKS.all(repo)
    if every:
        _recover_tasks(repo, every)
    with _or_warn("a rename"):
        if renames.follow(repo, [task for task in every.values() if task.state == "ready"]):
            unattended.follow_renames(repo)
    with _or_warn("a moved worktree"):
        absent.find_pruned(repo, every.values())


def _recover_tasks(repo: Repo, every: dict[str, tasks.Task]) -> None:
    from gitloop.tasks import remove, restore, start

    for name in [name for name, task in every.items() if task.state != "ready" or task.saved]:
        with _or_warn(name), locks.reclaim(task_locks.lock(repo, name)) as free:
            task = tasks.TASKS.get(repo, name) if free else None
            if task and task.state == "starting":
                if start.undo(repo, task, crashed=True):
                    progress.warn(f"The start of {name} was cut short, and is now undone.")
                else:
                    progress.warn(
                        f"The start of {name} was cut short. It stays, since someone works in it; run setup there."
                    )
            elif task and task.state == "removing":
                remove.resume(repo, task)
            elif task and task.saved:
                restore.finish(repo, task)


@contextmanager
def _or_warn(subject: str) -> Iterator[None]:
    try:
        yield
    except (LoopError, OSError) as error:
        progress.warn(f"An unfinished step of {subject} can't be finished yet, and will be tried again: {error}")


def refuse_from_inside(repo: Repo) -> None:
    """gitloop's own workers and checks don't get to move the target or to steer."""
    if repo.caller_is_worker:
        message = "A worker can't land, roll back, approve or steer. Finish the work and exit; gitloop does the rest."
        raise UsageError("worker-forbidden", message, "git loop check")
    if repo.is_checking_caller:
        raise UsageError(
            "inside-check", "A check can't land on the repository that it is checking: it would wait for itself."
        )


@contextmanager
def holding_queue(repo: Repo, cluster: str | None = None) -> Iterator[GateWorktree]:
    """Wait for the queue, and find it in order."""
    with _queue_lock(repo):
        resume_journal(repo, cluster, insist=True)
        with gate_worktree.lease(repo, gate_worktree.FOR_QUEUE) as gate:
            yield gate.at(site.choose(repo, cluster))


@contextmanager
def _queue_lock(repo: Repo) -> Iterator[None]:
    path = repo.lock("queue")
    waiting = Waiting(repo)
    while True:
        with nullcontext(True) if locks.is_own(path) else locks.attempt(path) as won:
            if won:
                yield
                return
        waiting.pause()


def resume_journal(repo: Repo, cluster: str | None = None, *, insist: bool) -> None:
    """The caller holds the queue. Unless it must `insist`, it leaves checks to a process with the right PATH."""
    journal.settle(repo, crashed=True)
    _resume_watch(repo, cluster, insist)
    _resume_merge(repo, insist)
    for pid in merges.orphans(repo):
        if not PLAIN_MERGE.get(repo, "plain-merge"):
            merges.adopt(repo, pid)
            _resume_merge(repo, insist)


def _resume_watch(repo: Repo, cluster: str | None, insist: bool) -> None:
    """On the caller's `cluster`, since the landing's may be gone for good."""
    watch = WATCH.get(repo, "watch")
    if watch:
        landing = watch.receipt
        change = watch.change
        is_pushed = change.remote and Receipts(repo).move_at(landing.commit)  # even if the target here can't follow
        if not is_pushed and not _is_on(repo, landing.target, landing.commit):
            WATCH.delete(repo, "watch")
        elif insist or (not change.differing_variables(repo) and not change.site.cluster):
            with gate_worktree.lease(repo, gate_worktree.FOR_QUEUE) as gate:
                for result in finish(gate.at(site.choose(repo, cluster, change.site.isolation)), watch):
                    _report(result)
        else:
            _put_off(landing.name)


def _resume_merge(repo: Repo, insist: bool) -> None:
    merge = PLAIN_MERGE.get(repo, "plain-merge")
    if merge:
        from gitloop.landing import plain_merge

        checkout.close_committed_merge(repo, merge.target)
        if not _is_on(repo, merge.target, merge.new) or Receipts(repo).move_at(merge.new):
            PLAIN_MERGE.delete(repo, "plain-merge")
        elif insist or environment.fingerprint(repo, merge.target, merge.id) == merge.environment:
            with gate_worktree.lease(repo, gate_worktree.FOR_QUEUE) as gate:
                _report(plain_merge.gate_merge(gate, merge))
        else:
            _put_off(merge.name)


def _is_on(repo: Repo, target: str, commit: str) -> bool:
    tip = repo.branch(target)
    return tip is not None and repo.contains(tip, commit)


def _report(result: Result) -> None:
    progress.warn(f"Finished the landing of {result.name}, which was cut short: {result.message}.")
    for warning in result.warnings:
        progress.warn(f"{result.name}: {warning}")


def _put_off(name: str) -> None:
    progress.warn(f"The landing of {name} was cut short before its last checks. The next `git loop land` runs them.")
