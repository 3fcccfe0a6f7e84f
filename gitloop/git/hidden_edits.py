"""Unstaged edits that the pre-commit framework, or prek, has taken out of a worktree while hooks run.

It applies them again as one patch. If a single file in it has changed meanwhile, none of the edits comes back.
"""

import os
import re
import time
from pathlib import Path

from gitloop.git.worktrees import Worktree

# pre-commit's and prek's. Each is named by the second at which it was written, and by the process that will apply it.
_PATCH = re.compile(r"patch(\d+)-(\d+)|(\d+)\d{3}-(\d+)\.patch")
_LONGEST_HOOK = 86400  # seconds. The patches are never deleted, so most are too old to be worth a look


def paths(worktree: Worktree) -> set[str]:
    patches = (patch for patch in _patches() if _is_waiting(patch, worktree))
    # A rename lists its old name only in reverse.
    listed = (
        field
        for patch in patches
        for direction in ((), ("-R",))
        for field in worktree.git.fields("apply", *direction, "--numstat", "-z", patch, check=False)
    )
    return {field.split("\t", 2)[-1] for field in listed}


def _patches() -> list[Path]:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folders = (
        Path(os.environ.get("PRE_COMMIT_HOME") or cache / "pre-commit"),
        Path(os.environ.get("PREK_HOME") or cache / "prek", "patches"),
    )
    return [patch for folder in folders for patch in folder.glob("*patch*")]


def _is_waiting(patch: Path, worktree: Worktree) -> bool:
    named = _PATCH.fullmatch(patch.name)
    if not named:
        return False
    written, pid = (int(number) for number in named.groups() if number)
    if time.time() - written > _LONGEST_HOOK:
        return False
    import psutil  # slow to import

    try:
        process = psutil.Process(pid)
        return process.create_time() < written + 2 and worktree.path.samefile(process.cwd())
    except (psutil.Error, OSError):
        return False
