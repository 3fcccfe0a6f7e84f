"""Guards, approvals and the words of a refusal, each without a landing."""

import json
import signal

import msgspec
import pytest
from harness import CHECK, CONFIG, LANDED, SMOKE, UNIT, finish, pause, wait_for
from ledgers import opened

from gitloop import upgrades
from gitloop.checks.result import CheckResult, CheckRun
from gitloop.errors import Blocked, LoopError
from gitloop.gate import holds, wording
from gitloop.gate import refusals as why
from gitloop.gate.hold import Hold, one_for_each_code
from gitloop.receipts.record import Review

FAILED = CheckRun(
    CheckResult(name="unit", stage="land", status="failed", attempts=1, exit_code=1, reason="exit 1"),
    is_plain_exit=True,
)
BASE = "a" * 40


def held(code):
    hold = Hold(code, f"because of {code}", [], [])
    return why.Unapproved(hold, hold.record(["b" * 40, "c" * 40]), BASE)


@pytest.mark.parametrize(
    ("refusal", "verdict", "words"),
    [
        (why.CheckFailed(FAILED, "main + a"), ("rejected", "check-failed", 1), 'check "unit" failed on main + a'),
        (why.CheckError(FAILED), ("deferred", "check-error", 3), "could not run: exit 1"),
        (why.TargetRed(FAILED, "main", BASE), ("deferred", "target-red", 3), "failed on main by itself, so"),
        (why.SetupBroken(FAILED, "main", BASE), ("deferred", "check-error", 3), "and on main by itself too"),
        (why.AcceptanceFailed(FAILED, "make it", []), ("rejected", "check-failed", 1), "(exit 1): make it"),
        (why.Conflicts("main", ["a.txt"]), ("rejected", "conflict", 1), "it conflicts with main in a.txt"),
        (why.Conflicts("main", ["a.txt"], BASE), ("rejected", "conflict", 1), "its work that aaaaaaa reverted"),
        (why.Held([held("one"), held("two")]), ("held", "one", 1), "because of one; also, because of two"),
        (why.Unchanged("nothing"), ("unchanged", None, 0), "nothing"),
        (why.CannotRevert("no", [], ["a.txt"]), ("rollback-failed", "conflict", 3), "no"),
        (why.CannotRevert("no", [], run=FAILED), ("rollback-failed", "check-failed", 3), "no"),
        (why.refusal_of(Blocked("git-failed", "it broke")), ("deferred", "git-failed", 3), "it broke"),
        (why.refusal_of(OSError("disk")), ("deferred", "check-error", 3), "disk"),
        (
            why.NotPassedByReview(
                Review("ann", "unreadable", BASE, [], [], None), "review-error", "it said nothing", ""
            ),
            ("deferred", "review-error", 3),
            "ann gave no verdict: it said nothing",
        ),
    ],
)
def test_each_refusal_has_its_outcome_and_its_words(refusal, verdict, words):
    result = wording.result_of(refusal)
    assert (result.outcome, result.code, result.outcome.exit_status) == verdict
    assert words in result.message


def test_a_result_cannot_be_changed():
    with pytest.raises(AttributeError):
        wording.result_of(why.Unchanged("nothing")).message = "something"


ONE, TWO = {"code": "one"}, {"code": "two"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"hold": ONE}, {"holds": [ONE], "asks_to_land": True}),
        ({"hold": ONE, "holds": [ONE, TWO]}, {"holds": [ONE, TWO], "asks_to_land": True}),
        ({"hold": None, "holds": [ONE]}, {"holds": [ONE], "asks_to_land": False}),
        ({"holds": [ONE], "asks_to_land": True}, {"holds": [ONE], "asks_to_land": True}),
    ],
)
def test_the_verdicts_of_earlier_releases_keep_their_holds(old, new):
    kind = {"kind": "verdict"}
    assert json.loads(upgrades.upgraded(json.dumps(kind | old).encode())) == kind | new


def test_a_runs_task_that_an_earlier_release_held_keeps_its_hold():
    event = json.dumps({"kind": "finished", "outcome": {"kind": "ask", "hold": ONE}}).encode()
    assert json.loads(upgrades.upgraded(event))["outcome"] == {"kind": "ask", "holds": [ONE]}


def test_an_approval_outlasts_a_refusal_that_comes_before_the_checks(repo):
    task = repo.task("a", {CONFIG: "version = 1\n"})
    assert repo.land("a", "--approve").result["code"] == "bad-config"
    assert repo.land("a").result["code"] == "bad-config"
    task.commit({CONFIG: f"{UNIT}timeout = 99\n"})
    assert repo.land("a").result["code"] == "protected-path"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_cancelled_landing_leaves_no_approval(repo, tmp_path, stop):
    repo.configure(f'{UNIT}[checks.wait]\nrun = "{pause(tmp_path)}"\n')
    repo.branch("a", {"check.sh": f"{CHECK}true\n"})
    landing = repo.spawn("land", "a", "--approve")
    wait_for((tmp_path / "begun").exists)
    landing.send_signal(stop)
    finish(landing)
    (tmp_path / "go").touch()
    assert repo.land("a").result["code"] == "protected-path"


def test_a_landing_that_only_made_way_for_a_rollback_keeps_its_approval(repo):
    repo.configure(UNIT + SMOKE)
    repo.task("a", {"late.txt": "LATE"})
    repo.task("b", {"check.sh": f"{CHECK}true\n"}, "--from", "a")
    first, second = repo.land("a", "b", "--approve").data["results"]
    assert (first["outcome"], second["outcome"]) == ("rolled-back", LANDED[0])


def test_holds_of_one_code_become_one():
    found = [Hold("one", "x", [], []), Hold("two", "y", [], []), Hold("one", "z", [], [], ("t",))]
    assert [(each.reason, each.lost_tests) for each in one_for_each_code(found)] == [("x; z", ("t",)), ("y", ())]


def test_a_runs_plan_that_an_earlier_release_stored_redacted_opens_whole(tmp_path):
    class Started(msgspec.Struct):
        id: str
        plan: dict

    (tmp_path / "plan-a.json").write_text('{"run": "echo secret"}')
    stored = {"run": "echo [redacted]"}
    assert upgrades.with_whole_plan(Started("a", stored), tmp_path).plan == {"run": "echo secret"}
    assert upgrades.with_whole_plan(Started("b", stored), tmp_path).plan == stored


def test_a_hold_that_is_gone_cannot_be_answered(repo):
    with pytest.raises(LoopError, match="no longer waiting"):
        holds.answer(opened(repo), "cart", None, approved="terminal")
