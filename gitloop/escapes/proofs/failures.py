"""Which of a run's tests failed while running: by a wrong value or a crash, and not for a name that isn't there yet."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from gitloop import toolchains
from gitloop.checks.result import CheckRun
from gitloop.checks.run import log
from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.policy.config import Check
from gitloop.source import code_lines, file_kinds
from gitloop.toolchains import missing_names
from gitloop.toolchains.runners import tap
from gitloop.toolchains.runners.base import CaseOutcome, Runner


class NamedRun(NamedTuple):
    run: CheckRun
    runner: Runner | None  # that named its tests. None if only the exit status tells


def named(check: Check, run: CheckRun) -> NamedRun:
    """If the check has no report, a runner's own summary in its output names the tests, behind a script too."""
    if check.names_its_tests:
        return NamedRun(run, toolchains.runner_of(check))
    lines = log.lines_of(run.log.read_bytes()) if run.log else []
    printing = (runner for runner in toolchains.known_runners().values() if runner.prints_its_tests)
    for runner, report in chain(((each, each.read_output(lines)) for each in printing), [(Runner(), tap.read(lines))]):
        if report and report.has_ended and (report.total or report.outcomes):
            told = replace(
                run,
                result=replace(run.result, tests=max(report.total, len(report.outcomes))),
                passed_tests=report.tests(CaseOutcome.PASSED),
                asserted=report.tests(CaseOutcome.FAILED),
                failures=report.failures,
            )
            return NamedRun(told, runner)
    return NamedRun(run, None)


class NewNames:
    """The names that a change gives the code, and that its tests use."""

    def __init__(self, repo: Repo, code: Iterable[FileDiff], tests: Iterable[FileDiff]) -> None:
        used = _words(line for file in tests for line in code_lines.lines_of(repo, file.path, file.after))
        self.names: set[str] = set()
        for file in code:
            before, after = (code_lines.lines_of(repo, file.path, entry) for entry in (file.before, file.after))
            # A word that an edited line only keeps is not new, unless the line gives a function other parameters.
            gained = _words([*after, *([file.path] if file.added else [])]) - _words(before)
            self.names |= gained.keys() & used.keys()
            self.names.update(name for line in set(after) - set(before) for name in missing_names.defined_in(line))

    def explain(self, failure: str) -> bool:
        """Whether a test's failure on the code before the change only says that one of them is missing."""
        return not self.names.isdisjoint(missing_names.told_in(failure))


def _words(lines: Iterable[str]) -> Counter[str]:
    return Counter(word for line in lines for word in file_kinds.words(line))


def without_numbers(failure: str) -> str:
    """A failure may print lines, times, counts, addresses and temporary folders, which differ from run to run."""
    return re.sub(r"/tmp/\S+|\b(0x)?[0-9a-f-]*\d[0-9a-f-]*\b|\d+", "", failure)
