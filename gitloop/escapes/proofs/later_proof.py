"""Whether a test that is written long after a fix would catch its bug."""

from collections.abc import Sequence
from enum import Enum, auto

from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.escapes.proofs import reading_text
from gitloop.escapes.proofs.catching import Versions
from gitloop.escapes.proofs.failures import NewNames
from gitloop.escapes.proofs.observing import WHOLE_CHECK, CaseResult, Observed, Observer, with_files
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.git.trees import Entry
from gitloop.source import code_lines, file_kinds, new_definitions
from gitloop.source.ids import TestId

# A test that fails by the toss of a coin gets through once in 128 times if the fix always passes it, and else far less.
RUNS_WITH_BUG = 6
RUNS_WITH_FIX = 3


class Fault(Enum):
    """What the test does instead."""

    PASSES = auto()  # with the bug, or the check doesn't run it
    FAILS_WITH_FIX = auto()
    CANNOT_LOAD = auto()  # with the bug
    MISSING_NAME = auto()
    NOT_ITS_FAILURE = auto()  # the check fails with the bug, but does so without the test too
    VARIES = auto()
    READS_TEXT = auto()


class Unproven(Exception):
    def __init__(self, fault: Fault, run: CheckRun | None = None, tests: Sequence[TestId] = ()) -> None:
        super().__init__(fault)
        self.fault = fault
        self.run = run  # that shows it
        self.tests = [test for test in tests if test != WHOLE_CHECK]


def prove(checker: Checker, name: str, versions: Versions, before: Versions, names: NewNames) -> list[TestId]:
    """The tests of that check which catch the bug, or none if it names none. Raises `Unproven`.

    `before` are the versions without the new tests, and `names` those that the fix gave the code.
    """
    observer = Observer(checker, name)
    # The whole check, since `rerun` would also run a test that the gate leaves out.
    with_bug = observer.run(versions.broken, versions.subject)
    tests = _failing_while_running(with_bug, names)
    with_fix = observer.run(versions.fixed, "the fix", tests)
    tests = _those(CaseResult.PASSED, with_fix, tests, Fault.FAILS_WITH_FIX)
    earlier = observer.run(before.broken, f"{versions.subject}, without the new tests", tests)
    if all(earlier.of(test) is CaseResult.FAILED for test in tests):
        raise Unproven(Fault.NOT_ITS_FAILURE, None, tests)
    tests = [test for test in tests if earlier.of(test) is not CaseResult.FAILED]
    for _ in range(RUNS_WITH_BUG - 1):
        again = observer.run(versions.broken, f"{versions.subject}, again", tests)
        tests = _those(CaseResult.FAILED, again, tests, Fault.VARIES)
    for _ in range(RUNS_WITH_FIX - 1):
        tests = _those(CaseResult.PASSED, observer.run(versions.fixed, "the fix, again", tests), tests, Fault.VARIES)
    if with_names := _with_new_names(checker.repo, versions, before.fixed):
        named = observer.run(with_names, f"{versions.subject}, but with the names that it added", tests)
        if all(named.of(test) is CaseResult.PASSED for test in tests):
            raise Unproven(Fault.MISSING_NAME, None, tests)
    if reading := reading_text.find(checker, name, versions, tests, before.fixed):
        raise Unproven(Fault.READS_TEXT, None, reading)
    return [test for test in tests if test != WHOLE_CHECK]


def _failing_while_running(with_bug: Observed, names: NewNames) -> list[TestId]:
    run = with_bug.run
    if run.passed:
        raise Unproven(Fault.PASSES)
    failing = list(dict.fromkeys(run.asserted)) if with_bug.names_tests else [WHOLE_CHECK]
    failing = [test for test in failing if with_bug.of(test) is CaseResult.FAILED]
    if not failing:
        raise Unproven(Fault.CANNOT_LOAD, run, list(run.failures))
    tests = [test for test in failing if not names.explain(with_bug.failure(test))]
    if not tests:
        raise Unproven(Fault.MISSING_NAME, run, failing)
    return tests


def _with_new_names(repo: Repo, versions: Versions, without_tests: str) -> str | None:
    """The bug, with the fix's definitions that the new tests name. A test may only ask whether one exists."""
    used: set[str] = set()
    for file in trees.changes(repo, without_tests, versions.fixed):
        old, new = (set(code_lines.lines_of(repo, file.path, entry)) for entry in (file.before, file.after))
        used.update(word for line in new - old for word in file_kinds.words(line))
    files = {}
    for file in trees.changes(repo, versions.broken, versions.fixed):
        broken, fixed = (code_lines.content_of(repo, entry) for entry in (file.before, file.after))
        if broken and (extended := new_definitions.added_to_old(file.path, broken, fixed, used)) != broken:
            files[file.path] = Entry(file.before.mode, trees.blob(repo, extended))
    return with_files(repo, versions.broken, files) if files else None


def _those(wanted: CaseResult, observed: Observed, tests: list[TestId], otherwise: Fault) -> list[TestId]:
    found = [test for test in tests if observed.of(test) is wanted]
    if not found:
        raise Unproven(otherwise, observed.run, tests)
    return found
