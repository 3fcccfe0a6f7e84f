"""unittest and Mocha, whose output names the tests that failed."""

import re
from collections.abc import Sequence
from itertools import dropwhile, pairwise, takewhile

from gitloop.policy.values import Command
from gitloop.source.ids import TestId
from gitloop.toolchains.runners.base import CaseOutcome, Report, Runner

_LONGEST_TRACEBACK = 400  # lines


def count_skipped(output: str) -> int:
    """As the runners sum up that name only their failures."""
    return sum(int(one or other) for one, other in re.findall(r"(\d+) (?:skipped|pending)\b|skipped=(\d+)", output))


class Unittest(Runner):
    """Django's runner prints the same."""

    name = "unittest"
    prints_its_tests = True
    other_reasons = r"^FAILED \(.*unexpected successes|^KeyboardInterrupt"
    stops_early = r"-f|--failfast"

    def is_started_by(self, words: list[str]) -> bool:
        return bool(re.search(r"(^|-m )unittest( |$)|(manage\.py|django(-admin)?) test( |$)", " ".join(words)))

    def prints_passing_tests(self, run: Command) -> bool:
        return False

    def read_output(self, lines: list[str]) -> Report:
        outcomes = {}
        messages = {}
        for place, (before, line) in enumerate(pairwise(lines), 1):
            found = re.match(r"(FAIL|ERROR)(?: \[[\d.]+s\])?: (\S+) \(([\w.]+)\)(.*)", line)
            if found and before.startswith("======"):
                test = TestId.of(found[3].removesuffix(f".{found[2]}"), found[2] + found[4])  # with its subtest
                never_ran = "_FailedTest" in found[3] or found[2] in ("setUpClass", "setUpModule")
                outcomes[test] = CaseOutcome.ERROR if never_ran else CaseOutcome.FAILED
                messages[test] = _exception(lines[place : place + _LONGEST_TRACEBACK])
        counts = [int(found[1]) for line in lines if (found := re.match(r"Ran (\d+) tests? in ", line))]
        return Report(list(outcomes.items()), messages, total=sum(counts), has_ended=bool(counts))

    def as_reported(self, written: str) -> TestId:
        return TestId(written) if "::" in written else TestId(re.sub(r"^([\w.]+)\.", r"\1::", written))

    def as_written(self, test: TestId, root: object) -> str:
        return f"{test.owner}.{test.name}"


def _exception(lines: list[str]) -> str:
    """The line that ends the first traceback."""
    traceback = dropwhile(lambda line: not line.startswith("Traceback"), lines)
    return next((line for line in traceback if re.match(r"(?!Traceback)\S", line)), "")


class Mocha(Runner):
    name = "mocha"
    prints_its_tests = True
    failure_statuses = range(1, 256)  # it is the number of failures
    # After a hook has failed, the other tests of its group don't run.
    other_reasons = r"""^\s+(\d+\) )?("(before|after) (all|each)" hook|Uncaught error outside)|^ERROR: Coverage"""
    stops_early = "-b|--bail"

    def prints_passing_tests(self, run: Command) -> bool:
        return False

    def narrowing(self, names: Sequence[str]) -> dict[str, str]:
        """Mocha splits the value as a shell would, so the pattern has only letters and digits of the names."""
        return {"MOCHA_OPTIONS": "--grep=" + "|".join(re.sub("[^A-Za-z0-9]+", ".*", name) for name in names)}

    def read_output(self, lines: list[str]) -> Report:
        """Each failure has a number, and its groups and its title on a line each, the last with a colon."""
        counts = {
            found[2]: int(found[1]) for line in lines if (found := re.match(r"  (\d+) (passing|failing)\b", line))
        }
        start = next((place for place, line in enumerate(lines) if re.match(r"  \d+ failing", line)), len(lines))
        messages: dict[TestId, str] = {}
        failed: list[TestId] = []
        for place, line in enumerate(lines[start:], start):
            if line.startswith(f"  {len(failed) + 1}) "):
                block = [line.partition(") ")[2], *map(str.strip, lines[place + 1 : place + 30])]
                groups = list(takewhile(lambda each: not each.endswith(":"), block))
                title, message, *_ = [*block[len(groups) :], "", ""]
                failed.append(TestId(" > ".join([*groups, title.removesuffix(":")])))
                messages[failed[-1]] = message
        outcomes = [(test, CaseOutcome.FAILED) for test in failed]
        has_ended = "passing" in counts and counts.get("failing", 0) == len(failed)
        return Report(outcomes, messages, total=sum(counts.values()), has_ended=has_ended)
