"""File system steps that a crash, a link or a read-only folder must not break. Only `remove` deletes."""

import errno
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from gitloop.records import new_id

# By path. Size and time show whether a file has been written since; a folder has neither.
Manifest = dict[str, list[int]]
FOLDER: list[int] = []


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{new_id()}")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(data)
    draft.replace(path)


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def is_vacant(path: Path) -> bool:
    """Whether there is nothing there, or just an empty folder."""
    return not os.path.lexists(path) or (is_folder(path) and not os.listdir(path))


def is_repository(path: Path) -> bool:
    """Whether it is a checkout of some git repository, or a bare one."""
    return os.path.lexists(path / ".git") or all(os.path.lexists(path / name) for name in ("HEAD", "objects", "refs"))


def walk(root: Path, name: str) -> Iterator[tuple[str, os.stat_result]]:
    """`name` and all below it, parents first, as paths from `root`. No link is followed, nor a closed folder opened."""
    waiting = [name]
    while waiting:
        name = waiting.pop()
        path = os.path.join(root, name)
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            info = os.lstat(path)
            yield name, info
            if stat.S_ISDIR(info.st_mode):
                waiting += [f"{name}/{child}" for child in os.listdir(path)]


def _signature(info: os.stat_result) -> list[int]:
    return FOLDER if stat.S_ISDIR(info.st_mode) else [info.st_size, info.st_mtime_ns]


def manifest(root: Path, names: Iterable[str]) -> Manifest:
    return {path: _signature(info) for name in names for path, info in walk(root, name)}


def size(path: Path) -> int:
    """Of a file, or of all the files in a folder."""
    return sum(info.st_size for _, info in walk(path.parent, path.name) if not stat.S_ISDIR(info.st_mode))


def is_unchanged(root: Path, name: str, listed: Manifest) -> bool:
    try:
        return name in listed and listed[name] == _signature(os.lstat(os.path.join(root, name)))
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return False


def remove(path: Path, *, within: Path, only: Manifest | None = None) -> None:
    """Delete a file or a tree. docs/architecture.md lists each caller, and how it knows that nothing is lost.

    Nothing outside the folder `within` is deleted, whatever links lie on the way. Without `only`, the caller has
    shown all of `path` to be gitloop's own. With it, just the listed files go, and only while they are as listed:
    whatever else is there, or is written meanwhile, stays with its folders.
    """
    if not (path.parent.resolve() / path.name).is_relative_to(within.resolve()):
        raise OSError(errno.EPERM, f"a link leads out of {within}, so gitloop won't delete it", str(path))
    if only is None:
        _remove_whole(path)
        return
    names = [name for child in os.listdir(path) for name, _ in walk(path, child)]
    for name in reversed(names):
        if is_unchanged(path, name, only):
            with suppress(OSError):  # a folder that isn't empty, or another user's file
                _remove_one(path / name)
    with suppress(OSError):
        path.rmdir()


def _remove_whole(path: Path) -> None:
    names = []
    for name, info in walk(path.parent, path.name):
        names.append(name)
        if stat.S_ISDIR(info.st_mode) and ~info.st_mode & stat.S_IRWXU:
            (path.parent / name).chmod(stat.S_IRWXU)  # before the walk opens it
    for name in reversed(names):
        with suppress(FileNotFoundError):
            _remove_one(path.parent / name)


def _remove_one(path: Path) -> None:
    delete = os.rmdir if is_folder(path) else os.unlink
    try:
        delete(path)
    except PermissionError:  # module caches and some test suites leave read-only folders
        mode = path.parent.stat().st_mode
        path.parent.chmod(mode | stat.S_IRWXU)
        try:
            delete(path)
        finally:
            path.parent.chmod(mode)


def move(source: Path, destination: Path) -> None:
    """Move a file or a tree, into a folder that may hold part of it already. Safe to repeat after a crash."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.rename(destination)
    except OSError as error:
        if error.errno not in (errno.EXDEV, errno.ENOTEMPTY, errno.EEXIST):
            raise
        copy_over(source, destination)
        remove(source, within=source.parent)


def copy_over(source: Path, destination: Path) -> Manifest:
    """Give `destination` all that `source` has, and list that. Whatever is in the way must be gitloop's own."""
    copied = {}
    folders = []
    for name, info in walk(source.parent, source.name):
        original = source.parent / name
        copy = destination / original.relative_to(source)
        copied[str(original.relative_to(source))] = _signature(info)
        if not (stat.S_ISDIR(info.st_mode) and is_folder(copy)):
            remove(copy, within=destination.parent)
        if stat.S_ISDIR(info.st_mode):
            copy.mkdir(exist_ok=True)
            copy.chmod(copy.stat().st_mode | stat.S_IRWXU)
            original.chmod(info.st_mode | stat.S_IRUSR | stat.S_IXUSR)  # before the walk opens it
            folders.append((copy, info.st_mode))
        else:
            _copy_file(original, copy, info)
    for copy, mode in reversed(folders):
        if copy != destination:
            copy.chmod(mode)
    return copied


def _copy_file(original: Path, copy: Path, info: os.stat_result) -> None:
    try:
        os.link(original, copy, follow_symlinks=False)  # works for a file that can't be read, and takes no room
    except OSError:
        if stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode):  # a socket or a pipe holds no data
            shutil.copy2(original, copy, follow_symlinks=False)
