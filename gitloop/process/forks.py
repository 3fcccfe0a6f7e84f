"""Forked children, which start in milliseconds because all is imported already."""

import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple, TypeVar

from gitloop.errors import Blocked, LoopError, UsageError
from gitloop.process import locks, signals

T = TypeVar("T")


class Child(NamedTuple):
    pid: int
    ended: int  # a pipe that becomes readable when the child is gone

    def reap(self) -> int:
        os.close(self.ended)
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])


def fork(body: Callable[[], int]) -> Child:
    """Run `body` in a child with its own session and none of this process's locks. It returns the exit status."""
    ended, alive = os.pipe()
    sys.stdout.flush()
    with signals.blocked() as unblock:  # or an early signal would unwind the child through its parent's code
        if pid := os.fork():
            os.close(alive)
            return Child(pid, ended)
        status = 70
        try:
            os.setsid()
            locks.disown()
            signals.interrupt_on_stop()
            unblock()
            status = body()
        except KeyboardInterrupt:
            status = 130
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)


def redirect_output(path: Path) -> None:
    """Let go of the terminal or pipes: no input, and all output to a file."""
    for descriptor, opened in (
        (0, os.open(os.devnull, os.O_RDONLY)),
        (1, os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)),
    ):
        os.dup2(opened, descriptor)
        os.close(opened)
    os.dup2(1, 2)


def gather(calls: Sequence[Callable[[], T]], in_child: Callable[[], None]) -> list[T]:
    """Make the calls side by side, each in a child that ends with this process. Raises the first error, if any."""
    with ExitStack() as stack:
        lifeline = os.pipe()
        outputs = [stack.enter_context(TemporaryFile()) for _ in calls]
        children: list[Child] = []
        try:
            with signals.uninterrupted():
                for call, output in zip(calls, outputs, strict=True):
                    children.append(fork(partial(_answer, call, output, lifeline, in_child)))
            for child in children:
                os.read(child.ended, 1)
        finally:
            with signals.uninterrupted():
                for end in lifeline:
                    os.close(end)
                statuses = [child.reap() for child in children]
        if any(statuses):
            raise Blocked("crashed", f"a child process ended with status {max(statuses, key=abs)}", "git loop doctor")
        answers = [pickle.load(output) for output in outputs if output.seek(0) == 0]
    for error in (error for _, error in answers if error):
        raise error[0](*error[1:])
    return [value for value, _ in answers]


def _answer(call: Callable[[], T], output: IO[bytes], lifeline: tuple[int, int], in_child: Callable[[], None]) -> int:
    die_with_parent(lifeline)
    in_child()
    try:
        pickle.dump((call(), None), output)
    except LoopError as error:
        kind = next(each for each in (Blocked, UsageError, LoopError) if isinstance(error, each))
        pickle.dump((None, (kind, error.code, error.message, *error.next)), output)
    output.flush()
    return 0


def die_with_parent(lifeline: tuple[int, int]) -> None:
    """In a child: unwind, once, when the parent lets go of its end of the pipe."""
    signals.interrupt_once()
    os.close(lifeline[1])

    def wait() -> None:
        os.read(lifeline[0], 1)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    with signals.blocked():  # so that signals go to the main thread, and wake it
        threading.Thread(target=wait, daemon=True).start()
