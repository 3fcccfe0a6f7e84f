"""A post-merge check that fails for a while, whatever the commit is."""

import pytest
from batches import codes, count, counted, numbered
from harness import LANDED, ROLLED_BACK, UNIT, finish, pause, wait_for


def smoke(first, last, before="true"):
    """It fails from its `first` run to its `last`, and on a tree that deserves it."""
    outage = f"n=$(wc -l < ~/smoke); [ $n -lt {first} ] || [ $n -gt {last} ]"
    return UNIT + counted("smoke", f"{before}; {{ {outage}; }} && ! grep LATE *.txt", 'stage = "post-merge"\n')


def nothing_is_blamed(repo):
    return not repo.receipts("rollback") and not repo.refs("refs/notes/gitloop/escapes")


def test_a_landing_that_fails_twice_in_an_outage_stays(repo):
    repo.configure(smoke(1, 2))
    repo.branch("readme", {"README": "x"})
    ran = repo.land("readme")
    assert (ran.verdict, count(repo, "smoke")) == (LANDED, 4)
    assert "flaky" in ran.json["warnings"][0]
    assert repo.receipts("post-merge")[0]["outcome"] == "passed"
    assert nothing_is_blamed(repo)


def test_a_real_break_fails_once_more_and_goes(repo):
    repo.configure(smoke(0, 0))
    repo.branch("late", {"late.txt": "LATE"})
    assert (repo.land("late").verdict, count(repo, "smoke")) == (ROLLED_BACK, 4)
    assert repo.refs("refs/notes/gitloop/escapes")


def test_a_rollback_by_hand_after_a_long_outage_records_no_escape(repo):
    repo.configure(smoke(1, 99))
    repo.branch("readme", {"README": "x"})
    assert repo.land("readme").verdict == LANDED
    assert repo.loop("rollback").status == 0
    assert not repo.refs("refs/notes/gitloop/escapes")


@pytest.mark.parametrize("last", [2, 3, 4])
def test_no_landing_of_a_batch_is_blamed_for_an_outage(repo, last):
    repo.configure(smoke(1, last))
    assert codes(repo.land(*numbered(repo, 4))) == {}
    assert nothing_is_blamed(repo)


@pytest.mark.parametrize(("first", "last"), [(4, 6), (4, 8), (5, 6), (5, 7)])
def test_an_outage_during_the_search_does_not_shift_the_blame(repo, first, last):
    repo.configure(smoke(first, last))
    assert codes(repo.land(*numbered(repo, 4, b3="LATE"))) == {"b3": "check-failed"}
    assert [each["name"] for each in repo.receipts("rollback")] == ["b3"]


@pytest.mark.parametrize(("text", "stays"), [("fine", True), ("LATE", False)])
def test_a_plain_merge(repo, text, stays):
    repo.configure(smoke(1, 2))
    repo.loop("init")
    repo.branch("side", {"side.txt": text})
    repo.git("merge", "--no-ff", "--no-edit", "side")
    assert (repo.has("side.txt"), len(repo.receipts())) == (stays, stays)


def test_a_pull_is_not_called_red(repo, clone):
    repo.configure(smoke(1, 2))
    other = clone("other")
    repo.git("push", "-q", "origin", "main")
    other.git("pull", "-q")
    other.commit({"theirs.txt": "x"})
    other.git("push", "-q")
    repo.loop("init")
    repo.commit({"ours.txt": "x"})
    repo.git("pull", "--no-rebase", "--no-edit", "origin", "main")
    assert [each["outcome"] for each in repo.receipts("pull")] == ["passed"]
    assert count(repo, "smoke") == 4


def test_recovery_after_a_crash(repo, tmp_path):
    repo.configure(smoke(2, 3, pause(tmp_path)))
    repo.branch("readme", {"README": "x"})
    lander = repo.spawn("land", "readme")
    wait_for((tmp_path / "begun").exists)
    lander.kill()
    finish(lander)
    (tmp_path / "go").touch()
    repo.branch("nothing", {"other": "x"})
    assert repo.land("nothing").verdict == LANDED
    assert repo.has("README")
    assert count(repo, "smoke") == 6
    assert nothing_is_blamed(repo)
