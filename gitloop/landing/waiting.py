"""Who waits in the queue. Tickets are refs; answers, and whether a caller still lives, are live data."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from gitloop import files
from gitloop.git.refs import Store
from gitloop.git.repo import Repo
from gitloop.landing.result import Result
from gitloop.landing.ticket import Ticket
from gitloop.process import locks
from gitloop.records import encode

TICKETS = Store("queue", Ticket)


def call_lock(repo: Repo, call: str) -> Path:
    return repo.live / "queue" / f"{call}.lock"


def _answer(repo: Repo, ticket: Ticket) -> Path:
    return repo.live / "queue" / f"{ticket.call}.{ticket.id}.json"


def enqueue(repo: Repo, tickets: Sequence[Ticket]) -> None:
    with locks.hold(repo.lock("refs")):
        last = max((int(key.partition("-")[0]) for key in repo.refs(TICKETS.prefix)), default=0)
        TICKETS.put_all(repo, {f"{n:09d}-{each.call}": (each, each.head) for n, each in enumerate(tickets, last + 1)})


def unanswered(repo: Repo) -> list[Ticket]:
    """In the order of arrival."""
    return [ticket for ticket in TICKETS.all(repo).values() if not _answer(repo, ticket).exists()]


def is_wanted(repo: Repo, ticket: Ticket) -> bool:
    """Whether its caller still waits. A landing that nobody waits for any more is not made."""
    return _lives(repo, ticket.call)


def _lives(repo: Repo, call: str) -> bool:
    return locks.is_own(call_lock(repo, call)) or locks.is_taken(call_lock(repo, call))


def answer(repo: Repo, ticket: Ticket, result: Result) -> None:
    if is_wanted(repo, ticket):
        files.write_atomically(_answer(repo, ticket), encode(result))


def collect(repo: Repo, ticket: Ticket) -> Result | None:
    path = _answer(repo, ticket)
    return msgspec.json.decode(path.read_bytes(), type=Result) if path.exists() else None


def withdraw(repo: Repo, call: str) -> None:
    files.remove(call_lock(repo, call), within=repo.live)
    TICKETS.delete(repo, *(key for key in repo.refs(TICKETS.prefix) if key.endswith(f"-{call}")))
    for path in (repo.live / "queue").glob(f"{call}.*"):
        files.remove(path, within=repo.live)


def withdraw_the_dead(repo: Repo) -> None:
    calls = {key.partition("-")[2] for key in repo.refs(TICKETS.prefix)}
    for call in calls:
        if not _lives(repo, call):
            withdraw(repo, call)
