"""Landings that nobody waits for, and a holder of the queue that is stopped."""

import signal
import time

import pytest
from harness import LANDED, finish, pause, wait_for


@pytest.fixture
def slow(repo):
    """Its check waits for the file ../go."""
    repo.configure(f'[checks.unit]\nrun = "{pause(repo.path.parent)}; ./check.sh"\nretries = 0\n')
    return repo


def landings(repo):
    return {each["name"]: (each["outcome"], each["code"]) for each in repo.loop("status").data["landings"]}


def test_a_detached_landing_has_its_verdict_in_status(slow):
    good = slow.task("good", {"good.txt": "x"})
    bad = slow.task("bad", {"bad.txt": "BROKEN"})
    slow.start("dirty").write({"wip.txt": "x"})
    results = finish(slow.spawn("land", "--all", "--detach")).data["results"]
    assert [each["outcome"] for each in results] == ["queued", "queued", "rejected"]
    assert slow.loop("status").data["queue"] == ["good", "bad"]
    slow.write({"../go": ""})
    wait_for(lambda: len(landings(slow)) == 2)
    assert landings(slow) == {"good": ("landed", None), "bad": ("rejected", "check-failed")}
    assert not good.path.exists()
    assert "bad.txt:1:BROKEN" in slow.text("status").out
    bad.commit({"bad.txt": "mended"})
    assert list(landings(slow)) == ["good"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_landing_whose_caller_died_shows(slow, number):
    slow.task("cart", {"cart.txt": "x"})
    caller = slow.spawn("land", "cart")
    wait_for(lambda: slow.has("../begun"))
    caller.send_signal(number)
    finish(caller)
    assert landings(slow) == {"cart": ("deferred", "interrupted")}
    assert "git loop land cart --detach" in slow.loop("status").json["next"]
    slow.write({"../go": ""})
    assert slow.land("cart").verdict == LANDED
    assert landings(slow) == {}


def test_a_caller_that_was_leaving_by_itself_does_not_show(slow):
    slow.task("cart", {"cart.txt": "x"})
    caller = slow.spawn("land", "cart")
    wait_for(lambda: slow.has("../begun"))
    caller.kill()
    finish(caller)
    (lock,) = (slow.path / ".git/gitloop/queue").glob("*.lock")
    lock.unlink()  # as when it has deleted its lock but not yet its tickets
    assert landings(slow) == {}
    assert slow.loop("status").data["queue"] == []


def test_gc_deletes_the_lock_of_a_caller_that_died_before_it_queued(slow):
    slow.task("cart", {"cart.txt": "x"})
    caller = slow.spawn("land", "cart")
    wait_for(lambda: slow.has("../begun"))
    folder = slow.path / ".git/gitloop/queue"
    (living,) = folder.glob("*.lock")
    (folder / "dead.lock").write_bytes(living.read_bytes())
    slow.loop("gc")
    assert list(folder.glob("*.lock")) == [living]
    slow.write({"../go": ""})
    assert finish(caller).verdict == LANDED


def test_a_stopped_holder_is_named_and_its_check_does_not_time_out(repo):
    repo.configure(f'[checks.unit]\nrun = "{pause(repo.path.parent)}; seq 100000"\nretries = 0\ntimeout = "4s"\n')
    for name in ("first", "second"):
        repo.branch(name, {name: "x"})
    holder = repo.spawn("land", "first")
    wait_for(lambda: repo.has("../begun"))
    holder.send_signal(signal.SIGSTOP)
    stopped_at = time.monotonic()
    waiter = repo.spawn("land", "second")
    assert f"held by `git loop land first` (pid {holder.pid}), which is stopped" in waiter.stderr.readline()
    shown = repo.loop("status").data["queue_holder"]
    assert shown == {"pid": holder.pid, "command": "git loop land first", "stopped": True}
    assert f"kill -CONT {holder.pid}" in repo.loop("doctor").json["next"]
    repo.write({"../go": ""})
    wait_for(lambda: time.monotonic() > stopped_at + 4.5)
    holder.send_signal(signal.SIGCONT)
    assert finish(holder).verdict == finish(waiter).verdict == LANDED
    assert repo.loop("status").data["queue_holder"] is None


def test_an_interrupted_landing_follows_its_branch_to_a_new_name(slow):
    slow.branch("cart", {"cart.txt": "x"})
    caller = slow.spawn("land", "cart", "--no-cache")
    wait_for(lambda: slow.has("../begun"))
    caller.terminate()
    finish(caller)
    slow.git("branch", "-m", "cart", "basket")
    assert "git loop land basket --no-cache --detach" in slow.loop("status").json["next"]


def test_a_change_to_push_shares_no_batch_with_one_that_stays_here(slow, clone):
    callers = []
    for name, options in (("a", []), ("b", []), ("c", ["--push"])):
        slow.branch(name, {name: "x"})
        callers.append(slow.spawn("land", name, *options))
        wait_for(lambda: slow.has("../begun") and len(slow.refs("refs/gitloop/queue")) == len(callers))
    slow.write({"../go": ""})
    assert [finish(each).verdict for each in callers] == [LANDED] * 3
    assert {each["name"]: each["pushed"] for each in slow.receipts()} == {"a": False, "b": False, "c": True}
