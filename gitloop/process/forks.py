"""Forked children, which start in milliseconds because all is imported already."""

import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gitloop.process import locks, signals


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
