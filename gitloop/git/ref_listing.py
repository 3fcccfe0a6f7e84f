"""List refs where `git for-each-ref` alone would be too slow, or would leave out those that are broken."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from gitloop import files
from gitloop.git.cli import Git
from gitloop.records import digest

_MANY_TAGS = 200
_SETTLED_SECONDS = 2  # the coarsest step of a file system's clock


def from_files(common: Path, prefix: str) -> dict[str, str]:
    """What git's files hold for the refs in a folder, by their full names. That may be anything, if one is damaged."""
    found = {}
    # Loose ones first, as git reads them: `pack-refs` moves them the other way.
    for folder, _, names in os.walk(common / prefix, onerror=_raise_unless_gone):
        for path in (Path(folder, name) for name in names if not name.startswith(".") and not name.endswith(".lock")):
            with suppress(FileNotFoundError, IsADirectoryError):
                found[path.relative_to(common).as_posix()] = path.read_text(errors="replace").strip()
    with suppress(FileNotFoundError):
        packed = (common / "packed-refs").read_bytes()
        for line in re.finditer(rb" (%s.*)" % re.escape(os.fsencode(prefix)), packed):
            found.setdefault(os.fsdecode(line[1]), os.fsdecode(packed[line.start() - 40 : line.start()]))
    return dict(sorted(found.items()))


def _raise_unless_gone(error: OSError) -> None:
    """A folder that can't be read is not an empty one."""
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error


def lines(git: Git, common: Path, memory: Path) -> list[bytes]:
    """`NAME OID TARGET`, where only a symbolic ref has a target.

    git opens a file for each tag that was fetched since the last gc, so that part is remembered.
    """
    stamp = _stamp(common)
    if not stamp:
        return _ask(git)
    with suppress(FileNotFoundError):
        known, *remembered = memory.read_bytes().split(b"\n")
        if known == stamp:
            others = [f"refs/{name}" for name in {"heads", *os.listdir(common / "refs")} - {"tags"}]
            asked = tuple(os.fsencode(name + end) for name in others for end in "/ ")
            return _ask(git, *others) + [line for line in remembered if not line.startswith(asked)]
    listed = _ask(git)
    files.write_atomically(memory, b"\n".join([stamp, *listed]))
    return listed


def _ask(git: Git, *folders: str) -> list[bytes]:
    return git.run("for-each-ref", "--format=%(refname) %(objectname) %(symref)", *folders).stdout.splitlines()


def _stamp(common: Path) -> bytes | None:
    """It changes with any tag or packed ref, since git writes by renaming. None if unsure, or if tags are few."""
    folders = {folder: len(names) for folder, _, names in os.walk(common / "refs/tags")}
    if sum(folders.values()) < _MANY_TAGS:
        return None
    times = {}
    for path in (*folders, str(common / "refs"), str(common / "packed-refs")):
        with suppress(FileNotFoundError):
            times[path] = os.stat(path).st_ctime
    if time.time() - max(times.values()) < _SETTLED_SECONDS:
        return None
    return digest(repr(times)).encode()
