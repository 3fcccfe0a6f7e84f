"""RSpec, Minitest and test-unit. Each needs a further gem to write JUnit XML, so their output is read."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gitloop.policy import commands
from gitloop.policy.values import Command
from gitloop.source.ids import TestId
from gitloop.toolchains.runners.base import CaseOutcome, Report, Runner

# After a failed test, SimpleCov doesn't compare the coverage with its minimum.
_COVERAGE = r"SimpleCov failed with exit|Stopped processing SimpleCov|below the expected minimum coverage"
_JSON = '{"version":'
_STATUSES = {"passed": CaseOutcome.PASSED, "failed": CaseOutcome.FAILED, "pending": CaseOutcome.SKIPPED}
_FAILED_EXAMPLE = r"(?m)^rspec '?(?:\./)?(.+?)(?::\d+|\[[\d:]+\]'?) # (.*)"
# An example without a description gets one from its matcher, or else from its line.
_CHANGES_BY_RUN = r"(?<=0x)[0-9a-f]{8,}|(?<=\.rb):\d+$"

# With -v, `CLASS#NAME = ` is followed by the time, by what the test prints, or by a test that runs beside it.
_STARTED = r"(?m)(?:^|(?<= = ))([^=\n]{1,500}?)#(test_.*?(?= = (?:\d+\.\d\d s = |[^=\n]*#test_))|test_.*?(?= = ))"
_NOT_PASSED = r"(?m)^(?: *\d+\) )?(Failure|Error|Skipped):\n(.+?)#(test_.*?)(?: \[[^\[\n]*\])?:\n((?:.+\n){0,5})"
_TEST_UNIT_FAILURE = r"(?m)^={10,}\n(Failure|Error): (test.*?)\(([A-Z].*?)\)(?::(?: (.*))?)?$"


class _WithSummary(Runner):
    """Its last line counts the tests, also where a reporter of the project's own keeps their names from being read."""

    prints_its_tests = True
    summary: str  # a regular expression with the groups `tests`, `failures`, and perhaps `errors` and `skips`

    def named(self, text: str) -> Report:
        raise NotImplementedError

    def read_output(self, lines: list[str]) -> Report:
        report = self.named("".join(f"{line}\n" for line in lines))
        ran = self._count(lines, "tests") - self._count(lines, "skips")
        problem = "its report has failed tests" if report.failures else "" if ran > 0 else "it ran no tests"
        return Report(report.outcomes, report.messages, problem, total=self._count(lines, "tests"))

    def has_only_failed_tests(self, status: int, lines: list[str]) -> bool:
        named = self.read_output(lines).tests(CaseOutcome.FAILED, CaseOutcome.ERROR)
        are_all_named = 0 < len(named) == self._count(lines, "failures") + self._count(lines, "errors")
        return are_all_named and super().has_only_failed_tests(status, lines)

    def _count(self, lines: list[str], group: str) -> int:
        summaries = filter(None, (re.match(self.summary, line) for line in lines))
        return sum(int(each.groupdict().get(group) or 0) for each in summaries)


class RSpec(_WithSummary):
    name = "rspec"
    summary = r"(?P<tests>\d+) examples?, (?P<failures>\d+) failures?(, (?P<skips>\d+) pending)?"
    passing_line = f".*{re.escape(_JSON)}"
    # The third is from its task for rake, which then leaves out any later task.
    other_reasons = rf"errors? occurred outside of examples|RSpec is shutting down|/rspec .* failed$|{_COVERAGE}"
    stops_early = r"--fail-fast(=\d+)?"
    runs_files_alone = True

    def named(self, text: str) -> Report:
        """Without the JSON formatter, only the failed ones."""
        examples = list(_examples(text))
        if not examples:
            return Report([(_example_id(*each), CaseOutcome.FAILED) for each in re.findall(_FAILED_EXAMPLE, text)])
        outcomes = []
        messages = {}
        for example in examples:
            test = _example_id(example["id"].rpartition("[")[0], example["full_description"])
            outcomes.append((test, _STATUSES.get(example["status"], CaseOutcome.ERROR)))  # none if it called `exit`
            if "exception" in example:
                messages[test] = " ".join(example["exception"]["message"].split())
        return Report(outcomes, messages)

    def prints_passing_tests(self, run: Command) -> bool:
        return bool(re.search(r" (--format[= ]|-f ?)j(son)?( (?!--out|-o)|$)", " ".join(commands.words(run))))

    def arguments(self, test: TestId, root: Path) -> Iterable[str]:
        """Its whole file. --example would miss one whose description is made as it runs."""
        return [test.owner] if os.path.isfile(root / test.owner) else []

    def file_arguments(self, files: list[str]) -> list[str]:
        """It loads whatever it is given as code, and any other file may matter to all examples."""
        return files if all(name.endswith("_spec.rb") for name in files) else []


