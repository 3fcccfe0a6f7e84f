"""Diffs, cut to what a page can show."""

from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from gitloop.errors import command
from gitloop.git import trees
from gitloop.git.repo import EMPTY, Repo
from gitloop.receipts.record import HeldFile

_WIDEST = 2000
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
    paths, found = iter(trees.changed_paths(repo, old, new)), list[File]()
    header, in_hunk, is_cut = b"", False, False
    lines = repo.plain.lines("diff-tree", "-r", "-p", "--no-renames", "--ignore-submodules=none", old, new)
    for line in islice(lines, most):
        text = line.decode(errors="replace").removesuffix("\n").removesuffix("\r")
        if line.startswith(b"diff --git "):
            found += [File(next(paths), [])] if line != header else []  # a file that changes its type has two sections
            header, in_hunk = line, False
        elif in_hunk := in_hunk or text.startswith("@@"):
            is_cut |= len(text) > _WIDEST
            found[-1].lines.append((_KINDS.get(text[:1], ""), text[:_WIDEST] + "…" * (len(text) > _WIDEST)))
        elif not text.startswith(("index ", "--- ", "+++ ")):
            found[-1].lines.append(("hunk", text))
    return Diff(found, command("git", "diff", old[:12], new[:12]) * (is_cut or next(lines, None) is not None))


@lru_cache(64)
def of_hold(repo: Repo, held: tuple[HeldFile, ...], most: int) -> Diff | None:
    """Exactly what an approval would cover."""
    sides = [{file.path: trees.Entry(*getattr(file, side).split()) for file in held} for side in ("before", "after")]
    present = (entry for side in sides for entry in side.values() if entry != trees.ABSENT)
    if not all(entry.mode == trees.SUBMODULE or repo.has(entry.oid) for entry in present):
        return None
    old, new = (trees.with_entries(repo, EMPTY, side) for side in sides)
    return between(repo, old, new, most)
