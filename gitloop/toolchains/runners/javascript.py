"""Jest, whose output is read; and Vitest and node:test, which write JUnit XML."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path

from gitloop.policy import commands
from gitloop.policy.values import Command
from gitloop.source.ids import TestId
from gitloop.toolchains.runners.base import CaseOutcome, Report, Runner

_FILE = r"\s*(?:PASS|FAIL)\s+(?:\S+\s+)??(\S+\.\w+)(?: \(.*\))?$"
_TEST = r"([\u2713\u221a\u2715\u00d7\u25cb]) (?:skipped )?(.*?)(?: \([\d.]+ ?m?s\))?$"
_MARKS = {"\u2713": CaseOutcome.PASSED, "\u221a": CaseOutcome.PASSED, "\u25cb": CaseOutcome.SKIPPED}
_EXIT = r"  \u25cf +(process\.exit called with .*)"
_FRAME = r" +at (?:.* \()?(\S*(?:__tests__/|\.test\.|\.spec\.)\S*?):\d+:\d+"
_FAILURE = r"  \u25cf (?!Console$|Test suite failed to run$)(.*)"
_AFTER_MESSAGE = r"\s*(>? *\d+ \||at |\u25cf)"  # the quoted source, the stack or the next failure


class Vitest(Runner):
    name = "vitest"
    other_reasons = r"Unhandled Errors?\b|^\s*Errors +\d+ error|^ERROR: Coverage|Obsolete snapshots found|Failed Suites"
    stops_early = "--bail.*"
    isolates_files = True


class NodeTest(Runner):
    name = "node:test"
    ids_lack_files = True
    other_reasons = "hookFailed|coverage does not meet threshold"
    isolates_files = True

    def is_started_by(self, words: list[str]) -> bool:
        return words[0] == "node" and "--test" in words

    def has_only_failed_tests(self, status: int, lines: list[str]) -> bool:
        """A group whose hook has failed is listed among the failures, but is neither counted nor in the report."""
        counted = sum(int(found[1]) for line in lines if (found := re.match(r"\S (?:fail|cancelled) (\d+)$", line)))
        listed = sum(line.startswith("test at ") for line in lines)
        return listed <= counted and super().has_only_failed_tests(status, lines)


class Jest(Runner):
    name = "jest"
    other_reasons = (
        r"Test suite failed to run|^Jest: .*coverage threshold|process\.exit called|^Test Suites:.* of \d+ total"
    )
    stops_early = "-b|--bail.*"
    isolates_files = True
    prints_its_tests = True
    runs_files_alone = True

    def read_output(self, lines: list[str]) -> Report:
        messages = dict(_failures(lines))
        outcomes = [*_passed_or_skipped(lines), *((test, CaseOutcome.FAILED) for test in messages)]
        totals = [int(found[1]) for line in lines if (found := re.match(r"Tests: .*?(\d+) total", line))]
        failed = [int(found[1]) for line in lines if (found := re.match(r"Tests: +(\d+) failed", line))]
        has_ended = bool(totals) and sum(failed) == len(messages)
        files = [found[1] for line in lines if (found := re.match(_FILE, line)) and line.split()[0] == "PASS"]
        return Report(outcomes, messages, total=sum(totals), has_ended=has_ended, passed_files=files)

    def prints_passing_tests(self, run: Command) -> bool:
        return not {"--verbose", "--verbose=true"}.isdisjoint(commands.words(run))

    def arguments(self, test: TestId, root: Path) -> Iterable[str]:
        return [test.owner] if os.path.isfile(root / test.owner) else super().arguments(test, root)


def _passed_or_skipped(lines: list[str]) -> Iterator[tuple[TestId, CaseOutcome]]:
    """They stand below their file, indented under their groups."""
    file = None
    groups: list[str] = []
    for line in lines:
        if heading := re.match(_FILE, line):
            file = heading[1]
        elif not line.strip():
            file = None
        elif file:
            text = line.lstrip(" ")
            depth = (len(line) - len(text)) // 2
            groups = groups[: max(depth - 1, 0)]
            test = re.match(_TEST, text)
            if not test:
                groups.append(text)
            elif test[1] in _MARKS:
                yield TestId.of(file, " \u203a ".join([*groups, test[2]])), _MARKS[test[1]]


def _failures(lines: list[str]) -> Iterator[tuple[TestId, str]]:
    """Each with the start of its message."""
    file = ""
    for place, line in enumerate(lines):
        if heading := re.match(_FILE, line):
            file = heading[1]
        elif exited := re.match(_EXIT, line):  # no test is named, so its file stands for it
            test_files = [frame[1] for each in lines[place + 1 : place + 60] if (frame := re.match(_FRAME, each))]
            if test_files:
                yield TestId.of(test_files[0]), exited[1]
        elif failure := re.match(_FAILURE, line):
            message = takewhile(lambda each: not re.match(_AFTER_MESSAGE, each), lines[place + 1 : place + 12])
            yield TestId.of(file, failure[1]), " ".join(" ".join(message).split())
