"""Tests that the receipts show to be flaky, and the further retries that their failure earns."""

from functools import lru_cache

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.checks.selection import Selection
from gitloop.errors import listing
from gitloop.receipts import flaky
from gitloop.receipts.store import Receipts

_LEAST_RETRIES = 3


@lru_cache(4)
def known(checker: Checker, name: str) -> frozenset[str]:
    runs = [run for run in flaky.whole_runs(Receipts(checker.repo).skim()) if run.name == name]
    return frozenset(flaky.flaky_tests(runs).get(name, ()))


def retry_if_only_failures(checker: Checker, run: CheckRun, commit: str, subject: str) -> CheckRun:
    """While only known flaky tests fail, rerun those, and once they pass, the whole check.

    Their pass excuses nothing. Neither an exit status nor a report shows that they were the one reason to fail: a
    later step, a minimum of coverage or a crash at the end looks the same.
    """
    name = run.result.name
    check = checker.config.checks[name]
    if not check.rerun or run.is_partial:
        return run
    for turn in range(max(_LEAST_RETRIES, check.retries_in_force)):
        if not (run.failed and run.failures) or run.rewritten or not run.failures.keys() <= known(checker, name):
            break
        if not turn:
            progress.say(f"only tests that are known to be flaky failed: {listing(run.failures)}")
        alone = checker.rerun(commit, name, check, subject, Selection(tuple(run.failures)), turn)
        if alone.failures.keys() == run.failures.keys():
            duration = run.result.duration_ms + alone.result.duration_ms
            run = replace(run, result=replace(run.result, attempts=run.result.attempts + 1, duration_ms=duration))
        else:
            run = checker.again(commit, name, check, subject, run)
    return run
