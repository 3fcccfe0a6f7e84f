"""What a command says: text as it goes, or one JSON object at the end."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from gitloop import progress
from gitloop.display.text import aligned, envelope, printable
from gitloop.errors import LoopError

_MARKS = {"✓": 32, "✗": 31, "!": 33, "↩": 33}


def _write(stream: TextIO, text: str) -> None:
    text = printable(text)
    if text[:1] in _MARKS and stream.isatty() and not os.environ.get("NO_COLOR"):
        text = f"\x1b[{_MARKS[text[0]]}m{text[0]}\x1b[0m{text[1:]}"
    _send(stream, f"{text}\n".encode(stream.encoding, errors="replace"))


def _send(stream: TextIO, data: bytes) -> None:
    try:
        stream.buffer.write(data)
        stream.flush()
    except OSError:  # nobody is reading, which is no reason to leave a landing half done
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class Reply(progress.Listener):
    def __init__(self, command: str) -> None:
        self.command = command
        self.as_json = False
        self.data: dict[str, Any] = {}
        self.warnings: list[str] = []
        self.next: list[str] = []
        self.status = 0
        self._is_closed = False
        self.error: dict[str, str] | None = None

    @property
    def may_ask(self) -> bool:
        return sys.stdin.isatty() and not self.as_json

    def line(self, text: str = "") -> None:
        if not self.as_json:
            _write(sys.stdout, text)

    def path(self, path: os.PathLike[str]) -> None:
        """Exactly the path, for `cd "$(...)"`."""
        if not self.as_json:
            _send(sys.stdout, os.fsencode(path) + b"\n")

    def indented(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.line(f"    {line}")

    def table(self, rows: list[list[str]]) -> None:
        for row in aligned(rows):
            self.line(row)

    def suggest(self, *commands: str, lead: str = "") -> None:
        self.next += [each for each in commands if each not in self.next]
        indent = lead.removesuffix(lead.lstrip())
        for index, each in enumerate(commands):
            self.line(f"{lead}Next: {each}" if index == 0 else f"{indent}then: {each}")

    def say(self, text: str) -> None:
        _write(sys.stderr, text)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            if not self.as_json:
                _write(sys.stderr, f"! {text}")

    @contextmanager
    def activity(self, label: str) -> Iterator[Callable[[str], None]]:
        if sys.stderr.isatty():
            from gitloop.cli.live import spinner

            with spinner(printable(label)) as show:
                yield show
        else:
            self.say(f"{label} ...")
            yield lambda line: None

    def conclude(self, status: int, code: str, message: str) -> None:
        """Keep the gravest of several failures."""
        if status > self.status:
            self.status = status
            self.error = {"code": code, "message": message}

    def fail(self, error: LoopError, status: int | None = None) -> None:
        self.status = status or error.status
        self.error = {"code": error.code, "message": error.message}
        self.next = error.next
        if not self.as_json:
            _write(sys.stderr, "\n".join([f"✗ {error.message}", *(f"  Next: {each}" for each in error.next)]))

    def close(self) -> None:
        """A command that stays, as `serve` does, may close early."""
        if self.as_json and not self._is_closed:
            _send(sys.stdout, envelope(self.command, self.data, self.error, self.warnings, self.next))
        self._is_closed = True
