"""One command's stay in the queue. There is no daemon: whichever caller gets the lock lands for the others too."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks.run import gate_worktree
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import LoopError, listing
from gitloop.execution.site import LOCAL
from gitloop.gate.change import Change
from gitloop.gate.refusals import (
    MOST_TRIES,
    Refused,
    keeps_moving,
)
from gitloop.gate.result import Result
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.process import locks, signals
from gitloop.publish import upstream
from gitloop.queue import tickets, unattended
from gitloop.queue.batch import Batch
from gitloop.records import new_id

_POLL = 0.05
_LOOK_AGAIN = 1.0  # seconds


Recovery = Callable[[Repo, str], None]  # finishes what a crash has left, on that cluster


@contextmanager
def join(repo: Repo, changes: Sequence[tuple[Change, Result | None]], *, serves_others: bool) -> Iterator["Call"]:
    """A change that comes with its result is not queued, and only keeps its place among the answers."""
    call = Call(repo, changes, serves_others)
    with locks.hold(tickets.call_lock(repo, call.id)):
        try:
            unattended.forget(repo, [change for change, _ in changes])
            tickets.enqueue(repo, call.queued())
            yield call
        except KeyboardInterrupt:
            with signals.uninterrupted(), suppress(LoopError, OSError):
                tickets.abandon(repo, call.queued())
            raise
        finally:
            try:
                call.let_go()
            finally:
                with signals.uninterrupted():
                    tickets.withdraw(repo, call.id)


class Waiting:
    """Says who holds the queue, and again when that changes or the holder is stopped."""

    def __init__(self, repo: Repo) -> None:
        self._repo = repo
        self._said = ""
        self._looked = -math.inf

    def pause(self) -> None:
        if time.monotonic() - self._looked > _LOOK_AGAIN:
            self._looked = time.monotonic()
            holder = tickets.holder(self._repo)
            text = f"waiting for the queue, held by {holder}" if holder else self._said or "waiting for the queue"
            if text != self._said:
                progress.say(text)
                self._said = text
        time.sleep(_POLL)


class Call:
    def __init__(self, repo: Repo, changes: Sequence[tuple[Change, Result | None]], serves_others: bool) -> None:
        self.repo = repo
        self.id = new_id()
        self.pending = [
            (replace(change, call=self.id, variables=change.variables_here(repo)), result) for change, result in changes
        ]
        self._serves_others = serves_others
        self._waiting = Waiting(repo)
        self._held = ExitStack()  # the queue's lock and a gate worktree
        self._turn: _Turn | None = None

    def queued(self) -> list[Change]:
        return [change for change, result in self.pending if not result]

    def goes_on(self) -> bool:
        return bool(self.pending) or (self._serves_others and self._turn is not None)

    def answers(self) -> Iterator[tuple[Change, Result]]:
        """Those that have come, in order."""
        while self._fetch_first_answer():
            change, result = self.pending.pop(0)
            assert result
            yield change, result

    def _fetch_first_answer(self) -> bool:
        """Returns whether the first pending change has one."""
        if not self.pending:
            return False
        change, result = self.pending[0]
        self.pending[0] = change, result or tickets.collect(self.repo, change)
        return self.pending[0][1] is not None

    def next_batch(self, on_taking_queue: Recovery) -> Batch | None:
        """The batch to work on. None if there is an answer to take, or, after a moment, if another holds the queue."""
        if not self._turn and not self._fetch_first_answer():
            self._take_queue(on_taking_queue)
        if not self._turn:
            return None
        batch = self._turn.next_batch()
        if self._turn.is_over:
            self.let_go()
        return batch

    def _take_queue(self, recover: Recovery) -> None:
        if self._held.enter_context(locks.attempt(self.repo.lock("queue"))):
            first, _ = self.pending[0]
            recover(self.repo, first.site.cluster or LOCAL)
            waiting = tickets.unanswered(self.repo)
            gate = self._held.enter_context(gate_worktree.lease(self.repo, gate_worktree.FOR_QUEUE))
            self._turn = _Turn(gate, self.id, waiting)
            self._held.callback(self._turn.end_batch)
            return
        self._held.close()
        self._waiting.pause()

    def let_go(self) -> None:
        self._turn = None
        self._held.close()


class _Turn:
    """Lands all that was waiting when it began. Later arrivals are left to their own callers, so that this one ends."""

    def __init__(self, gate: GateWorktree, call: str, waiting: list[Change]) -> None:
        self.gate = gate
        self.repo = gate.repo
        self.call = call
        self.waiting = waiting
        self.built: set[str] = set()  # the ids of the changes that have had a candidate
        self.outdated: set[str] = set()  # of those, the ones under which the target has moved since
        self.overtaken: Counter[str] = Counter()  # how often the target moved under a batch, by its first change
        self.batch: Batch | None = None

    @property
    def is_over(self) -> bool:
        return not self.waiting

    def next_batch(self) -> Batch | None:
        if self.batch and not self.batch.is_over:
            return self.batch
        self.end_batch()
        self.waiting = [each for each in self.waiting if self._may_serve(each)]
        if not self.waiting:
            return None
        try:
            self.batch = self._begin_batch(self.waiting[0])
        except (Refused, LoopError) as error:
            tickets.turn_away(self.repo, self.waiting.pop(0), error)
        return self.batch

    def _may_serve(self, change: Change) -> bool:
        """Asked before each batch, because a new config may declare other variables."""
        if not tickets.is_wanted(self.repo, change):
            return False
        if tickets.has_drop_note(self.repo, change):
            tickets.turn_away(self.repo, change, tickets.dropped(change))
            return False
        differing = change.differing_variables(self.repo) if change.call != self.call else []
        if differing:
            tickets.leave_out(
                self.repo, change, f"its caller has another {listing(differing)} than the command that held the queue"
            )
        return not differing

    def _begin_batch(self, first: Change) -> Batch:
        if self.overtaken[first.id] == MOST_TRIES:
            raise keeps_moving(first.target)
        if first.remote:
            upstream.catch_up(self.repo, first.remote, first.target)
        else:
            upstream.follow_as_fetched(self.repo, first.target)
        same_target = [each for each in self.waiting if each.target == first.target]
        alike = list(takewhile(lambda each: _lands_alike(each, first), same_target))
        for each in same_target[len(alike) : len(alike) + 1]:
            tickets.leave_out(self.repo, each, f"it differs from {first.name} in --push, cluster or isolation")
        # `--approve` covers the files as the first candidate had them, and not what a new merge makes of them.
        alike = [replace(each, approver=None) if each.id in self.outdated else each for each in alike]
        return Batch(self.gate.at(first.site), targets.tip(self.repo, first.target), alike)

    def end_batch(self) -> None:
        batch = self.batch
        self.batch = None
        if not batch:
            return
        batch.close()
        self.built |= batch.built
        if batch.was_overtaken:
            first = self.waiting[0]
            self.overtaken[first.id] += 1
            where = f" on {first.remote}" if first.remote else ""
            progress.say(f"{first.target} has moved{where}, so the checks run again")
            self.outdated |= self.built
        self.waiting = [each for each in self.waiting if each.id not in batch.answered]


def _lands_alike(change: Change, other: Change) -> bool:
    return (change.remote, change.site) == (other.remote, other.site)
