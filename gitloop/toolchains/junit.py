"""Read a JUnit report. It is streamed, since tests' output can make it very large."""

from pathlib import Path

from gitloop.source.ids import TestId
from gitloop.toolchains.runners.base import CaseOutcome, Report

_LARGEST = 1 << 30
_DEEPEST = 200
_MOST_TESTS = 500_000
_LONGEST_MESSAGE = 1000
# By the tag inside a test case. Of several, the first in this order counts.
_OUTCOMES = {"skipped": CaseOutcome.SKIPPED, "failure": CaseOutcome.FAILED, "error": CaseOutcome.ERROR}


class _OverLimit(Exception):
    pass


def read(root: Path, name: str) -> Report:
    from xml.parsers import expat

    reader = _Reader()
    parser = expat.ParserCreate()
    parser.StartElementHandler = reader.begin
    parser.EndElementHandler = reader.end
    try:
        if (root / name).stat().st_size > _LARGEST:
            raise _OverLimit("1 GiB")
        with (root / name).open("rb") as file:
            parser.ParseFile(file)
    except _OverLimit as limit:
        return Report(problem=f"its report {name} is over the limit of {limit}", is_over_limit=True)
    except (OSError, expat.ExpatError, ValueError, LookupError) as error:
        cause = f"its report {name} is not JUnit XML ({error})"
        return Report(problem=cause if (root / name).exists() else f"it wrote no report at {name}")
    return Report(reader.outcomes, reader.messages, _problem({outcome for _, outcome in reader.outcomes}))


def _problem(outcomes: set[CaseOutcome]) -> str:
    if CaseOutcome.FAILED in outcomes or CaseOutcome.ERROR in outcomes:
        return "its report has failed tests"
    if CaseOutcome.PASSED not in outcomes:
        return "it ran no tests"
    return ""


class _Reader:
    def __init__(self) -> None:
        self.outcomes: list[tuple[TestId, CaseOutcome]] = []
        self.messages: dict[TestId, str] = {}
        self._open: list[tuple[str, dict[str, str]]] = []  # elements, each with its attributes
        self._results: dict[str, str] = {}  # of the open test: their messages, by their tags

    def begin(self, tag: str, attributes: dict[str, str]) -> None:
        if not self._open and tag not in ("testsuites", "testsuite"):
            raise ValueError(f"it begins with <{tag[:40]}>")
        if len(self._open) == _DEEPEST:
            raise _OverLimit(f"{_DEEPEST} nested elements")
        if tag in _OUTCOMES and self._open[-1][0] == "testcase":
            self._results[tag] = attributes.get("message", "").strip().partition("\n")[0][:_LONGEST_MESSAGE]
        self._open.append((tag, attributes))

    def end(self, tag: str) -> None:
        _, attributes = self._open.pop()
        if tag != "testcase":
            return
        if len(self.outcomes) == _MOST_TESTS:
            raise _OverLimit(f"{_MOST_TESTS:,} tests")
        test = self._id(attributes)
        outcome = next((outcome for tag, outcome in _OUTCOMES.items() if tag in self._results), CaseOutcome.PASSED)
        self.outcomes.append((test, outcome))
        for message in self._results.values():
            self.messages[test] = message
        self._results.clear()

    def _id(self, case: dict[str, str]) -> TestId:
        """From the report alone, so that naming a check's `runner` changes no id."""
        suites = [attributes.get("name", "") for tag, attributes in self._open[1:] if tag == "testsuite"]
        # node:test gives every case the class "test", so there it takes the suites to tell them apart.
        is_node = case.get("classname") == "test" and suites != ["pytest"]
        owners = suites if is_node else [case.get("classname", "")]
        return TestId("::".join(filter(None, [*owners, case.get("name")])))
