"""A known flaky test earns retries, and excuses nothing."""

import json

import pytest
from harness import FAILED, LANDED

pytestmark = pytest.mark.slow

PYTEST = "python -m pytest -q --junitxml=junit.xml"
TESTS = """
import atexit, os

def test_flaky():
    path = os.path.expanduser("~/flake")
    if os.path.exists(path):
        os.remove(path)
        assert False

def test_other():
    if os.path.exists("crash"):
        atexit.register(os._exit, 1)
"""
# The second step is left out when only some tests run.
SCRIPT = f'#!/bin/sh\n{PYTEST} "$@"; status=$?\ntest $# != 0 || test ! -e lint || status=1\nexit $status\n'
# As a minimum of coverage does, it judges only a whole run.
MINIMUM = """
import os

def pytest_sessionfinish(session):
    if session.testscollected > 1 and os.path.exists("uncovered"):
        session.exitstatus = 1
"""


@pytest.mark.parametrize(("run", "fault"), [("./test.sh", "lint"), (PYTEST, "crash"), (PYTEST, "uncovered")])
def test_a_break_beside_it_is_rejected_and_honest_work_lands(repo, run, fault):
    rerun = json.dumps(f'{run} "$@"')
    config = f'[checks.unit]\nrun = "{run}"\nrerun = {rerun}\njunit = "junit.xml"\nrunner = "pytest"\n'
    repo.configure(config, {"test_all.py": TESTS, "test.sh": SCRIPT, "conftest.py": MINIMUM})
    for name, verdict in (("first", LANDED), (fault, FAILED), ("honest", LANDED)):
        repo.branch(name, {name: "x"})
        repo.write({"../home/flake": ""})
        assert repo.land(name).verdict == verdict
