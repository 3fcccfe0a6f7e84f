"""`propose` and what follows, against a bare remote. tests/forges has the real forges."""

import plans
import pytest
from harness import CONFIG, FAILED, LANDED, UNIT, finish, wait_for
from ledgers import opened

from gitloop.tasks.proposals import PROPOSALS

pytestmark = pytest.mark.slow
PROPOSED = ("proposed", None, 0)
BUTTONS = {
    "merge": "git merge -q --no-ff --no-edit origin/{0}",
    "squash": "git merge -q --squash origin/{0} && git commit -qm Squashed",
    "rebase": "git checkout -q --detach origin/{0} && git rebase -qf main && git checkout -qB main",
    "fast-forward": "git merge -q --ff-only origin/{0}",
}


@pytest.fixture
def forge(repo, clone):
    """A clone that stands for the forge's buttons, and for teammates."""
    repo.git("config", "loop.remote", "origin")
    made = clone("forge")
    made.env = made.env | {"GIT_COMMITTER_NAME": "Forge"}
    return made


def press(forge, button, branch):
    forge.sh(f"git fetch -q && {BUTTONS[button].format(branch)} && git push -q origin main :{branch}")
    return forge.rev()


def teammate(forge, files):
    forge.commit(files)
    forge.git("push", "-q")
    return forge.rev()


def test_tasks_follow_the_fetched_remote_or_say_that_the_target_is_behind(repo, forge):
    old = repo.task("old", {"old.txt": "x"})
    teammate(forge, {"theirs.txt": "x"})
    repo.git("fetch", "-q")
    before = repo.rev()
    assert repo.start("new").has("theirs.txt")
    assert repo.tasks()["old"]["behind"] == 1
    assert "theirs.txt" in repo.files(old.loop("check").result["commit"])
    assert (old.loop("update").status, old.has("theirs.txt"), repo.rev()) == (0, True, before)
    assert old.loop("diff").data["files"] == ["old.txt"]
    repo.git("config", "--unset", "loop.remote")
    for command in ("status", "start other", "check old", "update old"):
        assert "1 behind origin/main" in repo.loop(*command.split()).json["warnings"][0]
    assert "git config loop.remote origin" in repo.text("init").out


def test_a_change_that_fails_on_the_remotes_tip_pushes_nothing(repo, forge):
    repo.task("cart", {"cart.txt": "x"})
    teammate(forge, {"check.sh": "#!/bin/sh\ntest ! -e cart.txt\n"})
    origin, before = repo.at("../origin.git"), repo.rev()
    refs = origin.refs("refs")
    assert repo.loop("propose", "cart").verdict == FAILED
    assert (origin.refs("refs"), repo.rev()) == (refs, before)


def test_it_replaces_its_own_commits_but_never_anothers(repo, forge):
    task = repo.task("cart", {"cart.txt": "x"})
    assert "no forge" in task.loop("propose").result["warnings"][0]
    task.sh("git commit -q --amend -m Again")
    assert task.loop("propose").verdict == PROPOSED
    forge.sh("git fetch -q && git switch -q loop/cart")
    forge.commit({"review.txt": "x"})
    forge.git("push", "-q")
    task.sh("git commit -q --amend -m Third")
    repo.git("fetch", "-q")
    refused = task.loop("propose")
    assert refused.verdict == ("rejected", "branch-moved", 1)
    task.sh(refused.result["next"][0])
    assert task.loop("propose").verdict == PROPOSED
    assert "review.txt" in repo.at("../origin.git").files("loop/cart")


