"""Changes that wait for a person, with all that it takes to answer."""

from typing import NamedTuple

from gitloop.display.holds import parts as parts_of
from gitloop.gate.holds import stamp
from gitloop.git import target as targets
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.receipts.record import HeldPart
from gitloop.runs.state.eventlog import EventLog
from gitloop.runs.state.events import Finished, TurnEnd
from gitloop.tasks.verdicts import Verdict
from gitloop.web import diffs, stamps

_MOST_COMMITS = 5


class Ask(NamedTuple):
    at: str
    run: str | None
    name: str
    target: str
    about: Verdict | TurnEnd
    stamp: str


class Card(NamedTuple):
    ask: Ask
    commits: list[tuple[str, str]]  # subjects and authors
    parts: list[HeldPart]
    held: diffs.Diff | None
    whole: diffs.Diff | None


def of_verdict(verdict: Verdict) -> Ask:
    return Ask(verdict.at, None, verdict.name, verdict.target, verdict, stamp(verdict))


def of_run(log: EventLog) -> list[Ask]:
    ended = {event.task: event.at for event in log.events if isinstance(event, Finished)}
    return [
        Ask(ended.get(name, ""), log.id, name, log.state.target, task.outcome, stamps.of_task(log, name))
        for name, task in log.state.tasks.items()
        if task.state == "waiting" and task.outcome
    ]


def card(repo: Repo, ask: Ask, most: int) -> Card:
    """`most` lines of each diff."""
    head = ask.about.head or ""
    holds = ask.about.holds
    files = tuple(dict.fromkeys(file for hold in holds for file in hold.files))
    parts = [part for of_hold in parts_of(holds) for part in of_hold]
    if not repo.is_commit(head):
        return Card(ask, [], parts, None, None)
    base = repo.merge_base(targets.followed(repo, ask.target) if repo.branch(ask.target) else head, head) or head
    commits = [(repo.subject(each), repo.author(each)[0]) for each in repo.ahead([head], base)[:_MOST_COMMITS]]
    held = diffs.of_hold(repo, files, most) if files else None
    is_all = held and len(files) == len(trees.changes(repo, base, head))
    return Card(ask, commits, parts, held, None if is_all else diffs.between(repo, base, head, most))
