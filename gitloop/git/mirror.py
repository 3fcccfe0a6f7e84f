"""Make a relative path that leaves a worktree lead where it does from the checkout.

The folders above the worktree get a link for each thing that is named. `REPO.loop/NAME` has one such folder, which all
worktrees share. One that needs more, or has a name that is taken, is nested in folders of its own.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gitloop import files
from gitloop.git import worktrees
from gitloop.git.repo import Repo
from gitloop.git.worktrees import NESTED, PLACE, nested_top

_OWN = ".gitloop-links"  # in a folder with links: a twin of each that gitloop made, or a file for each copy


class Outside(NamedTuple):
    checkout: Path
    paths: frozenset[str] = frozenset()  # from the checkout, each beginning with ../
    state: str = ""  # changes when a file there does
    leads_back: bool = False  # whether something there links to the checkout, or depends on it

    @property
    def levels(self) -> int:
        return max((path.split("/").count("..") for path in self.paths), default=0)

    @property
    def entries(self) -> list[Path]:
        """For each path, the first folder or file on its way down that is not above the checkout."""
        above = self.checkout.parents
        places = (Path(os.path.normpath(self.checkout / path)) for path in self.paths)
        return sorted({next(each for each in (place, *place.parents) if each.parent in above) for place in places})

    def level_of(self, entry: Path) -> int:
        return self.checkout.parents.index(entry.parent)


def place(repo: Repo, name: str) -> Path:
    """Of a task's or a gate's worktree, as last reserved."""
    top = _top(repo, name)
    nested = worktrees.read_if_there(top / PLACE)
    return top / nested if nested else worktrees.home(repo) / name


def from_home(worktree: Path) -> Path:
    """Its path within the folder for worktrees, which may have moved since."""
    top = nested_top(worktree)
    return worktree.relative_to(top.parent.parent if top else worktree.parent)


def _top(repo: Repo, name: str) -> Path:
    return worktrees.home(repo) / NESTED / name


def choose(repo: Repo, name: str, outside: Outside) -> Path:
    """The usual place, if that will do."""
    usual = worktrees.home(repo) / name
    if suits(repo, usual, outside) and not is_own(usual):
        return usual
    if outside.checkout in outside.entries:  # by a link, tools would take one package for two
        folder = outside.checkout.name
    else:
        folder = f"{name}+" if any(entry.name == name for entry in outside.entries) else name
    return _top(repo, name).joinpath(*_names_above(outside), folder)


def _names_above(outside: Outside) -> list[str]:
    return [folder.name for folder in reversed(outside.checkout.parents[: max(outside.levels - 1, 0)])]


def suits(repo: Repo, worktree: Path, outside: Outside) -> bool:
    """Whether all of it can be provided there."""
    if not outside.paths:
        return True
    is_nested = nested_top(worktree) is not None
    if outside.checkout in outside.entries and not (is_nested and worktree.name == outside.checkout.name):
        return False
    if outside.leads_back and not is_nested:
        return False
    if worktree.parent == outside.checkout.parent:
        return True
    folders = _folders_above(repo, worktree)
    names = _names_above(outside)
    if len(folders) < outside.levels or [folder.name for folder in reversed(folders[: len(names)])] != names:
        return False
    for entry in set(outside.entries) - {outside.checkout}:
        link = folders[outside.level_of(entry)] / entry.name
        is_for_gitloop = link == worktree or (not is_nested and entry.name.startswith("_"))
        is_free = not os.path.lexists(link) or (is_own(link) and (is_nested or not link.exists()))
        if is_for_gitloop or not (is_free or _leads_to(link, entry)):
            return False
    return True


def reserve(repo: Repo, name: str, worktree: Path) -> None:
    """`worktree` is from `choose`."""
    release(repo, name)
    top = _top(repo, name)
    if worktree.is_relative_to(top):
        files.write_atomically(top / PLACE, os.fsencode(worktree.relative_to(top)))


def _folders_above(repo: Repo, worktree: Path) -> list[Path]:
    """Those that gitloop made, nearest first."""
    if top := nested_top(worktree):
        return [each for each in worktree.parents if each.is_relative_to(top)]
    is_at_home = worktree.parent in (worktrees.home(repo), worktrees.home_beside(repo))
    return [worktree.parent] if is_at_home else []


def provide(repo: Repo, worktree: Path, outside: Outside, *, may_copy: bool = False) -> list[Path]:
    """Returns what is not found from there. With `may_copy`, what leads back to the checkout leads to the worktree."""
    folders = _folders_above(repo, worktree) if outside.paths else []
    is_nested = bool(folders and nested_top(worktree))
    missing = []
    for entry in outside.entries:
        level = outside.level_of(entry)
        end = _in_worktree(entry.resolve(), outside, worktree)
        link = worktree.parents[min(level, len(worktree.parents) - 1)] / entry.name
        if level < len(folders) and link != worktree:
            if end:
                if is_nested:
                    _link(link, end)
            elif is_nested and may_copy and outside.leads_back and entry.is_dir():
                _copy(link, entry, outside, worktree)
                continue
            elif is_nested or not entry.name.startswith("_"):
                _link(link, entry)
        if not _leads_to(link, end or entry):
            missing.append(entry)
    return missing


def _in_worktree(path: Path, outside: Outside, worktree: Path) -> Path | None:
    return worktree / path.relative_to(outside.checkout) if path.is_relative_to(outside.checkout) else None


def _leads_to(link: Path, end: Path) -> bool:
    return os.path.realpath(link) == os.path.realpath(end)


def _twin(link: Path) -> Path:
    return link.parent / _OWN / link.name


def is_own(link: Path) -> bool:
    twin = _twin(link)
    return files.is_same(link, twin) if twin.is_symlink() else twin.is_file() and files.is_folder(link)


def _link(link: Path, end: Path) -> None:
    """It is relative, so that it survives a move of the folder that holds both."""
    if _leads_to(link, end) or (os.path.lexists(link) and not is_own(link)):
        return
    _remove(link)
    _twin(link).parent.mkdir(parents=True, exist_ok=True)
    for each in (_twin(link), link):
        with suppress(FileExistsError):  # another process has just made it
            each.symlink_to(os.path.relpath(end, link.parent))


def _copy(copy: Path, entry: Path, outside: Outside, worktree: Path) -> None:
    """Tools follow a link to its end, and from there a relative path leads to the checkout. From a copy it doesn't."""
    if is_own(copy) and not copy.is_symlink() and _twin(copy).read_text() == outside.state:
        return
    _remove(copy)
    if os.path.lexists(copy):
        raise FileExistsError(f"{copy} is in the way")
    files.write_atomically(_twin(copy), b"")
    copy.mkdir()
    for named in sorted({Path(os.path.normpath(outside.checkout / path)) for path in outside.paths}):
        if named.is_relative_to(entry):
            _copy_path(named, entry, copy, outside, worktree)
    files.write_atomically(_twin(copy), outside.state.encode())


