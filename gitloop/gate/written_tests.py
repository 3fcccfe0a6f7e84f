"""What changes do to tests, as far as their text shows."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from gitloop.checks import declared
from gitloop.git import lines, trees
from gitloop.git.repo import Repo
from gitloop.git.trees import Entry, FileDiff
from gitloop.policy.config import Check
from gitloop.policy.values import matcher

_MOST_FILES = 200
_LARGEST = 1 << 20


def emptied(repo: Repo, check: Check, diff: list[FileDiff]) -> dict[str, FileDiff]:
    """If the change leaves fewer tests with a body than it found: those that are gone or empty, with their files."""
    is_test = matcher(check.tests)
    # Rust keeps most tests inside its source files.
    holders = [file for file in diff if is_test(file.path) or (check.tests and file.path.endswith(".rs"))]
    before = {file: _working_tests(repo, file.path, file.before) for file in holders}
    after = sum((_working_tests(repo, file.path, file.after) for file in holders), Counter[str]())
    lost = sum(before.values(), Counter[str]())
    if lost.total() <= after.total():
        return {}
    lost -= after
    return {f"{file.path}::{name}": file for file, names in before.items() for name in names if name in lost}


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
        self.base = base
        self.reported = sorted(set(after) - set(before))
        self.can_read_tests = _finds_declarations(repo, base, before or after)

    def are_in_doubt(self, earlier: list[FileDiff], later: list[FileDiff]) -> bool:
        if not self.can_read_tests:
            return True
        shared = [file for file in earlier if any(other.path == file.path for other in later)]
        return (
            not all(map(self._are_reported, earlier))
            or self._takes_out_lines(later, shared)
            or any(map(self._may_supply_cases, shared))
        )

    def _may_supply_cases(self, file: FileDiff) -> bool:
        """Whether some test takes its cases from this module, or from a name that is set in it."""
        text = os.fsdecode(_content(self.repo, file.after))
        names = {
            PurePosixPath(file.path).stem,
            *re.findall(r"^(?:export )?(?:const )?(\w+)\s*[:=]", text, re.MULTILINE),
        }
        found = lines.occurrences(self.repo.plain, self.base, ["parametrize", "params", "each"])
        is_test = matcher(self.check.tests)
        return any(is_test(path) and names.intersection(re.findall(r"\w+", line)) for path, _, line in found)

    def _are_reported(self, file: FileDiff) -> bool:
        before = _content(self.repo, file.before)
        after = _content(self.repo, file.after)
        old_names = {test.name for test in declared.tests_in(file.path, before)}
        new_names = [test.name for test in declared.tests_in(file.path, after) if test.name not in old_names]
        if new_names:
            return all(self._is_reported(name, file.path, after) for name in new_names)
        has_doctests = after.count(b">>> ") > before.count(b">>> ")
        may_hold_cases = file.added and matcher(self.check.tests)(file.path) and after.strip()
        if has_doctests or may_hold_cases:
            return any(PurePosixPath(file.path).stem in test for test in self.reported)
        return True

    def _is_reported(self, name: str, path: str, content: bytes) -> bool:
        tests = [test for test in self.reported if re.search(rf"{re.escape(name)}(?!\w)", test)]
        if path.endswith(".py"):  # two files may give their tests the same name
            tests = [test for test in tests if PurePosixPath(path).stem in re.findall(r"\w+", test)]
        cases = " ".join(test.rpartition(name)[2] for test in tests)
        return bool(tests) and _words(cases) <= _words(os.fsdecode(content))

    def _takes_out_lines(self, later: list[FileDiff], earlier: list[FileDiff]) -> bool:
        """Such as an entry in a list, for each of which an older test has a case."""
        written = {file.path: self._lines(file.after) - self._lines(file.before) for file in earlier}
        return any(written[file.path] - self._lines(file.after) for file in later if file.path in written)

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
