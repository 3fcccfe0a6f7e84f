"""What a colleague has force-pushed out of the remote stays out, and nobody's own work is lost."""

import pytest
from harness import LANDED, UNIT, finish, pause, wait_for

pytestmark = pytest.mark.slow

REWIND = "git reset -q --hard HEAD~"
AMEND = "echo harmless > leak && git commit -qa --amend --no-edit"
REPLACE = f"{REWIND} && echo x > other && git add . && git commit -qm Other"


def has_leak(origin):
    return "SECRET" in origin.git("log", "-p", "--branches")


def leak(plain):
    plain.git("pull", "-q")
    plain.commit({"leak": "SECRET\n"})
    plain.git("push", "-q")


def push_following_the_advice(repo, name):
    """Returns how often it was refused."""
    for refusals in range(4):
        ran = repo.land(name, "--push")
        if ran.status == 0:
            return refusals
        repo.sh(ran.json["next"][0])
    raise AssertionError("the advice leads nowhere")


@pytest.mark.turns("purge")
@pytest.mark.parametrize("purge", [REWIND, AMEND, REPLACE])
@pytest.mark.parametrize("since", ["true", "git fetch -q", "git pull -q --no-rebase -X ours", "git rebase -qf main~2"])
def test_the_advice_keeps_own_work_and_leaves_the_leak_out(repo, clone, purge, since):
    plain, origin = clone("plain"), repo.at("../origin.git")
    repo.task("work", {"work": "x"})
    leak(plain)
    repo.sh("git branch -qu origin/main && git pull -q")
    repo.commit({"direct": "x"}, f"Noticed while reading {plain.rev()}")
    if "rebase -qf" in since:
        repo.env["GIT_COMMITTER_NAME"] = "Other"
    repo.sh(since if "rebase -qf" in since else "true")
    repo.branch("local", {"local": "x"})
    repo.land("local")
    plain.sh(f"{purge} && git push -qf")
    repo.sh("true" if "rebase -qf" in since else since)
    repo.sh("echo staged > app.txt && git add app.txt && echo edited > app.txt && echo x > .env")
    assert push_following_the_advice(repo, "work")
    assert not has_leak(origin)
    assert {"work", "local", "direct"} <= set(origin.files())
    assert (repo.show("app.txt", ""), repo.read("app.txt"), repo.has(".env")) == ("staged", "edited\n", True)
    assert "SECRET" in repo.git("log", "-p", "--all")  # in case the force-push was a mistake


@pytest.mark.parametrize("options", [(), ("--bare",)])
def test_a_leak_that_came_with_the_clone(repo, clone, options):
    plain, origin = clone("plain"), repo.at("../origin.git")
    leak(plain)
    later = clone("later", *options)
    later.branch("first", {"first": "x"}, "main~")
    later.branch("work", {"work": "x"}, "main~")
    if options:  # it has no remote-tracking branch until gitloop has fetched
        later.loop("propose", "first")
    plain.sh(f"{REWIND} && git push -qf")
    assert push_following_the_advice(later, "work") == 1
    assert not has_leak(origin)


def test_a_landing_that_was_pushed_by_hand_and_purged_does_not_go_along(repo, clone):
    origin = repo.at("../origin.git")
    repo.task("work", {"work": "x"})
    repo.task("leak", {"leak": "SECRET"})
    repo.land("leak")
    repo.git("push", "-q", "origin", "main")
    origin.git("branch", "-f", "main", "main~")
    assert push_following_the_advice(repo, "work") == 1
    assert not has_leak(origin)
    assert [each["name"] for each in repo.loop("log").data["receipts"]] == ["work"]


def test_own_work_that_builds_on_the_leak_is_left_to_a_person(repo, clone):
    plain, origin = clone("plain"), repo.at("../origin.git")
    repo.task("work", {"work": "x"})
    leak(plain)
    repo.git("pull", "-q", "origin", "main")
    mine = repo.commit({"leak": "SECRET\nmine\n"})
    plain.sh(f"{REWIND} && git push -qf")
    assert repo.sh(repo.land("work", "--push").json["next"][0], check=False).status
    assert repo.land("work", "--push").verdict == LANDED
    assert not has_leak(origin)
    assert mine in repo.git("rev-list", "--all")


