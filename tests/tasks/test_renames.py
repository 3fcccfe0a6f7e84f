"""`git branch -m`, of a change's branch or of the target."""

import pytest
from harness import CHECK, LANDED, UNIT, wait_for
from plans import plan, states, task

HELD = ("held", "protected-path", 1)
NEW_CHECK = {"check.sh": CHECK + "# edited\n"}


def held(repo):
    return [(each["name"], each["target"]) for each in repo.loop("status").data["held"]]


@pytest.mark.parametrize(
    "renaming",
    [
        "git branch -m feat team/new",
        "git branch -m feat between && git branch -m between team/new",
        "git branch -m feat team/new && git branch feat main",
        "git branch -m feat team/new && git branch -c team/new a-copy",
    ],
)
def test_a_hold_follows_a_plain_branch(repo, renaming):
    repo.branch("feat", NEW_CHECK)
    assert repo.land("feat").result["outcome"] == "held"
    repo.sh(renaming)
    assert held(repo) == [("team/new", "main")]


def test_a_hold_and_an_audit_outlast_gc_under_the_new_name(repo):
    repo.branch("feat", NEW_CHECK)
    assert repo.loop("surface", "query", "line 7", "--branch", "feat").status == 0
    assert repo.land("feat").result["outcome"] == "held"
    repo.git("branch", "-m", "feat", "team/new")
    repo.loop("gc")
    assert repo.refs("refs/gitloop/surface") == ["refs/gitloop/surface/team%2Fnew"]
    assert repo.loop("approve", "team/new").verdict == LANDED


def test_holds_follow_two_tasks_whose_branches_swap_names(repo):
    for name in "ab":
        repo.task(name, NEW_CHECK | {name: "x"})
    repo.land("a", "b")
    repo.sh("git branch -m loop/a t && git branch -m loop/b loop/a && git branch -m t loop/b")
    assert sorted(held(repo)) == [("a", "main"), ("b", "main")]
    assert repo.loop("approve", "a").result["files"] == ["a", "check.sh"]


def test_holds_follow_two_branches_that_swap_names(repo):
    heads = {name: repo.branch(name, NEW_CHECK | {name: "x"}) for name in ("one", "two")}
    repo.land("one", "two")
    repo.sh("git branch -m one t && git branch -m two one && git branch -m t two")
    assert sorted(held(repo)) == [("one", "main"), ("two", "main")]
    assert repo.loop("approve", "one").result["head"] == heads["two"]


def test_an_approval_follows_a_branch_that_has_moved_since(repo):
    repo.branch("feat", NEW_CHECK | {"a.txt": "BROKEN"})
    assert repo.land("feat", "--approve").result["code"] == "check-failed"
    repo.sh(
        "git branch -m feat new && git switch -q new && git rm -q a.txt && git commit -qm Mend && git switch -q main"
    )
    assert repo.land("new").verdict == LANDED


def test_a_task_follows_its_branch_though_the_old_name_is_used_again(repo):
    repo.task("cart", NEW_CHECK)
    repo.land("cart")
    repo.sh("git branch -m loop/cart feat/cart && git branch loop/cart main")
    assert repo.tasks()["cart"]["branch"] == "feat/cart"
    assert repo.loop("approve", "cart").verdict == LANDED
    assert repo.rev("loop/cart")


@pytest.mark.parametrize("kind", ["task", "branch"])
def test_a_proposal_follows_its_branch(repo, clone, kind):
    repo.task("feat", {"a.txt": "x"}, "--branch", "feat") if kind == "task" else repo.branch("feat", {"a.txt": "x"})
    assert repo.loop("propose", "feat").status == 0
    repo.git("branch", "-m", "feat", "new")
    repo.loop("gc")
    data = repo.loop("status").data
    (pull,) = [*data["pull_requests"], *(row["pull_request"] for row in data["tasks"])]
    assert (pull["state"], pull["current"]) == ("pushed", True)
    assert repo.loop("propose", "new").status == 0
    assert repo.at("../origin.git").refs("refs/heads") == ["refs/heads/feat", "refs/heads/main"]
    repo.branch("feat", {"other.txt": "x"})
    assert repo.loop("propose", "refs/heads/feat").result["code"] == "branch-moved"


def test_a_proposal_follows_its_target(repo, clone):
    repo.branch("feat", {"a.txt": "x"})
    assert repo.loop("propose", "feat").status == 0
    repo.sh("git -C ../origin.git branch -m main trunk && git fetch -q --prune && git branch -m main trunk")
    assert repo.loop("status", "--target", "main").json["next"] == ["git loop status --target trunk"]
    assert '"target":"trunk"' in repo.git("cat-file", "tag", "refs/gitloop/proposals/feat")


