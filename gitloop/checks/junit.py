"""Read a JUnit report. It is streamed, since tests' output can make it very large."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

_LARGEST = 1 << 30
_DEEPEST = 200
_MOST_TESTS = 500_000
_LONGEST_MESSAGE = 1000


class Report(NamedTuple):
    passed: list[str]
    failed: list[str]
    problem: str = ""  # why the report itself is not a pass
    asserted: tuple[str, ...] = ()  # the failed tests that ran, unlike those with an error in loading or setup
    skipped: tuple[str, ...] = ()
    messages: Mapping[str, str] = {}  # how each failed test failed, in a line
    is_over_limit: bool = False  # then it tells nothing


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
        return Report([], [], f"its report {name} is over the limit of {limit}", is_over_limit=True)
    except (OSError, expat.ExpatError, ValueError, LookupError) as error:
        cause = f"its report {name} is not JUnit XML ({error})"
        return Report([], [], cause if (root / name).exists() else f"it wrote no report at {name}")
    problem = "its report has failed tests" if reader.failed else "" if reader.passed else "it ran no tests"
    return Report(reader.passed, reader.failed, problem, tuple(reader.asserted), tuple(reader.skipped), reader.messages)


class _Reader:
    def __init__(self) -> None:
        self.passed: list[str] = []
        self.failed: list[str] = []
        self.asserted: list[str] = []
        self.skipped: list[str] = []
        self.messages: dict[str, str] = {}
        self._open: list[tuple[str, dict[str, str]]] = []  # elements, each with its attributes
        self._results: dict[str, str] = {}  # of the open test: their messages, by their tags

    def begin(self, tag: str, attributes: dict[str, str]) -> None:
        if not self._open and tag not in ("testsuites", "testsuite"):
            raise ValueError(f"it begins with <{tag[:40]}>")
        if len(self._open) == _DEEPEST:
            raise _OverLimit(f"{_DEEPEST} nested elements")
        if tag in ("failure", "error", "skipped") and self._open[-1][0] == "testcase":
            self._results[tag] = attributes.get("message", "").strip().partition("\n")[0][:_LONGEST_MESSAGE]
        self._open.append((tag, attributes))

    def end(self, tag: str) -> None:
        _, attributes = self._open.pop()
        if tag != "testcase":
            return
        if len(self.passed) + len(self.failed) + len(self.skipped) == _MOST_TESTS:
            raise _OverLimit(f"{_MOST_TESTS:,} tests")
        test = self._name(attributes)
        results, self._results = self._results, {}
        (self.skipped if "skipped" in results else self.failed if results else self.passed).append(test)
        if results and "skipped" not in results:
            self.messages[test] = list(results.values())[-1]
            self.asserted += [test] if "failure" in results else []

    def _name(self, case: dict[str, str]) -> str:
        suites = [attributes.get("name", "") for tag, attributes in self._open[1:] if tag == "testsuite"]
        # node:test gives every case the class "test", so there it takes the suites to tell them apart.
        is_node = case.get("classname") == "test" and suites != ["pytest"]
        return "::".join(filter(None, [*(suites if is_node else [case.get("classname")]), case.get("name")]))
