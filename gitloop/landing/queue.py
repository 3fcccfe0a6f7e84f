"""The merge queue. There is no daemon: whichever caller gets the lock lands for the others too."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import takewhile

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks import gate as gates
from gitloop.checks.gate import Gate
from gitloop.errors import LoopError
from gitloop.execution.site import LOCAL
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.landing import land, recovery, upstream, waiting
from gitloop.landing.batch import Batch
from gitloop.landing.judge import Judge
from gitloop.landing.result import MOST_TRIES, Refused, Result, keeps_moving
from gitloop.landing.ticket import Ticket
from gitloop.process import locks, signals
from gitloop.records import new_id


def submit(
    repo: Repo, tickets: Sequence[Ticket], deliver: Callable[[Ticket, Result], None], *, hurry: bool = False
) -> None:
    """Land `tickets` in order, and hand each result to `deliver` as it comes. In a `hurry`, serve no later arrival."""
    call = new_id()
    pending = [replace(each, call=call, environment=each.environment_here(repo)) for each in tickets]

    def collect() -> bool:
        """Returns whether to go on serving."""
        while pending and (result := waiting.collect(repo, pending[0])):
            deliver(pending.pop(0), result)
        return bool(pending) or not hurry

    with locks.hold(waiting.call_lock(repo, call)):
        try:
            waiting.enqueue(repo, pending)
            announced = False
            while pending:
                with locks.attempt(repo.lock("queue")) as won:
                    if won:
                        recovery.resume_journal(repo, pending[0].site.cluster or LOCAL, insist=True)
                        _serve(repo, call, collect)
                if not won:
                    if not announced:
                        progress.say("waiting for the queue")
                    announced = True
                    time.sleep(0.05)
                collect()
        finally:
            with signals.uninterrupted():
                waiting.withdraw(repo, call)


def _may_serve(repo: Repo, ticket: Ticket, call: str) -> bool:
    """Asked before each batch, because a new config may declare other variables."""
    return waiting.is_wanted(repo, ticket) and (
        ticket.call == call or ticket.environment == ticket.environment_here(repo)
    )


def _serve(repo: Repo, call: str, after_each: Callable[[], bool]) -> None:
    """Land all that waits now. Later arrivals are left to their own callers, so that this one gets to finish."""
    tickets = waiting.unanswered(repo)
    with gates.lease(repo, gates.FOR_QUEUE) as gate:
        judges = [Judge(gate, ticket, to_land=True) for ticket in tickets]
        tries: Counter[str] = Counter()
        while (judges := [judge for judge in judges if _may_serve(repo, judge.ticket, call)]) and after_each():
            settled = _land_some(gate, _bound_alike(judges), tries, after_each)
            judges = [judge for judge in judges if judge.ticket.id not in settled]
        after_each()


def _bound_alike(judges: list[Judge]) -> list[Judge]:
    """Those that can share a batch with the first."""
    first = judges[0].ticket
    same_target = (each for each in judges if each.ticket.target == first.target)
    return list(
        takewhile(lambda each: (each.ticket.remote, each.ticket.site) == (first.remote, first.site), same_target)
    )


def _land_some(gate: Gate, judges: list[Judge], tries: Counter[str], after_each: Callable[[], bool]) -> set[str]:
    """Returns the tickets that have their answer."""
    first = judges[0].ticket
    try:
        if tries[first.id] == MOST_TRIES:
            raise keeps_moving(first.target)
        if first.remote:
            upstream.catch_up(gate.repo, first.remote, first.target)
        batch = Batch(judges[0].gate, targets.tip(gate.repo, first.target), judges)
    except (Refused, LoopError) as error:
        land.turn_away(judges[0], error)
        return {first.id}
    batch.run(after_each)
    if batch.was_overtaken:
        tries[first.id] += 1
        progress.say(f"{first.target} has moved{f' on {first.remote}' * bool(first.remote)}, so the checks run again")
        for judge in judges:  # an approval covers the blobs that it was given for, and no others
            judge.may_approve &= not judge.has_drafted
    return batch.settled
