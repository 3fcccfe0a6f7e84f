"""Keep the runs of a fix's tests few and short."""

import math
import time

from msgspec.structs import replace

from gitloop.checks.checker import Checker
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy.values import seconds
from gitloop.source import altered


class OutOfBudget(Exception):
    pass


class Budget:
    """For runs on older commits. None of those gets a setup of its own, which could take minutes."""

    def __init__(self, runs: int, seconds: float, depth: float = math.inf) -> None:
        """A bug that is older than its suspects, and than the last `depth` commits, is not searched for further."""
        self.runs = runs
        self.depth = depth
        self.has_run_out = False
        self._end = time.monotonic() + seconds
        self._latest_end = self._end + seconds

    def allow_to_finish(self) -> None:
        """Once the tests have passed at some commit there is an origin to find, which is worth as much time again."""
        self._end = self._latest_end

    def spend(self, expected_seconds: float) -> None:
        if not self.runs or time.monotonic() + expected_seconds > self._end:
            self.has_run_out = True
            raise OutOfBudget
        self.runs -= 1


def with_timeout(checker: Checker, name: str, most_seconds: float) -> Checker:
    check = checker.config.checks[name]
    return checker.reusing_bytecode(
        {name: replace(check, timeout=math.ceil(min(seconds(check.timeout), most_seconds)))}
    )


def edited_tests(repo: Repo, files: list[trees.FileDiff]) -> list[str]:
    """The names of those that a change adds or edits. Empty if their files' text doesn't tell."""
    after = tuple((file.path, file.after) for file in files if file.after != trees.ABSENT)
    tests = altered.tests_in(repo, after)
    names = altered.not_kept(repo, after, tuple((file.path, file.before) for file in files))
    is_all_read = {test.path for test in tests} == {path for path, _ in after}
    return sorted(names) if is_all_read and all(test.has_fixed_name for test in tests if test.name in names) else []
