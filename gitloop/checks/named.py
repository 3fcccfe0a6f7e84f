"""All that a check's commands may start, going by their words and those of their scripts.

It errs on the side of more, which can only cost a run.
"""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy import commands
from gitloop.policy.values import Command
from gitloop.toolchains import TOOLCHAINS

LARGEST_SCRIPT = 1 << 20
_COMMENT = re.compile(r"^[ \t]*#(?!!).*", re.MULTILINE)
_NAME = re.compile(r"\w[\w.+-]*")
_WORD = re.compile(r"""[^\s"'`;&|()<>=,:!#\[\]]+""")
_QUOTED_PATH = re.compile(r"""(?<=["'])[/~$][^"'\n]*(?=["'])""")
# A file that follows one of these is run, though it is not executable.
_GIVEN_TO_AN_INTERPRETER = re.compile(
    r"""(?<![\w.-])(?:python[\d.]*|node|ruby|perl|php|\w{0,2}sh|source|\.|-jar)["']?[ \t]+(?:-\S+[ \t]+)*"""
    r"""["']?(?:\$\([^)\n]*\))?([^\s"'`;&|()<>]+)"""
)


class Words(NamedTuple):
    every: frozenset[str] = frozenset()
    interpreted: frozenset[str] = frozenset()

    @classmethod
    def of(cls, text: str) -> "Words":
        text = _COMMENT.sub("", text.replace("\0", " "))
        interpreted = frozenset(_GIVEN_TO_AN_INTERPRETER.findall(text))
        return cls(interpreted.union(*(each.findall(text) for each in (_NAME, _WORD, _QUOTED_PATH))), interpreted)

    def plus(self, other: "Words") -> "Words":
        return Words(self.every | other.every, self.interpreted | other.interpreted)


class Named(NamedTuple):
    files: set[str]  # tracked: those that the commands name, and the scripts that those start
    words: Words


def by(repo: Repo, commit: str, started: Iterable[Command], on_path: Iterable[str] = ()) -> Named:
    """`on_path` are the folders of the worktree that PATH lists."""
    files: set[str] = set()
    waiting = []
    for command in started:
        files.update(commands.named_files(repo, commit, command))
        scripts = commands.scripts(repo, commit, command)
        waiting.append(("", Words.of(commands.text(command)).plus(Words(frozenset(scripts), frozenset(scripts)))))
    words = Words()
    followed: set[str] = set()
    while waiting:
        folder, new = waiting.pop()
        words = words.plus(new)
        for path, entry in _scripts(repo, commit, new, folder, on_path):
            if path not in followed:
                followed.add(path)
                waiting.append((posixpath.dirname(path), _words_in(repo, entry)))
    return Named(files | followed, words)


def _scripts(
    repo: Repo, commit: str, words: Words, folder: str, on_path: Iterable[str]
) -> Iterator[tuple[str, trees.Entry]]:
    """A path may begin at the root or at the script's own `folder`, often after a variable."""
    recipes = {name for each in TOOLCHAINS for program, name in each.recipes.items() if program in words.every}
    is_run = dict.fromkeys(recipes, True)
    for word in words.every:
        tail = re.sub(r"^(?:\$[^/]*(?:/\*\})?)?/", "", word)
        is_path = word in words.interpreted or "/" in word or "." in word
        for start in ("", folder) if is_path else on_path:
            path = posixpath.normpath(posixpath.join(start, tail))
            if path.partition("/")[0] not in ("", ".", ".."):
                is_run[path] = is_run.get(path) or word in words.interpreted
    for path, entry in trees.entries(repo, commit, *is_run).items() if is_run else ():
        may_be_run = is_run.get(path) or entry.mode in (trees.EXECUTABLE, trees.SYMLINK)
        if path in is_run and may_be_run and entry.mode != trees.SUBMODULE:
            yield path, entry


def _words_in(repo: Repo, entry: trees.Entry) -> Words:
    """A link's text is the path that it leads to."""
    data = trees.content(repo, entry.oid) if trees.size(repo, entry.oid) <= LARGEST_SCRIPT else b""
    return Words() if b"\0" in data else Words.of(os.fsdecode(data))
