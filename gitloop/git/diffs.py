"""The lines that a change removes and adds. `parse` is the only reader of git's patches.

git makes the diffs of trees. libgit2 now and then aligns repeated lines differently, which would change stored
fingerprints, and it can't fetch what a partial clone lacks.
"""

import codecs
import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from typing import NamedTuple

from gitloop.git.cli import Git

_FILE_START = b"diff --git "
_HUNK_START = re.compile(rb"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
_PAIR_START = re.compile(rb"[0-9a-f]{40} [0-9a-f]{40}\n")
_UNCONVERTED = ("--no-color", "--no-ext-diff", "--no-textconv")
_EXACT = ("-r", "-p", "--no-renames", "--ignore-submodules=none", *_UNCONVERTED)
_FOLLOWING_RENAMES = ("-U0", "-M", "--ignore-submodules", "--no-relative", *_UNCONVERTED)


class Patch(NamedTuple):
    """Of one file. A file that changes its type has two in a row: a deletion, and an addition."""

    header: list[bytes]
    lines: Iterator[bytes]  # from the first "@@". They may be many, so read them before asking for the next patch

    @property
    def path(self) -> str:
        """Before the change; for a new file, its name."""
        names = [line[4:] for line in self.header if line.startswith((b"--- ", b"+++ ")) and line[4:5] != b"/"]
        twice = self.header[0].removeprefix(_FILE_START).removesuffix(b"\n")
        return unquoted(names[0] if names else twice[: len(twice) // 2])[len("a/") :]

    @property
    def notes(self) -> list[bytes]:
        """What git says besides the names, such as that the file is new or binary."""
        return [line for line in self.header[1:] if not line.startswith((b"index ", b"--- ", b"+++ "))]

    @property
    def is_new_file(self) -> bool:
        return b"--- /dev/null\n" in self.header

    def changed_lines(self) -> Iterator[bytes]:
        """Each with its sign."""
        return (line for line in self.lines if line[:1] in b"+-")


def parse(output: Iterable[bytes]) -> Iterator[Patch]:
    for section in _split(output, lambda line: line.startswith(_FILE_START)):
        header: list[bytes] = []
        for line in section:
            if line.startswith(b"@@"):
                yield Patch(header, chain([line], section))
                break
            header.append(line)
        else:
            yield Patch(header, iter(()))


def _split(lines: Iterable[bytes], is_start: Callable[[bytes], object]) -> Iterator[Iterator[bytes]]:
    """Each start, with the lines up to the next. No part is ever held whole."""
    starts = 0

    def number_of_part(line: bytes) -> int:
        nonlocal starts
        if is_start(line):
            starts += 1
        return starts

    return (part for number, part in groupby(lines, number_of_part) if number)


def unquoted(path: bytes) -> str:
    """As git prints it."""
    path = path.rstrip(b"\t\n")
    return os.fsdecode(codecs.escape_decode(path[1:-1])[0] if path.startswith(b'"') else path)


def between(git: Git, old: str, new: str) -> Iterator[Patch]:
    """Without context, and in the order of `trees.changes`."""
    return parse(git.lines("diff-tree", *_EXACT, "-U0", old, new))


def between_each(git: Git, trees: Iterable[tuple[str, str]]) -> Iterator[Iterator[Patch]]:
    """The same for each pair of trees, with one start of git. Each must be read before the next."""
    asked = "".join(f"{old} {new}\n" for old, new in trees).encode()
    output = git.lines("diff-tree", "--stdin", *_EXACT, "-U0", input=asked)
    return map(parse, _split(output, _PAIR_START.fullmatch))


def with_context(git: Git, old: str, new: str, *within: str) -> Iterator[Patch]:
    return parse(git.using(GIT_LITERAL_PATHSPECS="1").lines("diff-tree", *_EXACT, old, new, "--", *within))


def changed_lines(patches: Iterable[Patch]) -> Iterator[bytes]:
    return (line for patch in patches for line in patch.changed_lines())


def changed_by(git: Git, commit: str) -> Iterator[str]:
    """The lines that a commit adds or removes. The first commit has none: it would share words with every fix."""
    patches = parse(git.lines("diff-tree", "-r", "-p", "-w", *_FOLLOWING_RENAMES, commit))
    return (line[1:].decode(errors="replace") for line in changed_lines(patches))


class Hunk(NamedTuple):
    path: str  # before the change; for a new file, its name
    start: int  # the first removed line; with none, the line after which the new ones go
    removed: list[str]
    new_start: int
    added: list[str]
    is_new_file: bool


def hunks(git: Git, *selection: str) -> Iterator[Hunk]:
    """What `git diff SELECTION` shows, without changes of white space."""
    return exact_hunks(git, "-w", *selection)


def exact_hunks(git: Git, *selection: str) -> Iterator[Hunk]:
    options = (*_FOLLOWING_RENAMES, "--src-prefix=a/", "--dst-prefix=b/", "--inter-hunk-context=0")
    for patch in parse(git.using(GIT_LITERAL_PATHSPECS="1").lines("diff", *options, *selection)):
        for heading, *lines in _split(patch.lines, _HUNK_START.match):
            start, new_start = map(int, _HUNK_START.findall(heading)[0])
            yield Hunk(patch.path, start, _side(lines, b"-"), new_start, _side(lines, b"+"), patch.is_new_file)


def _side(lines: list[bytes], sign: bytes) -> list[str]:
    return [line[1:].decode(errors="replace").rstrip() for line in lines if line.startswith(sign)]


class Replaced(NamedTuple):
    """The lines from `start` up to `end`, counted from 0, and what stands there now."""

    start: int
    end: int
    text: bytes


def replaced(before: bytes, after: bytes) -> list[Replaced] | None:
    """None for a binary file."""
    import pygit2

    patch = pygit2.Patch.create_from(before, after, context_lines=0)
    if patch.delta.is_binary:
        return None
    found = []
    for hunk in patch.hunks:
        start = hunk.old_start - 1 if hunk.old_lines else hunk.old_start
        text = b"".join(line.raw_content for line in hunk.lines if line.origin == "+")
        found.append(Replaced(start, start + hunk.old_lines, text))
    return found
