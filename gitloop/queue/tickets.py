"""Who waits in the queue. A ticket is a ref that holds a change. Its answer is a file."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from gitloop import files, progress
from gitloop.errors import LoopError
from gitloop.gate import codes
from gitloop.gate import receipt as receipts
from gitloop.gate.change import Change
from gitloop.gate.codes import Outcome
from gitloop.gate.conclusion import conclude
from gitloop.gate.refusals import (
    Refused,
)
from gitloop.gate.result import Result
from gitloop.gate.wording import from_error
from gitloop.git.refs import Store
from gitloop.git.remote import PushFailed
from gitloop.git.repo import Repo
from gitloop.process import holders, locks
from gitloop.process.holders import Holder
from gitloop.publish import upstream
from gitloop.queue import unattended
from gitloop.records import encode
from gitloop.tasks import record as tasks
from gitloop.tasks import renames
from gitloop.tasks.record import Task

TICKETS = Store("queue", Change)


def call_lock(repo: Repo, call: str) -> Path:
    return repo.live / "queue" / f"{call}.lock"


def _answer(repo: Repo, change: Change) -> Path:
    return repo.live / "queue" / f"{change.call}.{change.id}.json"


def holder(repo: Repo) -> Holder | None:
    """The process that holds the queue."""
    return holders.of_lock(repo.lock("queue"))


def enqueue(repo: Repo, changes: Sequence[Change]) -> None:
    with locks.hold(repo.lock("refs")):
        last = max((int(key.partition("-")[0]) for key in repo.refs(TICKETS.prefix)), default=0)
        TICKETS.put_all(repo, {f"{n:09d}-{each.call}": (each, each.head) for n, each in enumerate(changes, last + 1)})


def unanswered(repo: Repo) -> list[Change]:
    """In the order of arrival."""
    return [change for change in TICKETS.all(repo).values() if not _answer(repo, change).exists()]


def is_wanted(repo: Repo, change: Change) -> bool:
    """Whether its caller still waits. A landing that nobody waits for any more is not made."""
    return _lives(repo, change.call)


def _drop_note(repo: Repo, change: Change) -> Path:
    return _answer(repo, change).with_suffix(".dropped")


def note_drop(repo: Repo, task: Task) -> list[Change]:
    """Its landings that wait are off, even if it is restored before their turn. Returns those."""
    waiting = [change for change in unanswered(repo) if change.task and change.task.id == task.id]
    for change in waiting:
        files.write_atomically(_drop_note(repo, change), b"")
    return waiting


def has_drop_note(repo: Repo, change: Change) -> bool:
    return _drop_note(repo, change).exists()


def is_dropped(repo: Repo, change: Change) -> bool:
    """Whether its task or its branch has been deleted since it was pinned. A new name is no deletion."""
    if has_drop_note(repo, change):
        return True
    if change.task:
        same_name = tasks.by_name(repo, change.task.name)
        if not (same_name and same_name.id == change.task.id) and all(
            task.id != change.task.id for task in tasks.ready(repo)
        ):
            return True
    if not change.ref.startswith("refs/heads/") or repo.ref(change.ref):
        return False
    return not renames.new_branch_name(repo, change.branch, change.head, recorded_at=change.at)


def dropped(change: Change) -> Result:
    message = f"its {'task was dropped' if change.task else 'branch was deleted'} while it waited, so it has not landed"
    return Result(outcome=Outcome.CANCELLED, code=codes.DROPPED, message=message)


def _lives(repo: Repo, call: str) -> bool:
    return locks.is_own(call_lock(repo, call)) or locks.is_taken(call_lock(repo, call))


def answer(repo: Repo, change: Change, result: Result) -> None:
    if is_wanted(repo, change):
        files.write_atomically(_answer(repo, change), encode(result))
    else:
        unattended.note(repo, change, result)


def collect(repo: Repo, change: Change) -> Result | None:
    path = _answer(repo, change)
    if not path.exists():
        return None
    result = msgspec.json.decode(path.read_bytes(), type=Result)
    why = path.with_suffix(".apart")
    return result.with_warnings(why.read_bytes().decode()) if why.exists() else result


def leave_out(repo: Repo, change: Change, reason: str) -> None:
    """Its caller hears of that with its answer."""
    progress.say(f"{change.name} is left out of this batch, because {reason}")
    text = f"it was left out of a batch, because {reason}"
    with suppress(OSError):
        files.write_atomically(_answer(repo, change).with_suffix(".apart"), text.encode(errors="replace"))


def withdraw(repo: Repo, call: str) -> None:
    files.remove(call_lock(repo, call), within=repo.live)
    TICKETS.delete(repo, *(key for key in repo.refs(TICKETS.prefix) if key.endswith(f"-{call}")))
    for path in (repo.live / "queue").glob(f"{call}.*"):
        files.remove(path, within=repo.live)


def _calls(repo: Repo) -> set[str]:
    """Those that have a ticket."""
    return {key.partition("-")[2] for key in repo.refs(TICKETS.prefix)}


def delete_unused_locks(repo: Repo) -> None:
    """A caller that was killed before it had queued anything has left only its lock."""
    for path in (repo.live / "queue").glob("*.lock"):
        if path.stem in _calls(repo):
            continue
        with locks.attempt(path, sign=False) as is_free:
            if is_free and path.stem not in _calls(repo):  # it may have queued, and died, since the first look
                locks.delete(path)


def withdraw_the_dead(repo: Repo) -> None:
    for call in _calls(repo):
        if not _lives(repo, call):
            if call_lock(repo, call).exists():  # otherwise it is withdrawing them itself
                abandon(repo, [change for change in TICKETS.all(repo).values() if change.call == call])
            withdraw(repo, call)


def abandon(repo: Repo, changes: list[Change]) -> None:
    """Their caller won't hear what became of them, so `status` says it."""
    for change in changes:
        result = collect(repo, change)
        if result:
            unattended.note(repo, change, result)
        else:
            unattended.note_interruption(repo, change)


def turn_away(repo: Repo, change: Change, why: Result | Refused | LoopError | OSError) -> Result:
    """Give a change that doesn't land its answer, its receipt and its verdict."""
    if has_drop_note(repo, change):  # nobody is to repair or approve it
        why = dropped(change)
    result = why if isinstance(why, Result) else from_error(why)
    if isinstance(why, PushFailed) and why.by_remote:
        result = upstream.with_another_way(repo, change, why, result)
    elif result.outcome is Outcome.DEFERRED:
        result = result.with_next(change.land_command(repo))
    elif result.is_a_judgement:
        result = receipts.with_judgement(repo, change, result)
    answer(repo, change, conclude(repo, change, result))
    return result
