"""Calls that are made in a forked child."""

import sys

import pytest

CALL = """
import os
from gitloop.errors import LoopError
from gitloop.process import forks
try:
    print(forks.Call(lambda: {}, lambda: None).result())
except LoopError as error:
    print(error.code)
"""


@pytest.mark.parametrize(
    ("call", "answer"),
    [("6 * 7", "42"), ("open('nowhere')", "os-error"), ("1 / 0", "crashed"), ("os._exit(9)", "crashed")],
)
def test_the_parent_gets_the_value_or_an_error_with_a_code(home, call, answer):
    home.write({"call.py": CALL.format(call)})
    assert home.sh(f"{sys.executable} call.py").out.strip() == answer
