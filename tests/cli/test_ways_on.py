"""An error's `next` command, run unread, gets past that error."""

import pytest
from harness import LANDED


@pytest.mark.parametrize(
    ("cloned", "setting", "options"),
    [
        ("main", "true", ["--target", "release"]),
        ("main", "git config loop.target release", []),
        ("release", "true", []),
    ],
)
def test_a_target_that_only_the_remote_has(repo, clone, cloned, setting, options):
    repo.git("push", "-q", "origin", "main:release")
    mine = clone("mine", "-b", cloned)
    mine.sh(setting)
    mine.sh(mine.loop("start", "fix", *options).json["next"][0])
    mine.task("fix", {"fix.txt": "x"}, *options)
    landed = mine.land("fix")
    assert (landed.verdict, landed.result["target"]) == (LANDED, "main" if cloned == "release" else "release")


def test_a_task_whose_target_was_deleted(repo):
    repo.git("branch", "release")
    repo.task("fix", {"fix.txt": "x"}, "--target", "release")
    repo.git("branch", "-D", "release")
    refused = repo.sh(f"{repo.tasks()['fix']['next']} --json", check=False)
    repo.sh(refused.json["next"][0])
    assert (repo.tasks(), "fix.txt" in repo.files()) == ({}, False)
    assert repo.at(repo.loop("restore", "fix").data["path"]).has("fix.txt")


def test_another_name_for_a_task_keeps_its_target(repo):
    repo.sh("git branch release && mkdir -p ../shop.loop/fix && touch ../shop.loop/fix/mine")
    repo.sh(repo.loop("start", "fix", "--target", "release").json["next"][0])
    assert repo.tasks()["fix-2"]["target"] == "release"


def test_a_branch_in_the_way_gets_a_name_that_is_free(repo):
    repo.sh("git branch loop/fix && git branch loop/fix-old")
    repo.sh(repo.loop("start", "fix").json["next"][0])
    assert repo.loop("start", "fix").status == 0


@pytest.mark.parametrize("checkout", ["true", "git worktree add -q ../work main"])
def test_init_in_a_bare_repository(empty, home, checkout):
    empty.commit({"app.txt": "x"})
    home.git("clone", "-q", "--bare", "shop", "bare.git")
    bare = home.at("bare.git")
    bare.sh(checkout)
    assert "Wrote" in bare.sh(bare.loop("init", "--check", "true").json["next"][0]).out
