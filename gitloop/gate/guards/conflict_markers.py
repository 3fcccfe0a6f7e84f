"""Conflict markers that a merge, a rebase, a cherry-pick or a stash left in a file.

Docs and fixtures may show markers on purpose, so a change is rejected only if the history says that git wrote them.
Without that, markers land in a new file that is no code or where they are quoted, and are held elsewhere.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import islice, product
from typing import NamedTuple

from gitloop.errors import command, listing
from gitloop.gate.codes import Code
from gitloop.gate.guards import parts
from gitloop.gate.guards.interface import MergedChange
from gitloop.gate.hold import Hold
from gitloop.gate.refusals import Rejected
from gitloop.git import reflogs, trees
from gitloop.git.repo import Repo
from gitloop.git.trees import Entry, FileDiff
from gitloop.git.worktree_files import attributes
from gitloop.source import file_kinds

CODE = Code("conflict-markers")

_USUAL_SIZE = 7
_READ_WHOLE = 8 << 20
_SNIFFED = 8000  # bytes in which a NUL makes a file binary, as for git
_MOST_SIDES = 100  # that are looked for in a file's earlier versions
_RECENT_STEPS = 50  # of the branch's reflog
# A row of `=` counts only between the others, since it may underline a heading.
_POSSIBLE_MARKER = re.compile(rb"\n(?:<+|[|>]{7,}) ")
_MARKER = re.compile(rb"(<+|\|+|>+) |(=+)$")
_NAMED_COMMIT = re.compile(rb"[<|>]+ (?:parent of )?([0-9a-f]{7,40})\b")


class _Marked(NamedTuple):
    """A file with markers that the target's version of it lacks."""

    file: FileDiff
    old_path: str | None
    origins: set[str]  # its paths; for a new file, those of all that it may be a copy of
    lines: list[bytes]
    size: int
    new: list[int]  # the places of those markers in `lines`


def guard(merged: MergedChange) -> Iterator[Hold | Rejected]:
    repo = merged.repo
    suspects = [file for file in merged.diff if _may_have_markers(repo, file.after)]
    if not suspects:
        return
    sizes = _marker_sizes(repo, merged.tree, [file.path for file in suspects])
    renames = trees.renames(repo, merged.base, merged.tree) if any(file.added for file in suspects) else {}
    old_paths = {file.path: renames.get(file.path) if file.added else file.path for file in suspects}
    marked = [_marked(merged, file, old_paths[file.path], sizes[file.path]) for file in suspects]
    marked = [each for each in marked if each.new]
    history = _History(merged)
    by_git = [each for each in marked if history.shows_a_conflict(each)]
    if by_git:
        paths = [each.file.path for each in by_git]
        search = command("git", "--literal-pathspecs", "grep", "-nE", "^(<+|>+) ", "--", *paths[:10])
        message = f"a conflict was committed with its markers, at {_places(by_git)}. Resolve it"
        yield Rejected(CODE, message, paths, [f"{merged.change.cd_command(repo)} && {search}"])
    elif unclear := [each for each in marked if not _may_be_a_sample(each) and not _is_quoted(repo, each)]:
        files = [each.file for each in unclear]
        shown = [parts.of_file(repo, file) for file in files]
        yield Hold(CODE, f"it adds what looks like conflict markers, at {_places(unclear)}", files, shown)


def _places(marked: list[_Marked]) -> str:
    return listing(f"{each.file.path}:{each.new[0] + 1}" for each in marked)


def _may_have_markers(repo: Repo, entry: Entry) -> bool:
    """Most landings ask no more than this, and it starts no git."""
    if not entry.mode.startswith("100"):
        return False
    is_small = trees.size(repo, entry.oid) <= _READ_WHOLE
    pieces = [trees.content(repo, entry.oid)] if is_small else repo.git.lines("cat-file", "blob", entry.oid)
    read = 0
    for piece in pieces:
        if read < _SNIFFED and b"\0" in piece[: _SNIFFED - read]:
            return False
        if _POSSIBLE_MARKER.search(b"\n" + piece):
            return True
        read += len(piece)
    return False


def _marker_sizes(repo: Repo, tree: str, paths: list[str]) -> dict[str, int]:
    with trees.private_index(repo.git.using("core.sparseCheckout=false")) as (git, _):
        git.run("read-tree", tree)
        values = attributes(git, paths, "--cached", "conflict-marker-size")
    return {path: (int(value) if value.isdecimal() else 0) or _USUAL_SIZE for path, value in values}


def _lines(repo: Repo, tree: str, path: str | None) -> list[bytes]:
    content = trees.read(repo, tree, path) if path else None
    return content.replace(b"\r\n", b"\n").removesuffix(b"\n").split(b"\n") if content else []


