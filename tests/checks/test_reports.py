"""What a landing makes of a report, and of a check that runs out of room."""

import pytest
from harness import FAILED

COPY = '[checks.unit]\nrun = "cp report.txt junit.xml"\njunit = "junit.xml"\nretries = 0\n'
CASE = '<testcase name="adds" classname="test"/>'


def test_a_runner_that_gitloop_does_not_know_gets_the_ids_of_the_failed_tests(repo):
    repo.configure(
        COPY + """rerun = 'echo "$@" > ~/asked; cp report.txt junit.xml'\n""",
        {"report.txt": f"<testsuite>{CASE}</testsuite>"},
    )
    repo.branch("bad", {"report.txt": '<testsuite><testcase classname="a" name="b"><failure/></testcase></testsuite>'})
    assert repo.land("bad").verdict == FAILED
    assert repo.read("../home/asked") == "a::b\n"


def test_a_report_past_a_limit_gives_no_verdict(repo):
    repo.configure(COPY, {"report.txt": f"<testsuites>{CASE}</testsuites>"})
    repo.branch("deep", {"report.txt": f"{'<testsuite>' * 5000}{CASE}{'</testsuite>' * 5000}"})
    ran = repo.land("deep")
    assert ran.verdict == ("deferred", "check-error", 3)
    assert "over the limit of 200 nested elements" in ran.result["message"]


@pytest.mark.parametrize("writer", ["echo x", "cp app.txt /dev/stdout", "python -c 'print(1)'"])
def test_a_full_disk_is_not_the_fault_of_the_change(repo, writer):
    repo.configure(f'[checks.unit]\nrun = ["bash", "-c", "[ ! -e a.txt ] || {writer} > /dev/full"]\n')
    repo.branch("good", {"a.txt": "x"})
    ran = repo.land("good")
    assert ran.verdict == ("deferred", "check-error", 3)
    assert "a disk is full" in ran.result["message"]
