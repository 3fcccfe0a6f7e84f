"""What a commit names outside the repository by a relative path, as a dependency on `../shared` does."""

import os
import posixpath
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from gitloop import files
from gitloop.checks.named import LARGEST_SCRIPT
from gitloop.git import target as targets
from gitloop.git import trees, worktrees
from gitloop.git.mirror import Outside
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.records import digest, new_id
from gitloop.toolchains import artifacts, climbing

_MOST_FILES = 50_000


def of(repo: Repo, commit: str) -> Outside:
    """All of it that exists, seen from the checkout, and what the manifests there name in turn."""
    waiting = list(_named_by(repo, repo.tree(commit)))
    if not waiting:
        return Outside(repo.common)
    checkout = _checkout(repo)
    paths: set[str] = set()
    marks: dict[Path, list[int]] = {}
    leads_back = False
    while waiting:
        path = waiting.pop()
        place = Path(os.path.normpath(checkout / path))
        if path in paths or not _counts(repo, checkout, path, place):
            continue
        paths.add(path)
        if place.is_relative_to(checkout) or place in marks:
            continue
        for found, info in islice(_walk(place), _MOST_FILES):
            marks[found] = _mark(info)
            if (found == place or stat.S_ISLNK(info.st_mode)) and _is_in(checkout, found):
                leads_back = True
            elif stat.S_ISREG(info.st_mode) and climbing.is_manifest(found.name):
                named = [
                    posixpath.normpath(os.path.relpath(found.parent, checkout) + f"/{each}") for each in _read(found)
                ]
                leads_back |= any(_is_in(checkout, checkout / each) for each in named)
                waiting += named
    state = new_id() if len(marks) >= _MOST_FILES else digest(ascii(sorted(marks.items())))
    return Outside(checkout, frozenset(paths), state if marks else "", leads_back)


def _checkout(repo: Repo) -> Path:
    """Where the user's relative paths start. A bare repository has worktrees that stand for it."""
    if first := worktrees.main(repo):
        return first.path
    home = worktrees.home(repo)
    own = [
        each for each in worktrees.linked(repo) if each.exists and not each.key and not each.path.is_relative_to(home)
    ]
    on_target = [each for each in own if each.branch == targets.default(repo)]
    return next((each.path for each in (*on_target, *own)), repo.common)


def _counts(repo: Repo, checkout: Path, path: str, place: Path) -> bool:
    """A folder that holds the checkout is not a dependency, and neither is one of gitloop's worktrees."""
    if not os.path.exists(place) or path.split("/").count("..") > len(checkout.parents):
        return False
    real, home = place.resolve(), worktrees.home(repo)
    is_gitloops = real.is_relative_to(home) and not checkout.is_relative_to(home)
    return real not in checkout.parents and not is_gitloops


def _is_in(checkout: Path, path: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(checkout)


@lru_cache(32)
def _named_by(repo: Repo, tree: str) -> frozenset[str]:
    """From the root. A path starts at its file's folder; or, if that gives nothing tracked, where commands run."""
    named = set(_read(load.local_path(repo)))
    for name, entry in trees.matching(repo, tree, _is_read):
        if not repo.has(entry.oid) and not climbing.is_manifest(name):  # a partial clone would fetch them one by one
            continue
        for each in _paths_in(repo, entry.oid):
            path = posixpath.normpath(posixpath.join(posixpath.dirname(name), each))
            if path.startswith("../"):
                named.add(path)
            may_start_at_root = entry.mode != trees.SYMLINK and not climbing.is_manifest(name)
            if may_start_at_root and not trees.oid_at(repo, tree, os.fsencode(path).decode(errors="replace")):
                named.add(each)
    return frozenset(map(posixpath.normpath, named))


def _is_read(name: str, entry: trees.Entry) -> bool:
    if entry.mode not in (trees.SYMLINK, trees.EXECUTABLE) and not climbing.describes_a_build(name):
        return False
    return entry.mode != trees.SUBMODULE and not artifacts.is_dependency(name)


@lru_cache(4096)
def _paths_in(repo: Repo, blob: str) -> frozenset[str]:
    return climbing.paths_in(trees.content(repo, blob) if trees.size(repo, blob) <= LARGEST_SCRIPT else b"")


def _read(file: Path) -> frozenset[str]:
    with suppress(OSError):
        if artifacts.INSTALLS.isdisjoint(file.parts[-3:]):  # an installed package's paths are its author's
            return climbing.paths_in(file.read_bytes())
    return frozenset()


def _walk(place: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Without caches. Of an installer's folder, just the top two levels, where packages and their links are."""
    waiting = [(place, _MOST_FILES)]
    while waiting:
        path, levels = waiting.pop()
        with suppress(OSError):
            info = path.stat() if path == place else path.lstat()
            if path != place and files.is_folder(path) and (path / "CACHEDIR.TAG").exists():
                continue
            yield path, info
            if stat.S_ISDIR(info.st_mode) and levels:
                names = (name for name in os.listdir(path) if name != ".git" and name not in artifacts.BYTECODE)
                waiting += [
                    (path / name, min(levels - 1, 2) if name in artifacts.INSTALLS else levels - 1) for name in names
                ]


def _mark(info: os.stat_result) -> list[int]:
    """An installer that makes hard links to a file changes its ctime."""
    if stat.S_ISDIR(info.st_mode):
        return files.FOLDER
    return [info.st_size, info.st_mtime_ns, info.st_ino, 0 if info.st_nlink > 1 else info.st_ctime_ns]
