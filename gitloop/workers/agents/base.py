"""What an adapter is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from gitloop.workers.events import Event

Json = dict[str, Any]


class Call(NamedTuple):
    """One start of an agent. Its prompt comes on stdin."""

    program: list[str]
    args: list[str]
    model: str | None
    effort: str | None
    session: str | None  # to resume
    read_only: bool
    commands: list[str]  # the beginnings of the shell commands that it may run
    cost: float | None
    root: Path
    scratch: Path
    env: dict[str, str]


class Adapter(ABC):
    budgets: ClassVar[tuple[str, ...]]  # of tool_calls, tokens and cost, those that it can enforce
    log_in: ClassVar[str]
    has_effort: ClassVar[bool] = True
    reports_model: ClassVar[bool] = True
    limits_cost: ClassVar[bool] = False  # by itself
    # Whether it says why the model stopped. Otherwise only an answer after its last tool call shows that it finished.
    tells_why_it_ended: ClassVar[bool] = True

    def __init__(self, call: Call) -> None:
        self.call = call

    @abstractmethod
    def command(self) -> list[str]: ...

    def environment(self) -> dict[str, str]:
        return self.call.env

    @abstractmethod
    def read(self, event: Json) -> Iterator[Event]:
        """Unknown events are passed over."""

    def poll(self) -> Iterator[Event]:
        """What it reports elsewhere than in its stream."""
        return iter(())

    def exited(self, status: int) -> Iterator[Event]:
        return self.poll()


def option(flag: str, value: object) -> list[str]:
    return [] if value is None else [flag, str(value)]


def detail(arguments: Json) -> str:
    """What a tool is used on."""
    return next(
        (str(arguments[key]) for key in ("command", "file_path", "filePath", "path", "pattern") if key in arguments), ""
    )


def settings_in(path: Path) -> Json:
    """An agent's own file, of JSON with comments. One that is missing or invalid gives the agent no settings either."""
    try:
        return settings_from(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return {}


def settings_from(text: str) -> Json:
    import json5

    with suppress(ValueError, TypeError, RecursionError):
        return dict(json5.loads(text))
    return {}
