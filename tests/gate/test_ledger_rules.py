"""What the gate asks of a change to the ledger, or to the files of a fix."""

import pytest
from harness import LANDED, UNIT
from ledgers import ESCAPES, RULES, WITH_QUICK_RUNNER, declare, landed, record, rule

RIGHT, BUGGY = "def fee():\n    return 5\n", "def fee():\n    return 6\n"
PROOF = "import shop\n\n\ndef test_fee():\n    assert shop.fee() == 5\n"


@pytest.fixture
def escape(repo):
    """The id of one whose fix has landed with its proof."""
    repo.configure(WITH_QUICK_RUNNER, {"shop.py": RIGHT, "test_other.py": "def test_other():\n    pass\n"})
    origin = repo.commit({"shop.py": BUGGY})
    task = repo.task("fix", {"shop.py": RIGHT, "test_shop.py": PROOF}, "--fix")
    name = declare(task, origin, "verify", "--promote", "unit")["id"]
    task.commit({})
    assert repo.land("fix").verdict == LANDED
    return name


def test_a_plain_merge_that_loses_a_proof_is_listed_by_verify(repo, escape):
    repo.loop("init")
    repo.branch("weaken", {"test_shop.py": PROOF.replace("== 5", "> 0")})
    assert "would have held this: no test catches the bug" in repo.sh("git merge --no-ff --no-edit weaken").err
    waivers = repo.loop("verify", "main^..main").data["waivers"]
    assert {each["code"]: each["reason"] for each in waivers}["proof-lost"] == "it was held, and merged with plain git"
    assert "proof-lost, but merged with plain git: test_shop.py" in repo.text("show").out


def test_a_proof_may_be_rewritten_if_it_still_catches_the_bug(repo, escape):
    commit = landed(
        repo, "reword", {"test_shop.py": PROOF.replace("assert shop.fee() == 5", "print(); assert 5 == shop.fee()")}
    )["commit"]
    (proof,) = repo.loop("show", commit).data["receipt"]["proofs"]
    assert (proof["escape"], proof["state"]) == (escape, "proven")


def test_a_record_without_a_lesson_or_a_check_is_sent_back(repo):
    repo.task("fix", {f"{ESCAPES}/e1.json": record("e1", origin="escape", of=repo.rev(), label="scenario")})
    ran = repo.land("fix")
    assert ran.verdict == ("rejected", "escape-unproven", 1)
    assert ran.result["next"][0].endswith("git loop escape declare")


def test_a_record_that_main_has_needs_no_new_proof_on_an_integration_branch(repo):
    repo.git("branch", "next")
    unproven = record("e1", origin="escape", of=repo.rev(), label="verify", check="unit")
    repo.commit({f"{ESCAPES}/e1.json": unproven, "fix.txt": "x"})
    assert repo.land("main", "--target", "next").verdict == LANDED
    assert repo.show(f"{ESCAPES}/e1.json", "next") == unproven


def test_a_plain_merge_has_the_rules_that_fired_on_its_receipt(repo):
    repo.configure(UNIT, {f"{RULES}/r1.json": rule("r1", {"paths": ["a.txt"]}, {"paths": ["app.txt"]})})
    repo.loop("init")
    repo.branch("side", {"a.txt": "x", "app.txt": "too"})
    repo.git("merge", "side")
    assert [each["rule"] for each in repo.receipts()[0]["rules"]] == ["r1"]


def test_a_bad_audit_command_names_its_cause(repo):
    repo.commit({f"many/{number}": "common\n" for number in range(201)})
    task = repo.task("cart", {"cart.txt": "x"})
    for folder, words, cause in (
        (repo, ["exclude", "app.txt", "--reason", "No"], "belongs to a task or a branch"),
        (repo, ["--branch", "nowhere"], "nowhere"),
        (task, ["query", "common"], "201 files contain that text"),
        (task, ["query", "never asked", "--remove"], "no such query"),
        (task, ["exclude", "app.txt", "--reason", " "], "--reason must have"),
    ):
        ran = folder.loop("surface", *words)
        assert (ran.status, cause in ran.json["error"]["message"]) == (2, True), words
