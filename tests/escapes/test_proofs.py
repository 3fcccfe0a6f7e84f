import json
import os

import pytest
from harness import LANDED, LINES, ROLLED_BACK, SMOKE, UNIT
from ledgers import (
    ESCAPES,
    QUICK,
    RULES,
    declare,
    escape,
    history,
    mend_the_other_copy,
    noted,
    raise_one_copy,
    record,
    rule,
)
from prepared import prepared

pytestmark = pytest.mark.slow

UNPROVEN = ("rejected", "escape-unproven", 1)


def replayed(repo):
    ran = repo.loop("escape", "replay")
    return [each["result"] for each in ran.data["escapes"]], ran.status


def on_a_branch(repo, name, script):
    repo.sh(f"git switch -qc {name} && {script} && git commit -qam Edit && git switch -q main")


def proof(repo):
    return [entry["proof"]["state"] for entry in repo.loop("escape", "report").data["records"]]


def test_a_rule_must_hold_as_it_lands_but_may_have_grown_noisy_since_it_was_declared(repo):
    bad, task = prepared(repo, raise_one_copy), mend_the_other_copy(repo)
    name = declare(task, bad, "surface")["id"]
    task.commit({})
    ran = repo.land("fix")
    assert ran.verdict == UNPROVEN
    assert "--waive" in ran.result["message"]
    assert "escape learn" in ran.json["next"][0]
    task.commit({f"{RULES}/r.json": rule("r", {"paths": ["client.js"]}, {"paths": ["client.js"]}, escape=name)})
    ran = repo.land("fix")
    assert (ran.verdict, "does not fire" in ran.result["message"]) == (UNPROVEN, True)
    task.commit({f"{RULES}/r.json": rule("r", {"paths": ["server.py"]}, {"queries": ["maxItems"]}, escape=name)})
    history(repo, [("server.py", f"MAX_ITEMS = 20\nPORT = {number}\n") for number in range(2, 30)])
    task.git("merge", "-q", "main")
    assert repo.land("fix").verdict == LANDED


def test_a_waiver_stays_until_a_rule_proves_it_and_replay_notices_its_loss(repo):
    bad, task = prepared(repo, raise_one_copy), mend_the_other_copy(repo)
    name = declare(task, bad, "surface", "--waive", "urgent")["id"]
    task.commit({})
    assert "waived" in repo.land("fix").json["warnings"][0]
    assert proof(repo) == ["waived"]
    assert replayed(repo) == (["missed"], 0)
    later = repo.start("later")
    made = later.loop("escape", "learn", name[:6]).data["rule"]["id"]
    later.commit({})
    assert repo.land("later").verdict == LANDED
    assert proof(repo) == ["proven"]
    assert replayed(repo) == (["caught"], 0)
    repo.loop("escape", "retire", made, "--reason", "one copy now")
    repo.commit({"client.js": "const maxItems = fetched();\n"})
    assert proof(repo) == ["waived"]
    assert replayed(repo) == (["stale"], 0)


TESTS = '[checks.unit]\nrun = "for t in tests/*.sh; do . ./$t || exit 1; done"\nretries = 0\n'


def test_a_promoted_check_must_tell_old_from_new(repo):
    repo.configure(f'strategy = "squash"\n{TESTS}', {"tests/a.sh": "true"})
    bad = repo.commit({"price.txt": "0\n"})
    task = repo.task("fix", {"price.txt": "3\n", "CHANGES.md": "fixed", "tests/b.sh": "test -f price.txt"}, "--fix")
    declare(task, bad, "criteria")
    task.commit({})
    ran = repo.land("fix")
    assert ran.verdict == UNPROVEN
    assert "names no check" in ran.result["message"]
    task.sh(ran.json["next"][0])
    task.commit({})
    ran = repo.land("fix")
    assert ran.verdict == UNPROVEN
    assert "passes on the old code" in ran.result["message"]
    task.commit({"tests/b.sh": "grep -q 3 price.txt"})
    assert repo.land("fix").verdict == LANDED
    assert proof(repo) == ["proven"]
    repo.commit({"CHANGES.md": "moved on"})
    assert replayed(repo) == (["caught"], 0)
    repo.branch("tidy", {"tests/b.sh": "true"})
    assert [hold["code"] for hold in repo.land("tidy").result["holds"]] == ["protected-path", "proof-lost"]
    tip = repo.commit({"tests/b.sh": None})
    assert replayed(repo) == (["missed"], 1)
    assert repo.rev() == tip
    assert not repo.git("status", "--porcelain")
    repo.commit({"tests/a.sh": "false"})
    assert repo.loop("escape", "replay").code == "target-red"
    repo.configure('[checks.unit]\nrun = ["no-such-program"]\n')
    assert repo.loop("escape", "replay").code == "check-error"


