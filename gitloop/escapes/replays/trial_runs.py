"""What a check did on a tree with bugs put in."""

from msgspec import Struct

from gitloop.checks.result import CheckRun
from gitloop.checks.run import log
from gitloop.escapes.proofs import failures
from gitloop.policy.config import Check
from gitloop.records import digest
from gitloop.toolchains import missing_names


class TrialRun(Struct, omit_defaults=True):
    """It holds none of the check's output, which may be private."""

    passed: bool = False
    has_no_verdict: bool = False
    hung: bool = False
    seconds: float = 0
    tests: int | None = None  # how many ran. None if only the exit status tells
    suite: str = ""  # an id for the tests that passed
    failed: dict[str, list[str]] = {}  # the tests that failed while running, each with the names that it found missing
    unloaded: list[str] = []  # the tests and files that failed while they were loaded or set up
    missing: list[str] = []  # the names that the end of its output says are missing


def summary(check: Check, run: CheckRun, limit: float) -> TrialRun:
    if run.has_no_verdict or run.not_found:
        return TrialRun(has_no_verdict=True)
    run, runner = failures.named(check, run)
    seconds = run.result.duration_ms / 1000
    ran = {test: run.failures.get(test, "") for test in run.asserted}
    end = log.tail_of(log.lines_of(run.log.read_bytes())) if run.failed and run.log else ""
    return TrialRun(
        passed=run.passed,
        hung=run.failed and not run.is_plain_exit and seconds >= limit,
        seconds=seconds,
        tests=(run.result.tests or 0) if runner else None,
        suite=digest(sorted(map(str, run.passed_tests))) if run.passed_tests else "",
        failed={str(test): sorted(missing_names.told_in(text)) for test, text in ran.items()},
        unloaded=[str(test) for test in run.failures if test not in ran],
        missing=sorted(missing_names.told_in(end)),
    )
