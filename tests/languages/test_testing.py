"""Which checks a replay runs."""

import pytest
from ledgers import opened

from gitloop.policy.config import Check
from gitloop.toolchains import testing


@pytest.mark.parametrize(
    ("other", "is_run"),
    [
        (Check("coverage run -m pytest tests && coverage xml"), False),
        (Check("pytest --cov=shop tests"), False),
        (Check("pytest --cov=shop tests slow_tests"), True),
        (Check("pytest --cov=shop tests", variables={"TZ": "UTC"}), True),
        (Check("ruff check ."), False),
        (Check("tsc -p tsconfig.json && eslint ."), False),
    ],
)
def test_the_same_tests_under_coverage_are_not_run_again(repo, other, is_run):
    found = testing.running_the_code(opened(repo), repo.rev(), {"unit": Check("pytest tests"), "other": other})
    assert list(found) == ["unit", "other"][: 1 + is_run]
