import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
from harness import UNIT, finish, is_running, wait_for
from plans import brief, current, entry, hold, holding, plan, ran, release, states, task, until, watch

pytestmark = pytest.mark.slow

EDIT = "echo '# tidy' >> check.sh"


def test_a_held_change_waits_while_the_rest_goes_on(repo):
    runner = repo.spawn("run", plan(repo, task("a", EDIT), task("b")), "-j", "1")
    shown = until(repo, a="waiting", b="done")
    assert entry(shown, "a")["files"] == ["check.sh"]
    assert "+# tidy" in repo.sh(entry(shown, "a")["next"][0]).out
    with ThreadPoolExecutor() as pool:
        approvals = [pool.submit(repo.loop, "approve", "a", GIT_AUTHOR_NAME="Approver") for _ in range(2)]
    assert sorted(each.result().status for each in approvals) == [0, 1]
    assert finish(runner).status == 0
    assert ran(repo) == ["a", "b"]
    assert [approval["by"] for each in repo.receipts() for approval in each["approvals"]] == [
        "Approver <test@example.com>"
    ]


def test_always_asks_and_a_rejections_note_reaches_the_next_brief(repo):
    tip, runner = repo.rev(), repo.spawn("run", plan(repo, task("a"), approval="always", repairs=0))
    until(repo, a="waiting")
    assert repo.loop("reject", "--note", "Use `metric` units").status == 0
    wait_for(lambda: len(ran(repo)) == 2)
    until(repo, a="waiting")
    assert "Use `metric` units" in brief(repo, "a", 2)
    assert repo.rev() == tip
    repo.loop("approve")
    assert finish(runner).status == 0
    assert repo.read("a.txt") == "1\n2\n"
    (approval,) = repo.receipts()[0]["approvals"]
    assert (approval["code"], approval["by"], approval["via"]) == ("approval", "Test <test@example.com>", "neither")


def test_an_approval_does_not_cover_a_later_commit(repo):
    runner = repo.spawn("run", plan(repo, task("a", EDIT)))
    name = entry(until(repo, a="waiting"), "a")["name"]
    repo.at(f"../shop.loop/{name}").commit({"check.sh": "#!/bin/sh\n"})
    assert repo.loop("approve").status == 0
    until(repo, a="waiting")
    assert repo.receipts() == []
    assert repo.loop("halt").status == 0
    assert finish(runner).status == 1


def test_a_policy_change_voids_an_approval(repo):
    runner = repo.spawn("run", plan(repo, task("a"), approval="always", repairs=0))
    until(repo, a="waiting")
    repo.loop("pause")
    repo.loop("approve")
    repo.configure(UNIT + '[checks.more]\nrun = "true"\n')
    assert any("policy on the target changed" in line for line in iter(runner.stderr.readline, ""))
    repo.loop("resume")
    until(repo, a="waiting")
    assert repo.receipts() == []
    repo.configure(UNIT + '[checks.more]\nrun = "test ! -e a.txt"\n')
    assert entry(finish(runner).data, "a")["code"] == "check-failed"


def test_pause_starts_nothing_and_stops_the_clock(repo):
    runner = repo.spawn("run", plan(repo, task("a", hold()), task("b", needs=["a"])))
    holding(repo, "a")
    assert [repo.loop("pause").status for _ in range(2)] == [0, 1]
    time.sleep(2)
    release(repo)
    paused = until(repo, a="done")
    time.sleep(0.5)  # in which the supervisor looks twice for something to start
    assert (paused["state"], states(current(repo))["b"]) == ("paused", "pending")
    assert repo.loop("resume").status == 0
    ended = finish(runner).data
    assert ended["active_seconds"] < sum(each["seconds"] for each in ended["tasks"]) - 1
    assert ran(repo) == ["a", "b"]