@pytest.mark.parametrize(
    ("button", "has_moved"), [(button, moved) for button in BUTTONS for moved in (False, True)][:-1]
)
def test_receipts_are_found_after_each_button(repo, forge, clone, button, has_moved):
    task = repo.task("cart", {"cart.txt": "one\n"})
    task.commit({"cart.txt": "one\ntwo\n", "menu.txt": "x"})
    receipt = task.loop("propose").result["receipt"]
    assert task.loop("verify", "origin/main..HEAD").status == 0
    base = teammate(forge, {"theirs.txt": "x"}) if has_moved else forge.rev()
    merged = press(forge, button, "loop/cart")

    fresh = clone("fresh")
    fresh.loop("sync")
    assert fresh.loop("log").data["merged"] == {receipt: {"commit": merged, "checked": not has_moved}}
    assert (
        fresh.loop("show", "main").data["receipt"]["id"] == fresh.loop("show", "cart").data["receipt"]["id"] == receipt
    )
    fix = fresh.task("fix", {"cart.txt": "mended"})
    declared = fix.loop("escape", "declare", "--of", merged, "--label", "scenario")
    assert declared.data["record"]["link"]["receipt"] == receipt
    verified = fresh.loop("verify", f"{base}..main")
    assert ["never checked" in gap["reason"] for gap in verified.data["gaps"]] == [True] * has_moved
    assert fresh.loop("verify", f"{base}..main", "--check").status == 0
    assert fresh.loop("verify", f"{base}..main").status == 0

    repo.git("fetch", "-q")
    assert repo.tasks()["cart"]["pull_request"]["state"] == "merged"
    assert repo.loop("gc").data["removed"] == ["cart"]


def test_a_merged_tree_that_fails_gets_no_receipt(repo, forge):
    repo.task("cart", {"cart.txt": "x"}).loop("propose")
    base = teammate(forge, {"check.sh": "#!/bin/sh\ntest ! -e cart.txt\n"})
    press(forge, "squash", "loop/cart")
    repo.git("fetch", "-q")
    checked = repo.loop("verify", f"{base}..origin/main", "--check")
    assert (checked.verdict, len(checked.data["gaps"])) == (FAILED, 1)


def test_a_task_goes_on_after_its_pull_request_was_squashed(repo, forge):
    task = repo.task("cart", {"cart.txt": "one\n"})
    task.loop("propose")
    press(forge, "squash", "loop/cart")
    task.commit({"cart.txt": "two\n"})
    assert task.loop("propose").verdict == PROPOSED
    press(forge, "squash", "loop/cart")
    assert forge.read("cart.txt") == "two\n"


def test_a_held_config_is_proposed_but_judged_by_the_targets(repo, forge, clone):
    task = repo.task("loosen", {CONFIG: '[checks.unit]\nrun = "true"\n', "a.txt": "BROKEN"})
    assert task.loop("propose").verdict == FAILED
    task.commit({"a.txt": "fine"})
    proposed = task.loop("propose")
    assert (proposed.verdict, [each["code"] for each in proposed.result["holds"]]) == (PROPOSED, ["protected-path"])
    assert repo.land("loosen").result["outcome"] == "held"
    press(forge, "squash", "loop/loosen")
    repo.git("fetch", "-q")
    verified = repo.loop("verify")
    assert (verified.status, [each["code"] for each in verified.data["waivers"]]) == (0, ["protected-path"])


def test_a_conflict_that_the_gate_resolves_is_resolved_on_the_branch(repo, forge):
    base = teammate(forge, {CONFIG: f"{UNIT}[merge]\nresolve = true\n", "NEWS.md": "- old\n"})
    repo.git("fetch", "-q")
    task = repo.task("cart", {"NEWS.md": "- old\n- mine\n"})
    base = teammate(forge, {"NEWS.md": "- old\n- theirs\n"})
    assert task.loop("propose").result["resolved"] == ["NEWS.md"]
    press(forge, "merge", "loop/cart")
    repo.git("fetch", "-q")
    assert repo.loop("verify", f"{base}..origin/main").status == 0


def test_an_integration_branch_begins_again_after_it_was_squashed_and_deleted(repo, forge):
    repo.git("config", "--unset", "loop.remote")
    repo.git("branch", "next")
    repo.task("q1", {"q1.txt": "one\n"})
    assert repo.land("q1", "--target", "next", "--push").verdict == LANDED
    press(forge, "squash", "next")
    teammate(forge, {"q1.txt": "edited\n"})
    repo.git("pull", "-q", "origin", "main")
    repo.task("q2", {"q2.txt": "x"})
    assert repo.land("q2", "--target", "next", "--push").verdict == LANDED
    assert repo.at("../origin.git").show("q1.txt", "next") == "edited"


