"""Diffs, cut to what a page can show."""

from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from gitloop.errors import command
from gitloop.git import trees
from gitloop.git.repo import EMPTY, Repo
from gitloop.receipts.record import HeldFile

_WIDEST, _FEWEST, _MOST_FILES, _MOST_READ = 2000, 40, 300, 200_000
_CUT = ("warn", "… the rest of this file is not shown")
_KINDS = {"+": "add", "-": "del", "@": "hunk"}


class File(NamedTuple):
    path: str
    lines: list[tuple[str, str]]  # a kind and a text


class Diff(NamedTuple):
    files: list[File]
    rest: str  # if it is cut, the command that shows all of it


@lru_cache(64)
def between(repo: Repo, old: str, new: str, most: int) -> Diff | None:
    """None if this clone lacks one of them."""
    if not all(each == EMPTY or repo.has(each) for each in (old, new)):
        return None
    changes, found = trees.changes(repo, old, new), list[File]()
    paths, share = (change.path for change in changes), max(most // max(len(changes), 1), _FEWEST)
    header, in_hunk, is_cut, shown = b"", False, False, 0
    lines = repo.plain.lines("diff-tree", "-r", "-p", "--no-renames", "--ignore-submodules=none", old, new)
    for line in islice(lines, _MOST_READ):
        text = line.decode(errors="replace").removesuffix("\n").removesuffix("\r")
        if line.startswith(b"diff --git "):
            # A file that changes its type has two sections.
            found += [File(next(paths), [])] if line != header else []
            header, in_hunk = line, False
        elif not (in_hunk := in_hunk or text.startswith("@@")) and text.startswith(("index ", "--- ", "+++ ")):
            continue
        elif len(found[-1].lines) < share and shown < 2 * most:
            is_cut, shown = is_cut or len(text) > _WIDEST, shown + 1
            kind = _KINDS.get(text[:1], "") if in_hunk else "hunk"
            found[-1].lines.append((kind, text[:_WIDEST] + "…" * (len(text) > _WIDEST)))
        elif found[-1].lines[-1:] != [_CUT]:
            is_cut = True
            found[-1].lines.append(_CUT)
    found += [File(path, [_CUT]) for path in paths]
    is_cut = is_cut or next(lines, None) is not None or bool(found[_MOST_FILES:])
    return Diff(found[:_MOST_FILES], command("git", "diff", old[:12], new[:12]) * is_cut)


@lru_cache(64)
def of_hold(repo: Repo, held: tuple[HeldFile, ...], most: int) -> Diff | None:
    """Exactly what an approval would cover."""
    sides = [{file.path: trees.Entry(*getattr(file, side).split()) for file in held} for side in ("before", "after")]
    present = (entry for side in sides for entry in side.values() if entry != trees.ABSENT)
    if not all(entry.mode == trees.SUBMODULE or repo.has(entry.oid) for entry in present):
        return None
    old, new = (trees.with_entries(repo, EMPTY, side) for side in sides)
    return between(repo, old, new, most)
