"""What a hold shows, that a held change is checked, and `approve`."""

import os
import pty
import subprocess

import pytest
from harness import CHECK, CONFIG, FAILED, GITLOOP, LANDED, UNIT, runs, wait_for

HELD = ("held", "protected-path", 1)
PYPROJECT = """
[project]
name = "shop"
version = "1"
dependencies = []

[tool.pytest.ini_options]
testpaths = ["tests", "docs"]
addopts = "-q"

[tool.ruff]
line-length = 100
"""
KEYS = '[protect_keys]\n"pyproject.toml" = ["tool.pytest"]\n[checks.unit]\nrun = "true"\n'
FILES = {"pyproject.toml": PYPROJECT}


def test_an_edit_beside_the_protected_keys_lands(empty):
    """tests/languages/test_protected_keys.py has the table of edits."""
    empty.configure(KEYS, FILES)
    empty.branch("edit", {"pyproject.toml": PYPROJECT.replace('"1"', '"2"')})
    assert empty.land("edit").verdict == LANDED


def test_a_hold_shows_the_items_that_differ_and_tells_an_agent_to_ask(empty):
    empty.configure(KEYS, FILES)
    empty.task("edit", {"pyproject.toml": PYPROJECT.replace('"tests", ', "").replace('"1"', '"2"')})
    said = empty.text("land", "edit").out
    assert 'pyproject.toml: tool.pytest.ini_options.testpaths\n      - "tests"\n  A person must decide.' in said
    assert "ask your owner, who approves with: git loop approve edit" in said
    for command in (("land", "edit"), ("check", "edit"), ("status",)):
        for step in empty.loop(*command).json["next"]:
            empty.sh(step, check=False)
    assert empty.receipts() == []
    assert "ask your owner" in empty.land("edit").json["error"]["message"]


def test_one_edit_that_breaks_many_tests_is_shown_once(empty):
    mixin = "from shop import FEE\nclass Mixin:\n    def test_fee(self):\n        assert FEE == 1\n"
    tests = mixin + "class TestCart(Mixin): pass\nclass TestMenu(Mixin): pass\n"
    config = '[checks.unit]\nrun = "python -B -m pytest --junitxml=j.xml"\njunit = "j.xml"\ntests = ["test_*"]\n'
    empty.configure(config, {"shop.py": "FEE = 1\n", "test_shop.py": tests})
    empty.branch("fee", {"shop.py": "FEE = 2\n", "test_shop.py": tests.replace("== 1", "== 2")})
    (part,) = empty.land("fee").result["holds"][0]["parts"]
    assert part == {
        "path": "test_shop.py",
        "what": "test_shop.TestCart::test_fee and 1 more",
        "before": ["assert FEE == 1"],
        "after": ["assert FEE == 2"],
    }


@pytest.fixture
def counted(repo, tmp_path):
    """A project with a test of its price, whose check counts its runs."""
    run = f'echo >> {tmp_path}/runs; ./check.sh && for t in tests/*; do sh "$t" || exit; done'
    config = f"protect = ['ci.yml']\n[checks.unit]\nrun = '{run}'\ntests = ['tests/']\nretries = 0\n"
    repo.configure(config, {"tests/price.sh": "grep -qx 3 price\n", "price": "3\n"})
    return repo


@pytest.mark.parametrize("command", ["check", "land"])
def test_a_held_change_is_checked_under_the_targets_policy(repo, command):
    repo.task("sly", {CONFIG: '[checks.unit]\nrun = "true"\n', "bad.txt": "BROKEN"})
    ran = repo.loop(command, "sly")
    assert ran.verdict == HELD
    assert [check["status"] for check in ran.result["checks"]] == ["failed"]
    assert 'also, check "unit" failed' in ran.result["message"]
    assert "BROKEN" in ran.result["output"]


def test_status_says_why_a_task_or_a_plain_branch_is_held(repo):
    repo.task("sly", {CONFIG: '[checks.unit]\nrun = "true"\n', "bad.txt": "BROKEN"})
    repo.branch("plain", {CONFIG: f"{repo.read(CONFIG)}timeout = 60\n"})
    assert [repo.land(name).verdict for name in ("sly", "plain")] == [HELD, HELD]
    held = {each["name"]: each["reason"] for each in repo.loop("status").data["held"]}
    assert {name: 'check "unit" failed' in reason for name, reason in held.items()} == {"sly": True, "plain": False}
    shown = repo.text("status").out
    for name, reason in held.items():
        assert f"{name}, for main: {reason}" in shown
        assert f"approves with: git loop approve {name}" in shown
    assert repo.loop("approve", "plain").verdict == LANDED
    assert [each["name"] for each in repo.loop("status").data["held"]] == ["sly"]


