"""Which processes are at work in a folder, or hold a lock."""

import os
import time
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from gitloop.errors import listing
from gitloop.process import locks

if TYPE_CHECKING:
    import psutil

_PASSING = 0.5  # seconds; a shell prompt's or a dashboard's `git status` is gone by then
_MOVING = {"merge", "pull", "rebase", "commit"}
_leaving: set[int] = set()


class Holder(Struct, frozen=True):
    """Of a lock."""

    pid: int
    command: str
    stopped: bool  # as by Ctrl-Z

    def __str__(self) -> str:
        named = f"`{self.command}` (pid {self.pid})"
        return f"{named}, which is stopped. Use `fg` in its terminal, or: {self.wake}" if self.stopped else named

    @property
    def wake(self) -> str:
        return f"kill -CONT {self.pid}"


def of_lock(path: Path) -> Holder | None:
    try:
        if not locks.is_locked(path):
            return None
        pid = int(path.read_bytes())
    except (OSError, ValueError):
        return None
    import psutil

    try:
        process = psutil.Process(pid)
        words = process.cmdline() or [process.name()]
        return Holder(pid, _as_typed(words), process.status() == psutil.STATUS_STOPPED)
    except psutil.Error:  # it has died, and its children are about to let go
        return None


def _as_typed(words: list[str]) -> str:
    """Without the interpreter, and without options, whose values may be long or private."""
    start = next((place for place, word in enumerate(words) if Path(word).name in ("gitloop", "git-loop")), None)
    if start is None:
        return Path(words[0]).name
    return " ".join(["git loop", *takewhile(lambda word: not word.startswith("-"), words[start + 1 : start + 5])])


def disregard(pid: int) -> None:
    """A shell that is about to change folder."""
    _leaving.add(pid)


def describe(folder: Path) -> str:
    """Such as "node (pid 412)". Empty if there is none that this user can see."""
    import psutil  # slow to import

    root = f"{folder.resolve()}/"
    others = (process for process in psutil.process_iter() if process.pid not in (os.getpid(), *_leaving))
    found = [process for process in others if _uses(process, root)]
    if found:
        time.sleep(_PASSING)
    names = []
    for process in found:
        with suppress(psutil.NoSuchProcess):
            if _uses(process, root):
                names.append(f"{process.name()} (pid {process.pid})")
    return listing(names)


def is_git_at_work(folder: Path, since: float) -> bool:
    """Whether a git that may move a branch runs there, and has since that time."""
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            words = set(process.cmdline()) if process.name() == "git" else set()
            is_moving = words & _MOVING and "loop" not in words
            if is_moving and folder.samefile(process.cwd()) and process.create_time() < since + 2:
                return True
    return False


def _uses(process: "psutil.Process", root: str) -> bool:
    """Whether it has its working directory there, was started from a file there, or has one open."""
    import psutil

    try:
        argv = process.cmdline()
        if not argv:  # one of the kernel's threads, which may be most of the list
            return False
        paths = [process.cwd(), process.exe(), *argv[1:2], *(file.path for file in process.open_files())]
    except psutil.Error:  # it has ended, or is another user's
        return False
    return any(f"{path}/".startswith(root) for path in paths)
