"""How the library tells what it is doing without printing: the front end installs a listener."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar


class Listener:
    def say(self, text: str) -> None:
        pass

    def warn(self, text: str) -> None:
        pass

    def tick(self) -> None:
        """Called while a command runs. A thread, which gets no signals, raises KeyboardInterrupt from here."""

    @contextmanager
    def activity(self, label: str) -> Iterator[Callable[[str], None]]:
        """Something slow is under way; the yielded function takes its latest line of output."""
        yield lambda line: None


class Plain(Listener):
    """Passes on lines, but draws nothing: for one of several children that share a terminal."""

    def __init__(self) -> None:
        self._parent = _listener

    def say(self, text: str) -> None:
        self._parent.say(text)

    def warn(self, text: str) -> None:
        self._parent.warn(text)


class OutOfTime(Exception):
    """A `time_limit` has passed. The command that was running has been stopped."""


class _Limited(Listener):
    def __init__(self, parent: Listener, seconds: float) -> None:
        self._parent = parent
        self._end = time.monotonic() + seconds

    def say(self, text: str) -> None:
        self._parent.say(text)

    def warn(self, text: str) -> None:
        self._parent.warn(text)

    def tick(self) -> None:
        self._parent.tick()
        if time.monotonic() > self._end:
            raise OutOfTime

    @contextmanager
    def activity(self, label: str) -> Iterator[Callable[[str], None]]:
        with self._parent.activity(label) as show:
            yield show


_listener = Listener()
_own = ContextVar[Listener]("listener")


def listen(listener: Listener) -> None:
    global _listener
    _listener = listener


@contextmanager
def in_this_thread(listener: Listener) -> Iterator[None]:
    token = _own.set(listener)
    try:
        yield
    finally:
        _own.reset(token)


def time_limit(seconds: float) -> AbstractContextManager[None]:
    """After that time, `tick` raises `OutOfTime`."""
    return in_this_thread(_Limited(_own.get(_listener), seconds))


def say(text: str) -> None:
    _own.get(_listener).say(text)


def warn(text: str) -> None:
    _own.get(_listener).warn(text)


def tick() -> None:
    _own.get(_listener).tick()


def activity(label: str) -> AbstractContextManager[Callable[[str], None]]:
    return _own.get(_listener).activity(label)
