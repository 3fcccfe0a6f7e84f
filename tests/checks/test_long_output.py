"""Output that is a check's report is read whole, or not at all."""

import pytest
from harness import LANDED

pytestmark = pytest.mark.slow

# Go's own form, with the tests in the middle of the output.
SCRIPT = """#!/bin/sh
noise() { yes "$(printf '%0999d' 0)" | head -n "$1"; }
read -r count < lines
noise "$count"
sed 's/.*/--- PASS: & (0.00s)/' names
printf 'ok  \\tshop\\t0.1s\\n'
noise 2000
"""


@pytest.fixture
def loud(repo):
    files = {"go.sh": SCRIPT, "lines": "18000\n", "names": "TestA\nTestB\n"}
    repo.configure('[checks.unit]\nrun = "./go.sh"\nreport = "go"\nretries = 0\n', files)
    return repo


def test_a_test_that_vanishes_from_the_middle_of_a_long_output_is_noticed(loud):
    loud.branch("fewer", {"names": "TestA\n"})
    loud.branch("more", {"names": "TestA\nTestB\nTestC\n"})
    assert loud.land("fewer").result["code"] == "tests-changed"
    ran = loud.land("more")
    assert (ran.verdict, ran.result["checks"][0]["tests"]) == (LANDED, 3)


def test_output_past_the_limit_gives_no_verdict(loud):
    loud.branch("louder", {"lines": "140000\n"})
    ran = loud.land("louder")
    assert ran.verdict == ("deferred", "check-error", 3)
    assert "over the limit of 128 MiB" in ran.result["message"]
