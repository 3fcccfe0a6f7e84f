"""Which tests pass on the target, found without a whole run where that is possible."""

from msgspec.structs import replace

from gitloop import toolchains
from gitloop.checks import selection
from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.checks.run import log
from gitloop.checks.selection import Mode, Selection

_MOST_COMPARED = 200


def tests(checker: Checker, base: str, run: CheckRun, subject: str = "") -> CheckRun:
    """A run on `base`, to tell which of its tests the pass `run` has lost. As a rule, the last landing has cached it.

    Otherwise the runner's list of tests may show that none is lost, which spares a whole run.
    """
    name = run.result.name
    subject = subject or checker.target
    check = checker.config.checks[name]
    if selection.can_list(check) and not checker.has_passed(base, check):
        listed = checker.rerun(base, name, check, subject, Selection(mode=Mode.LIST))
        lines = log.lines_of(listed.log.read_bytes()) if listed.log else []
        names = toolchains.runner_of(check).listed_tests(lines)
        passed = set(run.passed_tests)
        doubtful = tuple(test for test in names or () if test not in passed)
        if names and not doubtful and not run.skipped_tests:
            return CheckRun(replace(run.result, partial=True), names)
        if names and len(doubtful) <= _MOST_COMPARED and set(doubtful) <= set(run.skipped_tests):
            there = checker.rerun(base, name, check, subject, Selection(tuple(run.skipped_tests)))
            if set(doubtful) <= set(there.skipped_tests):
                kept = [test for test in names if test in passed]
                return CheckRun(replace(run.result, partial=True), kept, skipped_tests=there.skipped_tests)
    return checker.run(base, name, check, subject, reuse=True)
