"""In a gate worktree, `HEAD^` is the target, and `HEAD^..HEAD` is all that would land."""

import pytest
from batches import branches, codes, counted
from harness import FAILED, LANDED, UNIT

STRATEGIES = pytest.mark.parametrize("strategy", ["merge", "squash", "rebase"])
NO_SECRET = "! git diff HEAD^..HEAD | grep '^+.*SECRET'"
CONVENTIONAL = "! git log --no-merges --format=%s HEAD^..HEAD | grep -v '^feat: '"


def configure(repo, strategy, run):
    repo.configure(f'strategy = "{strategy}"\n{counted("unit", run)}')


@STRATEGIES
def test_a_batch_and_a_check_show_all_their_commits(repo, strategy):
    show = "git rev-parse HEAD^; git diff --name-only HEAD^..HEAD; git log --format=%B HEAD^..HEAD | grep ^Add | sort"
    configure(repo, strategy, f"({show}) > ~/seen")
    target = repo.rev()
    for name in "ab":
        task = repo.start(name)
        for number in "12":
            task.commit({name + number: "x"}, f"Add {name}{number}")
    assert repo.loop("check", "a").status == 0
    assert repo.read("../home/seen").splitlines() == [target, "a1", "a2", "Add a1", "Add a2"]
    assert codes(repo.land("a", "b")) == {}
    files = ["a1", "a2", "b1", "b2"]
    assert repo.read("../home/seen").splitlines() == [target, *files, *(f"Add {name}" for name in files)]
    assert "candidate" not in repo.git("log", "--format=%s")


@STRATEGIES
def test_an_early_change_of_a_batch_is_rejected_though_the_targets_last_commit_has_the_word_too(repo, strategy):
    configure(repo, strategy, NO_SECRET)
    names = branches(repo, {"a": {"a": "SECRET"}, "b": {"b": "x"}, "c": {"c": "x"}})
    assert codes(repo.land(*names)) == {"a": "check-failed"}


def test_a_pass_on_the_same_tree_with_another_parent_does_not_count(repo):
    configure(repo, "merge", "! git diff HEAD^..HEAD | grep '^-.*needed'")
    task = repo.task("cart", {"cart": "x"})
    assert repo.loop("check", "cart").status == 0
    tree = task.rev("HEAD^{tree}")
    repo.commit({"note": "needed\n"})
    task.git("merge", "--no-edit", "main")
    task.commit({"note": None})
    assert task.rev("HEAD^{tree}") == tree
    assert repo.land("cart").verdict == FAILED


@STRATEGIES
def test_a_linter_of_messages_sees_the_real_ones_and_its_pass_is_for_those(repo, strategy):
    configure(repo, strategy, CONVENTIONAL)
    task = repo.start("cart")
    task.commit({"cart": "x"}, "feat: a cart")
    assert repo.loop("check", "cart").status == 0
    task.git("commit", "--amend", "-qm", "stuff")
    assert repo.land("cart").verdict == FAILED
    task.git("commit", "--amend", "-qm", "feat: the cart")
    assert repo.land("cart").verdict == LANDED


def test_a_post_merge_check_sees_the_whole_batch(repo):
    repo.configure(UNIT + counted("late", NO_SECRET, 'stage = "post-merge"'))
    ran = repo.land(*branches(repo, {"a": {"a": "SECRET"}, "b": {"b": "x"}}))
    assert [each["outcome"] for each in ran.data["results"]] == ["rolled-back", "landed"]


def test_the_hook_sees_the_whole_branch(repo):
    repo.configure(counted("lint", NO_SECRET, 'stage = "commit"'))
    repo.loop("init")
    task = repo.task("cart", {"cart": "SECRET"})
    task.write({"more": "x"})
    assert task.sh("git add -A && git commit -m More", check=False).status == 1


def test_a_rollback_to_a_tree_that_has_passed_is_not_judged_by_its_message(repo):
    configure(repo, "merge", CONVENTIONAL)
    for name in "ab":
        repo.start(name).commit({name: "x"}, f"feat: {name}")
        assert repo.land(name).verdict == LANDED
    assert (repo.loop("rollback", "b").status, repo.has("b")) == (0, False)
