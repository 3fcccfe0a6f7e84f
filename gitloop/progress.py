"""How the library tells what it is doing without printing: the front end installs a listener."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager


class Listener:
    def say(self, text: str) -> None:
        pass

    def warn(self, text: str) -> None:
        pass

    @contextmanager
    def activity(self, label: str) -> Iterator[Callable[[str], None]]:
        """Something slow is under way; the yielded function takes its latest line of output."""
        yield lambda line: None


class Plain(Listener):
    """Passes on lines, but draws nothing: for one of several children that share a terminal."""

    def __init__(self) -> None:
        self.say, self.warn = _listener.say, _listener.warn  # type: ignore[method-assign]


_listener = Listener()


def listen(listener: Listener) -> None:
    global _listener
    _listener = listener


def say(text: str) -> None:
    _listener.say(text)


def warn(text: str) -> None:
    _listener.warn(text)


def activity(label: str) -> AbstractContextManager[Callable[[str], None]]:
    return _listener.activity(label)
