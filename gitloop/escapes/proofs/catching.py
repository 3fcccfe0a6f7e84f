"""Whether a check catches a bug: it must fail on code with the bug, and pass on the same code with the fix."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from msgspec.structs import replace

from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.checks.selection import Selection
from gitloop.errors import Blocked
from gitloop.escapes.proofs import failures
from gitloop.policy.config import Check, Config
from gitloop.policy.values import matcher
from gitloop.source import file_kinds
from gitloop.source.ids import TestId
from gitloop.toolchains import names_passing_tests, runner_of


class Outcome(Enum):
    CAUGHT = auto()
    MISSED = auto()
    UNKNOWN = auto()


class Doubt(Enum):
    """Why the outcome is unknown: what the check does."""

    NO_VERDICT = "could not run"
    FAILS_WITH_FIX = "fails even with the fix"
    CANNOT_START = "can't start on the old code, which shows nothing"
    NO_TEST_RAN = (
        "fails on the old code only with an error, such as a missing import; its test must load there, and fail"
    )


class Versions(NamedTuple):
    """Two commits with the same tests, which differ by the fix alone."""

    broken: str
    fixed: str
    subject: str = "the old code, where it must fail"  # for progress lines
    passed: CheckRun | None = None  # a whole run that `fixed` is known to have passed


class Verdict(NamedTuple):
    outcome: Outcome
    run: CheckRun  # with the bug; or else the one that had no verdict
    tests: tuple[TestId, ...] = ()  # that catch it, if the check names its tests
    doubt: Doubt | None = None

    @property
    def why_not_caught(self) -> str:
        """What the check does instead."""
        if self.doubt:
            return self.doubt.value
        return "passes on the old code with the fix's tests, so it would not catch the bug"


def require_verdict(run: CheckRun) -> None:
    if run.has_no_verdict:
        raise Blocked("check-error", f'"{run.result.name}" could not run: {run.result.reason}', "git loop doctor")


def checks_for(config: Config, paths: list[str]) -> list[str]:
    """Those that run the tests among a fix's files, the most useful first. If the config tells of none, any may."""
    checks = config.checks
    listing = [name for name, check in checks.items() if any(map(matcher(check.tests), paths))]
    testing = [name for name, check in checks.items() if check.tests or check.names_its_tests or runner_of(check).name]
    unlisted = [name for name in testing or config.staged("land", "commit") if not checks[name].tests]
    found = listing or (unlisted if any(map(file_kinds.is_test, paths)) else [])
    # The same tests under another interpreter, or with coverage, would show nothing new.
    distinct: dict[object, str] = {}
    for name in sorted(found, key=lambda name: (checks[name].stage == "post-merge", not checks[name].rerun)):
        distinct.setdefault((runner_of(checks[name]).name or name, checks[name].folder, *checks[name].tests), name)
    return list(distinct.values())


def check_for(config: Config, paths: list[str], named: str | None) -> str | None:
    """The one that a record names, or else the first of those."""
    if named:
        return named if named in config.checks else None
    return next(iter(checks_for(config, paths)), None)


def judge(checker: Checker, name: str, versions: Versions, test_files: Iterable[str]) -> Verdict:
    """The `test_files` run first, by themselves. But only the whole check can show that nothing catches the bug."""
    check = checker.config.checks[name]
    only = Selection(files=tuple(filter(file_kinds.is_test_program, dict.fromkeys(test_files))))
    if check.rerun and only.files:
        with_bug = _with_retries(checker, name, versions, only)
        if with_bug.asserted:
            verdict = compare(check, with_bug, checker.rerun(versions.fixed, name, check, "the fix", only))
            if verdict.outcome is Outcome.CAUGHT:
                return verdict
    with_bug = checker.run(versions.broken, name, check, versions.subject, reuse=True)
    if with_bug.passed and not with_bug.excused_tests:
        return Verdict(Outcome.MISSED, with_bug)
    with_fix = versions.passed or checker.run(versions.fixed, name, check, "the fix", reuse=True)
    return compare(check, failures.named(check, with_bug).run, failures.named(check, with_fix).run)


def until_caught(checker: Checker, name: str, choices: Iterable[Versions], test_files: list[str]) -> list[Verdict]:
    """For several ways to put one bug back."""
    verdicts = []
    for versions in choices:
        verdicts.append(judge(checker, name, versions, test_files))
        if verdicts[-1].outcome is Outcome.CAUGHT:
            break
    return verdicts


def _with_retries(checker: Checker, name: str, versions: Versions, only: Selection) -> CheckRun:
    """Its `asserted` are the tests that failed with the bug every time. A flaky test catches nothing."""
    check = checker.config.checks[name]
    run = checker.rerun(versions.broken, name, check, versions.subject, only)
    for turn in range(1, check.retries + 1):
        if run.asserted:
            again = checker.rerun(versions.broken, name, check, versions.subject, only, turn)
            run = replace(again, asserted=[test for test in again.asserted if test in run.asserted])
    return run


def compare(check: Check, with_bug: CheckRun, with_fix: CheckRun) -> Verdict:
    """Of a run that did not pass, and one of the same tests with the fix. Pure."""
    for run in (with_bug, with_fix):
        if run.has_no_verdict:
            return Verdict(Outcome.UNKNOWN, run, doubt=Doubt.NO_VERDICT)
    tests = tuple(test for test in (*with_bug.asserted, *with_bug.excused_tests) if has_passed(test, check, with_fix))
    if tests:
        return Verdict(Outcome.CAUGHT, with_bug, tests)
    if with_bug.passed:  # its known failures fail with the fix too
        return Verdict(Outcome.MISSED, with_bug)
    if not with_fix.passed:
        return Verdict(Outcome.UNKNOWN, with_bug, doubt=Doubt.FAILS_WITH_FIX)
    if with_bug.not_found:
        return Verdict(Outcome.UNKNOWN, with_bug, doubt=Doubt.CANNOT_START)
    if check.names_its_tests or with_bug.failures:
        return Verdict(Outcome.UNKNOWN, with_bug, doubt=Doubt.NO_TEST_RAN)
    return Verdict(Outcome.CAUGHT, with_bug)


def has_passed(test: TestId, check: Check, run: CheckRun) -> bool:
    """A run that passes without naming the test may have skipped it."""
    is_never_named = test.is_whole_file or not (run.is_partial or names_passing_tests(check))
    return test in run.passed_tests or (run.passed and is_never_named and test not in run.excused_tests)