def test_replay_tells_a_bug_that_is_back_from_one_that_cannot_be_put_back(repo):
    def code(value, remark="old"):
        return f"value = {value}\na = 1\nb = 2\nc = 3\n# {remark}\n"

    names = ("undone", "untested", "unclear")
    bad = repo.configure(TESTS, {"tests/a.sh": "true"} | {f"{name}.py": code("'bug'") for name in names})
    fixes = {"unclear": repo.commit({"unclear.py": code("'fixed'")})}
    repo.commit({"unclear.py": code("'newest'"), "tests/c.sh": "grep -q newest unclear.py"})
    fixes |= {name: repo.commit({f"{name}.py": code("'fixed'", "new")}) for name in ("undone", "untested")}
    fixes |= {"only-tests": repo.commit({"tests/b.sh": "true"}), "lost": "1" * 40}
    files = {"undone.py": code("'bug'", "new"), "untested.py": code("'newer'")}
    for name, fix in fixes.items():
        files |= escape(name, bad, fix=fix, check="unit")
    repo.commit(files)
    ran = repo.loop("escape", "replay")
    assert {each["id"]: (each["result"], each["reason"].rpartition("; ")[2]) for each in ran.data["escapes"]} == {
        "undone": ("missed", "its fix has been undone, so the bug is back"),
        "untested": ("missed", 'check "unit" passes on the code from before its fix'),
        "unclear": ("stale", "and today's tests show nothing on the old code"),
        "only-tests": ("stale", "its fix changed nothing but tests"),
        "lost": ("stale", "this clone lacks its fix"),
    }
    repo.branch("tidy", {"tests/b.sh": None})  # what it guards can't be told, so it stays
    assert repo.land("tidy").code == "proof-lost"


def test_the_proof_holds_when_the_target_loses_the_bug_meanwhile(repo):
    bad = repo.configure(TESTS, {"tests/a.sh": "true", "price.txt": "0\n"})
    fix = {"price.txt": "3\n", "tests/b.sh": "grep -q 3 price.txt"}
    repo.branch("fix", fix | escape("e", bad, check="unit", base=bad, paths=["price.txt"]))
    repo.commit({"price.txt": "3\n"})
    repo.sh("git switch -q fix && git merge -q main && git switch -q main")
    assert repo.land("fix").verdict == LANDED


def test_with_junit_an_import_error_is_no_proof(repo):
    config = f'[checks.unit]\nrun = "{QUICK}"\njunit = "junit.xml"\nretries = 0\n'
    bad = repo.configure(config, {"shop.py": "PRICE = 0\n", "test_a.py": "def test(): pass\n"})
    task = repo.task("fix", {"shop.py": "PRICE = COST = 3\n", "test_b.py": "from shop import COST\ndef test(): pass\n"})
    task.commit(escape("e", bad, check="unit"))
    ran = repo.land("fix")
    assert ran.verdict == UNPROVEN
    assert "missing import" in ran.result["message"]
    task.commit({"test_b.py": "import shop\ndef test(): assert shop.PRICE\n"})
    best = task.loop("escape", "suspects", "--check", "unit").data["suspects"][0]
    assert (best["commit"], best["evidence"][0]["kind"]) == (bad, "bisect")
    assert repo.land("fix").verdict == LANDED


