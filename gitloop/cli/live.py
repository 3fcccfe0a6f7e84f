"""Live progress on a terminal."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from gitloop.checks.run.redact import without_escapes
from gitloop.display.text import printable


@contextmanager
def spinner(label: str) -> Iterator[Callable[[str], None]]:
    began = time.monotonic()
    latest = [""]
    wheel = Spinner("dots")
    console = Console(stderr=True)

    def draw() -> Spinner:
        line = printable(without_escapes(latest[0]).rpartition("\r")[2].expandtabs(1))
        wheel.text = Text.assemble(f"{label} ({time.monotonic() - began:.0f} s) ", (line, "dim"))
        wheel.text.truncate(console.width - 3, overflow="ellipsis")
        return wheel

    def show(line: str) -> None:
        latest[0] = line

    with Live(
        console=console,
        get_renderable=draw,
        transient=True,
        refresh_per_second=10,
        redirect_stdout=False,
        redirect_stderr=False,
    ):
        yield show


@contextmanager
def board() -> Iterator[Callable[[list[str]], None]]:
    """Lines that are redrawn in place. It starts no thread, because the supervisor forks."""
    console = Console(stderr=True)
    with Live(
        console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
    ) as live:

        def draw(lines: list[str]) -> None:
            live.update(Text(printable("\n".join(lines)), no_wrap=True, overflow="ellipsis"), refresh=True)

        yield draw
