"""What two runs of a check, with a bug and with its fix, show."""

import pytest

from gitloop import upgrades
from gitloop.checks.result import CheckResult, CheckRun
from gitloop.escapes.proofs.catching import Doubt, Outcome, compare
from gitloop.policy.config import Check
from gitloop.source import ids

PLAIN = Check(run="./check")
NAMING = Check(run="./check", junit="report.xml")
NAMING_FAILURES = Check(run="jest", report="jest")


def run(status, exit_code=1, asserted=(), **tests):
    result = CheckResult(name="unit", stage="land", status=status, attempts=1, exit_code=exit_code)
    return CheckRun(result, asserted=list(map(ids.TestId, asserted)), **tests)


FAILS_A = run("failed", asserted=["a"], failures={"a": "wrong"})


@pytest.mark.parametrize(
    ("check", "with_bug", "with_fix", "expected"),
    [
        pytest.param(PLAIN, run("failed"), run("passed"), (), id="no names"),
        pytest.param(NAMING, FAILS_A, run("passed", passed_tests=["a"]), ("a",), id="a test"),
        pytest.param(NAMING, FAILS_A, run("failed", passed_tests=["a"]), ("a",), id="beside another failure"),
        pytest.param(NAMING_FAILURES, FAILS_A, run("passed"), ("a",), id="passes go unnamed"),
        pytest.param(NAMING, run("failed", asserted=["f::"]), run("passed"), ("f::",), id="a whole file"),
    ],
)
def test_caught(check, with_bug, with_fix, expected):
    verdict = compare(check, with_bug, with_fix)
    assert (verdict.outcome, verdict.tests) == (Outcome.CAUGHT, expected)


@pytest.mark.parametrize(
    ("check", "with_bug", "with_fix", "doubt"),
    [
        (PLAIN, run("error"), run("passed"), Doubt.NO_VERDICT),
        (NAMING, FAILS_A, run("error", passed_tests=["a"]), Doubt.NO_VERDICT),
        (PLAIN, run("failed"), run("failed"), Doubt.FAILS_WITH_FIX),
        (NAMING, FAILS_A, FAILS_A, Doubt.FAILS_WITH_FIX),
        (PLAIN, run("failed", 127), run("passed"), Doubt.CANNOT_START),
        (NAMING, run("failed", failures={"a": "ImportError"}), run("passed", passed_tests=["a"]), Doubt.NO_TEST_RAN),
        (NAMING, run("failed"), run("passed", passed_tests=["a"]), Doubt.NO_TEST_RAN),
        (NAMING, FAILS_A, run("passed", skipped_tests=["a"]), Doubt.NO_TEST_RAN),
    ],
)
def test_unknown(check, with_bug, with_fix, doubt):
    verdict = compare(check, with_bug, with_fix)
    assert (verdict.outcome, verdict.doubt) == (Outcome.UNKNOWN, doubt)


@pytest.mark.parametrize(("reason", "rule"), [("rule r1", "r1"), ("check r1", None), ("check rule r1", None)])
def test_an_older_receipt_tells_which_rule_was_the_proof(reason, rule):
    assert upgrades.rule_of_proof(reason) == rule
