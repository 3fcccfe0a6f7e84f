"""The caller's variables don't switch a check's tools off."""

import pytest
from harness import FAILED, LANDED

from gitloop.toolchains.environment import ALWAYS_SET, as_checks_get

MAKEFILE = b"test:\n\t./check.sh\n"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GNUMAKEFLAGS", "-i"),
        ("PYTEST_ADDOPTS", "--collect-only"),
        ("PYTHONOPTIMIZE", "1"),
        ("GOFLAGS", "-run=^$"),
        ("NODE_OPTIONS", "--test-only"),
        ("npm_config_ignore_scripts", "true"),
        ("NPM_CONFIG_IF_PRESENT", "true"),
        ("npm_config_script-shell", "true"),
        ("SKIP", "ruff"),
        ("TOX_SKIP_ENV", ".*"),
        ("RUSTFLAGS", "--cap-lints allow"),
        ("CARGO_BUILD_RUSTFLAGS", "-Awarnings"),
        ("INSTA_UPDATE", "always"),
        ("SHELLOPTS", "noexec"),
        ("CLAUDECODE", "1"),
    ],
)
def test_a_switch_reaches_only_a_check_that_names_it(name, value):
    assert as_checks_get({name: value}, []) == ALWAYS_SET
    assert as_checks_get({name: value}, [name]) == {name: value} | ALWAYS_SET


def test_other_variables_stay_and_ci_is_always_true():
    env = {"PATH": "/bin", "SKIPPER": "x", "RUSTFLAGS": "-C link-arg=-fuse-ld=mold", "npm_config_registry": "x"}
    assert as_checks_get(env | {"CI": "false"}, ["CI"]) == env | ALWAYS_SET | {"CI": "true"}


def test_make_does_not_ignore_errors_for_the_caller(repo, needs):
    needs("make")
    repo.configure("[checks.unit]\nrun = 'test $CI = true && make test'\nretries = 0\n", {"Makefile": MAKEFILE})
    repo.branch("good", {"good.txt": "fine"})
    repo.branch("bad", {"bad.txt": "BROKEN"})
    assert repo.land("bad", MAKEFLAGS="-i").verdict == FAILED
    assert repo.land("good", MAKEFLAGS="-i").verdict == LANDED