def test_backfill_proposes_and_declare_corrects(repo):
    repo.configure(TESTS, {"tests/a.sh": "true", "a.txt": "1\n", "b.txt": "1\n"})
    bad = repo.commit({"a.txt": "2\n"}, "Raise a")
    fix = repo.commit({"b.txt": "2\n", "tests/b.sh": "cmp a.txt b.txt"}, f"Raise b\n\nFixes: {bad[:9]}\nFixes: #12")
    mailed = repo.commit({"c.txt": "bug"}, "Add c")
    repo.commit({"c.txt": "fine"}, 'Mend c\n\nFixes: abcdef123456 ("Add c")')
    undone = repo.commit({"d.txt": "x"})
    repo.sh("git revert --no-edit HEAD && git revert --no-edit HEAD")
    repo.commit({"e.txt": "x"}, "Mend e\n\nFixes: 1234567")
    lost = repo.commit({"f.txt": "x"}, "Mend f\n\nFixes: abcdef123456")
    task = repo.start("past")
    proposed = task.loop("escape", "backfill", "--dry-run")
    assert (len(proposed.data["records"]), proposed.json["warnings"][0].endswith(f": {lost[:7]}")) == (3, True)
    assert not task.has(ESCAPES)
    records = task.loop("escape", "backfill").data["records"]
    assert [(each["of"], each["label"]) for each in records] == [(bad, "surface"), (mailed, None), (undone, None)]
    assert task.loop("escape", "backfill").data["records"] == []
    assert proof(task) == ["history"] * 3

    assert declare(task, f"{bad}^", "review", "--fix", fix, "--waive", "unsure")["id"] == records[0]["id"]
    assert declare(task, bad, "verify", "--fix", fix, "--promote", "unit")["id"] == records[0]["id"]
    task.commit({})
    assert repo.land("past").verdict == LANDED
    assert sorted(proof(repo)) == ["history", "history", "proven"]
    assert noted(repo, mailed) == [records[1]]

    forged = record("x", origin="escape", source="backfill", of=bad, fix="1" * 40, label="surface")
    repo.branch("sly", {f"{ESCAPES}/x.json": forged})
    assert repo.land("sly").verdict == UNPROVEN
    repo.branch("typo", escape("y", bad, fix=fix, check="unti"))
    assert 'the policy has no check "unti"' in repo.land("typo").result["message"]


@pytest.mark.parametrize("declares", [False, True])
def test_a_rollback_is_noted_at_once_and_recorded_when_the_work_returns(repo, declares):
    repo.configure(UNIT + SMOKE)
    task = repo.task("work", {"a.txt": "LATE\n"})
    ran = repo.land("work")
    assert ran.verdict == ROLLED_BACK
    assert not repo.has(ESCAPES)
    (note,) = noted(repo, ran.result["commit"])
    assert (note["label"], note["link"]["receipt"]) == ("verify", ran.result["receipt"])
    assert [entry["landed"] for entry in repo.loop("escape", "report").data["records"]] == [False]
    task.commit({"a.txt": "on time\n"})
    if declares:
        note = declare(task, ran.result["commit"], "verify", "--promote", "smoke")
        task.commit({})
    assert repo.land("work").verdict == LANDED
    assert [path for path in repo.files() if path.startswith(ESCAPES)] == [f"{ESCAPES}/{note['id']}.json"]
    assert len(repo.show(f"{ESCAPES}/{note['id']}.json").splitlines()) <= 13
    assert [entry["record"] for entry in repo.loop("escape", "report").data["records"]] == [note]
    assert len(proof(repo)) == 1
    assert replayed(repo) == (["caught"], 0)
    assert repo.loop("escape", "backfill").data["records"] == []


