"""File system steps that a crash, a link or a read-only folder must not break. No other module deletes."""

import errno
import filecmp
import json
import os
import shutil
import stat
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from gitloop.records import new_id

T = TypeVar("T")
# By path, parents first: a file's size and mtime, and in an `inventory` also its ctime. They show whether it has been
# written since. A folder has none.
Manifest = dict[str, list[int]]
FOLDER: list[int] = []
_PART = ".gitloop-part"  # a copy that is not yet whole


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{new_id()}")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(data)
    draft.replace(path)


def rewrite(path: Path, data: bytes) -> None:
    """Atomically, and with the mode that the file has."""
    mode = stat.S_IMODE(path.stat().st_mode)
    write_atomically(path, data, mode)
    path.chmod(mode)  # whatever the umask


def write_json(path: Path, value: object, mode: int = 0o666) -> None:
    """Through Python's own JSON, which keeps file names that aren't UTF-8."""
    write_atomically(path, json.dumps(msgspec.to_builtins(value)).encode(), mode)


def read_json(path: Path, kind: type[T]) -> T:
    return msgspec.convert(json.loads(path.read_bytes()), kind)


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def is_vacant(path: Path) -> bool:
    """Whether there is nothing there, or just an empty folder."""
    return not os.path.lexists(path) or (is_folder(path) and not os.listdir(path))


def is_repository(path: Path) -> bool:
    """Whether it is a checkout of some git repository, or a bare one."""
    return holds_a_repository(lambda name: os.path.lexists(path / name))


def holds_a_repository(has: Callable[[str], bool]) -> bool:
    """The same for a folder that is known only by the names in it."""
    return has(".git") or all(map(has, ("HEAD", "objects", "refs")))


def walk(root: Path, name: str, into: Container[str] | None = None) -> Iterator[tuple[str, os.stat_result]]:
    """`name` and all below it, parents first, as paths from `root`. No link is followed, nor a closed folder opened.

    With `into`, only those folders are opened.
    """
    waiting = [name]
    while waiting:
        name = waiting.pop()
        path = os.path.join(root, name)
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            info = os.lstat(path)
            yield name, info
            if stat.S_ISDIR(info.st_mode) and (into is None or name in into):
                waiting += [f"{name}/{child}" for child in os.listdir(path)]


def _signature(info: os.stat_result) -> list[int]:
    return FOLDER if stat.S_ISDIR(info.st_mode) else [info.st_size, info.st_mtime_ns, info.st_ctime_ns]


def inventory(root: Path, names: Iterable[str] | None = None) -> Manifest:
    """Of `names`, or of all in `root`. It notices even a write that keeps the size and the time, as `cp -p` can."""
    names = os.listdir(root) if names is None else names
    return {path: _signature(info) for name in names for path, info in walk(root, name)}


def manifest(root: Path, names: Iterable[str]) -> Manifest:
    """By size and time alone, which a new hard link to a file doesn't change. An edit can hide from it."""
    return {path: signature[:2] for path, signature in inventory(root, names).items()}


def size(path: Path) -> int:
    """Of a file, or of all the files in a folder."""
    return sum(info.st_size for _, info in walk(path.parent, path.name) if not stat.S_ISDIR(info.st_mode))


def is_unchanged(root: Path, name: str, listed: Manifest) -> bool:
    try:
        return name in listed and matches(_signature(os.lstat(os.path.join(root, name))), listed[name])
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return False


def matches(signature: list[int], earlier: list[int] | None) -> bool:
    """`earlier` may be from a `manifest` or from an `inventory`."""
    return earlier in (signature, signature[:2])


