"""Read a JUnit report. It is streamed, since tests' output can make it very large."""

import os
from pathlib import Path

from gitloop.policy.config import Check
from gitloop.source.ids import TestId
from gitloop.toolchains.runners.base import CaseOutcome, Report

_LARGEST = 1 << 30
_DEEPEST = 200
_MOST_TESTS = 500_000
_LONGEST_MESSAGE = 1000
# By the tag inside a test case. Surefire's flakyFailure and flakyError are attempts at a test that then passed.
_OUTCOMES = {
    "failure": CaseOutcome.FAILED,
    "rerunFailure": CaseOutcome.FAILED,
    "error": CaseOutcome.ERROR,
    "rerunError": CaseOutcome.ERROR,
    "skipped": CaseOutcome.SKIPPED,
}
# Of a test's subtests, attempts and teardown, the worst counts.
_WORST_FIRST = [CaseOutcome.FAILED, CaseOutcome.ERROR, CaseOutcome.SKIPPED, CaseOutcome.PASSED]


class _OverLimit(Exception):
    pass


def find(root: Path, check: Check) -> list[Path]:
    """The files that its `junit` stands for, from its folder or from the root."""
    if not check.junit:
        return []
    folders = dict.fromkeys([root / check.folder, root])
    if "*" not in check.junit:
        return [folder / check.junit for folder in folders if os.path.lexists(folder / check.junit)]
    return sorted({path for folder in folders for path in folder.glob(check.junit) if path.is_file()})


def of_check(root: Path, check: Check) -> Report:
    reports = [read(root, str(path.relative_to(root))) for path in find(root, check)]
    if len(reports) < 2:
        return reports[0] if reports else Report(problem=f"it wrote no report at {check.junit}")
    outcomes = [each for report in reports for each in report.outcomes]
    messages = {test: text for report in reports for test, text in report.messages.items()}
    unread = (report for report in reports if report.problem != _problem({outcome for _, outcome in report.outcomes}))
    return next(unread, Report(outcomes, messages, _problem({outcome for _, outcome in outcomes})))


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
        self._results: dict[str, str] = {}  # of the open test: the first message of each tag
        self._places: dict[TestId, int] = {}  # in `outcomes`, of the open suite's tests if it is pytest's

    def begin(self, tag: str, attributes: dict[str, str]) -> None:
        if not self._open and tag not in ("testsuites", "testsuite"):
            raise ValueError(f"it begins with <{tag[:40]}>")
        if len(self._open) == _DEEPEST:
            raise _OverLimit(f"{_DEEPEST} nested elements")
        if tag in _OUTCOMES and self._open[-1][0] == "testcase":
            message = attributes.get("message", "").strip().partition("\n")[0]
            self._results.setdefault(tag, message[:_LONGEST_MESSAGE])
        if tag == "testsuite":
            self._places.clear()
        self._open.append((tag, attributes))

    def end(self, tag: str) -> None:
        _, attributes = self._open.pop()
        if tag != "testcase":
            return
        if len(self.outcomes) == _MOST_TESTS:
            raise _OverLimit(f"{_MOST_TESTS:,} tests")
        worst = next((tag for tag in _OUTCOMES if tag in self._results), None)
        self._add(
            self._id(attributes), _OUTCOMES[worst] if worst else CaseOutcome.PASSED, self._results.get(worst or "")
        )
        self._results.clear()

    def _add(self, test: TestId, outcome: CaseOutcome, message: str | None) -> None:
        """No two of pytest's tests have one id. It writes a test again for each rerun, as if that had passed."""
        place = self._places.get(test)
        if place is None:
            if any(attributes.get("name") in ("pytest", "pytest tests") for _, attributes in self._open):
                self._places[test] = len(self.outcomes)
            self.outcomes.append((test, outcome))
        elif _WORST_FIRST.index(outcome) < _WORST_FIRST.index(self.outcomes[place][1]):
            self.outcomes[place] = test, outcome
        else:
            return
        if message is not None:
            self.messages[test] = message

    def _id(self, case: dict[str, str]) -> TestId:
        """From the report alone, so that naming a check's `runner` changes no id."""
        suites = [attributes.get("name", "") for tag, attributes in self._open[1:] if tag == "testsuite"]
        # node:test gives every case the class "test", so there it takes the suites to tell them apart.
        is_node = case.get("classname") == "test" and suites != ["pytest"]
        owners = suites if is_node else [case.get("classname", "")]
        return TestId("::".join(filter(None, [*owners, case.get("name")])))
