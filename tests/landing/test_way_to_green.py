"""A landing that can't be reverted alone."""

import pytest
from batches import branches, codes, counted
from harness import LANDED, SMOKE

# It fails with the file `break`, unless there is a file `hide`.
HIDDEN = counted("unit", "test ! -e break || test -e hide")
NEEDS = counted("unit", "test ! -e user || test -e library")


def batch(repo, hider):
    return branches(repo, {"a": {"a": "x"}, "break": {"break": "x"}, "c": {"c": "x"}, "hide": hider, "e": {"e": "x"}})


def rolled_back(repo):
    return {each["name"]: each.get("code") for each in repo.receipts("rollback")}


@pytest.mark.parametrize("strategy", ["merge", "squash", "rebase"])
def test_a_landing_that_hides_a_break_goes_with_it_after_a_post_merge_failure(repo, strategy):
    base = repo.configure(f'strategy = "{strategy}"\n{HIDDEN}{SMOKE}')
    ran = repo.land(*batch(repo, {"hide": "x", "late.txt": "LATE"}))
    outcomes = {each["name"]: each["outcome"] for each in ran.data["results"]}
    assert outcomes == {"a": "landed", "break": "rejected", "c": "landed", "hide": "rolled-back", "e": "landed"}
    assert rolled_back(repo) == {"hide": None, "break": "in-the-way"}
    assert {"a", "c", "e"} == set(repo.files()) - set(repo.files(base))
    assert len(repo.git("notes", "--ref=gitloop/escapes", "list").splitlines()) == 1
    assert repo.loop("verify", f"{base}..main").status == 0
    assert not repo.refs("refs/gitloop/queue")


def test_the_target_is_never_at_the_commit_between_the_reverts(repo, clone):
    repo.configure(HIDDEN + SMOKE)
    other = clone("other")
    repo.git("push", "-q", "origin", "main")
    ran = repo.land(*branches(repo, {"break": {"break": "x"}, "hide": {"hide": "x", "late.txt": "LATE"}}), "--push")
    assert codes(ran) == {"break": "check-failed", "hide": "check-failed"}
    for commit in repo.git("rev-list", "-g", "main").split():
        assert "break" not in repo.files(commit) or "hide" in repo.files(commit)
    other.git("pull", "-q")
    assert other.rev() == repo.rev()


def test_the_break_goes_although_the_landing_that_hides_it_cannot_go_first(repo):
    repo.configure(counted("unit", "test ! -e one || grep -q two one") + SMOKE)
    repo.branch("first", {"one": "one\n", "late.txt": "LATE"})
    repo.branch("second", {"one": "two\n"}, start="first")
    assert codes(repo.land("first", "second")).keys() == {"first", "second"}
    assert not repo.has("late.txt")


def test_by_hand_it_takes_the_break_along_and_nothing_else(repo):
    base = repo.configure(HIDDEN)
    tasks = {name: repo.task(name, {name: "x"}) for name in ("a", "break", "c", "hide", "e")}
    assert repo.land(*tasks).status == 0
    repo.branch("later", {"later": "x"})
    assert repo.land("later").verdict == LANDED
    ran = repo.loop("rollback", "hide")
    assert ran.verdict == ("rolled-back", None, 0)
    assert "break of its batch went too" in ran.result["message"]
    assert {"a", "c", "e", "later"} == set(repo.files()) - set(repo.files(base))
    assert set(repo.tasks()) == {"break", "hide"}
    assert repo.loop("verify", f"{base}..main").status == 0
    assert repo.land("hide", "break").status == 0


@pytest.mark.parametrize("user", [{"user": "x"}, {"library": "edited"}], ids=["needs it", "conflicts"])
def test_by_hand_it_names_the_later_landings_that_must_go_first(repo, user):
    repo.configure(NEEDS)
    for name, files in {"library": {"library": "x"}, "other": {"other": "x"}, "user": user}.items():
        repo.branch(name, files)
        assert repo.land(name).verdict == LANDED
    tip = repo.rev()
    ran = repo.loop("rollback", "library")
    assert (ran.result["outcome"], repo.rev()) == ("rollback-failed", tip)
    (way,) = ran.json["next"]
    repo.sh(way)
    assert (repo.has("library"), repo.has("user"), repo.has("other")) == (False, False, True)
