"""Controls and `gc`, on runs whose events the test writes itself."""

import pytest
from harness import UNIT
from ledgers import opened
from plans import plan, states

from gitloop.errors import Blocked
from gitloop.git import chain
from gitloop.process.identity import Identity
from gitloop.runs import controls
from gitloop.runs.plan.schema import Plan, PlanTask
from gitloop.runs.state import eventlog
from gitloop.runs.state import events as e

MANUAL = PlanTask(id="m", worker="manual")


def started(repo, name, *tasks):
    plan = Plan(task=list(tasks))
    event = e.Started(run=name, plan=plan, target="main", base=repo.rev(), policy="p", jobs=4)
    log = eventlog.EventLog.create(opened(repo), event)
    log.append(e.Supervised(generation=1, process=Identity.own(), jobs=4))
    return log


def stop(log):
    log.append(e.Released(generation=1, active_ms=0, complete=False))


def waiting(repo, name, *ids):
    log = started(repo, name, *(PlanTask(id=each, run="true") for each in ids))
    for each in ids:
        turn = e.Dispatched(task=each, generation=1)
        log.append(turn)
        log.append(e.Finished(task=each, turn=turn.id, outcome=e.TurnEnd(kind="ask", code="held", policy="p")))
    return log


def message(ran):
    return ran.json["error"]["message"]


def test_a_control_never_guesses_among_several_runs_or_tasks(repo):
    waiting(repo, "r1", "a", "b")
    waiting(repo, "r2", "a")
    assert "Several runs are going: r1, r2" in message(repo.loop("reject", "a"))
    assert "Several tasks are waiting: a, b" in message(repo.loop("reject", "--run", "r1"))
    assert states(repo.loop("reject", "r1-a").data) == {"a": "pending", "b": "waiting"}
    assert "a is not waiting for approval; it is pending" in message(repo.loop("reject", "r1-a"))
    assert 'Run r1 has no task "r1-z"' in message(repo.loop("approve", "r1-z"))


def test_a_paused_run_hands_out_nothing(repo):
    started(repo, "r1", MANUAL).append(e.Paused())
    ran = repo.loop("next")
    assert (message(ran), ran.json["next"], repo.tasks()) == ("Run r1: the run is paused.", ["git loop resume r1"], {})


def test_gc_leaves_a_run_whose_manual_task_a_person_has(repo):
    stop(started(repo, "r1", MANUAL))
    work = repo.at(repo.loop("next").data["path"])
    assert repo.loop("gc", "--purge").data["runs"] == []
    assert work.has("app.txt")


def test_gc_keeps_a_run_whose_task_cannot_be_saved(repo):
    ran = repo.loop("run", plan(repo, {"id": "a", "run": "echo mine > notes.log; false"}))
    repo.write({"../shop.loop/_saved": "a file is in the way"})
    assert repo.loop("gc", "--purge").data["runs"] == []
    repo.write({"../shop.loop/_saved": None})
    assert repo.at(repo.loop("restore", f"{ran.data['run']}-a").data["path"]).read("notes.log") == "mine\n"


def test_a_resume_under_a_broken_config_says_so_and_starts_nothing(repo):
    log = started(repo, "r1", PlanTask(id="a", run="true"))
    stop(log)
    repo.configure(UNIT + "nonsense")
    assert (repo.loop("resume").code, log.refresh().generation) == ("bad-config", 1)


def test_a_damaged_run_hides_no_other(repo):
    damaged = started(repo, "r1", MANUAL)
    started(repo, "r2", MANUAL)
    chain.append(damaged.repo, damaged.ref, damaged.tip, b"{")
    ran = repo.loop("status")
    assert [each["run"] for each in ran.data["runs"]] == ["r2"]
    assert damaged.ref in ran.json["warnings"][0]


def test_a_run_whose_target_is_gone_is_still_shown(repo):
    started(repo, "r1", MANUAL)
    repo.sh("git switch -qc other && git branch -D main")
    assert [each["run"] for each in repo.loop("status", "--target", "other").data["runs"]] == ["r1"]


def test_a_run_whose_ref_is_deleted_says_so(repo):
    log = started(repo, "r1", MANUAL)
    repo.git("update-ref", "-d", log.ref)
    with pytest.raises(Blocked, match="refs/gitloop/runs/r1 has been deleted"):
        log.refresh()


def test_a_halt_that_the_supervisor_ignores_is_recorded_all_the_same(repo, monkeypatch):
    monkeypatch.setattr(controls, "_HALT_TIMEOUT", 0)
    log = started(repo, "r1", MANUAL)
    with pytest.raises(Blocked, match="has not stopped"):
        controls.halt(log)
    assert log.state.stopped == ("halted", "the run was halted")