@pytest.mark.parametrize("how", ["halt", "ctrl-c"])
def test_halt_keeps_the_work_for_resume(repo, how):
    runner = repo.spawn("run", plan(repo, task("a", f"echo half >> half.txt; {hold()}")))
    worker = holding(repo, "a")
    if how == "halt":
        repo.loop("pause")  # which the resume ends too
        assert repo.loop("halt").data["state"] == "halted"
        assert not is_running(worker)
    else:
        os.killpg(runner.pid, signal.SIGINT)
    ended = finish(runner)
    assert (ended.status, states(ended.data)) == (1 if how == "halt" else 130, {"a": "cancelled"})
    assert not is_running(worker)
    release(repo)
    assert repo.loop("resume").status == 0
    assert repo.read("half.txt") == "half\nhalf\n"
    assert [each["outcome"] for each in repo.receipts("judgement")] == ["cancelled"]


def test_block_skip_and_rework(repo):
    tasks = [task("a", hold()), task("b", needs=["a"]), task("c", hold("never")), task("d", needs=["c"])]
    runner = repo.spawn("run", plan(repo, *tasks))
    workers = holding(repo, "a"), holding(repo, "c")
    assert [repo.loop(*args).status for args in (["block", "a"], ["block", "a"], ["block", "z"], ["skip", "c"])] == [
        0,
        1,
        2,
        0,
    ]
    ended = finish(runner)
    assert states(ended.data) == {"a": "blocked", "b": "pending", "c": "skipped", "d": "skipped"}
    assert ended.status == 1
    assert not any(map(is_running, workers))
    release(repo)
    repo.sh(entry(ended.data, "a")["next"][0])
    ended = repo.loop("resume")
    assert states(ended.data) == {"a": "done", "b": "done", "c": "skipped", "d": "skipped"}
    assert ended.status == 0


def test_rework_reopens_a_landed_task_and_its_dependents(repo):
    idempotent = {"id": "same", "run": "touch same", "needs": ["a"]}
    repo.loop("run", plan(repo, task("a"), idempotent), "-j", 1)
    assert states(repo.loop("rework", "a", "--note", "Again, please").data) == {"a": "pending", "same": "pending"}
    assert repo.loop("resume").status == 0
    assert "Again, please" in brief(repo, "a", 2)
    assert repo.read("a.txt") == "1\n2\n"


def test_replan_keeps_what_landed_and_restarts_what_changed(repo):
    runner = repo.spawn("run", plan(repo, task("a"), task("b", hold(), needs=["a"]), task("gone", needs=["b"])))
    worker = holding(repo, "b")
    assert repo.loop("replan", plan(repo, task("b", needs=["b"]), name="bad.json")).status == 2
    assert repo.loop("replan", plan(repo, task("b", needs=["a"]), task("new", needs=["b"]), name="2.json")).status == 0
    ended = finish(runner)
    assert states(ended.data) == dict.fromkeys(["a", "b", "new"], "done")
    assert ended.data["revision"] == 2
    assert ran(repo) == ["a", "b", "b", "new"]
    assert not is_running(worker)


def test_a_manual_task_is_handed_out_and_completed_by_land(repo):
    manual = {
        "id": "m",
        "worker": "manual",
        "needs": ["a"],
        "prompt": "By hand",
        "writes": ["m"],
        "checks": ["test -s m"],
    }
    runner = repo.spawn("run", plan(repo, task("a", hold()), manual, task("z", needs=["m"])), "-j", "1")
    holding(repo, "a")
    assert repo.loop("next").code == "nothing-ready"
    release(repo)
    until(repo, m="waiting")
    handed = repo.loop("next").data
    assert "By hand" in handed["brief"]
    assert "a.txt" in handed["brief"]
    assert repo.loop("next").code == "nothing-ready"
    worktree = repo.at(handed["path"])
    for change, code in (({"m": "", "x": ""}, "outside-writes"), ({"x": None}, "check-failed"), ({"m": "x"}, None)):
        worktree.commit(change)
        assert worktree.land().result["code"] == code
    assert finish(runner).status == 0
    assert "### m" in brief(repo, "z")


