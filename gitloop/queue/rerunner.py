"""Run some tests of one check on a batch's stacks, for the search."""

from collections.abc import Callable

from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.gate import flaky_tests, reruns
from gitloop.gate.candidate import Candidate
from gitloop.gate.checking import Subject
from gitloop.gate.evaluate import subject_of
from gitloop.queue.planner import Trial
from gitloop.queue.search import Tests
from gitloop.source.ids import TestId


class Rerunner:
    def __init__(self, checker: Checker, name: str, tip: str, candidates: Callable[[Trial], list[Candidate]]) -> None:
        self._checker = checker
        self._name = name
        self._tip = tip
        self._candidates = candidates
        self._whole_runs: dict[str, CheckRun] = {}  # by a test that failed in it
        self._fails_alike: dict[str, bool] = {}  # by test: whether it fails by itself as it did in that run
        self.has_red_target = False
        self.last_failures: dict[Trial, CheckRun] = {}

    def tests_to_search_with(self, whole: CheckRun) -> list[TestId]:
        """Not those that are flaky, or that fail in another way by themselves."""
        flaky = flaky_tests.known(self._checker, self._name)
        tests = [test for test in whole.failures if test not in flaky and self._fails_alike.get(test, True)]
        self._whole_runs |= dict.fromkeys(tests, whole)
        return tests

    def _run(self, trial: Trial, tests: Tests, times: int) -> CheckRun:
        candidates = self._candidates(trial)
        subject = subject_of(candidates) if candidates else Subject(self._tip, self._checker.target, "", "")
        self._checker.parent.target = self._tip
        return reruns.repeated(self._checker, subject.commit, self._name, tests, subject.name, times)

    def failing(self, trial: Trial, tests: Tests) -> Tests:
        run = self._run(trial, tests, 1)
        for test in run.failures:
            self._fails_alike.setdefault(test, reruns.fails_alike(test, run, self._whole_runs[test]))
        return tuple(test for test in tests if test in run.failures and self._fails_alike[test])

    def keep_failing(self, trial: Trial, tests: Tests) -> bool:
        candidates = self._candidates(trial)
        if not candidates or candidates[-1].change.id != trial[-1]:  # it is refused here for another reason
            return False
        run = self._run(trial, tests, self._checker.config.checks[self._name].retries + 1)
        self.last_failures[trial] = run
        return bool(run.failures)

    def fail_in_whole_run_of_target(self, tests: Tests) -> Tests:
        check = self._checker.config.checks[self._name]
        run = self._checker.baseline(self._tip, self._name, check, self._checker.target, tests)
        red = tuple(test for test in tests if test in run.failures)
        self.has_red_target = bool(red)
        return red
