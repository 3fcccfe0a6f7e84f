"""What any agent's stream comes down to."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Cause = Literal["auth-failed", "rate-limited", "server-error", "context-full", "no-result", "worker-failed"]
# A negative figure, or NaN, would get past every budget.
Count = Annotated[int, Meta(ge=0, le=10**15)]
Dollars = Annotated[float, Meta(ge=0, le=1e15)]


class Event(Struct, tag=True):
    pass


class Session(Event):
    id: str
    model: str | None = None  # the one asked for, with any alias resolved


class Served(Event):
    model: str


class Used(Event):
    """One model call's usage. A later event with the same key replaces it."""

    key: str
    input: Count | None = None  # with the cached ones
    cached: Count | None = None
    output: Count | None = None
    cost: Dollars | None = None
    cumulative: bool = False  # since the conversation began, so a resume reports earlier attempts again


class Context(Event):
    used: Count | None = None
    window: Count | None = None


class Tool(Event):
    id: str
    name: str
    detail: str = ""


class Denied(Event):
    """An edit that was refused. Some agents don't tell that from one that failed."""

    path: str
    certain: bool = True


class Said(Event):
    text: str
    continues: bool = False  # a further piece of the same message


class Trouble(Event):
    """The agent may yet get over it."""

    cause: Cause
    message: str
    until: Count | None = None  # when a rate limit ends, in seconds since 1970


class Done(Event):
    """The agent's program says that the model ended its turn by itself."""


class Busy(Event):
    """It goes on, so an earlier `Done` was not the end."""


AnyEvent = Session | Served | Used | Context | Tool | Denied | Said | Trouble | Done | Busy


def cause_of(status: object) -> Cause:
    """From an HTTP status."""
    if status in (401, 403):
        return "auth-failed"
    if status == 429:
        return "rate-limited"
    return "server-error" if isinstance(status, int) and (status >= 500 or status == 408) else "worker-failed"
