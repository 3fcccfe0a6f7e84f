"""What gitloop can ask of the program that runs a check's tests."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from pathlib import Path

from msgspec import Struct

from gitloop.policy.values import Command
from gitloop.source.ids import TestId


class CaseOutcome(Enum):
    PASSED = auto()
    FAILED = auto()  # it ran
    ERROR = auto()  # in loading or setup
    SKIPPED = auto()


class Report(Struct, frozen=True):
    outcomes: Sequence[tuple[TestId, CaseOutcome]] = ()  # two tests may have one id
    messages: Mapping[TestId, str] = {}  # how each test failed, in a line
    problem: str = ""  # why the report itself is not a pass
    is_over_limit: bool = False  # then it tells nothing
    total: int = 0  # of its tests, if it names only some
    has_ended: bool = True  # the runner has summed up, and the report has all the failures that it counts
    passed_files: Sequence[str] = ()  # if it names those, and may not name their tests

    def tests(self, *outcomes: CaseOutcome) -> list[TestId]:
        return [test for test, outcome in self.outcomes if outcome in outcomes]

    @property
    def failures(self) -> dict[TestId, str]:
        return {test: self.messages.get(test, "") for test in self.tests(CaseOutcome.FAILED, CaseOutcome.ERROR)}


class Runner:
    """These defaults are also what a runner gets that gitloop doesn't know."""

    name = ""  # for a check's `runner` and `report`
    subcommand: Sequence[str] = ()  # the words after its name that make it run tests

    isolates_files = False  # what one test file does to the code's state, no other sees

    def is_started_by(self, words: list[str]) -> bool:
        """The first word is a program, without its folder."""
        start = [self.name, *self.subcommand]
        return words[: len(start)] == start

    # Its output as a report, for a runner that writes no JUnit XML

    prints_its_tests = False
    passing_line: str | None = None  # a regular expression for the lines that would push a failure out of sight

    def read_output(self, lines: list[str]) -> Report:
        return Report()

    def prints_passing_tests(self, run: Command) -> bool:
        return self.prints_its_tests

    # Known failures

    failure_statuses: Sequence[int] = (1,)  # with which it exits when tests have failed
    other_reasons: str | None = None  # a regular expression for a line that says it stopped early, or failed otherwise
    stops_early: str | None = None  # a regular expression for an option that ends the run at a failure

    def has_only_failed_tests(self, status: int, lines: list[str]) -> bool:
        """Whether it ran all its tests, and the failed ones in its report are its only reason to exit with that."""
        has_other = self.other_reasons and any(re.search(self.other_reasons, line) for line in lines)
        return status in self.failure_statuses and not has_other

    def as_reported(self, written: str) -> TestId:
        """The id that a report has for a test, given the one that the runner shows to people."""
        return TestId(written)

    def as_written(self, test: TestId, root: Path) -> str:
        return str(test)

    # Running chosen tests, through a check's `rerun`

    runs_files_alone = False  # given test files, it runs all of their tests and no others
    refuses_missing_tests = False  # it runs none at all if one is not there, so that `all_cases` is worth a try
    ids_lack_files = False  # so only the pattern chooses its tests, among the files that it is given or else all
    listing_arguments: Sequence[str] = ()  # with these it names its tests, and runs none

    def arguments(self, test: TestId, root: Path) -> Iterable[str]:
        """That choose this test in the worktree at `root`. None if it is not there."""
        if re.search(r"\.[cm]?[jt]sx?$", test.owner):  # JavaScript's runners take the file, and a pattern for the name
            return [test.owner] if os.path.isfile(root / test.owner) else []
        return [test]

    def all_cases(self, test: TestId, root: Path) -> Iterable[str]:
        """The arguments that choose this test whatever its cases are called."""
        return self.arguments(test, root)

    def narrowing(self, names: Sequence[str]) -> dict[str, str]:
        """Variables that make it run little more than the tests of these names, for a check without `rerun`.

        They reach it through any script. If they don't, it runs all its tests, which only takes longer.
        """
        return {}

    def file_arguments(self, files: list[str]) -> list[str]:
        return files

    def names_in(self, test: TestId) -> list[str]:
        """Those that a pattern must match for the test to run: its groups' and its own."""
        return re.split("::| > | \u203a ", test)

    def listed_tests(self, lines: list[str]) -> list[TestId] | None:
        """What it printed with `listing_arguments`. None unless that is all of its tests."""
        return None
