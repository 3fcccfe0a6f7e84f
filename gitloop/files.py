"""File system steps that a crash or a read-only folder must not break."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gitloop.records import new_id


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{new_id()}")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(data)
    draft.replace(path)


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def remove(path: Path) -> None:
    """Delete a file or a tree, never following a link."""
    if not is_folder(path):
        with suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()
        return
    try:
        shutil.rmtree(path)
    except PermissionError:  # module caches and some test suites leave read-only folders
        path.chmod(stat.S_IRWXU)
        for child in path.iterdir():
            remove(child)
        path.rmdir()


def walk(root: Path, name: str) -> Iterator[tuple[str, os.stat_result]]:
    """`name` and all below it, as paths from `root`. Links are not followed."""
    try:
        info = os.lstat(os.path.join(root, name))
    except (FileNotFoundError, NotADirectoryError):
        return
    yield name, info
    if stat.S_ISDIR(info.st_mode):
        for child in os.listdir(os.path.join(root, name)):
            yield from walk(root, f"{name}/{child}")


def move(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, destination)


def copy_over(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    remove(destination)
    if source.is_file() or source.is_symlink():  # not a socket or a pipe
        shutil.copy2(source, destination, follow_symlinks=False)
