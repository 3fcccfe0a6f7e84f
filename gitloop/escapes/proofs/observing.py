"""Run one check on a commit, and tell what each of its tests did there."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.checks.selection import Selection
from gitloop.escapes.proofs import catching, failures
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.git.trees import Entry
from gitloop.policy.config import Check
from gitloop.source.ids import TestId
from gitloop.toolchains import names_passing_tests

WHOLE_CHECK = TestId("")  # stands for a test, if the check names none


class CaseResult(Enum):
    PASSED = auto()
    FAILED = auto()  # while running
    NOT_RUN = auto()  # it was skipped, is not there, or could not load


class Observed(NamedTuple):
    check: Check
    run: CheckRun
    names_tests: bool

    @classmethod
    def of_run(cls, check: Check, run: CheckRun) -> "Observed":
        named = failures.named(check, run)
        return cls(check, named.run, named.runner is not None)

    def of(self, test: TestId) -> CaseResult:
        run = self.run
        if test == WHOLE_CHECK:
            return (
                CaseResult.PASSED
                if run.passed
                else CaseResult.FAILED
                if run.failed and not run.not_found
                else CaseResult.NOT_RUN
            )
        if test in run.asserted:
            return CaseResult.FAILED
        if test in run.passed_tests:
            return CaseResult.PASSED
        # Some runners name only the tests that fail.
        has_run = bool(run.result.tests) and set(run.failures) <= set(run.asserted)
        names_passes = names_passing_tests(self.check) or run.passed_tests
        is_unnamed = not names_passes and test not in (*run.skipped_tests, *run.excused_tests)
        return CaseResult.PASSED if has_run and is_unnamed else CaseResult.NOT_RUN

    def failure(self, test: TestId) -> str:
        return self.run.result.tail if test == WHOLE_CHECK else self.run.failures.get(test, "")


class Observer(NamedTuple):
    checker: Checker
    name: str

    def run(self, commit: str, subject: str, tests: Sequence[TestId] = ()) -> Observed:
        """Of only `tests`, if the check can do that. Every call runs them."""
        check = self.checker.config.checks[self.name]
        only = Selection(tests=tuple(tests)) if tests and check.names_its_tests and check.rerun else None
        run = self.checker.once(commit, self.name, check, subject, only)
        if not run.setup_failed:
            catching.require_verdict(run)
        return Observed.of_run(check, run)


def with_files(repo: Repo, commit: str, files: dict[str, Entry]) -> str:
    """With the same history, which a test may read too."""
    return repo.scratch_commit(trees.with_entries(repo, commit, files), *repo.parents(commit))
