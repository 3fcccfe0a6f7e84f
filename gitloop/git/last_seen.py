"""Where each of gitloop's worktrees was last seen. After `git worktree prune`, git no longer knows.

The repository also keeps a hard link to each task's `.git` file. Its link count tells a folder that was moved out of
sight from one that was deleted, be that the task's or the repository's.
"""

import os
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from gitloop import files

FOLDER = "gitloop-places"


class LastSeen(Struct):
    path: str
    git_dir: str
    # A folder keeps its identity when it is renamed, and a copy has another.
    folder: list[int]
    repository: list[int]
    linked_file: list[int] = []  # the identity of its `.git` file, if the repository has a hard link to that


def identity(folder: Path) -> list[int]:
    try:
        info = folder.lstat()
    except OSError:
        return []
    return [info.st_dev, info.st_ino]


def _note(common: Path, key: str) -> Path:
    """The key is a task's id, or a gate's name."""
    return common / FOLDER / f"{key}.json"


def _hard_link(common: Path, key: str) -> Path:
    return common / FOLDER / f"{key}.link"


def _link_count(path: Path) -> int:
    try:
        return path.lstat().st_nlink
    except OSError:
        return 0


def folder_exists_somewhere(common: Path, key: str) -> bool:
    """Whether the worktree is known to exist still. One that was moved to another file system looks deleted."""
    return _link_count(_hard_link(common, key)) > 1


def repository_was_deleted(seen: LastSeen, place: Path) -> bool:
    """Whether the repository of the worktree at `place` is known to be deleted, or moved to another file system."""
    return identity(place / ".git") == seen.linked_file and _link_count(place / ".git") == 1


def ignore_list(common: Path, key: str) -> Path:
    """A copy of the worktree's own, which keeps secrets that were copied there out of `git add -A`."""
    return common / FOLDER / f"{key}.exclude"


def read(common: Path, key: str) -> LastSeen | None:
    try:
        return files.read_json(_note(common, key), LastSeen)
    except (OSError, ValueError):
        return None


def note(common: Path, key: str, path: Path, git_dir: Path, *, with_hard_link: bool) -> None:
    linked_file = _keep_linked(path / ".git", _hard_link(common, key)) if with_hard_link else []
    seen = LastSeen(str(path), str(git_dir), identity(path), identity(common), linked_file)
    if seen != read(common, key):
        with suppress(OSError):  # a read-only repository
            files.write_json(_note(common, key), seen)


def _keep_linked(file: Path, link: Path) -> list[int]:
    """Returns the identity that the two share, or an empty one if they can't be linked."""
    if identity(link) != identity(file):
        with suppress(OSError):  # two file systems, or one without hard links
            link.parent.mkdir(exist_ok=True)
            files.remove(link, within=link.parent)
            os.link(file, link)
    return identity(file) if identity(link) == identity(file) else []


def forget(common: Path, key: str) -> None:
    for path in (_note(common, key), ignore_list(common, key), _hard_link(common, key)):
        files.remove(path, within=common)
