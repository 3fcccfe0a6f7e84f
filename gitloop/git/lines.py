"""Line by line: who wrote a line, and where a word occurs."""

import os
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from gitloop.git.cli import Git, GitError
from gitloop.git.diffs import unquoted

_GREP = ("grep", "-z", "-I", "-F", "--no-color", "--no-column", "--full-name", "--no-recurse-submodules")


class BlamedLine(NamedTuple):
    commit: str
    path: str
    line: int
    text: str
    time: int
    previous: tuple[str, str] | None  # the commit's parent, and the file's name there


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
                unquoted(fields[b"filename"]),
                int(header[1]),
                line[1:].decode(errors="replace"),
                int(fields[b"committer-time"]),
                (parent.decode(), unquoted(earlier)) if parent else None,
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