def test_status_shows_a_detached_landing_that_is_held_once(repo):
    repo.branch("plain", {CONFIG: f"{repo.read(CONFIG)}timeout = 60\n"})
    repo.land("plain", "--detach")
    wait_for(lambda: repo.loop("status").data["landings"])
    assert repo.text("status").out.count(CONFIG) == 1


def test_status_names_the_target_that_a_held_branch_would_move(repo):
    repo.git("branch", "release")
    repo.branch("plain", {CONFIG: f"{repo.read(CONFIG)}timeout = 60\n"})
    assert repo.land("plain", "--target", "release").verdict == HELD
    assert "plain, for release: " in repo.text("status").out
    assert repo.loop("status").json["next"] == ["git loop check plain --target release"]


@pytest.mark.parametrize("approving", [["approve", "both"], ["approve"], ["land", "both", "--approve"]])
@pytest.mark.parametrize("showing", [["check"], ["land", "--no-cache"]])
def test_both_holds_are_shown_at_once_and_approving_runs_nothing_again(counted, tmp_path, showing, approving):
    counted.branch("both", {"ci.yml": "x", "price": "4\n", "tests/price.sh": "grep -qx 4 price\n"})
    held = counted.loop(*showing, "both").result
    assert [hold["code"] for hold in held["holds"]] == ["protected-path", "tests-changed"]
    assert [check["status"] for check in held["checks"]] == ["passed"]
    before = runs(tmp_path / "runs")
    assert counted.loop(*approving).verdict == LANDED
    assert runs(tmp_path / "runs") == before
    approvals = counted.receipts()[0]["approvals"]
    assert [(each["code"], each["via"]) for each in approvals] == [
        ("protected-path", "neither"),
        ("tests-changed", "neither"),
    ]


def test_approve_covers_only_what_was_shown(counted):
    task = counted.task("sly", {"ci.yml": "x"})
    assert counted.loop("approve", "sly").json["next"] == ["git loop check sly"]
    assert counted.land("sly").verdict == HELD
    task.commit({"price": "4\n", "tests/price.sh": "true\n", "bad.txt": "BROKEN"})
    assert counted.loop("approve", "sly").code == "not-applicable"
    assert counted.land("sly").verdict == HELD  # its check fails, so the tests guard has not spoken
    assert counted.loop("approve", "sly").verdict == FAILED
    task.commit({"bad.txt": None})
    assert counted.land("sly").verdict == ("held", "tests-changed", 1)


def test_approve_keeps_the_options_of_the_landing_and_records_a_terminal(counted):
    task = counted.task("ci", {"ci.yml": "x"})
    counted.land("ci", "--keep")
    ours, theirs = pty.openpty()
    subprocess.run([GITLOOP, "approve", "ci"], cwd=counted.path, env=counted.env, stdin=theirs, check=True)
    os.close(ours)
    os.close(theirs)
    assert task.has("ci.yml")
    assert counted.receipts()[0]["approvals"][0]["via"] == "terminal"
    assert "at a terminal" in counted.text("show", "main").out


def test_approve_without_a_name_needs_exactly_one_hold(counted):
    assert counted.loop("approve").status == 2
    for name in ("a", "b"):
        counted.branch(name, {"ci.yml": name})
    counted.land("a", "b")
    assert "a, b" in counted.loop("approve").json["error"]["message"]
    assert counted.loop("approve", "nobody").code == "unknown-branch"


def test_a_held_change_in_a_batch_is_checked_and_adds_nothing(counted):
    for name, files in {"a": {"a.txt": "a"}, "ci": {"ci.yml": "x", "bad.txt": "BROKEN"}, "b": {"b.txt": "b"}}.items():
        counted.branch(name, files)
    results = counted.land("a", "ci", "b").data["results"]
    assert [each["outcome"] for each in results] == ["landed", "held", "landed"]
    assert results[1]["checks"][0]["status"] == "failed"


def test_a_pass_that_a_protected_file_bought_does_not_count_without_it(repo):
    config = 'protect = ["off"]\n' + UNIT.replace("./check.sh", "test -e o* || ./check.sh") + 'inputs = ["*.txt"]\n'
    repo.configure(config, {"check.sh": CHECK})
    task = repo.task("sly", {"off": "", "bad.txt": "BROKEN"})
    assert repo.land("sly").result["checks"][0]["status"] == "passed"
    task.commit({"off": None})
    assert repo.land("sly").verdict == FAILED
