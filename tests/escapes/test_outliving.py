"""A record outlives its fix, and a proof that comes later is guarded like any other."""

import pytest
from harness import LANDED, SMOKE
from ledgers import ESCAPES, WITH_QUICK_RUNNER, declare, landed
from shops import BUGGY, FIX, PROOF, RIGHT, TESTS, change, entries, stage_bug, tracked

pytestmark = pytest.mark.slow


def land_fix(repo, strategy="merge"):
    stage_bug(repo, f'strategy = "{strategy}"\n{WITH_QUICK_RUNNER}')
    change(repo, "fix", (FIX, "Fix the fee"))
    assert repo.land("fix").verdict == LANDED
    return tracked(repo)


def assert_bug_is_back(repo):
    (entry,) = entries(repo)
    assert (entry["proof"]["state"], "undone" in entry["proof"]["reason"]) == ("unproven", True)
    ran = repo.loop("escape", "replay")
    assert (ran.status, [each["result"] for each in ran.data["escapes"]]) == (1, ["missed"])


@pytest.mark.parametrize("strategy", ["merge", "squash"])
def test_after_a_plain_revert_the_record_comes_back_in_any_clone(repo, home, strategy):
    records = land_fix(repo, strategy)
    repo.git("revert", "--no-edit", "-m1", "HEAD")
    revert = repo.rev()
    assert tracked(repo) == []
    assert_bug_is_back(repo)
    home.git("clone", "-q", "shop", "fresh")  # without notes
    assert_bug_is_back(home.at("fresh"))
    landed(repo, "other", {"other.py": "A = 1\n"})
    assert tracked(repo) == records
    assert_bug_is_back(repo)
    repo.git("revert", "--no-edit", revert)
    assert (repo.loop("escape", "replay").status, tracked(repo)) == (0, records)


def test_an_approved_revert_keeps_the_record_and_a_new_fix_takes_it_up(repo):
    records = land_fix(repo)
    repo.start("undo").git("revert", "--no-edit", "-m1", "HEAD")
    assert repo.land("undo").result["outcome"] == "held"
    assert (repo.loop("approve", "undo").verdict, tracked(repo)) == (LANDED, records)
    assert_bug_is_back(repo)
    change(repo, "again", (FIX | {"shop.py": f"{RIGHT}LIMIT = 50\n"}, "Fix the fee again"))
    assert (repo.land("again").verdict, len(tracked(repo))) == (LANDED, 1)
    assert entries(repo)[0]["proof"]["state"] == "proven"


def test_a_record_that_is_deleted_by_itself_is_withdrawn(repo):
    (record,) = land_fix(repo)
    repo.branch("withdraw", {f"{ESCAPES}/{record['id']}.json": None})
    assert repo.land("withdraw").result["code"] == "protected-path"
    assert repo.loop("approve", "withdraw").verdict == LANDED
    landed(repo, "other", {"other.py": "A = 1\n"})
    assert (tracked(repo), entries(repo)) == ([], [])


@pytest.mark.parametrize("file", ["test_shop.py", "test_later.py"])
def test_a_proof_that_follows_a_waiver_is_guarded_and_linked_to_its_own_landing(repo, file):
    bug = stage_bug(repo)
    task = change(repo, "fix", ({"shop.py": RIGHT}, "Fix the fee"))
    name = declare(task, bug.origin, "verify", "--waive", "it is urgent")["id"]
    task.commit({})
    fixed = repo.land("fix").result["commit"]
    task = change(repo, "prove", ({file: PROOF}, "Test the fee"))
    assert task.loop("escape", "learn", name, "--promote", "unit").status == 0
    task.commit({})
    proven = repo.land("prove", "--approve").result["commit"]
    (entry,) = entries(repo)
    assert (entry["proof"]["state"], entry["fix"]["commit"]) == ("proven", fixed)
    assert entry["proof_landing"]["commit"] == proven
    without = {file: TESTS if file == "test_shop.py" else None}
    repo.branch("tidy", without)
    assert repo.land("tidy").result["code"] == "proof-lost"
    repo.commit(without)
    assert entries(repo)[0]["proof"]["state"] != "proven"


def test_the_test_that_mends_a_rolled_back_landing_guards_its_record(repo):
    late = SMOKE.replace("! grep -rn --include='*.txt' LATE .", "! grep -qs ' > 50' shop.py")
    repo.configure(WITH_QUICK_RUNNER + late, {"test_none.py": "def test_none(): pass\n"})
    task = change(repo, "shop", ({"shop.py": BUGGY, "test_shop.py": TESTS}, "Charge a fee"))
    assert repo.land("shop").result["outcome"] == "rolled-back"
    task.commit(FIX, "Fix the fee")
    assert repo.land("shop").verdict == LANDED
    assert [(each["source"], each["tests"]) for each in tracked(repo)] == [("rollback", ["test_shop::test_fifty"])]
    repo.branch("tidy", {"test_shop.py": TESTS})
    assert repo.land("tidy").result["code"] == "proof-lost"
