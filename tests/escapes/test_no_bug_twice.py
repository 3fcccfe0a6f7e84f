"""Once a fix has landed with its proof, neither leaves without approval. And its origin is tested."""

import shlex
from types import SimpleNamespace

import ledgers
import pytest
from harness import LANDED, SMOKE
from ledgers import WITH_PYTEST, WITH_QUICK_RUNNER, declare, history, landed
from prepared import prepared

pytestmark = pytest.mark.slow

SHOP = '''def fee(total):
    """What delivery costs."""
    return 0 if total {} 50 else 5


def tax(total):
    return {}
'''
RIGHT = SHOP.format(">=", "total // 10")
BUGGY = SHOP.format(">", "total // 10")
TESTS = "from shop import fee\n\n\ndef test_fee():\n    assert fee(10) == 5\n    assert fee(90) == 0\n"
PROOF = TESTS + "    assert fee(50) == 0\n"
UNDONE = ("held", "fix-undone", 1)
PROOF_LOST = ("held", "proof-lost", 1)
UNPROVEN = ("rejected", "escape-unproven", 1)


def stage_bug(repo, config):
    """`origin` brings the bug in, and `last` rewrites its line and leaves the bug as it is."""
    first = repo.configure(config, {"shop.py": RIGHT, "test_shop.py": TESTS})
    origin = repo.commit({"shop.py": BUGGY.replace("> 50", "> 25 * 2")}, "Spell the limit out")
    last = repo.commit({"shop.py": BUGGY}, "Tidy")
    task = repo.start("fix1", "--fix")
    task.write({"shop.py": RIGHT, "test_shop.py": PROOF})
    return SimpleNamespace(first=first, origin=origin, last=last, task=task)


@pytest.fixture
def bug(repo):
    return stage_bug(repo, WITH_QUICK_RUNNER)


def land_the_fix(repo):
    bug = stage_bug(repo, WITH_QUICK_RUNNER)
    name = declare(bug.task, bug.origin, "verify", "--promote", "unit")["id"]
    bug.task.commit({}, "Deliver free at fifty")
    assert repo.land("fix1").verdict == LANDED
    return name


@pytest.fixture
def escape(repo):
    return prepared(repo, land_the_fix)


def entry(repo):
    (only,) = repo.loop("escape", "report").data["records"]
    return only


def test_neither_the_test_nor_the_fix_leaves_without_approval(repo, escape):
    found = entry(repo)
    assert (found["record"]["summary"], found["proof"]["state"]) == ("Deliver free at fifty", "proven")
    assert found["record"]["origin_tested"]
    repo.branch("undo", {"shop.py": BUGGY, "test_shop.py": TESTS})
    repo.branch("tidy", {"test_shop.py": TESTS})
    for name, verdict in (("tidy", PROOF_LOST), ("undo", UNDONE)):
        ran = repo.land(name)
        assert (ran.verdict, escape in ran.result["message"]) == (verdict, True)
    assert repo.loop("approve", "tidy").verdict == LANDED
    assert entry(repo)["proof"]["state"] == "unproven"
    repo.branch("rewrite", {"shop.py": BUGGY + "RATE = 2\n"})  # which a test would have been left to judge
    assert repo.land("rewrite").verdict == UNDONE
    assert repo.loop("approve", "rewrite").verdict == LANDED
    replayed = repo.loop("escape", "replay")
    assert (replayed.status, replayed.data["escapes"][0]["result"]) == (1, "missed")


def test_a_hold_shows_each_edit_once_and_neither_a_batch_nor_a_plain_commit_hides_a_lost_proof(repo, escape):
    repo.branch("empty", {"test_shop.py": "from shop import fee\n", "test_other.py": "def test_other(): pass\n"})
    shown = repo.text("land", "empty").out
    assert shown.count("assert fee(50) == 0") == 1
    assert "A person must decide" in shown
    repo.branch("undo", {"shop.py": BUGGY})
    assert "Once its checks pass, a person must decide" in repo.text("land", "undo").out

    repo.branch("tidy", {"test_shop.py": TESTS})
    repo.branch("rewrite", {"shop.py": RIGHT.replace("0 if total >= 50 else 5", "5 if total <= 50 else 0")})
    assert [each["code"] for each in repo.land("tidy", "rewrite").data["results"]] == ["proof-lost", "check-failed"]

    repo.commit({"test_shop.py": TESTS})
    assert entry(repo)["proof"]["state"] != "proven"
    assert repo.loop("escape", "replay").status == 1


