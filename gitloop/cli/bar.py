"""Progress through a known number of items, each of which may take several runs of a check."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gitloop import progress
from gitloop.cli.reply import Reply

_WIDTH = 20


class Bar(progress.Listener):
    """At a terminal it stands before what is running. Single runs get no line, since most are meant to fail."""

    def __init__(self, reply: Reply, total: int) -> None:
        self._reply = reply
        self._total = total
        self._done = 0

    def advance(self, line: str = "") -> None:
        self._done += 1
        if line:
            (self._reply.say if self._reply.as_json else self._reply.line)(line)

    def warn(self, text: str) -> None:
        self._reply.warn(text)

    @contextmanager
    def activity(self, label: str) -> Iterator[Callable[[str], None]]:
        if not sys.stderr.isatty():
            yield lambda line: None
            return
        filled = _WIDTH * self._done // self._total
        with self._reply.activity(
            f"{'█' * filled}{'░' * (_WIDTH - filled)} {self._done}/{self._total} {label}"
        ) as show:
            yield show
