"""Which processes are at work in a folder."""

import os
import time
from contextlib import suppress
from pathlib import Path

import psutil

from gitloop.errors import listing

_PASSING = 0.5  # seconds; a shell prompt's or a dashboard's `git status` is gone by then


def describe(folder: Path) -> str:
    """Such as "node (pid 412)". Empty if there is none that this user can see."""
    root = f"{folder.resolve()}/"
    others = (process for process in psutil.process_iter() if process.pid != os.getpid())
    found = [process for process in others if _uses(process, root)]
    if found:
        time.sleep(_PASSING)
    names = []
    for process in found:
        with suppress(psutil.NoSuchProcess):
            if _uses(process, root):
                names.append(f"{process.name()} (pid {process.pid})")
    return listing(names)


def _uses(process: psutil.Process, root: str) -> bool:
    """Whether it has its working directory there, was started from a file there, or has one open."""
    try:
        argv = process.cmdline()
        if not argv:  # one of the kernel's threads, which may be most of the list
            return False
        paths = [process.cwd(), process.exe(), *argv[1:2], *(file.path for file in process.open_files())]
    except psutil.Error:  # it has ended, or is another user's
        return False
    return any(f"{path}/".startswith(root) for path in paths)
