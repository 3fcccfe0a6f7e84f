"""Forked children, which start in milliseconds because all is imported already."""

import os
import pickle
import select
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Generic, NamedTuple, TypeVar, cast

from gitloop.errors import Blocked, LoopError, UsageError
from gitloop.process import locks, signals

T = TypeVar("T")
_lifelines: set[int] = set()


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
        pid = os.fork()
        if pid:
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


class Call(Generic[T]):
    """A call that is made in a child, which ends with this process."""

    def __init__(self, call: Callable[[], T], in_child: Callable[[], None]) -> None:
        self._output = TemporaryFile()  # noqa: SIM115
        lifeline = os.pipe()
        with signals.uninterrupted():
            self._child = fork(partial(_answer, call, self._output, lifeline, in_child))
        os.close(lifeline[0])
        _lifelines.add(lifeline[1])
        self._lifeline = lifeline[1]
        self.ended = self._child.ended
        self._status: int | None = None

    def cancel(self) -> None:
        if self._status is None:
            os.kill(self._child.pid, signal.SIGTERM)

    def close(self) -> None:
        """Wait for the child to go."""
        if self._status is None:
            with signals.uninterrupted():
                self._status = self._child.reap()
                _lifelines.remove(self._lifeline)
                os.close(self._lifeline)

    def result(self) -> T:
        try:
            os.read(self.ended, 1)
        except KeyboardInterrupt:
            self.cancel()
            raise
        finally:
            self.close()
        if self._status:
            raise Blocked("crashed", f"a child process ended with status {self._status}", "git loop doctor")
        self._output.seek(0)
        value, error = pickle.load(self._output)
        if error:
            raise error[0](*error[1:])
        return cast(T, value)


def gather(calls: Sequence[Callable[[], T]], in_child: Callable[[], None]) -> list[T]:
    """Make the calls side by side. An error in one stops the others."""
    started: list[Call[T]] = []
    try:
        started.extend(Call(call, in_child) for call in calls)
        results: dict[Call[T], T] = {}
        while waiting := {each.ended: each for each in started if each not in results}:
            readable, _, _ = select.select(waiting, [], [])
            done = waiting[readable[0]]
            results[done] = done.result()
        return [results[each] for each in started]
    finally:
        with signals.uninterrupted():
            for each in started:
                each.cancel()
            for each in started:
                each.close()


def _answer(call: Callable[[], T], output: IO[bytes], lifeline: tuple[int, int], in_child: Callable[[], None]) -> int:
    while _lifelines:  # its siblings', which would outlive the parent as long as this child does
        os.close(_lifelines.pop())
    die_with_parent(lifeline)
    in_child()
    try:
        pickle.dump((call(), None), output)
    except LoopError as error:
        kind = next(each for each in (Blocked, UsageError, LoopError) if isinstance(error, each))
        pickle.dump((None, (kind, error.code, error.message, *error.next)), output)
    except OSError as error:
        pickle.dump((None, (Blocked, "os-error", str(error))), output)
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
