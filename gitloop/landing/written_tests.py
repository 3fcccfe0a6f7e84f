"""What changes do to tests, as far as their text shows."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from gitloop.checks import declared
from gitloop.git import lines, trees
from gitloop.git.repo import Repo
from gitloop.git.trees import Change, Entry
from gitloop.policy.config import Check
from gitloop.policy.values import matcher

_LARGEST = 1 << 20


def emptied(repo: Repo, check: Check, changes: list[Change]) -> dict[str, Change]:
    """If the change leaves fewer tests with a body than it found: those that are gone or empty, with their files."""
    is_test = matcher(check.tests)
    # Rust keeps most tests inside its source files.
    holders = [change for change in changes if is_test(change.path) or (check.tests and change.path.endswith(".rs"))]
    before = {change: _working_tests(repo, change.path, change.before) for change in holders}
    after = sum((_working_tests(repo, change.path, change.after) for change in holders), Counter[str]())
    lost = sum(before.values(), Counter[str]())
    if lost.total() <= after.total():
        return {}
    lost -= after
    return {f"{change.path}::{name}": change for change, names in before.items() for name in names if name in lost}


def _working_tests(repo: Repo, path: str, entry: Entry) -> Counter[str]:
    return Counter(test.name for test in declared.tests_in(path, _content(repo, entry)) if not test.is_empty)


def _content(repo: Repo, entry: Entry) -> bytes:
    is_readable = entry.mode.startswith("100") and trees.size(repo, entry.oid) <= _LARGEST
    return trees.content(repo, entry.oid) if is_readable else b""


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


class Batch:
    """Changes stacked on `base`, of which only the top was checked. Might a later one hide an earlier one's tests?"""

    def __init__(self, repo: Repo, check: Check, base: str, before: Sequence[str], after: Sequence[str]) -> None:
        """`before` and `after` are the tests that pass on `base` and on the top."""
        self.repo, self.check, self.base = repo, check, base
        self.new = sorted(set(after) - set(before))
        self.is_readable = self._is_declared(before or after)

    def _is_declared(self, tests: Sequence[str]) -> bool:
        """Whether this project writes its tests in a way that `declared` knows, judged by a few of them."""
        names = [re.split(r"[\[/]", test.rpartition("::")[2])[0] for test in tests[:: len(tests) // 5 + 1]]
        ends = [name.split()[-1] for name in names if name.split()]
        paths = lines.holders(self.repo.plain, self.base, *ends)[:200] if ends else []
        found = (declared.tests_in(path, trees.read(self.repo, self.base, path) or b"") for path in paths)
        return any(name.endswith(test.name) for each in found for test in each for name in names)

    def may_hide_tests_of(self, earlier: list[Change], later: list[Change]) -> bool:
        if not self.is_readable:
            return True
        return not all(map(self._shows_tests_of, earlier)) or self._touches(later, earlier)

    def _shows_tests_of(self, change: Change) -> bool:
        """Whether each test that this file gains has passed on the top, with no case that comes from elsewhere."""
        before, after = (_content(self.repo, entry) for entry in (change.before, change.after))
        old = {test.name for test in declared.tests_in(change.path, before)}
        names = [test.name for test in declared.tests_in(change.path, after) if test.name not in old]
        stem = PurePosixPath(change.path).stem
        spelled = _words(os.fsdecode(after))
        for name in names:
            ran = [test for test in self.new if re.search(rf"{re.escape(name)}(?!\w)", test)]
            if change.path.endswith(".py"):  # two files may give their tests the same name
                ran = [test for test in ran if stem in _words(test)]
            cases = {word.rstrip("0123456789") for test in ran for word in _words(test.rpartition(name)[2])}
            if not ran or not cases - {""} <= {word.rstrip("0123456789") for word in spelled}:
                return False
        if names or change.after == trees.ABSENT:
            return True
        # A doctest, or a file of cases that some other test reads.
        has_cases = after.count(b">>> ") > before.count(b">>> ") or (
            change.added and matcher(self.check.tests)(change.path)
        )
        return not (has_cases and after.strip()) or any(stem in test for test in self.new)

    def _touches(self, later: list[Change], earlier: list[Change]) -> bool:
        """Whether the later changes take out lines of the earlier one, such as an entry that a test is made for."""
        written = {change.path: self._lines(change.after) - self._lines(change.before) for change in earlier}
        return any(written.get(change.path, set()) - self._lines(change.after) for change in later)

    def _lines(self, entry: Entry) -> set[str]:
        return set(os.fsdecode(_content(self.repo, entry)).splitlines())
