"""Reports that tell of one test several times, in the forms that the plugins write."""

import subprocess
import sys

import pytest

from gitloop.toolchains import junit
from gitloop.toolchains.runners.base import CaseOutcome

PASSED, FAILED, ERROR, SKIPPED = CaseOutcome.PASSED, CaseOutcome.FAILED, CaseOutcome.ERROR, CaseOutcome.SKIPPED


def read(folder, suite, *cases):
    body = "".join(f'<testcase classname="m" name="{name}">{inner}</testcase>' for name, inner in cases)
    (folder / "r.xml").write_text(f'<testsuites><testsuite name="{suite}">{body}</testsuite></testsuites>')
    return junit.read(folder, "r.xml")


def test_each_rerun_of_pytest_rerunfailures_is_no_pass(tmp_path):
    cases = [("bad", ""), ("flaky", ""), ("bad", ""), ("flaky", ""), ("bad", '<failure message="no"/>')]
    cases += [("skips", ""), ("skips", "<skipped/>"), ("bad", '<error message="teardown"/>')]
    report = read(tmp_path, "pytest", *cases)
    assert report.outcomes == [("m::bad", FAILED), ("m::flaky", PASSED), ("m::skips", SKIPPED)]
    assert report.failures == {"m::bad": "no"}


def test_elsewhere_two_tests_may_have_one_name(tmp_path):
    assert read(tmp_path, "jest", ("a", ""), ("a", "<failure/>")).outcomes == [("m::a", PASSED), ("m::a", FAILED)]


@pytest.mark.parametrize(
    ("inner", "outcome"),
    [
        ("<skipped/><failure/>", FAILED),
        ("<failure/><skipped/>", FAILED),
        ("<skipped/><error/>", ERROR),
        ("<flakyFailure><stackTrace/></flakyFailure><flakyError/>", PASSED),
        ("<failure/><rerunFailure/><rerunError/>", FAILED),
        ("<error/><rerunError/>", ERROR),
    ],
)
def test_the_worst_of_a_tests_results_counts(tmp_path, inner, outcome):
    assert read(tmp_path, "any", ("a", inner)).outcomes == [("m::a", outcome)]


def test_a_failure_beside_a_skipped_subtest_of_the_real_pytest(tmp_path):
    (tmp_path / "test_a.py").write_text(
        "import unittest\n"
        "class T(unittest.TestCase):\n"
        "    def test_it(self):\n"
        "        with self.subTest(0): self.skipTest('later')\n"
        "        with self.subTest(1): self.fail('boom')\n"
    )
    subprocess.run([sys.executable, "-m", "pytest", "--junitxml=r.xml"], cwd=tmp_path, capture_output=True, check=False)
    assert junit.read(tmp_path, "r.xml").failures == {"test_a.T::test_it": "AssertionError: boom"}
