"""Diffs, cut to what a page can show."""

from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from gitloop.errors import command
from gitloop.git import trees
from gitloop.git.repo import EMPTY, Repo
from gitloop.receipts.record import HeldFile

SHORT = 400  # lines of a diff
LONG = 4000
_WIDEST = 2000  # characters in a line
_FEWEST = 40  # lines that each file may show
_MOST_FILES = 2000
_MOST_READ = 200_000  # lines
_CUT = ("warn", "… the rest of this file is not shown")
_KINDS = {"+": "add", "-": "del", "@": "hunk"}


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
    changes = trees.changes(repo, old, new, *within)
    paths = (change.path for change in changes)
    per_file = max(most // max(len(changes), 1), _FEWEST)
    found: list[File] = []
    header = b""
    in_hunk = False
    is_cut = False
    shown = 0
    options = ("-r", "-p", "--no-renames", "--ignore-submodules=none")
    lines = repo.plain.lines("diff-tree", *options, old, new, "--", *(f":(literal){path}" for path in within))
    for line in islice(lines, _MOST_READ):
        if line.startswith(b"diff --git "):
            if line != header:  # a file that changes its type has two sections
                found.append(File(next(paths), []))
            header = line
            in_hunk = False
            continue
        text = line.decode(errors="replace").removesuffix("\n").removesuffix("\r")
        in_hunk = in_hunk or text.startswith("@@")
        if not in_hunk and text.startswith(("index ", "--- ", "+++ ")):
            continue
        file = found[-1]
        if len(file.lines) < per_file and shown < 2 * most:
            shown += 1
            if len(text) > _WIDEST:
                is_cut = True
                text = text[:_WIDEST] + "…"
            kind = _KINDS.get(text[:1], "") if in_hunk else "hunk"
            file.lines.append((kind, text))
        elif not file.lines or file.lines[-1] != _CUT:
            is_cut = True
            file.lines.append(_CUT)
    found += [File(path, [_CUT]) for path in paths]
    is_cut = is_cut or next(lines, None) is not None or len(found) > _MOST_FILES
    return Diff(found[:_MOST_FILES], command("git", "diff", old[:12], new[:12]) if is_cut else "")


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