def kill_supervisor(runner, with_everything=False):
    """`with_everything` kills gitloop's other processes too, which leaves the workers running."""
    own = []
    for process in psutil.Process(runner.pid).children(recursive=True) if with_everything else ():
        with suppress(psutil.NoSuchProcess):
            if "python" in process.exe():
                process.suspend()
                own.append(process)
    for process in (runner, *own):
        process.kill()
    finish(runner)


@pytest.mark.parametrize("with_everything", [False, True])
def test_resume_after_kill_redoes_nothing_and_never_overlaps_the_old_worker(repo, with_everything):
    alone = 'if [ -s "$HOME/b.pid" ]; then case $(ps -o stat= -p $(cat "$HOME/b.pid")) in [RSD]*) exit 1;; esac; else'
    runner = repo.spawn("run", plan(repo, task("a"), task("b", f"{alone} {hold()}; fi", needs=["a"])))
    worker = holding(repo, "b")
    watch(repo, lambda run: entry(run, "b")["memory"])
    assert repo.loop("resume").code == "run-owned"
    turns = [each.pid for each in psutil.Process(runner.pid).children()]
    kill_supervisor(runner, with_everything)
    if with_everything:
        assert is_running(worker)
    else:
        wait_for(lambda: not any(map(is_running, [worker, *turns])))
        shutil.rmtree(repo.path / ".git/gitloop/runs")
    assert current(repo)["state"] == "stopped"
    ended = repo.loop("resume")
    assert ended.status == 0
    assert ended.data["generation"] == 2
    assert ran(repo) == ["a", "b", "b"]
    assert len(repo.receipts()) == 2


@pytest.mark.parametrize(
    ("stage", "flaw", "attempts"), [("land", "", 1), ("post-merge", "", 1), ("post-merge", "touch bad", 2)]
)
def test_a_kill_during_the_landing_lands_the_work_once(repo, stage, flaw, attempts):
    wait = "touch $HOME/checking; until [ -e $HOME/go ]; do sleep 0.02; done; test ! -e bad"
    repo.configure(UNIT + f'[checks.slow]\nrun = "{wait}"\nstage = "{stage}"\n')
    runner = repo.spawn("run", plan(repo, task("a", f"rm -f bad; test $GITLOOP_ATTEMPT != 1 || {flaw or 'true'}")))
    wait_for(lambda: repo.has("../home/checking"))
    kill_supervisor(runner)
    wait_for(lambda: not repo.refs("refs/gitloop/queue"))
    release(repo)
    assert repo.loop("resume").status == 0
    assert len(ran(repo)) == len(repo.receipts()) == attempts
    assert repo.tasks() == {}
    assert repo.has("a.txt")
    assert not repo.has("bad")


def test_a_turn_that_is_killed_is_taken_again(repo):
    runner = repo.spawn("run", plan(repo, task("a", f"test $GITLOOP_ATTEMPT = 2 || {{ {hold()}; }}"), repairs=0))
    worker = holding(repo, "a")
    psutil.Process(runner.pid).children()[0].kill()
    assert finish(runner).status == 0
    assert not is_running(worker)


def test_a_detached_run_restarts_its_supervisor_but_not_for_ever(repo):
    def kill_when_at_work(generation):
        wait_for(lambda: len(ran(repo)) == generation)
        os.kill(watch(repo, lambda run: run["generation"] == generation)["pid"], signal.SIGKILL)

    started = repo.loop("run", plan(repo, task("a", hold())), "--detach")
    assert (started.status, started.data["state"]) == (0, "running")
    for generation in (1, 2, 3):
        kill_when_at_work(generation)
    watch(repo, lambda run: run["code"] == "crash-loop")
    assert repo.loop("resume", "--detach").data["state"] == "running"
    kill_when_at_work(4)
    release(repo)
    watch(repo, lambda run: not run["tasks"])
    assert len(repo.receipts()) == 1


