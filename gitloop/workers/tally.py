"""What an agent's events add up to. Pure."""

import re
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gitloop.receipts.record import Usage
from gitloop.workers import events as e

_LONGEST_MESSAGE = 1 << 20


class Conversation(Struct, frozen=True):
    """What it takes to resume one."""

    id: str
    counted: e.Used | None = None  # the agent's running total when it was left


def same_model(asked: str, served: str) -> bool:
    """A provider, a date, a version pin or a setting makes no other model. An alias stands for its family."""

    def bare(name: str) -> str:
        name = re.sub(r"^(\w+\.)*anthropic\.", "", name.rpartition("/")[2].lower())
        return re.sub(r"(-\d{4}-?\d\d-?\d\d|-\d{3}|-latest|-v\d+|[@:\[].*)+$", "", name)

    one, two = bare(asked), bare(served)
    return one == two or one.startswith("auto") or (one.isalpha() and one in two.split("-"))


class Tally:
    def __init__(self, asked: str | None, resumed: Conversation | None) -> None:
        self.asked = asked
        self.resolved = asked
        self.session: str | None = None
        self.served: str | None = None
        self.resumed = resumed
        self.before = resumed.counted if resumed else None
        self.is_unmetered = False  # a call came with no count of its tokens
        self.calls: dict[str, e.Used] = {}
        self.context = e.Context()
        self.tools: set[str] = set()
        self.denied: list[e.Denied] = []
        self.message = ""
        self._speaking = False
        self.trouble: e.Trouble | None = None
        self.done = False
        self.owes_an_answer = False  # it has said nothing since it last called a tool

    def add(self, event: e.Event) -> None:
        match event:
            case e.Session():
                self.session = event.id
                self.resolved = event.model or self.resolved
                if self.resumed and event.id != self.resumed.id:  # it began another, and counts afresh
                    self.before = None
            case e.Served() if not self.mismatch:  # one swap must not hide behind later calls
                self.served = event.model
            case e.Used(input=0):  # no call is free of input, so that is a provider which doesn't say
                self.is_unmetered = True
            case e.Used():
                self.calls[event.key] = event
            case e.Context():
                self.context = e.Context(event.used or self.context.used, event.window or self.context.window)
            case e.Tool():
                self.owes_an_answer |= event.id not in self.tools
                self.tools.add(event.id)
                self._speaking = False
            case e.Denied():
                self.denied.append(event)
            case e.Said():
                start = self.message if event.continues and self._speaking else ""
                self.message = (start + event.text)[-_LONGEST_MESSAGE:]
                self._speaking = True
                self.owes_an_answer &= not event.text.strip()
            case e.Busy():
                self.done = False
            case e.Trouble():
                # An agent may give the kind of its failure first, and then just say that it failed.
                if event.cause != "worker-failed" or not self.trouble or self.trouble.cause == "worker-failed":
                    self.trouble = event
                self.done = False
            case e.Done():
                self.done = True
                self.trouble = None

    @property
    def mismatch(self) -> bool:
        return bool(self.resolved and self.served and not same_model(self.resolved, self.served))

    @property
    def conversation(self) -> Conversation | None:
        total = next((used for used in self.calls.values() if used.cumulative), self.before)
        return Conversation(self.session, total) if self.session else None

    @property
    def usage(self) -> Usage:
        own = [_since(used, self.before) if used.cumulative else used for used in self.calls.values()]

        def total(key: str) -> Any:
            values = (getattr(used, key) for used in own)
            known = [value for value in values if value is not None]
            return sum(known) if known else None

        given = total("input")
        output = total("output")
        cost = total("cost")
        return Usage(
            input_tokens=given,
            cached_tokens=total("cached"),
            output_tokens=output,
            tokens=None if given is None else given + (output or 0),
            context_tokens=self.context.used,
            context_window=self.context.window,
            cost=None if cost is None else round(cost, 8),
            cost_source=None if cost is None else "agent",
            tool_calls=len(self.tools) if self.session else None,
        )


def _since(now: e.Used, before: e.Used | None) -> e.Used:
    pairs = {key: (getattr(now, key), getattr(before, key, None)) for key in ("input", "cached", "output", "cost")}
    known = {key: new - old for key, (new, old) in pairs.items() if new is not None and old is not None}
    if any(value < 0 for value in known.values()):  # the agent has begun to count from zero again
        return now
    return replace(now, **known)
