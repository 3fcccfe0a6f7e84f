"""What the receipts say of flaky tests: those that have failed and passed in whole runs on one tree."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from gitloop.checks.result import CheckResult
from gitloop.receipts.record import Receipt


def whole_runs(receipts: Iterable[Receipt]) -> list[CheckResult]:
    """Oldest first, and each once: the receipts of a batch all tell of the same run."""
    distinct = {
        (check.tree or receipt.checked_tree or receipt.id, check.name, check.duration_ms): check
        for receipt in sorted(receipts, key=lambda receipt: receipt.at)
        for check in receipt.checks
        if not check.partial
    }
    return list(distinct.values())


def flaky_tests(runs: list[CheckResult]) -> dict[str, Counter[str]]:
    """By check: in how many runs each of its tests has failed for no reason."""
    passed = {(run.name, run.tree) for run in runs if run.tree and run.status == "passed"}
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for run in runs:
        tests = {*run.flaky_tests, *(run.failed_tests if (run.name, run.tree) in passed else ())}
        if tests:
            found[run.name].update(sorted(tests))
    return dict(found)
