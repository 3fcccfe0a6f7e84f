"""In a batch only the top is checked, so a later change could hide a test that an earlier one adds."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from gitloop import toolchains
from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.gate.guards.test_edits import on_target
from gitloop.gate.guards.test_edits.guard import tests_changed
from gitloop.git import lines, trees
from gitloop.git.repo import Repo
from gitloop.git.trees import Entry, FileDiff
from gitloop.policy.config import Check
from gitloop.policy.values import matcher
from gitloop.source.code_lines import content_of
from gitloop.source.ids import TestId

if TYPE_CHECKING:
    from gitloop.gate.guards.test_edits.suppliers import Suppliers

_MOST_FILES = 200


def pass_together(checker: Checker, base: str, stack: Sequence[tuple[str, str]], runs: list[CheckRun]) -> bool:
    """Whether the guard has no objection to a batch as a whole. `stack` has each change's name and commit."""
    _, top = stack[-1]
    if len(stack) > 1 and (_skips_new_tests(checker, base, runs) or _hides_new_tests(checker, base, stack, runs)):
        return False
    return not tests_changed(checker, base, top, trees.changes(checker.repo, base, top), runs)


def _skips_new_tests(checker: Checker, base: str, runs: list[CheckRun]) -> bool:
    """In a batch, such a test may have run for the change that added it."""
    for run in (run for run in runs if run.skipped_tests):
        before = on_target.tests(checker, base, run)
        if set(run.skipped_tests) - set(before.skipped_tests):
            return True
    return False


def _hides_new_tests(checker: Checker, base: str, stack: Sequence[tuple[str, str]], runs: list[CheckRun]) -> bool:
    """Whether a test that one change of a batch adds is gone at the top, which passed `runs`.

    A change is checked by itself only if its text leaves room for doubt.
    """
    repo = checker.repo
    target = checker.target
    _, top = stack[-1]
    for run in runs:
        name = run.result.name
        check = checker.config.checks[name]
        if not toolchains.names_passing_tests(check):
            continue
        before = on_target.tests(checker, base, run).passed_tests
        new_tests = _NewTests(repo, check, base, top, before, run.passed_tests)
        below = base
        for change, commit in stack[:-1]:
            if new_tests.are_in_doubt(trees.changes(repo, below, commit), trees.changes(repo, commit, top)):
                own = on_target.tests(checker, commit, run, f"{target}, up to {change}")
                if not set(own.passed_tests) <= set(run.passed_tests):
                    return True
            below = commit
    return False


class _NewTests:
    """Does the top's report plainly show the tests that an earlier change wrote?

    If a change adds `def test_total`, the report must have a new `test_total`. With `test_total[eur]`, the word `eur`
    must be in that file too: otherwise the cases come from some other file, where a later change may have removed one.
    """

    def __init__(
        self, repo: Repo, check: Check, base: str, top: str, before: Sequence[TestId], after: Sequence[TestId]
    ) -> None:
        """`before` and `after` are the tests that pass on `base` and on the top."""
        self.repo = repo
        self.check = check
        self.top = top
        self.reported = sorted(set(after) - set(before))
        self.can_read_tests = _finds_declarations(repo, base, before or after)

    def are_in_doubt(self, earlier: list[FileDiff], later: list[FileDiff]) -> bool:
        if not self.can_read_tests:
            return True
        is_test = matcher(self.check.tests)
        shared = [file for file in earlier if any(other.path == file.path for other in later)]
        return (
            not all(map(self._are_reported, earlier))
            or self._takes_out_lines(later, shared)
            or any(self.suppliers.include(file) for file in earlier if not file.added and not is_test(file.path))
        )

    @cached_property
    def suppliers(self) -> "Suppliers":
        from gitloop.gate.guards.test_edits.suppliers import Suppliers  # it loads the parsers

        return Suppliers(self.repo, self.check, self.top)

    def _are_reported(self, file: FileDiff) -> bool:
        before = content_of(self.repo, file.before)
        after = content_of(self.repo, file.after)
        old_names = set(_test_names(file.path, before))
        new_names = [name for name in _test_names(file.path, after) if name not in old_names]
        if new_names:
            return all(self._is_reported(name, file.path, after) for name in new_names)
        has_doctests = after.count(b">>> ") > before.count(b">>> ")
        may_hold_cases = (
            file.added and after.strip() and (matcher(self.check.tests)(file.path) or self.suppliers.include(file))
        )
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
        return set(content_of(self.repo, entry).splitlines())


def _words(text: str) -> set[str]:
    """Without digits, with which runners number their cases."""
    return set(re.findall(r"[^\W\d]+", text))


def _finds_declarations(repo: Repo, commit: str, tests: Sequence[TestId]) -> bool:
    """Whether the project writes its tests in a way that gitloop can read. A few of them are enough to tell."""
    sample = [*tests[:3], *tests[-3:]]
    names = [re.split(r"[\[/]", test.last_part)[0].strip() for test in sample]
    last_words = [name.split()[-1] for name in names if name]
    paths = lines.holders(repo.plain, commit, *last_words)[:_MOST_FILES] if last_words else []
    declared = (name for path in paths for name in _test_names(path, trees.read(repo, commit, path) or b""))
    return any(reported.endswith(name) for name in declared for reported in names)


def _test_names(path: str, content: bytes) -> list[str]:
    """Not those that are only known when the file runs."""
    from gitloop.source.suite import tests_in  # it loads the parsers

    return [test.name for test in tests_in(path, content) if test.has_fixed_name]
