"""pytest. Its report says `tests.test_cart.TestSum::test_empty[0]` for `tests/test_cart.py::TestSum::test_empty[0]`."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from gitloop.policy.values import Command
from gitloop.source.ids import TestId
from gitloop.toolchains.runners.base import CaseOutcome, Report, Runner

_SUMMARY = "=+ short test summary info"
_FAILURE = r"(FAILED|ERROR) ([^\s\[]+(?:\[.*?\])?)(?: - (.*))?$"
_COUNTS = r"(=+ )?\d+ [a-z]+(, \d+ [a-z ]+)* in [\d.]+s"


class Pytest(Runner):
    name = "pytest"
    runs_files_alone = True
    refuses_missing_tests = True
    listing_arguments = ("--collect-only", "--verbosity=-1")
    prints_its_tests = True
    other_reasons = r"^!{3,} (Interrupted|stopping|KeyboardInterrupt|_pytest.outcomes.Exit|xdist.*Interrupted)"
    other_reasons += r"|^SUBFAIL|^INTERNALERROR|^(FAIL Required test coverage|ERROR: Coverage failure)"

    def prints_passing_tests(self, run: Command) -> bool:
        return False

    def read_output(self, lines: list[str]) -> Report:
        """From its summary. A test's own output may hold another, so the last one counts."""
        start = max((place for place, line in enumerate(lines) if re.match(_SUMMARY, line)), default=len(lines))
        failures = [found for line in lines[start:] if (found := re.match(_FAILURE, line))]
        last = next((line for line in reversed(lines) if re.match(_COUNTS, line)), "")
        counts = {word: int(count) for count, word in re.findall(r"(\d+) (passed|failed|error|skipped|x\w+)", last)}
        return Report(
            [(_as_reported(each[2]), CaseOutcome[each[1]]) for each in failures],
            {_as_reported(each[2]): each[3] or "" for each in failures},
            total=sum(counts.values()),
            has_ended=bool(last) and counts.get("failed", 0) + counts.get("error", 0) == len(failures),
        )

    def as_reported(self, written: str) -> TestId:
        return _as_reported(written) if re.match(r"[^:]*\.py(::|$)", written) else TestId(written)

    def as_written(self, test: TestId, root: Path) -> str:
        path, classes = _locate(test, root)
        return "::".join([path, *classes, test.name]) if path and test.name else str(test)

    def is_started_by(self, words: list[str]) -> bool:
        is_program = re.fullmatch(r"py\.?test(-[\d.]+)?", words[0])
        return bool(is_program) or ("-m", "pytest") in pairwise(words)

    def arguments(self, test: TestId, root: Path) -> Iterator[str]:
        path, classes = _locate(test, root)
        function = test.name.partition("[")[0]
        if not path:
            return
        if not function.isidentifier():  # an error while loading the file, or a doctest
            yield path
        elif _mentions(root / path, classes[0] if classes else function):  # a class may inherit the test
            yield "::".join([path, *classes, test.name])

    def all_cases(self, test: TestId, root: Path) -> Iterator[str]:
        path, classes = _locate(test, root)
        function = test.name.partition("[")[0]
        for argument in self.arguments(TestId.of(test.owner, function), root):
            may_be_inherited = path and argument != path and not _mentions(root / path, *classes, function)
            yield f"{path}::{classes[0]}" if may_be_inherited else argument

    def narrowing(self, names: Sequence[str]) -> dict[str, str]:
        functions = dict.fromkeys(name.partition("[")[0] for name in names)
        return {"PYTEST_ADDOPTS": f"-k '{' or '.join(functions)}'"} if all(map(str.isidentifier, functions)) else {}

    def listed_tests(self, lines: list[str]) -> list[TestId] | None:
        listed = [line for line in lines if re.match(r"[^\s:]+::", line)]
        if not any(re.match(rf"{len(listed)}(/\d+)? tests? collected(?!.*error)", line) for line in lines):
            return None
        return [_as_reported(argument) for argument in listed]


def _locate(test: TestId, root: Path) -> tuple[str | None, list[str]]:
    """Its file, and the classes that it is in."""
    parts = test.owner.split(".")
    for length in range(len(parts), 0, -1):
        path = "/".join(parts[:length]) + ".py"
        if os.path.isfile(root / path):
            return path, parts[length:]
    return None, []


def _mentions(file: Path, *names: str) -> bool:
    text = file.read_text(errors="replace")
    return all(re.search(rf"\b{re.escape(name)}\b", text) for name in names)


def _as_reported(argument: str) -> TestId:
    place, bracket, case = argument.partition("[")
    path, *inner = place.split("::")
    module = path.removesuffix(".py").replace("/", ".")
    if not inner:
        return TestId(module)
    *classes, function = inner
    return TestId.of(".".join([module, *classes]), f"{function}{bracket}{case}")
