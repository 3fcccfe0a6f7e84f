"""Line by line: what a diff changed, who wrote a line, and where a word occurs."""

import codecs
import os
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from gitloop.git.cli import Git, GitError

_HEADER = re.compile(rb"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_PAIR = re.compile(rb"[0-9a-f]{40} [0-9a-f]{40}\n")
_GREP = ("grep", "-z", "-I", "-F", "--no-color", "--no-column", "--full-name", "--no-recurse-submodules")
_DIFF = ("-U0", "-M", "--no-color", "--no-ext-diff", "--no-textconv", "--ignore-submodules", "--no-relative")


class Hunk(NamedTuple):
    path: str  # before the change; for a new file, its name
    start: int  # the first removed line; with none, the line after which the new ones go
    removed: list[str]
    new_start: int
    added: list[str]
    is_new_file: bool


class BlamedLine(NamedTuple):
    commit: str
    path: str
    line: int
    text: str
    time: int
    previous: tuple[str, str] | None  # the commit's parent, and the file's name there


def hunks(git: Git, *selection: str, with_white_space: bool = False) -> Iterator[Hunk]:
    """What `git diff SELECTION` shows, by default without changes of white space."""
    old = new = ""
    hunk = None
    prefixes = ("--src-prefix=a/", "--dst-prefix=b/", "--inter-hunk-context=0")
    options = (*_DIFF, *prefixes, *([] if with_white_space else ["-w"]))
    for line in git.using(GIT_LITERAL_PATHSPECS="1").lines("diff", *options, *selection):
        if line.startswith((b"diff --git ", b"@@")):
            if hunk:
                yield hunk
            found = _HEADER.match(line)
            hunk = Hunk(old or new, int(found[1]), [], int(found[3]), [], not old) if found else None
        elif hunk and line[:1] in b"+-":
            (hunk.added if line[:1] == b"+" else hunk.removed).append(line[1:].decode(errors="replace").rstrip())
        elif line.startswith(b"--- "):
            old = _name(line[4:]).removeprefix("/dev/null")[2:]
        elif line.startswith(b"+++ "):
            new = _name(line[4:]).removeprefix("/dev/null")[2:]
    if hunk:
        yield hunk


def changed_by(git: Git, commit: str) -> Iterator[str]:
    """The lines that a commit adds or removes. The first commit has none: it would share words with every fix."""
    for line in git.lines("diff-tree", "-r", "-p", "-w", *_DIFF, commit):
        if line[:1] in b"+-" and not line.startswith((b"+++ ", b"--- ")):
            yield line[1:].decode(errors="replace")


def edits(git: Git, pairs: Collection[tuple[str, str]]) -> Iterator[dict[str, bytes]]:
    """For each pair of trees: the files that differ, each with its removed and added lines."""
    options = ("-U0", "--no-renames", "--ignore-submodules=none", "--no-textconv", "--no-ext-diff", "--no-prefix")
    asked = "".join(f"{old} {new}\n" for old, new in pairs).encode()
    files: dict[str, bytearray] | None = None
    text = bytearray()
    in_hunk = False
    for line in git.lines("diff-tree", "--stdin", "-r", "-p", *options, input=asked):
        if in_hunk and line[:1] in b"+-":
            text += line[1:]
        elif line.startswith(b"@@"):
            in_hunk = True
        elif line.startswith(b"diff --git ") and files is not None:
            names = line.removeprefix(b"diff --git ").removesuffix(b"\n")  # the same one, twice
            text = files.setdefault(_name(names[: len(names) // 2]), bytearray())
            in_hunk = False
        elif _PAIR.fullmatch(line):
            if files is not None:
                yield {path: bytes(text) for path, text in files.items()}
            files = {}
    if files is not None:
        yield {path: bytes(text) for path, text in files.items()}


def _name(field: bytes) -> str:
    field = field.rstrip(b"\t\n")
    return os.fsdecode(codecs.escape_decode(field[1:-1])[0] if field.startswith(b'"') else field)


def blame(
    git: Git,
    commit: str,
    path: str,
    numbers: Collection[int],
    ignore: Collection[str] = (),
    *,
    with_white_space: bool = False,
) -> dict[int, BlamedLine]:
    """Looks past changes of white space, and lines moved within a commit's files. Empty if git can't tell."""
    options = [f"-L{number},{number}" for number in sorted(numbers)] + [f"--ignore-rev={each}" for each in ignore]
    options += [] if with_white_space else ["-w"]
    # An empty file name clears blame.ignoreRevsFile, which may name a file that this checkout lacks.
    arguments = ("blame", "--line-porcelain", "--no-ignore-revs-file", "--no-textconv", "-M", "-C", *options)
    output = git.run(*arguments, commit, "--", path, check=False).stdout if numbers else b""
    found = {}
    fields = dict[bytes, bytes]()
    header = list[bytes]()
    for line in output.split(b"\n"):
        if line.startswith(b"\t"):
            parent, _, earlier = fields.get(b"previous", b"").partition(b" ")
            found[int(header[2])] = BlamedLine(
                header[0].decode(),
                _name(fields[b"filename"]),
                int(header[1]),
                line[1:].decode(errors="replace"),
                int(fields[b"committer-time"]),
                (parent.decode(), _name(earlier)) if parent else None,
            )
            fields = {}
            header = []
        elif header:
            key, _, value = line.partition(b" ")
            fields[key] = value
        else:
            header = line.split()
    return found


def occurrences(git: Git, commit: str, words: Collection[str]) -> Iterator[tuple[str, int, str]]:
    """Each line of the commit's text files that holds one of the words: its path, number and text."""
    patterns = [f"-e{word}" for word in words]
    output = git.text(*_GREP, "-n", "-w", *patterns, commit, "--", check=False) if words else ""
    for found in re.finditer(r"([^\0]*)\0(\d+)\0([^\n]*)\n?", output):
        yield found[1].removeprefix(f"{commit}:"), int(found[2]), found[3]


def holders(git: Git, tree: str, *texts: str) -> list[str]:
    """The text files that hold one of the fixed strings."""
    return [
        name.removeprefix(f"{tree}:")
        for name in _search(git, "-l", *(f"-e{text}" for text in texts), tree).split("\0")[:-1]
    ]


def holders_by_word(git: Git, tree: str, words: Collection[str]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {word: set() for word in words}
    output = _search(git, "-o", "-w", "--no-line-number", *(f"-e{word}" for word in words), tree) if words else ""
    for match in re.finditer(r"([^\0]*)\0([^\n]*)\n", output):
        found.get(match[2], set()).add(match[1].removeprefix(f"{tree}:"))
    return found


def _search(git: Git, *arguments: str) -> str:
    done = git.run(*_GREP, *arguments, "--", check=False)
    if done.returncode not in (0, 1):  # a search that failed must not pass for one that found nothing
        raise GitError("grep", done.stderr)
    return os.fsdecode(done.stdout)


class Replaced(NamedTuple):
    """The lines from `start` up to `end`, counted from 0, and what stands there now."""

    start: int
    end: int
    text: bytes


def replaced(before: bytes, after: bytes) -> list[Replaced] | None:
    """None for a binary file."""
    from pygit2 import Patch

    patch = Patch.create_from(before, after, context_lines=0)
    if patch.delta.is_binary:
        return None
    found = []
    for hunk in patch.hunks:
        start = hunk.old_start - 1 if hunk.old_lines else hunk.old_start
        text = b"".join(line.raw_content for line in hunk.lines if line.origin == "+")
        found.append(Replaced(start, start + hunk.old_lines, text))
    return found