@pytest.mark.parametrize("asks", [["protected-path"], ["protected-path", "tests-changed"]])
def test_an_approval_covers_only_the_holds_that_were_shown(repo, asks):
    suite = 'protect = ["ci"]\n[checks.unit]\nrun = "test ! -e ~/down && sh t/*"\ntests = ["t/"]\nretries = 0\n'
    repo.configure(suite, {"t/one": "test ! -e a.txt"})
    down = repo.path.parent / "home/down"
    if "tests-changed" in asks:  # while the check fails, the tests guard has nothing to show
        down.touch()
    runner = repo.spawn("run", plan(repo, task("a", "touch ci; echo true > t/one")))
    for code in asks:
        assert entry(until(repo, a="waiting"), "a")["code"] == code
        down.unlink(missing_ok=True)
        assert repo.loop("approve").status == 0
    assert finish(runner).status == 0
    assert len(repo.receipts()[0]["approvals"]) == 2


def test_a_task_that_is_rolled_back_holds_its_dependents_up(repo):
    runner = repo.spawn("run", plan(repo, task("a"), task("slow", hold()), task("b", needs=["a", "slow"])))
    repo.loop("rollback", entry(until(repo, a="done"), "a")["commit"])
    release(repo)
    assert states(finish(runner).data) == {"a": "blocked", "slow": "done", "b": "pending"}
    repo.loop("rework", "a")
    assert repo.loop("resume").status == 0
    assert repo.read("a.txt") == "1\n2\n"
    assert repo.has("b.txt")


def during_post_merge(repo, *tasks):
    wait = "touch $HOME/checking; until [ -e $HOME/go ]; do sleep 0.02; done; test ! -e bad"
    repo.configure(UNIT + f'[checks.slow]\nrun = "{wait}"\nstage = "post-merge"\n')
    runner = repo.spawn("run", plan(repo, *tasks))
    wait_for(lambda: repo.has("../home/checking"))
    return runner


def test_rework_during_a_landing_is_not_dropped(repo):
    runner = during_post_merge(repo, task("a"))
    assert repo.loop("rework", "a", "--note", "Once more").status == 0
    release(repo)
    assert finish(runner).status == 0
    assert "Once more" in brief(repo, "a", 2)
    assert repo.read("a.txt") == "1\n2\n"


def test_post_merge_checks_run_even_if_the_task_is_taken_from_the_plan(repo):
    runner = during_post_merge(repo, task("a", "touch bad"), task("other", hold("later")))
    assert "Too late" in repo.text("skip", "a").err
    assert repo.loop("replan", plan(repo, task("other", hold("later")), name="2.json")).status == 0
    release(repo)
    wait_for(lambda: not repo.has("bad"))
    release(repo, "later")
    assert finish(runner).status == 0


def test_a_manual_task_whose_need_was_reworked_is_handed_out_again_up_to_date(repo):
    runner = repo.spawn("run", plan(repo, task("a"), {"id": "m", "worker": "manual", "needs": ["a"]}))
    until(repo, m="waiting")
    worktree = repo.at(repo.loop("next").data["path"])
    worktree.commit({"m.txt": "x"})
    repo.loop("rework", "a")
    until(repo, a="done", m="waiting")
    assert repo.loop("next").status == 0
    assert worktree.read("a.txt") == "1\n2\n"
    repo.git("merge", "--no-edit", worktree.git("branch", "--show-current"))
    assert worktree.land().status == 0
    assert finish(runner).status == 0


def test_replan_cannot_need_what_never_landed(repo):
    repo.loop("run", plan(repo, task("a", land=False)))
    assert "never lands" in repo.text("replan", plan(repo, task("b", needs=["a"]))).err


def test_a_manual_task_that_is_dropped_is_offered_again(repo):
    runner = repo.spawn("run", plan(repo, {"id": "m", "worker": "manual"}))
    until(repo, m="waiting")
    handed = repo.loop("next").data
    repo.at(handed["path"]).commit({"m.txt": "x"})
    repo.loop("drop", handed["name"])
    assert repo.at(repo.loop("next").data["path"]).land().status == 0
    assert finish(runner).status == 0
    assert repo.has("m.txt")