class Minitest(_WithSummary):
    name = "minitest"
    summary = (
        r"(?P<tests>\d+) (runs|tests), \d+ assertions, (?P<failures>\d+) failures, (?P<errors>\d+) errors, "
        r"(?P<skips>\d+) skips"
    )
    passing_line = r".*#test_.* = \d+\.\d\d s = \.$"
    # The second is from rake, if `test` is a part of another task.
    other_reasons = rf"^Interrupted\.|^Tasks: TOP => (?!test$)|{_COVERAGE}"
    stops_early = "-f|--fail-fast"

    def is_started_by(self, words: list[str]) -> bool:
        return words[:1] == ["minitest"] or words[:2] in (["rails", "test"], ["rails", "t"])

    def named(self, text: str) -> Report:
        """A test that was started has passed if the run has ended, and all the others are named."""
        found = [(_method_id(owner, name), kind, said) for kind, owner, name, said in re.findall(_NOT_PASSED, text)]
        others = {test: CaseOutcome.SKIPPED if kind == "Skipped" else CaseOutcome.FAILED for test, kind, _ in found}
        counts = [self._count(text.split("\n"), group) for group in ("tests", "failures", "errors", "skips")]
        started = re.findall(_STARTED, text) if counts[0] and len(found) >= sum(counts[1:]) else []
        passed = [(test, CaseOutcome.PASSED) for each in started if (test := _method_id(*each)) not in others]
        return Report([*passed, *others.items()], {test: _without_backtrace(said) for test, _, said in found})

    def prints_passing_tests(self, run: Command) -> bool:
        return any(word.rpartition("=")[2] in ("-v", "--verbose") for word in commands.words(run))


class TestUnit(_WithSummary):
    name = "test-unit"
    summary = (
        r"(?P<tests>\d+) tests, \d+ assertions, (?P<failures>\d+) failures, (?P<errors>\d+) errors, "
        r"\d+ pendings, (?P<skips>\d+) omissions"
    )
    other_reasons = Minitest.other_reasons
    stops_early = "(TESTOPTS=)?--stop-on-failure"

    def named(self, text: str) -> Report:
        """Only the failed ones: even with -v, it doesn't say which class a nested one's tests are in."""
        messages = {_method_id(owner, name): said for _, name, owner, said in re.findall(_TEST_UNIT_FAILURE, text)}
        return Report([(test, CaseOutcome.FAILED) for test in messages], messages)

    def prints_passing_tests(self, run: Command) -> bool:
        return False


def _examples(text: str) -> Iterator[dict[str, Any]]:
    """The report has no newline after it, so more may follow on its line."""
    for start in re.finditer(re.escape(_JSON), text):
        with suppress(ValueError):
            report, _ = json.JSONDecoder().raw_decode(text, start.start())
            yield from report.get("examples", ()) if "summary_line" in report else ()


def _example_id(path: str, description: str) -> TestId:
    return TestId.of(path.removeprefix("./"), re.sub(_CHANGES_BY_RUN, "", description.strip()))


def _method_id(owner: str, name: str) -> TestId:
    """Without the number that an `it` gets from its place."""
    return TestId.of(owner.replace("::", "."), re.sub(r"^test_\d{4}_", "", name))


def _without_backtrace(message: str) -> str:
    return " ".join(re.sub(r"(?m)^ +\S+:\d+:in .*", "", message).split())
