"""What a check did on a tree with bugs put in."""

from msgspec import Struct

from gitloop.checks.result import CheckRun
from gitloop.checks.run import log
from gitloop.escapes.proofs import failures
from gitloop.policy.config import Check
from gitloop.records import digest
from gitloop.toolchains import missing_names

_LINES_OF_ERRORS = 1000  # at the end of the output


class TrialRun(Struct, omit_defaults=True):
    """It holds none of the check's output, which may be private."""

    passed: bool = False
    has_no_verdict: bool = False
    hung: bool = False
    seconds: float = 0
    tests: int | None = None  # how many ran. None if only the exit status tells
    runner: str = ""  # that named them
    suite: str = ""  # an id for the tests that passed
    failed: dict[str, list[str]] = {}  # the tests that failed while running, each with the names that it found missing
    unloaded: list[str] = []  # the tests and files that failed while they were loaded or set up
    missing: list[str] = []  # the names that the end of its output says are missing


def summary(check: Check, run: CheckRun, limit: float) -> TrialRun:
    if run.has_no_verdict or run.not_found:
        return TrialRun(has_no_verdict=True)
    run, runner = failures.named(check, run)
    output = log.lines_of(run.log.read_bytes()) if run.log and not check.names_its_tests else []
    passed, asserted, messages, tests = run.passed_tests, run.asserted, run.failures, run.result.tests or 0
    missing = missing_names.told_in("\n".join(output[-_LINES_OF_ERRORS:])) if run.failed else set()
    # A runner's summary cuts its messages short, and leaves out what a test's own programs have printed.
    of_any_test = missing if runner and runner.name else set()
    seconds = run.result.duration_ms / 1000
    return TrialRun(
        passed=run.passed,
        hung=run.failed and not run.is_plain_exit and seconds >= limit,
        seconds=seconds,
        tests=tests if runner else None,
        runner=runner.name if runner else "",
        suite=digest(sorted(map(str, passed))) if passed else "",
        failed={str(test): sorted(missing_names.told_in(messages.get(test, "")) | of_any_test) for test in asserted},
        unloaded=[str(test) for test in messages if test not in asserted],
        missing=sorted(missing),
    )
