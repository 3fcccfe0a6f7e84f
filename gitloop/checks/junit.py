"""Read a JUnit report."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element


class Report(NamedTuple):
    passed: list[str]
    failed: list[str]
    problem: str = ""  # why the report itself is not a pass
    asserted: tuple[str, ...] = ()  # the failed tests that ran, unlike those with an error in loading or setup
    skipped: tuple[str, ...] = ()
    messages: Mapping[str, str] = {}  # how each failed test failed, in a line


def read(root: Path, name: str) -> Report:
    from junitparser import Failure, TestCase

    try:
        named = [(test, TestCase.fromelem(element)) for test, element in _cases(_top(root / name), ())]
    except (OSError, SyntaxError, ValueError) as error:
        cause = f"its report {name} is not JUnit XML ({type(error).__name__})"
        return Report([], [], cause if (root / name).exists() else f"it wrote no report at {name}")
    ran = [(test, case) for test, case in named if not case.is_skipped]
    passed = [test for test, case in ran if case.is_passed]
    failed = [test for test, case in ran if not case.is_passed]
    asserted = tuple(test for test, case in ran if any(isinstance(each, Failure) for each in case.result))
    problem = "it ran no tests" if not ran else "its report has failed tests" if failed else ""
    skipped = tuple(test for test, case in named if case.is_skipped)
    messages = {test: (each.message or "").strip().partition("\n")[0] for test, case in ran for each in case.result}
    return Report(passed, failed, problem, asserted, skipped, messages)


def _top(path: Path) -> "Element":
    from xml.etree.ElementTree import parse

    top = parse(path).getroot()
    if top.tag not in ("testsuites", "testsuite"):
        raise ValueError(top.tag)
    return top


def _cases(parent: "Element", suites: tuple[str, ...]) -> Iterator[tuple[str, "Element"]]:
    for element in parent:
        name = element.get("name", "")
        if element.tag == "testsuite":
            yield from _cases(element, (*suites, name))
        elif element.tag == "testcase":
            # node:test gives every case the class "test", so there it takes the suites to tell them apart.
            is_node = element.get("classname") == "test" and suites != ("pytest",)
            owners = suites if is_node else (element.get("classname"),)
            yield "::".join(filter(None, (*owners, name))), element