def _copy_path(named: Path, entry: Path, copy: Path, outside: Outside, worktree: Path) -> None:
    """With the files of the folders on the way to it, where a workspace keeps its settings."""
    real, inside = named.resolve(), copy / named.relative_to(entry)
    if os.path.lexists(inside) and inside != copy:  # it came with a folder that holds it
        return
    inside.parent.mkdir(parents=True, exist_ok=True)
    if end := _in_worktree(real, outside, worktree):
        inside.symlink_to(end)
        return
    for folder in (each for each in named.parents if each.is_relative_to(entry)):
        for file in (each for each in folder.iterdir() if each.is_file() and each.name != ".git"):
            files.copy(file.resolve(), copy / file.relative_to(entry))
    files.copy(real, inside, leave_out={real / ".git", *(tag.parent for tag in real.glob("*/CACHEDIR.TAG"))})
    for name, info in files.walk(inside.parent, inside.name):
        if stat.S_ISLNK(info.st_mode):
            link = inside.parent / name
            was = Path(os.path.realpath(real / link.relative_to(inside)))
            if not was.is_relative_to(real):
                files.remove(link, within=copy)
                link.symlink_to(_in_worktree(was, outside, worktree) or was)


def _remove(link: Path) -> None:
    if is_own(link):
        files.remove(link, within=link.parent)
    files.remove(_twin(link), within=link.parent)


def _own_in(folder: Path) -> Iterator[Path]:
    return (folder / twin.name for twin in sorted((folder / _OWN).glob("*")))


def linked_from(repo: Repo, worktree: Path) -> list[Path]:
    """Where gitloop's links above that worktree lead."""
    links = (link for folder in _folders_above(repo, worktree) for link in _own_in(folder))
    return [Path(os.path.normpath(link.parent / os.readlink(link))) for link in links if link.is_symlink()]


def _clear(folder: Path) -> None:
    for link in _own_in(folder):
        _remove(link)
    with suppress(OSError):
        (folder / _OWN).rmdir()


def release(repo: Repo, name: str) -> None:
    """The folders of a nested worktree that has gone. What someone else has put there stays."""
    top = _top(repo, name)
    worktree = place(repo, name)
    if not worktree.is_relative_to(top) or not files.is_vacant(worktree):
        return
    folders = _folders_above(repo, worktree)
    for folder in folders:
        _clear(folder)
    files.remove(top / PLACE, within=top)
    for folder in (worktree, *folders, top.parent):
        with suppress(OSError):
            folder.rmdir()


def nested_names(repo: Repo) -> list[str]:
    return sorted(path.parent.name for path in (worktrees.home(repo) / NESTED).glob(f"*/{PLACE}"))


def release_all(repo: Repo) -> None:
    """But for the links that a worktree which stays may need."""
    for name in nested_names(repo):
        release(repo, name)
    for home in (worktrees.home(repo), worktrees.home_beside(repo)):
        if not any(each.path.parent == home and each.exists for each in worktrees.registrations(repo)):
            _clear(home)
