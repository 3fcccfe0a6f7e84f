"""Keep the runs of a fix's tests few and short."""

import math
import time
from collections.abc import Sequence

from msgspec.structs import replace

from gitloop.checks.checker import Checker
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy.config import Check
from gitloop.policy.values import seconds
from gitloop.source import altered
from gitloop.toolchains.runners.base import Runner

_MOST_NAMED = 50


class OutOfBudget(Exception):
    pass


class Budget:
    """For runs on older commits. None of those gets a setup of its own, which could take minutes."""

    def __init__(self, runs: int, seconds: float) -> None:
        self.runs = runs
        self.has_run_out = False
        self._end = time.monotonic() + seconds

    def spend(self, expected_seconds: float) -> None:
        if not self.runs or time.monotonic() + expected_seconds > self._end:
            self.has_run_out = True
            raise OutOfBudget
        self.runs -= 1


def with_timeout(checker: Checker, name: str, most_seconds: float) -> Checker:
    check = checker.config.checks[name]
    return _with_check(checker, name, replace(check, timeout=math.ceil(min(seconds(check.timeout), most_seconds))))


def narrowed(checker: Checker, name: str, runner: Runner, tests: Sequence[str]) -> Checker:
    """To the tests of these names, if variables can tell the runner that."""
    check = checker.config.checks[name]
    variables = runner.narrowing(tests) if 0 < len(tests) <= _MOST_NAMED else {}
    if not variables or not variables.keys().isdisjoint([*check.variables, *check.env]):
        return checker
    # A known failure that doesn't run must not be taken for one that passes.
    return _with_check(checker, name, replace(check, variables=check.variables | variables, known_failures=[]))


def edited_tests(repo: Repo, files: list[trees.FileDiff]) -> list[str]:
    """The names of those that a change adds or edits. Empty if their files' text doesn't tell."""
    after = tuple((file.path, file.after) for file in files if file.after != trees.ABSENT)
    tests = altered.tests_in(repo, after)
    names = altered.not_kept(repo, after, tuple((file.path, file.before) for file in files))
    is_all_read = {test.path for test in tests} == {path for path, _ in after}
    return sorted(names) if is_all_read and all(test.has_fixed_name for test in tests if test.name in names) else []


def _with_check(checker: Checker, name: str, check: Check) -> Checker:
    return Checker(checker.gate, checker.target, replace(checker.config, checks=checker.config.checks | {name: check}))
