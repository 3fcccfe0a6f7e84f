"""Tests that the receipts show to be flaky, and the retry that runs only those."""

from functools import lru_cache

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.checks.selection import Selection
from gitloop.errors import listing
from gitloop.policy import commands
from gitloop.policy.config import Check
from gitloop.receipts import flaky
from gitloop.receipts.store import Receipts

_LEAST_TRIES = 3


@lru_cache(4)
def _history(checker: Checker, name: str) -> tuple[frozenset[str], int]:
    """The check's flaky tests, and how many tests its last pass had."""
    runs = [run for run in flaky.whole_runs(Receipts(checker.repo).skim()) if run.name == name]
    sizes = [run.tests or 0 for run in runs if run.status == "passed"]
    return frozenset(flaky.flaky_tests(runs).get(name, ())), sizes[-1] if sizes else 0


def known(checker: Checker, name: str) -> frozenset[str]:
    return _history(checker, name)[0]


def rerun_if_only_failures(checker: Checker, run: CheckRun, commit: str, subject: str) -> CheckRun:
    """If only known flaky tests failed in `run`, rerun those. Once they pass, so does `run`."""
    name = run.result.name
    check = checker.config.checks[name]
    if not (run.failed and run.failures) or run.is_partial or run.may_hide_failures or not _has_every_step(check):
        return run
    known_flaky, usual_size = _history(checker, name)
    if not run.failures.keys() <= known_flaky or (run.result.tests or 0) < usual_size:
        return run
    progress.say(f"only tests that are known to be flaky failed: {listing(run.failures)}")
    failing = tuple(run.failures)
    result = run.result
    for turn in range(max(_LEAST_TRIES, check.retries_in_force)):
        again = checker.rerun(commit, name, check, subject, Selection(failing), turn)
        result = replace(
            result, attempts=result.attempts + 1, duration_ms=result.duration_ms + again.result.duration_ms
        )
        failing = tuple(test for test in failing if test not in again.passed_tests)
        if again.passed and not failing:
            tests = list(run.failures)
            result = replace(result, status="passed", exit_code=0, reason="", flaky=True)
            result = replace(result, failed_tests=[], flaky_tests=list(map(str, tests)))
            return CheckRun(result, [*run.passed_tests, *tests], run.log, skipped_tests=run.skipped_tests)
        if not failing or again.failures.keys() != set(failing):
            return run  # something else is wrong, which a whole run will tell
    return replace(run, result=result)


def _has_every_step(check: Check) -> bool:
    """In `test && lint`, a flaky test keeps lint from running. So `rerun` must be `run` with more arguments."""
    return commands.text(check.rerun or "").startswith(commands.text(check.run))
