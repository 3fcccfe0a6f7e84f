"""Which processes are at work in a folder."""

import os
import time
from pathlib import Path

import psutil

from gitloop.errors import listing

_PASSING = 0.5  # seconds; a shell prompt's or a dashboard's `git status` is gone by then


def describe(folder: Path) -> str:
    """Such as "node (pid 412)". Empty if there is none that this user can see."""
    root = f"{folder.resolve()}/"
    others = (process for process in psutil.process_iter(["name"]) if process.pid != os.getpid())
    found = [process for process in others if _uses(process, root)]
    names = {process: process.info["name"] for process in found}
    if found:
        time.sleep(_PASSING)
    return listing(f"{name} (pid {process.pid})" for process, name in names.items() if _uses(process, root))


def _uses(process: psutil.Process, root: str) -> bool:
    """Whether it has its working directory there, was started from a file there, or has one open."""
    try:
        facts = process.as_dict(["cwd", "exe", "cmdline", "open_files"])
    except psutil.NoSuchProcess:
        return False
    script = (facts["cmdline"] or [])[1:2]
    opened = [file.path for file in facts["open_files"] or ()]
    return any(f"{path}/".startswith(root) for path in (facts["cwd"], facts["exe"], *script, *opened))
