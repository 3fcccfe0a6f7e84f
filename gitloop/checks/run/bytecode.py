"""The bytecode that a run may take over from earlier ones. To compile is often half of a short run.

A candidate's checks take none: a compiler's warnings, which a setting may make errors, come only when it compiles.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from gitloop.toolchains import artifacts


def up_to_date(root: Path, untracked: Collection[str], made: Collection[str]) -> set[str]:
    """Its files and their folders, where the source is tracked or `made` by setup, and has not been written since."""
    beside_tracked = [name for name in untracked if PurePosixPath(name).name in artifacts.BYTECODE]
    made_folders = {name.rpartition("/")[0] for name in made}
    beside_made = [f"{folder}/{name}" for folder in made_folders for name in artifacts.BYTECODE]
    lasting = {
        *(name for name, source in _compiled(root, beside_tracked) if source not in untracked or source in made),
        *(name for name, source in _compiled(root, beside_made) if source in made),
    }
    return lasting | set(map(os.path.dirname, lasting))


def _compiled(root: Path, folders: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each file of bytecode that is newer than its source, with that source."""
    for folder in folders:
        with suppress(OSError), os.scandir(f"{root}/{folder}") as entries:
            for entry in entries:
                name = f"{folder}/{entry.name}"
                if (source := artifacts.source_of(name)) and _is_newer(entry, f"{root}/{source}"):
                    yield name, source


def _is_newer(compiled: os.DirEntry[str], source: str) -> bool:
    """By the time of the source's last change, which no program can set back."""
    try:
        return max(os.stat(source).st_ctime_ns, os.lstat(source).st_ctime_ns) < compiled.stat().st_mtime_ns
    except OSError:
        return False
