"""What running only some of a check's tests can show. It never stands in for the whole run that a landing needs."""

import re
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from gitloop.checks import selection
from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.checks.selection import Selection
from gitloop.gate import flaky_tests
from gitloop.policy.config import Check
from gitloop.source.ids import TestId

_SAMPLE = 3  # of the failed tests


def is_possible(check: Check, run: CheckRun) -> bool:
    return bool(check.rerun and run.failed and run.failures)


def fails_alike(test: TestId, run: CheckRun, other: CheckRun) -> bool:
    """Whether the test fails in both with one message, except for numbers and paths.

    A test may also fail alone just because it needs the others, but then with another message.
    """
    messages = {
        re.sub(r"0x[0-9a-f]+|\d+|/\S+", "", each.failures[test]) for each in (run, other) if test in each.failures
    }
    return test in run.failures and test in other.failures and len(messages) == 1


def repeated(checker: Checker, commit: str, name: str, tests: Collection[TestId], subject: str, times: int) -> CheckRun:
    """Run the tests up to so many times. The result lists as failures only those that failed every time."""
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

    broken_by_change: Sequence[TestId] = ()  # set only if none of them fails on the base
    also_on_base: Sequence[TestId] = ()  # only a whole run can tell whether the base itself fails


def trace(checker: Checker, run: CheckRun, commit: tuple[str, str], base: tuple[str, str]) -> Traced:
    """`commit` and `base` each come with a name for messages."""
    name = run.result.name
    check = checker.config.checks[name]
    if not is_possible(check, run):
        return Traced()
    sample = selection.spread((test for test in run.failures if test not in flaky_tests.known(checker, name)), _SAMPLE)
    if not sample:
        return Traced()
    alone = repeated(checker, commit[0], name, sample, commit[1], max(check.retries_in_force, 1))
    tests = [test for test in sample if fails_alike(test, run, alone)]
    if not tests:
        return Traced()
    before = checker.rerun(base[0], name, check, base[1], Selection(sample))
    if before.passed or (not before.failures and set(tests) <= set(before.passed_tests)):
        return Traced(broken_by_change=tests)
    return Traced(also_on_base=[test for test in tests if test in before.failures])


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
