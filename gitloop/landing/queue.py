"""The merge queue. There is no daemon: whichever caller gets the lock lands for the others too."""

import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks import gate as gates
from gitloop.git.repo import Repo
from gitloop.landing import land, recovery, waiting
from gitloop.landing.result import Result
from gitloop.landing.ticket import Ticket, environment
from gitloop.process import locks, signals
from gitloop.records import new_id


def submit(
    repo: Repo, tickets: Sequence[Ticket], deliver: Callable[[Ticket, Result], None], *, hurry: bool = False
) -> None:
    """Land `tickets` in order, and hand each result to `deliver` as it comes. In a `hurry`, serve no later arrival."""
    call = new_id()
    pending = [replace(each, call=call, environment=environment(repo, each.target, each.id)) for each in tickets]

    def collect() -> bool:
        """Returns whether to go on serving."""
        while pending and (result := waiting.collect(repo, pending[0])):
            deliver(pending.pop(0), result)
        return bool(pending) or not hurry

    with locks.hold(waiting.call_lock(repo, call)):
        try:
            for ticket in pending:
                waiting.enqueue(repo, ticket)
            announced = False
            while pending:
                with locks.attempt(repo.lock("queue")) as won:
                    if won:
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


def servable(tickets: Sequence[Ticket], call: str, environments: dict[str, str]) -> list[Ticket]:
    """Which waiting tickets the process behind `call` may land, in order. `environments` is its own, by ticket id.

    An approved ticket may bring a config that declares other variables, so only its own caller serves it.
    """
    return [
        ticket
        for ticket in tickets
        if ticket.call == call or (not _may_bring_config(ticket) and ticket.environment == environments[ticket.id])
    ]


def _may_bring_config(ticket: Ticket) -> bool:
    return bool(ticket.approver or ticket.granted) or bool(ticket.assignment and ticket.assignment.approved)


def _serve(repo: Repo, call: str, after_each: Callable[[], bool]) -> None:
    """Land all that waits now. Later arrivals are left to their own callers, so that this one gets to finish."""
    recovery.resume_journal(repo, insist=True)
    tickets = waiting.unanswered(repo)
    environments = {ticket.id: environment(repo, ticket.target, ticket.id) for ticket in tickets if ticket.call != call}
    with gates.lease(repo, for_queue=True) as gate:
        for ticket in servable(tickets, call, environments):
            if waiting.is_wanted(repo, ticket):
                land.land(gate, ticket)
                if not after_each():
                    return