def test_refactorings_land_and_only_a_change_to_the_proof_pays_for_putting_the_bug_back(repo, escape):
    refactored = RIGHT.replace("0 if total >= 50 else 5", "5 if total < 50 else 0")
    repo.branch("refactor", {"shop.py": refactored, "test_shop.py": PROOF + "def test_x(): pass\n"})
    ran = repo.text("land", "refactor")
    assert (ran.status, "the old code" in ran.err) == (0, False)
    landed(repo, "move", {"test_shop.py": None, "test_fees.py": PROOF + "def test_x(): pass\n"})
    landed(repo, "reword", {"test_fees.py": TESTS + "    print(fee(0))\n    assert fee(50) == 0\ndef test_x(): pass\n"})
    assert entry(repo)["proof"]["state"] == "proven"
    repo.branch("tidy", {"test_fees.py": TESTS + "def test_x(): pass\n"})
    ran = repo.text("land", "tidy")
    assert ("proof-lost" in ran.out, "the old code" in ran.err) == (True, True)


def test_a_test_that_fails_only_now_and_then_proves_nothing(repo):
    origin = repo.configure(WITH_QUICK_RUNNER.replace("retries = 0", "retries = 1"), {"shop.py": BUGGY})
    flaky = """
    import os, shop
    def test_fee():
        turns = os.path.expanduser("~/turns")
        if shop.fee(50):
            open(turns, "a").write("x")
            assert os.path.getsize(turns) % 2 == 0
    """
    repo.write({"shop.py": RIGHT, "test_shop.py": flaky})
    assert not declare(repo, origin, "verify", "--promote", "unit")["origin_tested"]


def test_a_wrong_origin_is_refused_with_the_command_that_finds_the_right_one(repo, bug):
    bug.task.commit(ledgers.escape("e", bug.last, check="unit"))
    ran = repo.land("fix1")
    assert (ran.verdict, "in the same way before" in ran.result["message"]) == (UNPROVEN, True)
    assert repo.sh(ran.result["next"][0]).out.startswith(f"100%  {bug.origin[:12]}")
    assert repo.tasks()["fix1"]["next"] == f"cd {bug.task.path}"  # landing it again would change nothing


@pytest.mark.parametrize("later", ["rename", "rework"])
def test_an_origin_at_which_the_test_cannot_run_is_untested_unless_a_later_commit_brought_the_bug(repo, later):
    repo.configure(
        WITH_QUICK_RUNNER, {"shop.py": "def cost(total):\n    return 5\n", "test_shop.py": "def test(): pass\n"}
    )
    claimed = repo.commit({"shop.py": (BUGGY if later == "rename" else RIGHT).replace("fee", "cost")})
    repo.commit({"shop.py": BUGGY, "test_shop.py": TESTS})
    task = repo.task("fix", {"shop.py": RIGHT, "test_shop.py": PROOF})
    assert not declare(task, claimed, "verify", "--promote", "unit")["origin_tested"]
    task.commit({})
    ran = repo.text("land", "fix")
    assert ("landed on main" if later == "rename" else "escape-unproven") in ran.out
    assert ("with the fix's tests" in ran.err) == (later == "rework")  # a search that found nothing is not repeated


def test_where_the_test_cannot_run_before_a_commit_that_is_the_origin_only_if_it_wrote_the_code(repo):
    repo.configure(WITH_QUICK_RUNNER, {"shop.py": "", "test_shop.py": "def test(): pass\n"})
    origin = repo.commit({"shop.py": BUGGY})
    proof = "import shop\ndef test_fee():\n    assert shop.{}(50) == 0\n"

    def best(name):
        fix = repo.commit({"shop.py": RIGHT.replace("fee", name), "test_shop.py": proof.format(name)})
        found = repo.loop("escape", "suspects", fix, "--check", "unit").data["suspects"][0]
        return found["commit"], found["evidence"][0]["kind"], found["confidence"]

    assert best("fee") == (origin, "bisect", 1)
    repo.git("reset", "-q", "--hard", origin)
    renaming = repo.commit({"shop.py": BUGGY.replace("fee", "cost")})
    assert best("cost") == (renaming, "first-failure", 0.5)


