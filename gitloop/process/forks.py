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
from typing import IO, Generic, TypeVar, cast

from gitloop import progress
from gitloop.errors import Blocked, LoopError, UsageError
from gitloop.process import locks, signals

T = TypeVar("T")
_lifeline: list[int] = []  # the two ends of a pipe, which closes for its children when this process dies


class Child:
    def __init__(self, pid: int, ended: int) -> None:
        self.pid = pid
        self.ended = ended  # a pipe that becomes readable when the child is gone
        self.status: int | None = None

    def ends_within(self, seconds: float) -> bool:
        return bool(select.select([self.ended], [], [], seconds)[0])

    def cancel(self) -> None:
        if self.status is None:
            os.kill(self.pid, signal.SIGTERM)

    def wait(self) -> int:
        if self.status is None:
            self.status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            os.close(self.ended)
        return self.status


def fork(body: Callable[[], int | None]) -> Child:
    """Run `body` in a child with its own session and none of this process's locks. It may return an exit status."""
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
            if _lifeline:
                os.close(_lifeline[1])
                _lifeline.clear()
            signals.interrupt_on_stop()
            unblock()
            status = body() or 0
        except KeyboardInterrupt:
            status = 130
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)


def fork_dependent(body: Callable[[], int | None]) -> Child:
    """The child unwinds, once, when it is cancelled or when this process dies."""
    if not _lifeline:
        _lifeline.extend(os.pipe())
    lifeline = _lifeline[0]

    def stop_with_parent() -> None:
        os.read(lifeline, 1)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    def in_child() -> int | None:
        signals.interrupt_once()
        with signals.blocked():  # so that signals go to the main thread, and wake it
            threading.Thread(target=stop_with_parent, daemon=True).start()
        return body()

    return fork(in_child)


def redirect_output(path: Path) -> None:
    """Let go of the terminal or pipes: no input, no progress, and all output to a file."""
    progress.listen(progress.Listener())
    with open(os.devnull, "rb") as nothing, path.open("ab") as output:
        os.dup2(nothing.fileno(), 0)
        os.dup2(output.fileno(), 1)
    os.dup2(1, 2)


class Call(Child, Generic[T]):
    """A call that is made in a child, which ends with this process."""

    def __init__(self, call: Callable[[], T], in_child: Callable[[], None]) -> None:
        self._output = TemporaryFile()  # noqa: SIM115
        with signals.uninterrupted():
            child = fork_dependent(partial(_answer, call, self._output, in_child))
        super().__init__(child.pid, child.ended)

    def close(self) -> None:
        """Wait for the child to go."""
        with signals.uninterrupted():
            self.wait()

    def result(self) -> T:
        try:
            os.read(self.ended, 1)
        except KeyboardInterrupt:
            self.cancel()
            raise
        finally:
            self.close()
        if self.status:
            raise Blocked("crashed", f"a child process ended with status {self.status}", "git loop doctor")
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


def _answer(call: Callable[[], T], output: IO[bytes], in_child: Callable[[], None]) -> None:
    in_child()
    try:
        pickle.dump((call(), None), output)
    except LoopError as error:
        kind = next(each for each in (Blocked, UsageError, LoopError) if isinstance(error, each))
        pickle.dump((None, (kind, error.code, error.message, *error.next)), output)
    except OSError as error:
        pickle.dump((None, (Blocked, "os-error", str(error))), output)
    output.flush()
