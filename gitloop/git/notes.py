"""Notes as JSON Lines. libgit2 never fans a notes tree out and git flattens small ones, so both layouts are read."""

import re
from collections.abc import Callable, Collection, Iterator
from copy import copy
from functools import lru_cache
from itertools import groupby
from typing import TYPE_CHECKING

from gitloop.errors import listing
from gitloop.git import refs, trees
from gitloop.git.cli import GitError
from gitloop.git.libgit2 import written
from gitloop.git.repo import EMPTY, Repo
from gitloop.process import locks

if TYPE_CHECKING:
    from pygit2 import Oid, Tree


Additions = Collection[tuple[str, bytes]]  # objects, and a line for each
_MANY = 2000  # objects; from here on, it is quicker to read every note than to look each up


class Notes:
    """One notes ref, as it was when this was made or last written to."""

    def __init__(self, repo: Repo, name: str) -> None:
        self.repo = repo
        self.ref = f"refs/notes/gitloop/{name}"
        self._load()

    def _load(self) -> None:
        self._open(self.repo.ref(self.ref))

    def _open(self, tip: str | None) -> None:
        from pygit2 import Tree

        self.tip = tip
        self.root = self.repo.objects[self.tip].peel(Tree) if self.tip else None

    def lines(self, oid: str) -> list[bytes]:
        tree = self.root
        rest = oid
        while tree is not None:
            if rest in tree:
                return _split(tree[rest].read_raw())
            tree = _subtree(tree, rest[:2])
            rest = rest[2:]
        return []

    def all(self) -> Iterator[tuple[str, list[bytes]]]:
        """Every object that has a note, and its lines."""
        return iter(_every_note(self.root) if self.root is not None else ())

    def among(self, objects: Collection[str]) -> Iterator[bytes]:
        """The lines on these objects, in no order."""
        if len(objects) < _MANY:
            return (line for oid in objects for line in self.lines(oid))
        return (line for oid, lines in self.all() if oid in objects for line in lines)

    def append(self, oid: str, line: bytes, *, history: bool = True) -> None:
        self.extend([(oid, line)], history=history)

    def extend(self, additions: Additions, *, history: bool = True) -> None:
        """Add lines to objects' notes."""
        self._advance(lambda: self._with(additions, [self.tip] if self.tip and history else []) or self.tip)

    def lacking_in(self, theirs: str | None) -> Additions:
        """The lines that are here, and not in that notes commit."""
        self._load()
        return differences(self.repo, self.tip or EMPTY, theirs or EMPTY)[1]

    def added_since(self, earlier: str) -> set[str] | None:
        """The objects that have got lines since that notes commit. None if some have lost lines too."""
        lost, added = differences(self.repo, self.tip or EMPTY, earlier)
        return None if lost else {oid for oid, _ in added}

    def at(self, tip: str | None) -> "Notes":
        """The notes of another commit, such as a remote's. Only for reading and drafting."""
        other = copy(self)
        other._open(tip)
        return other

    def draft(self, additions: Additions) -> str | None:
        """A commit with these lines added, which no ref has yet."""
        return self._with(additions, [self.tip] if self.tip else []) or self.tip

    def unchanged(self, message: str) -> str:
        """A new commit with the same notes."""
        tree = self.tip or self.repo.write_object("tree", b"")
        return self.repo.scratch_commit(tree, *filter(None, [self.tip]), message=message)

    def absorb(self, theirs: str | None) -> tuple[int, int]:
        """Take in all lines of another notes commit. Returns how many were only there, and how many are only here."""
        counts = 0, 0

        def union() -> str | None:
            nonlocal counts
            there, here = differences(self.repo, self.tip or EMPTY, theirs or EMPTY)
            counts = len(there), len(here)
            if not self.tip or not theirs or not here:
                return theirs or self.tip
            merged = self._with(there, [self.tip, theirs])
            if merged:
                return merged
            if self.repo.contains(self.tip, theirs):
                return self.tip
            return self.repo.scratch_commit(self.tip, self.tip, theirs, message="Merge notes")

        self._advance(union)
        return counts

    def _advance(self, make: Callable[[], str | None]) -> None:
        """Without the lock, concurrent writers lose each other's notes silently."""

        def write() -> None:
            commit = make()
            if commit != self.tip:
                refs.write(self.repo, self.ref, commit, self.tip or "")

        with locks.hold(self.repo.lock("refs")):
            while True:
                self._load()
                try:
                    refs.despite_gc(self.repo, write)
                    return self._load()
                except GitError:
                    if self.repo.ref(self.ref) == self.tip:  # otherwise git itself wrote a note meanwhile
                        raise

    def _with(self, additions: Additions, parents: list[str]) -> str | None:
        """None if there is nothing to add."""
        noted: dict[str, list[bytes]] = {}
        for oid, line in additions:
            present = noted.get(oid) or self.lines(oid)
            if line not in present:
                noted[oid] = [*present, line]
        if not noted:
            return None
        blobs = {oid: trees.blob(self.repo, b"\n".join([*each, b""])) for oid, each in noted.items()}
        tree = self._insert(self.root, blobs)
        return self.repo.scratch_commit(str(tree), *parents, message=f"Note on {listing(noted)}")

    def _insert(self, tree: "Tree | None", blobs: dict[str, str]) -> "Oid":
        """`blobs` are by the rest of their names."""
        from pygit2.enums import FileMode

        builder = self.repo.objects.TreeBuilder() if tree is None else self.repo.objects.TreeBuilder(tree)
        for start, group in groupby(sorted(blobs), lambda rest: rest[:2]):
            names = list(group)
            below = None if tree is None else _subtree(tree, start)
            if below is None and len(names[0]) < 40:
                for rest in names:
                    builder.insert(rest, blobs[rest], FileMode.BLOB)
                continue
            for rest in (rest for rest in names if tree is not None and rest in tree):
                builder.remove(rest)
            builder.insert(start, self._insert(below, {rest[2:]: blobs[rest] for rest in names}), FileMode.TREE)
        return written(builder.write)


def differences(repo: Repo, ours: str, theirs: str) -> tuple[Additions, Additions]:
    """The lines that only `theirs` has, and those that only `ours` has, however each is fanned out."""
    sides: tuple[dict[tuple[str, bytes], None], ...] = {}, {}
    for change in trees.changes(repo, ours, theirs) if ours != theirs else ():
        for side, entry in zip(sides, (change.after, change.before), strict=True):
            oid = change.path.replace("/", "")
            if entry.mode.startswith("100") and re.fullmatch("[0-9a-f]{40}", oid):
                side.update(dict.fromkeys((oid, line) for line in _split(trees.content(repo, entry.oid))))
    return [each for each in sides[0] if each not in sides[1]], [each for each in sides[1] if each not in sides[0]]


def _subtree(tree: "Tree", name: str) -> "Tree | None":
    from pygit2 import Tree

    entry = tree[name] if name and name in tree else None
    return entry if isinstance(entry, Tree) else None


@lru_cache(1)
def _every_note(root: "Tree") -> list[tuple[str, list[bytes]]]:
    """One command may go through them several times, and each reading of 10,000 takes half a second."""
    return list(_notes(root, ""))


def _notes(tree: "Tree", prefix: str) -> Iterator[tuple[str, list[bytes]]]:
    from pygit2 import Tree

    for entry in tree:
        name = prefix + (entry.name or "")
        if isinstance(entry, Tree):
            yield from _notes(entry, name)
        elif len(name) == 40:
            yield name, _split(entry.read_raw())


def _split(note: bytes) -> list[bytes]:
    return [line for line in note.splitlines() if line.strip()]
