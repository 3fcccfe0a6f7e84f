"""What running only some of a check's tests can show. It never stands in for the whole run that a landing needs."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks import log, selection
from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.checks.selection import Selection
from gitloop.errors import listing
from gitloop.policy import commands
from gitloop.policy.config import Check
from gitloop.receipts import flaky
from gitloop.receipts.store import Receipts

_SAMPLE = 3  # of the failed tests
_TRIES_IF_FLAKY = 3
_MOST_COMPARED = 200


def is_possible(check: Check, run: CheckRun) -> bool:
    return bool(check.rerun and run.failed and run.failures)


def fails_alike(test: str, run: CheckRun, other: CheckRun) -> bool:
    """With the same message, but for numbers and paths. Otherwise it may fail alone only for want of the others."""
    messages = {
        re.sub(r"0x[0-9a-f]+|\d+|/\S+", "", each.failures[test]) for each in (run, other) if test in each.failures
    }
    return test in run.failures and test in other.failures and len(messages) == 1


@lru_cache(4)
def _history(checker: Checker, name: str) -> tuple[frozenset[str], int]:
    """The check's flaky tests, and how many tests its last pass had."""
    runs = [run for run in flaky.whole_runs(Receipts(checker.repo).skim()) if run.name == name]
    sizes = [run.tests or 0 for run in runs if run.status == "passed"]
    return frozenset(flaky.flaky_tests(runs).get(name, ())), sizes[-1] if sizes else 0


def known_flaky(checker: Checker, name: str) -> frozenset[str]:
    return _history(checker, name)[0]


def repeated(checker: Checker, commit: str, name: str, tests: Collection[str], subject: str, times: int) -> CheckRun:
    """Its failures are those of the tests that fail every time."""
    check = checker.config.checks[name]
    only = Selection(tuple(tests))
    always = set(tests)
    for turn in range(times):
        run = checker.rerun(commit, name, check, subject, only, turn)
        always &= run.failures.keys()
        if not always:
            break
    failures = {test: message for test, message in run.failures.items() if test in always}
    return replace(run, failures=failures, result=replace(run.result, attempts=times))


class Traced(NamedTuple):
    """Some of the tests that a whole run failed, and that keep failing by themselves."""

    broken: Sequence[str] = ()  # if they don't fail without the change
    red: Sequence[str] = ()  # those that fail without it too. Only a whole run can tell whether the target does


def trace(checker: Checker, run: CheckRun, commit: tuple[str, str], base: tuple[str, str]) -> Traced:
    """`commit` and `base` each come with a name for messages."""
    name = run.result.name
    check = checker.config.checks[name]
    if not is_possible(check, run):
        return Traced()
    sample = selection.spread((test for test in run.failures if test not in known_flaky(checker, name)), _SAMPLE)
    if not sample:
        return Traced()
    alone = repeated(checker, commit[0], name, sample, commit[1], max(check.retries_in_force, 1))
    tests = [test for test in sample if fails_alike(test, run, alone)]
    if not tests:
        return Traced()
    before = checker.rerun(base[0], name, check, base[1], Selection(sample))
    if before.passed or (not before.failures and set(tests) <= set(before.passed_tests)):
        return Traced(broken=tests)
    return Traced(red=[test for test in tests if test in before.failures])


def outcome_at(checker: Checker, run: CheckRun, commit: str, subject: str) -> Literal["pass", "fail", "unknown"]:
    """What the tests that failed in `run` do there, going by a few of them."""
    name = run.result.name
    check = checker.config.checks[name]
    if not is_possible(check, run) or run.result.tree == checker.repo.tree(commit):
        return "unknown"
    sample = selection.spread(run.failures, _SAMPLE)
    there = checker.rerun(commit, name, check, subject, Selection(sample))
    if set(sample) <= set(there.passed_tests):
        return "pass"
    return "fail" if all(fails_alike(test, run, there) for test in sample) else "unknown"


def with_flaky_tests_rerun(checker: Checker, run: CheckRun, commit: str, subject: str) -> CheckRun:
    """If nothing else has failed, the whole run and a pass of those together are a pass."""
    name = run.result.name
    check = checker.config.checks[name]
    if not is_possible(check, run) or run.is_partial or run.may_hide_failures or not _has_every_step(check):
        return run
    known, usual_size = _history(checker, name)
    if not run.failures.keys() <= known or (run.result.tests or 0) < usual_size:
        return run
    progress.say(f"only tests that are known to be flaky failed: {listing(run.failures)}")
    failing = tuple(run.failures)
    result = run.result
    for turn in range(_TRIES_IF_FLAKY):
        again = checker.rerun(commit, name, check, subject, Selection(failing), turn)
        result = replace(
            result, attempts=result.attempts + 1, duration_ms=result.duration_ms + again.result.duration_ms
        )
        failing = tuple(test for test in failing if test not in again.passed_tests)
        if again.passed and not failing:
            tests = list(run.failures)
            result = replace(result, status="passed", exit_code=0, reason="", flaky=True)
            result = replace(result, failed_tests=[], flaky_tests=tests)
            return CheckRun(result, [*run.passed_tests, *tests], run.log, skipped_tests=run.skipped_tests)
        if not failing or again.failures.keys() != set(failing):
            return run  # something else is wrong, which a whole run will tell
    return replace(run, result=replace(result, attempts=max(result.attempts, check.retries_in_force + 1)))


def _has_every_step(check: Check) -> bool:
    """In `jest && tsd`, a flaky test keeps tsd from running. So `rerun` must be `run` with more arguments."""
    return commands.text(check.rerun or "").startswith(commands.text(check.run))


def tests_on_target(checker: Checker, base: str, run: CheckRun) -> CheckRun:
    """A run on `base`, to tell which of its tests the pass `run` has lost. As a rule, the last landing has cached it.

    Otherwise pytest's list of tests may show that none is lost, which spares a whole run.
    """
    name = run.result.name
    check = checker.config.checks[name]
    if selection.is_pytest(check) and not checker.has_passed(base, check):
        listed = checker.rerun(base, name, check, checker.target, Selection(only_lists=True))
        tests = selection.listed_tests(log.lines_of(listed.log.read_bytes())) if listed.log else None
        passed = set(run.passed_tests)
        doubtful = tuple(test for test in tests or () if test not in passed)
        if tests and not doubtful and not run.skipped_tests:
            return CheckRun(replace(run.result, partial=True), tests)
        if tests and len(doubtful) <= _MOST_COMPARED and set(doubtful) <= set(run.skipped_tests):
            there = checker.rerun(base, name, check, checker.target, Selection(tuple(run.skipped_tests)))
            if set(doubtful) <= set(there.skipped_tests):
                kept = [test for test in tests if test in passed]
                return CheckRun(replace(run.result, partial=True), kept, skipped_tests=there.skipped_tests)
    return checker.run(base, name, check, checker.target, reuse=True)