def is_same(one: Path, other: Path) -> bool:
    """Whether two files hold the same bytes, or two links the same path. Never for folders, or what can't be read."""
    try:
        first, second = one.lstat(), other.lstat()
        if stat.S_ISDIR(first.st_mode) or stat.S_IFMT(first.st_mode) != stat.S_IFMT(second.st_mode):
            return False
        if stat.S_ISLNK(first.st_mode):
            return os.readlink(one) == os.readlink(other)
        if os.path.samestat(first, second) or not stat.S_ISREG(first.st_mode):  # a socket or a pipe holds no data
            return True
        filecmp.clear_cache()
        return filecmp.cmp(one, other, shallow=False)
    except OSError:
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
    folders = {name.rsplit("/", depth)[0] for name in only for depth in range(1, name.count("/") + 1)}
    names = [name for child in os.listdir(path) for name, _ in walk(path, child, folders)]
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
    except PermissionError:
        with _opened(path.parent):
            delete(path)


@contextmanager
def _opened(folder: Path) -> Iterator[None]:
    """Module caches and some test suites leave read-only folders."""
    mode = folder.stat().st_mode
    is_closed = not os.access(folder, os.R_OK | os.W_OK | os.X_OK)
    if is_closed:
        folder.chmod(mode | stat.S_IRWXU)
    try:
        yield
    finally:
        if is_closed:
            folder.chmod(mode)


def move(source: Path, destination: Path) -> None:
    """Move a file or a tree, into a folder that may hold part of it already. Safe to repeat after a crash.

    Nothing is overwritten: a file stays in `source` if `destination` has a different one of that name.
    """
    destination.parent.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(destination) and _rename(source, destination):
        return
    if not is_folder(source):
        before = inventory(source.parent, [source.name])
        copy(source, destination)
        holds_no_data = not source.is_symlink() and not source.is_file()
        if (holds_no_data or is_same(source, destination)) and is_unchanged(source.parent, source.name, before):
            _remove_one(source)
    elif _make_folder_like(source, destination):
        with _opened(source), _opened(destination):
            for name in os.listdir(source):
                move(source / name, destination / name)
        with suppress(OSError):
            source.rmdir()


def _rename(source: Path, destination: Path) -> bool:
    """False if they are on different file systems, or `source` is a read-only folder, which can't change its parent."""
    try:
        source.rename(destination)
    except OSError as error:
        if error.errno == errno.EXDEV or (error.errno == errno.EACCES and is_folder(source)):
            return False
        raise
    return True


def _make_folder_like(model: Path, folder: Path) -> bool:
    """False if something else is there."""
    if not os.path.lexists(folder):
        folder.mkdir()
        shutil.copymode(model, folder)
    return is_folder(folder)


def copy(source: Path, destination: Path, leave_out: Container[Path] = ()) -> None:
    """Give `destination` what it lacks of a file or a tree. Each copy is read back before it gets its name."""
    if source in leave_out:
        return
    if is_folder(source):
        if _make_folder_like(source, destination):
            with _opened(destination), nullcontext() if os.access(source, os.R_OK | os.X_OK) else _opened(source):
                for name in os.listdir(source):
                    with suppress(FileNotFoundError):  # it has been deleted meanwhile
                        copy(source / name, destination / name, leave_out)
    elif not os.path.lexists(destination):
        _copy_file(source, destination)


def _copy_file(original: Path, copy: Path) -> None:
    if original.is_symlink():
        copy.symlink_to(os.readlink(original))
    elif not stat.S_ISREG(original.stat().st_mode):
        with suppress(OSError):  # a socket or a pipe holds no data
            os.link(original, copy)
    elif not os.access(original, os.R_OK):
        os.link(original, copy)
    else:
        part = copy.with_name(_PART)
        part.unlink(missing_ok=True)
        try:
            before = _signature(original.stat())
            shutil.copy2(original, part)
            # A file that a server is writing to has no one content to compare with.
            if not is_same(original, part) and _signature(original.stat()) == before:
                raise OSError(errno.EIO, "its copy could not be read back", str(original))
            part.rename(copy)
        except BaseException:
            part.unlink(missing_ok=True)
            raise
