"""Ctrl-C and its relatives."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NoReturn

STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def interrupt_on_stop() -> None:
    """Make a plain `kill` or a closed terminal unwind like Ctrl-C."""
    for number in STOPS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, signal.default_int_handler)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off an interrupt until a short step that must not be torn is over."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    before = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in STOPS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])


@contextmanager
def blocked() -> Iterator[Callable[[], object]]:
    """Hold interrupts back in the kernel, which carries over to a forked child. Yields what lets them in again."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)
    try:
        yield lambda: signal.pthread_sigmask(signal.SIG_SETMASK, before)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def interrupt_once() -> None:
    """Unwind on the first request to stop, and let the clean-up finish whatever comes after."""

    def interrupt(number: int, frame: object) -> None:
        for each in STOPS:
            signal.signal(each, lambda *_: None)
        raise KeyboardInterrupt

    for number in STOPS:
        signal.signal(number, interrupt)


def exec_program(argv: list[str], env: Mapping[str, str]) -> NoReturn:
    """Become that program. It would inherit the signals that Python ignores."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvpe(argv[0], argv, env)
