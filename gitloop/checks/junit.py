"""Read a JUnit report."""

from pathlib import Path
from typing import NamedTuple


class Report(NamedTuple):
    passed: list[str]
    failed: list[str]
    problem: str = ""  # why the report itself is not a pass
    asserted: tuple[str, ...] = ()  # the failed tests that ran, unlike those with an error in loading or setup
    skipped: tuple[str, ...] = ()


def read(root: Path, name: str) -> Report:
    from junitparser import Failure, JUnitXml, JUnitXmlError

    try:
        cases = [case for suite in JUnitXml.fromfile(str(root / name)) for case in suite]
    except (OSError, SyntaxError, ValueError, JUnitXmlError) as error:
        cause = f"its report {name} is not JUnit XML ({type(error).__name__})"
        return Report([], [], cause if (root / name).exists() else f"it wrote no report at {name}")
    named = [("::".join(filter(None, (case.classname, case.name))), case) for case in cases]
    ran = [(test, case) for test, case in named if not case.is_skipped]
    passed = [test for test, case in ran if case.is_passed]
    failed = [test for test, case in ran if not case.is_passed]
    asserted = tuple(test for test, case in ran if any(isinstance(each, Failure) for each in case.result))
    problem = "it ran no tests" if not ran else "its report has failed tests" if failed else ""
    return Report(passed, failed, problem, asserted, tuple(test for test, case in named if case.is_skipped))