def _kind(line: bytes, size: int) -> bytes:
    """The marker's character, if it is one. They are longer around a rename, and inside another conflict."""
    found = _MARKER.match(line)
    return line[:1] if found and len(found[1] or found[2]) >= size else b""


def _marked(merged: MergedChange, file: FileDiff, old_path: str | None, size: int) -> _Marked:
    lines = _lines(merged.repo, merged.tree, file.path)
    places = [place for place, line in enumerate(lines) if _kind(line, size) not in (b"", b"=")]
    added = Counter(lines[place] for place in places) - Counter(_lines(merged.repo, merged.base, old_path))
    others = [old_path] if old_path else [each.path for each in merged.diff if not each.added][:_MOST_SIDES]
    return _Marked(
        file, old_path, {file.path, *others}, lines, size, [place for place in places if lines[place] in added]
    )


def _may_be_a_sample(marked: _Marked) -> bool:
    path = marked.file.path
    is_code = file_kinds.is_source(path) and (file_kinds.is_product(path) or file_kinds.is_test_program(path))
    return not marked.old_path and not is_code


def _is_quoted(repo: Repo, marked: _Marked) -> bool:
    from gitloop.source.quoting import are_quoted

    return are_quoted(marked.file.path, trees.content(repo, marked.file.after.oid), marked.new)


def _sides_in_place(marked: _Marked) -> Iterator[bytes]:
    """Each side of each new conflict, between the lines above and below that conflict."""
    lines = [b"\0", *marked.lines, b"\0"]
    new = {place + 1 for place in marked.new}
    start, sides = 0, list[list[bytes]]()
    for place, line in enumerate(lines):
        kind = _kind(line, marked.size)
        if kind == b"<":
            start, sides = place, [[]]
        elif sides and kind == b">":
            if start in new or place in new:
                yield from (_text([lines[start - 1], *side, lines[place + 1]]) for side in sides if side)
            sides = []
        elif sides and kind and (kind == b"|" or len(line) == lines[start].index(b" ")):
            sides.append([])
        elif sides:
            sides[-1].append(line)


def _text(lines: list[bytes]) -> bytes:
    return b"\n".join([b"", *lines, b""])


class _History:
    """What the change's branch has been through."""

    def __init__(self, merged: MergedChange) -> None:
        self.merged = merged
        self.repo = merged.repo

    @cached_property
    def _commits(self) -> list[str]:
        """With those that it has amended, squashed or rebased."""
        change = self.merged.change
        earlier = [step.commit for step in reflogs.read(self.repo, change.ref)[:_RECENT_STEPS]] if change.ref else []
        return self.repo.ahead({change.head, *earlier}, self.merged.base)

    def shows_a_conflict(self, marked: _Marked) -> bool:
        return self._came_with_a_merge(marked) or self._names_a_commit(marked) or self._replaces_a_side(marked)

    def _came_with_a_merge(self, marked: _Marked) -> bool:
        """A merge has a marker that none of its parents has, in a file that is new or in which they differ."""
        repo, path = self.repo, marked.file.path
        markers = {marked.lines[place] for place in marked.new}
        for commit in self._commits:
            parents = repo.parents(commit)
            versions = {trees.oid_at(repo, parent, path) for parent in parents}
            if len(parents) > 1 and (len(versions) > 1 or not any(versions)):
                inherited = (_lines(repo, parent, each) for parent in parents for each in (path, marked.old_path))
                if markers.intersection(_lines(repo, commit, path)).difference(*inherited):
                    return True
        return False

    def _names_a_commit(self, marked: _Marked) -> bool:
        """A rebase, a cherry-pick and a revert label a side with the commit, which changed this file."""
        repo = self.repo
        labels = {found[1].decode() for place in marked.new if (found := _NAMED_COMMIT.match(marked.lines[place]))}
        return any(
            trees.oid_at(repo, commit, path) != trees.oid_at(repo, trees.before(repo, commit), path)
            for commit in filter(None, map(repo.resolve, labels))
            for path in marked.origins
        )

    def _replaces_a_side(self, marked: _Marked) -> bool:
        """The conflict stands where an earlier version of the file had one of its sides."""
        repo = self.repo
        now = _text([b"\0", *marked.lines, b"\0"])
        sides = {side: now.count(side) for side in islice(_sides_in_place(marked), _MOST_SIDES)}
        parents = (parent for commit in self._commits for parent in repo.parents(commit))
        places = product(filter(repo.is_commit, {self.merged.base, *parents}), marked.origins)
        versions = {trees.oid_at(repo, commit, path): (commit, path) for commit, path in places}
        for commit, path in versions.values() if sides else ():
            earlier = _text([b"\0", *_lines(repo, commit, path), b"\0"])
            if any(earlier.count(side) > count for side, count in sides.items()):
                return True
        return False