def test_an_unrelated_failure_of_the_old_code_is_no_proof(repo):
    bad = repo.configure(TESTS, {"tests/a.sh": "test -f lib.txt", "price.txt": "0\n"})
    repo.branch("fix", {"price.txt": "3\n"} | escape("e", bad, check="unit", base=bad, paths=["price.txt"]))
    repo.commit({"lib.txt": "repaired"})
    assert repo.land("fix").verdict == UNPROVEN
    repo.sh("git switch -q fix && git merge -q main && git switch -q main")
    assert repo.land("fix").verdict == UNPROVEN


def test_the_report_calls_proven_only_what_was_tried_and_still_stands(repo):
    bad = repo.configure(TESTS, {"tests/a.sh": "true", "price.txt": "0\n"})
    task = repo.task("fix", {"price.txt": "3\n", "tests/b.sh": "grep -q 3 price.txt"} | escape("e", bad, check="unit"))
    assert proof(task) == ["untried"]
    repo.land("fix")
    repo.loop("rollback")
    assert sorted(proof(repo)) == ["unproven"]
    repo.land("fix")
    assert sorted(proof(repo)) == ["proven"]


def test_a_learned_rule_survives_attributes_modes_and_renames_but_not_an_edit(repo):
    bad, task = prepared(repo, raise_one_copy), mend_the_other_copy(repo)
    declare(task, bad, "surface")
    learned = task.loop("escape", "learn", "--no-exclude").data
    made = learned["rule"]
    assert (learned["record"]["rule"], made["escape"]) == (made["id"], learned["record"]["id"])
    task.commit({".gitattributes": "* -diff\n"})
    assert repo.land("fix").verdict == LANDED
    on_a_branch(repo, "sly", "sed -i.log s/20/30/ server.py && chmod +x client.js")
    refused = repo.land("sly").result
    assert (refused["code"], refused["files"]) == ("surface-unclassified", ["client.js"])

    on_a_branch(repo, "move", "mkdir src && git mv server.py client.js src")
    assert repo.land("move").verdict == LANDED
    assert replayed(repo) == (["caught"], 0)
    assert "/src/client.js" in repo.read(f"{RULES}/{made['id']}.json")

    dead = made | {"trigger": {"tokens": ["NOPE"]}}
    repo.branch("edit", {f"{RULES}/{made['id']}.json": json.dumps(dead)})
    assert "does not fire" in repo.land("edit", "--approve").json["warnings"][0]
    assert proof(repo) == ["unproven"]
    assert replayed(repo) == (["missed"], 1)
    repo.commit({f"{RULES}/{made['id']}.json": json.dumps(made | {"expand": {"paths": ["/client.js"]}})})
    assert replayed(repo) == (["missed"], 1)


def test_a_backfilled_record_can_learn_even_of_a_file_with_an_odd_name(repo):
    odd = os.fsdecode(b"caf\xe9.txt")
    repo.commit({"a.txt": "1\n", odd: "1\n"})
    bad = repo.commit({"a.txt": "2\n"})
    repo.commit({odd: "2\n"}, f"Mend\n\nFixes: {bad}")
    task = repo.start("past")
    task.loop("escape", "learn", task.loop("escape", "backfill").data["records"][0]["id"])
    task.commit({})
    assert repo.land("past").verdict == LANDED
    assert proof(repo) == ["proven"]
    repo.branch("again", {"a.txt": "3\n"})
    assert repo.land("again").result["files"] == ["caf\ufffd.txt"]


def test_a_new_rule_follows_a_rename_that_landed_first(repo):
    repo.commit({"a.txt": "1\n", "b.txt": LINES + "1\n"})
    bad = repo.commit({"a.txt": "2\n"})
    task = repo.task("fix", {"b.txt": LINES + "2\n"})
    declare(task, bad, "surface")
    task.loop("escape", "learn")
    task.commit({})
    repo.sh("git mv b.txt c.txt && git commit -qm Move")
    assert repo.land("fix").verdict == LANDED
    repo.sh("git switch -q --detach && git rebase -q --force-rebase main^ && git diff --exit-code main && git switch -")
    repo.branch("again", {"a.txt": "3\n"})
    assert repo.land("again").result["files"] == ["c.txt"]
