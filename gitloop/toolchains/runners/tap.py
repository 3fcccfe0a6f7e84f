"""The Test Anything Protocol, as tape and others print it."""

import re

from gitloop.source.ids import TestId
from gitloop.toolchains.runners.base import CaseOutcome, Report

_RESULT = re.compile(r"(not )?ok \d+(?: -)? ?(.*)")
_PLAN = re.compile(r"1\.\.\d+")
_MESSAGE_LINES = 12


def read(lines: list[str]) -> Report | None:
    """None for other output. Without a plan, the program has crashed in the test that it last announced."""
    if not any(line.startswith("TAP version ") for line in lines):
        return None
    outcomes = []
    messages = {}
    heading, last = "", 0
    for number, line in enumerate(lines):
        if line.startswith("# "):
            heading, last = line.removeprefix("# "), number
        elif found := _RESULT.fullmatch(line):
            test, last = TestId(f"{heading} > {found[2]}"), number
            has_failed = found[1] and "# TODO" not in line
            outcomes.append((test, CaseOutcome.FAILED if has_failed else CaseOutcome.PASSED))
            messages[test] = "\n".join(lines[number + 1 : number + 1 + _MESSAGE_LINES]) if has_failed else ""
    if heading and not any(map(_PLAN.fullmatch, lines)):
        outcomes.append((TestId(heading), CaseOutcome.FAILED))
        messages[TestId(heading)] = "\n".join(lines[last + 1 :][:_MESSAGE_LINES])
    else:  # so that a test which has crashed on other code is seen to pass
        headings = dict.fromkeys(test.partition(" > ")[0] for test, _ in outcomes)
        outcomes += [(TestId(name), CaseOutcome.PASSED) for name in headings]
    return Report(outcomes, messages)