def test_a_bug_that_came_with_a_dependency_and_an_origin_that_cannot_be_tested(repo):
    setup = '[worktree]\nsetup = "test -e tools"\n'
    config = f'protect = ["lock"]\n[checks.unit]\nrun = "sh tests/a.sh"\nretries = 0\n{setup}'
    without_setup = repo.configure(config, {"tests/a.sh": "true", "lock": "3", "price.sh": "cat lock"})
    repo.commit({"tools": ""})
    origin = repo.commit({"lock": "three"})
    repo.write({"price.sh": "sed s/three/3/ lock", "tests/a.sh": 'test "$(sh price.sh)" = 3'})
    assert "Its origin is untested" in repo.text("escape", "declare", "--of", without_setup, "--label", "verify").err
    assert declare(repo, origin, "verify")["origin_tested"]
    repo.sh("rm .git/gitloop/locks/gate-0 && mkdir .git/gitloop/locks/gate-0")
    ran = repo.loop("escape", "declare", "--of", origin, "--label", "verify")
    assert (ran.data["record"]["origin_tested"], "could not be tested" in ran.json["warnings"][0]) == (False, True)


def test_declare_offers_the_tested_origin_first(repo):
    bug = stage_bug(repo, WITH_PYTEST)
    assert bug.task.loop("escape", "suspects").data["suspects"][0]["commit"] == bug.last
    assert f"--of {bug.origin[:12]}" in bug.task.loop("escape", "declare").json["next"][0]


@pytest.mark.parametrize("needs_a_helper", [False, True])
def test_declare_offers_no_suspect_that_the_fixs_test_has_ruled_out(empty, needs_a_helper):
    """The bug is in the first commit, and the suspects have only rewritten its line."""
    empty.configure(
        WITH_QUICK_RUNNER, {"shop.py": "def fee(total):\n    return 5 * (total <= 50)\n", "test_shop.py": TESTS}
    )
    empty.commit({"helper.py": "LIMIT = 50\n"})
    for name in ("a", "b", "c", "amount"):
        empty.commit({"shop.py": f"def fee({name}):\n    return 0 if {name} > 50 else 5\n"})
    proof = f"import helper\n{PROOF}" if needs_a_helper else PROOF
    fixed = "def fee(amount):\n    return 0 if amount >= 50 else 5\n"
    empty.write({"shop.py": fixed, "test_shop.py": proof})
    ran = empty.loop("escape", "declare", "--promote", "unit")
    assert (ran.status, ran.code) == (2, "no-origin")
    (suggested,) = ran.json["next"]
    assert "--pre-existing" in suggested
    assert empty.loop(*shlex.split(suggested)[2:]).data["record"]["origin"] == "pre-existing"


def test_a_fix_without_a_test_lands_with_its_origin_untested_and_is_guarded_by_its_text(repo, bug):
    bug.task.write({"test_shop.py": TESTS})
    declare(bug.task, bug.last, "scenario")
    bug.task.commit({})
    assert repo.land("fix1").verdict == LANDED
    assert not entry(repo)["record"]["origin_tested"]
    repo.branch("undo", {"shop.py": SHOP.format(">", "total // 5")})
    assert repo.land("undo").verdict == UNDONE


def test_the_origins_other_lines_like_the_fixed_one_are_shown(repo):
    size = "def size(value):\n    return format_number(int(value), unit)\n\n\nLIMIT = 10\n"
    origin = repo.commit({"count.py": "def count(value):\n    return format_number(int(value))\n", "size.py": size})
    repo.write({"count.py": "def count(value):\n    return format_number(float(value))\n"})
    declared = repo.loop("escape", "declare", "--of", origin, "--label", "scenario")
    assert [(each["path"], each["line"]) for each in declared.data["siblings"]] == [("size.py", 2)]
    assert repo.loop("surface").data["siblings"] == declared.data["siblings"]


