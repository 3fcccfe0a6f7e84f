"""Where each of gitloop's worktrees was last seen. After `git worktree prune`, git no longer knows."""

from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from gitloop import files

FOLDER = "gitloop-places"


class Seen(Struct):
    path: str
    git_dir: str
    # A folder keeps its identity when it is renamed, and a copy has another.
    folder: list[int]
    repository: list[int]


def identity(folder: Path) -> list[int]:
    try:
        info = folder.lstat()
    except OSError:
        return []
    return [info.st_dev, info.st_ino]


def _note(common: Path, key: str) -> Path:
    """The key is a task's id, or a gate's name."""
    return common / FOLDER / f"{key}.json"


def ignore_list(common: Path, key: str) -> Path:
    """A copy of the worktree's own, which keeps secrets that were copied there out of `git add -A`."""
    return common / FOLDER / f"{key}.exclude"


def read(common: Path, key: str) -> Seen | None:
    try:
        return files.read_json(_note(common, key), Seen)
    except (OSError, ValueError):
        return None


def note(common: Path, key: str, path: Path, git_dir: Path) -> None:
    seen = Seen(str(path), str(git_dir), identity(path), identity(common))
    if seen != read(common, key):
        with suppress(OSError):  # a read-only repository
            files.write_json(_note(common, key), seen)


def forget(common: Path, key: str) -> None:
    for path in (_note(common, key), ignore_list(common, key)):
        files.remove(path, within=common)
