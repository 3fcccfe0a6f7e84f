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

_MOST_FILES = 200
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


class NewTests:
    """In a batch, only the top is checked. Does its report plainly show the tests that an earlier change wrote?

    If a change adds `def test_total`, the report must have a new `test_total`. With `test_total[eur]`, the word `eur`
    must be in that file too: otherwise the cases come from some other file, where a later change may have removed one.
    """

    def __init__(self, repo: Repo, check: Check, base: str, before: Sequence[str], after: Sequence[str]) -> None:
        """`before` and `after` are the tests that pass on `base` and on the top."""
        self.repo = repo
        self.check = check
        self.reported = sorted(set(after) - set(before))
        self.can_read_tests = _finds_declarations(repo, base, before or after)

    def are_in_doubt(self, earlier: list[Change], later: list[Change]) -> bool:
        if not self.can_read_tests:
            return True
        return not all(map(self._are_reported, earlier)) or self._takes_out_lines(later, earlier)

    def _are_reported(self, change: Change) -> bool:
        before = _content(self.repo, change.before)
        after = _content(self.repo, change.after)
        old_names = {test.name for test in declared.tests_in(change.path, before)}
        new_names = [test.name for test in declared.tests_in(change.path, after) if test.name not in old_names]
        if new_names:
            return all(self._is_reported(name, change.path, after) for name in new_names)
        has_doctests = after.count(b">>> ") > before.count(b">>> ")
        may_hold_cases = change.added and matcher(self.check.tests)(change.path) and after.strip()
        if has_doctests or may_hold_cases:
            return any(PurePosixPath(change.path).stem in test for test in self.reported)
        return True

    def _is_reported(self, name: str, path: str, content: bytes) -> bool:
        tests = [test for test in self.reported if re.search(rf"{re.escape(name)}(?!\w)", test)]
        if path.endswith(".py"):  # two files may give their tests the same name
            tests = [test for test in tests if PurePosixPath(path).stem in re.findall(r"\w+", test)]
        cases = " ".join(test.rpartition(name)[2] for test in tests)
        return bool(tests) and _words(cases) <= _words(os.fsdecode(content))

    def _takes_out_lines(self, later: list[Change], earlier: list[Change]) -> bool:
        """Such as an entry in a list, for each of which an older test has a case."""
        written = {change.path: self._lines(change.after) - self._lines(change.before) for change in earlier}
        return any(written[change.path] - self._lines(change.after) for change in later if change.path in written)

    def _lines(self, entry: Entry) -> set[bytes]:
        return set(_content(self.repo, entry).splitlines())


def _words(text: str) -> set[str]:
    """Without digits, with which runners number their cases."""
    return set(re.findall(r"[^\W\d]+", text))


def _finds_declarations(repo: Repo, commit: str, tests: Sequence[str]) -> bool:
    """Whether the project writes its tests in a way that `declared` knows. A few of them are enough to tell."""
    sample = [*tests[:3], *tests[-3:]]
    names = [re.split(r"[\[/]", test.rpartition("::")[2])[0].strip() for test in sample]
    last_words = [name.split()[-1] for name in names if name]
    paths = lines.holders(repo.plain, commit, *last_words)[:_MOST_FILES] if last_words else []
    found = (test for path in paths for test in declared.tests_in(path, trees.read(repo, commit, path) or b""))
    return any(name.endswith(test.name) for test in found for name in names)
