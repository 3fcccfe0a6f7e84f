"""Diffs, cut to what a page can show."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby, islice
from typing import NamedTuple

from gitloop.errors import command
from gitloop.git import diffs, trees
from gitloop.git.repo import EMPTY, Repo
from gitloop.receipts.record import HeldFile

SHORT = 400  # lines of a diff
LONG = 4000
_WIDEST = 2000  # characters in a line
_FEWEST = 40  # lines that each file may show
_MOST_FILES = 2000
_CUT = ("warn", "… the rest of this file is not shown")
_KINDS = {b"+": "add", b"-": "del", b"@": "hunk"}


class File(NamedTuple):
    path: str
    lines: list[tuple[str, str]]  # a kind and a text

    @property
    def is_cut(self) -> bool:
        return self.lines[-1:] == [_CUT]


class Diff(NamedTuple):
    files: list[File]
    rest: str  # if it is cut, the command that shows all of it


@lru_cache(64)
def between(repo: Repo, old: str, new: str, most: int, *within: str) -> Diff | None:
    """None if this clone lacks one of them."""
    if not all(each == EMPTY or repo.has(each) for each in (old, new)):
        return None
    paths = [change.path for change in trees.changes(repo, old, new, *within)]
    per_file = max(most // max(len(paths), 1), _FEWEST)
    room = 2 * most
    shown: dict[str, list[tuple[str, str]]] = {}
    for path, patches in groupby(diffs.with_context(repo.plain, old, new, *within), lambda patch: patch.path):
        lines = _lines_of(patches)
        shown[path] = list(islice(lines, min(per_file, room)))
        room -= len(shown[path])
        if next(lines, None):
            shown[path].append(_CUT)
        if not room:
            break
    files = [File(path, shown.get(path, [_CUT])) for path in paths[:_MOST_FILES]]
    has_long_line = any(len(text) > _WIDEST for file in files for _, text in file.lines)
    is_cut = len(paths) > _MOST_FILES or has_long_line or any(file.is_cut for file in files)
    return Diff(files, command("git", "diff", old[:12], new[:12]) if is_cut else "")


def _lines_of(patches: Iterable[diffs.Patch]) -> Iterator[tuple[str, str]]:
    for patch in patches:
        yield from (("hunk", _text(line)) for line in patch.notes)
        yield from ((_KINDS.get(line[:1], ""), _text(line)) for line in patch.lines)


def _text(line: bytes) -> str:
    text = line.decode(errors="replace").removesuffix("\n").removesuffix("\r")
    return text if len(text) <= _WIDEST else f"{text[:_WIDEST]}…"


@lru_cache(64)
def of_hold(repo: Repo, held: tuple[HeldFile, ...], most: int) -> Diff | None:
    """Exactly what an approval would cover."""
    sides = [{file.path: trees.Entry(*getattr(file, side).split()) for file in held} for side in ("before", "after")]
    present = (entry for side in sides for entry in side.values() if entry != trees.ABSENT)
    if not all(entry.mode == trees.SUBMODULE or repo.has(entry.oid) for entry in present):
        return None
    old, new = (trees.with_entries(repo, EMPTY, side) for side in sides)
    return between(repo, old, new, most)


def of_page(repo: Repo, old: str, new: str, file: str) -> Diff | None:
    """All of it; or only `file`, which then has all the room."""
    is_known = file and repo.has(old) and repo.has(new) and file in trees.changed_paths(repo, old, new)
    return between(repo, old, new, LONG, *([file] if is_known else []))