@pytest.mark.parametrize("option", ["--push", "--propose"])
def test_a_run_reaches_the_remote_also_after_a_crash(repo, forge, option):
    theirs = teammate(forge, {"theirs.txt": "x"})
    before = repo.rev()
    running = repo.spawn("run", plans.plan(repo, plans.task("a"), plans.task("b", plans.hold(), needs=["a"])), option)
    plans.holding(repo, "b")
    running.kill()
    finish(running)
    plans.release(repo)
    resumed = repo.loop("resume")
    assert resumed.status == 0
    origin = repo.at("../origin.git")
    branch = "main" if option == "--push" else f"loop-{resumed.data['run']}"
    assert {"a.txt", "b.txt", "theirs.txt"} <= set(origin.files(branch))
    assert option == "--push" or (repo.rev(), origin.rev()) == (before, theirs)


def test_a_detached_run_is_proposed_when_it_ends(repo, forge):
    run = repo.loop("run", plans.plan(repo, plans.task("a")), "--propose", "--detach").data["run"]
    wait_for(lambda: repo.at("../origin.git").refs(f"refs/heads/loop-{run}"))
    assert [each["state"] for each in repo.loop("status").data["pull_requests"]] == ["pushed"]


def test_no_forges_token_reaches_setup_a_worker_or_a_check_unless_the_policy_names_it(repo):
    note = 'echo "$GH_TOKEN$GITEA_TOKEN,$GITHUB_TOKEN" >> ~/seen'
    repo.configure(f"[worktree]\nsetup = '{note}'\n[checks.unit]\nrun = '{note}'\nenv = ['GITHUB_TOKEN']\n")
    tokens = {"GH_TOKEN": "a", "GITEA_TOKEN": "b", "GITHUB_TOKEN": "named"}
    assert repo.loop("run", plans.plan(repo, plans.task("a", note)), **tokens).status == 0
    assert sorted(repo.read("../home/seen").split()) == [",", ",named", ",named", ",named"]


def test_what_cannot_be_proposed_names_its_cause(repo, forge):
    repo.task("cart", {"cart.txt": "x"}).write({"wip.txt": "x"})
    repo.git("branch", "here")
    repo.branch("plain", {"plain.txt": "x"})
    assert repo.loop("propose", "cart").result["code"] == "uncommitted"
    assert repo.loop("propose", "origin/main").json["next"] == ["git loop adopt origin/main"]
    assert repo.loop("propose", "plain", "--target", "here").code == "unknown-target"


def test_a_push_that_is_refused_leaves_the_proposal_as_it_was(repo, forge):
    task = repo.task("cart", {"cart.txt": "x"})
    hook = "../origin.git/hooks/pre-receive"
    pushed = []
    for number in range(2):
        repo.write({hook: "#!/bin/sh\nexit 1\n"})
        assert repo.loop("propose", "cart").result["code"] == "push-refused"
        assert [each.head for each in PROPOSALS.all(opened(repo)).values()] == pushed
        repo.write({hook: None})
        assert repo.loop("propose", "cart").verdict == PROPOSED
        pushed = [task.rev("HEAD")]
        task.commit({"cart.txt": str(number)})


def test_a_pull_request_is_not_rolled_back_but_reverted_in_a_task(repo, forge):
    repo.task("cart", {"cart.txt": "x"})
    repo.loop("propose", "cart")
    assert repo.loop("rollback", "cart").status == 2
    press(forge, "merge", "loop/cart")
    repo.git("pull", "-q", "origin", "main")
    ran = repo.loop("rollback", "cart")
    assert ran.code == "not-a-landing"
    assert repo.sh(f"{ran.json['next'][0]} && test ! -e cart.txt").status == 0


def test_a_landing_first_brings_the_target_up_to_what_was_fetched(repo, forge):
    theirs = teammate(forge, {"theirs.txt": "x"})
    repo.git("fetch", "-q")
    repo.task("cart", {"cart.txt": "x"})
    assert repo.land("cart").result["files"] == ["cart.txt"]
    assert repo.rev("main^") == theirs
