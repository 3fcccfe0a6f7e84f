import os
import signal
import subprocess

from harness import FAILED, LANDED, finish, pause, runs, wait_for


def test_twelve_processes_start_commit_and_land_at_once(repo):
    repo.loop("init")
    script = 'cd "$(git loop start $0)" && echo $0 > $0.txt && git add . && git commit -qm $0 && cd "$1" && git land $0'
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    workers = [
        subprocess.Popen(["sh", "-c", script, f"w{n}", repo.path], cwd=repo.path, env=repo.env, **output)
        for n in range(12)
    ]
    while any(worker.poll() is None for worker in workers):
        assert repo.loop("status").status == 0
    assert [finish(worker).status for worker in workers] == [0] * 12
    assert sorted(receipt["commit"] for receipt in repo.receipts()) == sorted(
        repo.git("rev-list", "--merges", "main").split()
    )
    assert len(repo.receipts()) == 12
    assert all(repo.has(f"w{n}.txt") for n in range(12))
    assert repo.git("status", "--porcelain") == ""
    assert repo.refs() == []


def test_polling_status_never_breaks_a_commit(repo):
    task = repo.start("busy")
    script = (
        "while [ ! -e ../stop ]; do touch app.txt; echo x >> n.txt; git add n.txt && git commit -qm x || exit 1; done"
    )
    worker = subprocess.Popen(["sh", "-c", script], cwd=task.path, env=task.env)
    try:
        aheads = [repo.tasks()["busy"]["ahead"] for _ in range(12)]
    finally:
        task.write({"../stop": ""})
    assert worker.wait() == 0
    assert aheads[-1] > aheads[0]


def queued(repo, count):
    wait_for(lambda: len(repo.refs("refs/gitloop/queue")) == count)


def test_the_holder_lands_for_waiters_with_its_environment_only(repo, tmp_path):
    run = f"echo $WHO >> {tmp_path}/who; {pause(tmp_path)}; test ! -e needs-db || test $DB = yes"
    repo.configure(f'[checks.unit]\nrun = "{run}"\nenv = ["DB"]\nretries = 0\n')
    landers = []
    for name, database in (("first", "no"), ("b", "no"), ("c", "no"), ("needs-db", "yes")):
        repo.branch(name, {name: "x"})
        landers.append(repo.spawn("land", name, WHO=name, DB=database))
        queued(repo, len(landers))
        wait_for((tmp_path / "begun").exists)
    # The one with another environment is held back, so that the order of the others is certain.
    assert (
        landers[3].stderr.readline().startswith("waiting for the queue, held by")
    )  # so it holds no lock that others need
    landers[3].send_signal(signal.SIGSTOP)
    (tmp_path / "go").touch()
    verdicts = [finish(lander).verdict for lander in landers[:3]]
    landers[3].send_signal(signal.SIGCONT)
    assert [*verdicts, finish(landers[3]).verdict] == [LANDED] * 4
    assert repo.read("../who").split() in (["first", either, "needs-db"] for either in "bc")


def test_a_waiter_takes_over_from_a_killed_holder(repo, tmp_path):
    repo.configure(f'[checks.unit]\nrun = "test ! -e stuck || {{ {pause(tmp_path)}; }}"\n')
    repo.branch("stuck", {"stuck": "x"})
    repo.branch("waiting", {"waiting": "x"})
    holder = repo.spawn("land", "stuck")
    wait_for((tmp_path / "begun").exists)
    waiter = repo.spawn("land", "waiting")
    queued(repo, 2)
    assert repo.loop("status").data["queue"] == ["stuck", "waiting"]
    holder.kill()
    finish(holder)
    assert finish(waiter).verdict == LANDED
    assert not repo.has("stuck")
    assert repo.loop("status").data["queue"] == []
    assert runs(tmp_path / "begun") == 1


def test_ctrl_c_during_the_checks_lands_nothing_more(repo, tmp_path):
    repo.configure(f'[checks.unit]\nrun = "test ! -e slow || {{ {pause(tmp_path)}; false; }}"\n[queue]\nbatch = 1\n')
    repo.task("quick", {"quick": "x"})
    task = repo.task("slow", {"slow": "x"})
    lander = repo.spawn("land", "quick", "slow")
    wait_for((tmp_path / "begun").exists)
    os.killpg(lander.pid, signal.SIGINT)
    ran = finish(lander)
    assert (ran.status, ran.code, ran.result["name"]) == (130, "interrupted", "quick")
    assert "Traceback" not in ran.err
    assert task.has("slow")
    assert not repo.has("slow")
    assert repo.refs("refs/gitloop/queue") == []
    (tmp_path / "go").touch()
    assert repo.land("slow").verdict == FAILED