def test_inferred_records_answer_which_past_bugs_todays_checks_catch(repo):
    repo.configure(WITH_QUICK_RUNNER, {"shop.py": SHOP.format(">=", "total // 10"), "test_shop.py": TESTS})
    origin = repo.commit({"shop.py": SHOP.format(">", "total // 100")}, "Rework")
    caught = repo.commit({"shop.py": SHOP.format(">=", "total // 100"), "test_shop.py": PROOF}, "Fix the limit")
    missed = repo.commit({"shop.py": RIGHT, "test_shop.py": f"{PROOF}# tax\n"}, "fix: the tax rate")
    repo.commit({"shop.py": RIGHT.replace("What", "All that"), "test_shop.py": PROOF}, "Fix the wording")
    repo.commit({"notes.md": "x"}, "Fix the notes")
    assert repo.loop("escape", "backfill").data["records"] == []
    before = repo.state()
    replayed = repo.loop("escape", "replay", "--infer")
    results = [(each["fix"], each["result"]) for each in replayed.data["escapes"]]
    assert results == [(missed, "missed"), (caught, "caught")]
    assert [each["fix"] for each in repo.loop("escape", "replay", "--infer", caught[:7]).data["escapes"]] == [caught]
    assert (replayed.status, replayed.data["clusters"]) == (0, [{"path": "shop.py", "escapes": 2, "missed": 1}])
    assert repo.state() == before
    records = repo.loop("escape", "backfill", "--infer").data["records"]
    assert [(each["source"], each["of"], each["suspects"][0]) for each in records] == [
        ("inferred", None, origin[:12])
    ] * 2
    assert repo.loop("escape", "backfill", "--infer").data["records"] == []


def test_a_bug_in_code_that_has_moved_is_replayed_without_the_setup_script_of_its_time(repo):
    setup = '[worktree]\nsetup = "sh setup.sh"\nsetup_inputs = ["setup.sh"]\n'
    repo.configure(
        WITH_QUICK_RUNNER + setup, {"shop.py": "from old import fee\n", "old.py": BUGGY, "setup.sh": "false\n"}
    )
    repo.commit({"old.py": RIGHT, "test_shop.py": PROOF}, "Fix the limit")
    repo.commit({"old.py": None, "shop.py": "def fee(total):\n    return 5 * (total < 50)\n", "setup.sh": "true\n"})
    assert [each["result"] for each in repo.loop("escape", "replay", "--infer").data["escapes"]] == ["caught"]


def test_a_rollback_is_an_escape_only_if_a_check_failed_and_tries_count_once(repo):
    repo.configure(f'[checks.unit]\nrun = "./check.sh"\n{SMOKE}')
    landed(repo, "early", {"a.txt": "fine"})
    repo.loop("rollback")
    repo.branch("bad", {"b.txt": "BROKEN"})
    repo.land("bad")
    repo.land("bad")
    report = repo.loop("escape", "report").data
    assert (report["records"], report["stopped"]) == ([], 1)


def test_learn_asks_for_a_test_where_a_rule_would_stop_unrelated_work(repo):
    body = "class Command {{\n  run() {{\n{}  }}\n}}\n"
    repo.commit({"help.js": body.format(""), "command.js": body.format("")})
    history(repo, [("command.js", body.format(f"    this.step({number});\n")) for number in range(20, 25)])
    history(repo, [("notes.md", str(number)) for number in range(20)])
    origin = repo.commit({"command.js": body.format("    this.step(24);\n    this.parse();\n")})
    fix = {"typings/index.test-d.ts": "expectType<string>(x);\n", "help.js": body.format("    this.wrap();\n")}
    repo.write(fix)
    assert declare(repo, origin, "surface")["missed_paths"] == ["help.js"]
    refused = repo.loop("escape", "learn")
    assert (refused.code, refused.json["next"][0].endswith("--promote unit")) == ("no-rule", True)
