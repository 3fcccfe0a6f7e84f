"""Step 7 of a landing: remove the task, or hand it back."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gitloop.errors import LoopError, command
from gitloop.gate.change import Change
from gitloop.gate.codes import Outcome
from gitloop.gate.merge import own
from gitloop.gate.result import Result
from gitloop.git.repo import Repo
from gitloop.publish import upstream
from gitloop.receipts.record import Receipt
from gitloop.tasks import markers
from gitloop.tasks import record as tasks
from gitloop.tasks.record import Task


class Tidying(NamedTuple):
    warnings: Sequence[str] = ()
    next: Sequence[str] = ()
    saved: str | None = None

    def added_to(self, result: Result) -> Result:
        return replace(result.with_warnings(*self.warnings).with_next(*self.next), saved=self.saved)


def tidy_up(repo: Repo, change: Change, result: Result) -> Result:
    if result.outcome is Outcome.LANDED and not change.keep:
        return _remove_task(repo, change).added_to(result)
    if result.outcome is Outcome.ROLLED_BACK:
        result = _hand_back(repo, change, result).added_to(result)
        return result if result.next else result.with_next(change.cd_command(repo))
    if result.outcome is Outcome.UNCHANGED and change.remote:
        return _point_to_push(repo, change.remote, change.target).added_to(result)
    return result


def _remove_task(repo: Repo, change: Change) -> Tidying:
    task = tasks.find(repo, change.name)
    if not task or not change.task or task.id != change.task.id:
        return Tidying()
    from gitloop.tasks import remove

    try:
        cause = remove.reason_to_stay(repo, task, change.head, is_named=change.is_named)
        if cause:
            is_for_gc = tasks.may_remove_unasked(repo, task) and markers.worktree_of(repo, task)
            later = "; `git loop gc` removes it once all of it has landed" if is_for_gc else ""
            return Tidying([f"the task stays, because {cause}{later}"])
        folder = remove.remove(repo, task, "landed").folder
        return Tidying(saved=str(folder) if folder else None)
    except (LoopError, OSError) as error:
        return Tidying([f"the task stays: {error}"])


def _point_to_push(repo: Repo, remote: str, target: str) -> Tidying:
    way = upstream.push_by_hand(repo, remote, target)
    return Tidying([f"{remote} lacks some of {target}, and nothing was pushed"], [way]) if way else Tidying()


def _hand_back(repo: Repo, change: Change, result: Result) -> Tidying:
    from gitloop.receipts import naming

    try:
        landed = naming.find(repo, change.target, result.commit or "").receipt
        reopened = reopen(repo, landed)
        if reopened.next and result.rollback and any(repo.contains(change.head, each) for each in landed.restores):
            # The branch had merged an earlier rollback, so the failing work is not in its worktree.
            update = command("git", "loop", "update", "--target", change.target)
            return reopened._replace(next=[f"{reopened.next[0]} && {update}"])
        return reopened
    except LoopError:
        return Tidying()


def reopen(repo: Repo, landed: Receipt) -> Tidying:
    """Make the task of a landing that was rolled back again."""
    from gitloop.escapes.ledger import work
    from gitloop.escapes.rules import surface
    from gitloop.tasks import restore

    try:
        worktree = restore.reopen(repo, landed)
        if not worktree:
            return Tidying()
        there = command("cd", worktree.path)
        task = work.task_of(repo, worktree.branch)
        if task and landed.surface:
            surface.recall(repo, task, landed.surface)
        if task and _holds_purged(repo, task):
            warning = "its task still holds commits that a force-push took off the remote"
            return Tidying([warning], [f"{there} && git loop update"])
        return Tidying(next=[there])
    except (LoopError, OSError) as error:
        return Tidying([f"the task could not be made again: {error}"])


def _holds_purged(repo: Repo, task: Task) -> bool:
    head, tip = repo.ref(task.ref), repo.branch(task.target)
    return bool(head and tip and own.trace(repo, task.ref, head, tip, task.target, task).source(own.Why.PURGED))