def test_a_tasks_hold_follows_the_remotes_renamed_default_branch(repo, clone):
    mine = clone("mine")
    mine.task("cart", NEW_CHECK)
    assert mine.land("cart").verdict == HELD
    mine.sh("git -C ../origin.git branch -m main trunk && git fetch -q --prune && git remote set-head origin -a")
    mine.git("switch", "-q", "trunk")
    assert held(mine) == [("cart", "trunk")]


def test_the_setting_follows_a_renamed_target(repo):
    repo.git("config", "loop.target", "main")
    repo.start("cart")
    repo.git("branch", "-m", "main", "trunk")
    assert (repo.tasks()["cart"]["target"], repo.git("config", "loop.target")) == ("trunk", "trunk")


def test_all_follows_a_renamed_target(repo):
    repo.configure(UNIT + '[worktree]\nsetup = "touch made.log"\n')
    repo.task("cart", {"cart.txt": "x"})
    repo.task("dropped", {"dropped.txt": "x"})
    repo.loop("drop", "dropped")
    repo.branch("feat", NEW_CHECK)
    repo.land("feat")
    repo.git("branch", "-m", "main", "trunk")
    assert held(repo) == [("feat", "trunk")]
    assert repo.loop("approve", "feat").verdict == LANDED
    assert repo.at(repo.loop("restore", "dropped").data["path"]).has("made.log")
    repo.task("menu", {"menu.txt": "x"})
    repo.sh("git reflog expire --expire=now --all && git branch main")
    assert [each["outcome"] for each in repo.land("--all").data["results"]] == ["landed"] * 3
    assert {"cart.txt", "dropped.txt", "menu.txt"} <= set(repo.files("trunk"))


def test_a_plain_merge_into_a_renamed_target_is_gated_at_once(repo):
    repo.loop("init")
    repo.branch("bad", {"a.txt": "BROKEN"})
    before = repo.rev()
    repo.sh("git branch -m main trunk && git merge -q bad")
    assert repo.rev("trunk") == before


@pytest.mark.parametrize(
    "following",
    [
        "git branch -m main trunk && git branch -u origin/trunk",
        "git switch -q trunk && git branch -D main",
        "git switch -q trunk",
        "true",
    ],
)
def test_tasks_follow_the_remotes_renamed_default_branch(repo, clone, following):
    mine, origin = clone("mine"), repo.at("../origin.git")
    mine.task("cart", {"cart.txt": "x"})
    origin.git("branch", "-m", "main", "trunk")
    mine.sh(f"git fetch -q --prune && git remote set-head origin -a && {following}")
    for warning in mine.loop("status").json["warnings"]:
        mine.sh(warning.partition("To follow: ")[2] or "true")
    assert mine.land("cart", "--push").verdict == LANDED
    assert (origin.refs("refs/heads"), "cart.txt" in origin.files("trunk")) == (["refs/heads/trunk"], True)


def test_a_push_does_not_bring_the_remotes_old_name_back(repo, clone):
    mine = clone("mine")
    mine.task("cart", {"cart.txt": "x"})
    mine.sh("git -C ../origin.git branch -m main trunk && git fetch -q --prune && git remote set-head origin -a")
    mine.sh(mine.land("cart", "--push").json["next"][0])
    assert mine.land("cart", "--push").verdict == LANDED
    assert repo.at("../origin.git").refs("refs/heads") == ["refs/heads/trunk"]


def test_a_rename_that_only_sets_commits_aside_does_not_change_the_target(repo, clone):
    mine = clone("mine")
    mine.task("cart", {"cart.txt": "x"})
    mine.commit({"mistake.txt": "x"})
    mine.sh("git branch -m main my-feature && gitloop status && git switch -q main")
    assert mine.land("cart").result["target"] == "main"
    assert "mistake.txt" not in mine.files()


def test_a_master_that_was_left_behind_does_not_become_the_target(repo):
    repo.sh("git branch master && git commit -q --allow-empty -m More && git branch -m main trunk")
    assert repo.loop("status").data["target"] == "trunk"


def test_the_verdict_of_a_detached_landing_follows_its_branch(repo):
    repo.branch("feat", {"a.txt": "BROKEN"})
    repo.land("feat", "--detach")
    wait_for(lambda: repo.refs("refs/gitloop/unattended"))
    repo.git("branch", "-m", "feat", "new")
    assert [(each["name"], each["code"]) for each in repo.loop("status").data["landings"]] == [("new", "check-failed")]


def test_a_stopped_run_goes_on_with_a_renamed_target(repo):
    second_time = {"id": "b", "run": "[ $GITLOOP_ATTEMPT = 2 ] && echo x > b"}
    assert repo.loop("run", plan(repo, task("a"), second_time)).status == 1
    repo.git("branch", "-m", "main", "trunk")
    assert states(repo.loop("resume").data) == {"a": "done", "b": "done"}
    assert repo.has("b")
