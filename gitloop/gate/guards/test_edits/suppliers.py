"""The files from which tests take cases that aren't written out in them, such as a list in the code under test."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePosixPath

from gitloop.gate.guards.test_edits import files
from gitloop.git import lines, trees
from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.policy.config import Check
from gitloop.policy.values import matcher
from gitloop.source.code_lines import content_of
from gitloop.source.scopes import Unreadable
from gitloop.source.shape import Kind, Shape, text, within
from gitloop.source.suite import Suite, is_followed

_SIGNS_OF_A_TABLE = ("parametrize", "params=", ".each", ".for(", "forEach", " of ", "t.Run(")
_DEEPEST = 3  # definitions through which a table's name is followed


class Suppliers:
    def __init__(self, repo: Repo, check: Check, tree: str) -> None:
        self._repo = repo
        self._tree = tree
        self._is_test = matcher(check.tests)

    def include(self, file: FileDiff) -> bool:
        try:
            names, strings = self._wanted
            if not names and not strings:
                return False
            suite = Suite()
            suite.read(file.path, content_of(self._repo, file.after))
        except Unreadable:
            return True
        path = PurePosixPath(file.path)
        defined = {name for scope in suite.files.values() for name in scope.definitions}
        return not names.isdisjoint(defined) or not strings.isdisjoint([path.name, path.stem, path.parent.name])

    @cached_property
    def _wanted(self) -> tuple[set[str], set[str]]:
        """The imported names that the tables use, with those that their definitions use; and the words in strings."""
        parts = list(within(self._tables()))
        strings = {each for part in parts if part.kind is Kind.STRING for each in re.split(r"[/*]", part.text) if each}
        names = {part.last_word for part in parts if part.kind is Kind.MEMBER and part.path[0]}
        names |= {part.text for part in parts if part.kind is Kind.NAME}
        latest = names
        for _ in range(_DEEPEST):
            used = " ".join(self._definitions(latest))
            latest = set(re.findall(r"\w+", used)) - names
            names = names | latest
            strings |= set(re.findall(r"""(?<=["'/])[\w.-]+(?=["'/])""", used))
        return names, strings

    def _tables(self) -> Iterator[Shape]:
        others = files.Others(self._repo, self._tree, self._is_test)
        suite = Suite({}, others.paths, others.content)
        for path in filter(self._is_test, lines.holders(self._repo.plain, self._tree, *_SIGNS_OF_A_TABLE)):
            suite.read(path, others.content(path))
        return (table for test in suite.parts for table in test.unwritten_tables())

    def _definitions(self, names: set[str]) -> Iterator[str]:
        holders = lines.holders_by_word(self._repo.plain, self._tree, names)
        suite = Suite()
        for path in {path for paths in holders.values() for path in paths if is_followed(path)}:
            if not self._is_test(path):
                suite.read(path, trees.read(self._repo, self._tree, path) or b"")
        for scope in suite.files.values():
            yield from (text(node) for name in names & scope.definitions.keys() for node in scope.definitions[name])