def test_a_purge_during_the_checks_is_noticed(repo, clone, tmp_path):
    repo.configure(UNIT + f'[checks.slow]\nrun = "{pause(tmp_path)}"\n')
    repo.git("push", "-q", "origin", "main")
    plain, origin = clone("plain"), repo.at("../origin.git")
    repo.task("work", {"work": "x"})
    leak(plain)
    lander = repo.spawn("land", "work", "--push")
    wait_for((tmp_path / "begun").exists)
    plain.sh(f"{REWIND} && git push -qf")
    (tmp_path / "go").touch()
    assert finish(lander).verdict == ("deferred", "unpushed", 3)
    assert not has_leak(origin)


def test_a_purge_during_the_push_is_noticed(repo, clone):
    plain, origin = clone("plain"), repo.at("../origin.git")
    repo.task("work", {"work": "x"})
    leak(plain)
    purge = f"mkdir ~/purged 2>/dev/null && git --git-dir={origin.path} branch -f main main~"
    repo.write({"../receive": f'#!/bin/sh\n{purge}\nexec git receive-pack "$@"\n'})
    repo.git("config", "remote.origin.receivepack", repo.path.parent / "receive")
    assert repo.land("work", "--push").verdict == ("deferred", "unpushed", 3)
    assert not has_leak(origin)


@pytest.mark.turns("fetch")
@pytest.mark.parametrize("fetch", ["true", "git fetch -q"])
@pytest.mark.parametrize("options", [("--push",), ()])
def test_a_rollback_does_not_bring_it_back(repo, clone, options, fetch):
    plain, origin = clone("plain"), repo.at("../origin.git")
    repo.branch("a", {"a": "x"})
    repo.land("a", *options)
    repo.git("push", "-q", "origin", "main")
    leak(plain)
    repo.git("pull", "-q", "origin", "main")
    plain.sh(f"{REWIND} && git push -qf")
    repo.sh(fetch)
    ran = repo.loop("rollback")
    assert ran.result["outcome"] == "rolled-back"
    for warning in ran.json["warnings"]:
        repo.sh(warning.partition("To push the rollback: ")[2], check=False)
    assert not has_leak(origin)


@pytest.mark.parametrize(("making", "target"), [("git branch next", "next"), ("git branch -m trunk", "trunk")])
def test_it_does_not_come_back_under_another_branchs_name(repo, clone, making, target):
    plain, origin = clone("plain"), repo.at("../origin.git")
    leak(plain)
    repo.sh(f"git branch -qu origin/main && git pull -q && {making}")
    repo.task("work", {"work": "x"}, "--target", target)
    plain.sh(f"{REWIND} && git push -qf")
    assert push_following_the_advice(repo, "work") == 1
    assert "work" in origin.files(target)
    assert not has_leak(origin)


def test_a_pull_that_keeps_the_leak_is_told(repo, clone):
    plain = clone("plain")
    repo.loop("init")
    leak(plain)
    repo.sh("git branch -qu origin/main && git pull -q")
    repo.task("lost", {"lost": "x"})
    repo.land("lost", "--push")
    plain.sh(f"{REPLACE} && git push -qf")
    assert "force-push" in repo.sh("git pull -q --no-rebase").err
    (warning,) = repo.loop("status").json["warnings"]
    assert "the landing of lost" in warning
    repo.sh(warning.partition("To do so: ")[2])
    assert repo.rev() == plain.rev()
    assert not repo.loop("status").json["warnings"]


def test_a_task_that_a_rollback_makes_again_is_freed_of_the_leak(repo, clone):
    plain = clone("plain")
    leak(plain)
    repo.sh("git branch -qu origin/main && git pull -q")
    repo.task("work", {"work": "x"})
    repo.land("work", "--push")
    plain.sh("git pull -q && git rebase -q --onto origin/main~2 origin/main~ && git push -qf")
    repo.git("pull", "-q", "--rebase")
    repo.sh(repo.loop("rollback", "work").json["next"][0])
    task = repo.at("../shop.loop/work")
    assert (task.has("work"), task.has("leak")) == (True, False)
