"""What a record's file says, what reading adds, and what `declare` needs to write one."""

import json

import pytest
from harness import LANDED
from hypothesis import given
from hypothesis import strategies as st
from ledgers import ESCAPES, RULES, declare, landed, mend_the_other_copy, noted, opened, raise_one_copy, record, rule
from prepared import prepared
from release import unpack
from shops import BUGGY, FIX, PROOF, RIGHT, TESTS, change, entries, stage_bug, tracked

from gitloop.escapes.ledger import store
from gitloop.escapes.ledger.record import Escape
from gitloop.records import encode

FIFTY = ["test_shop::test_fifty"]
FOUND_AGAIN = {"worker", "introduced_at", "fixed_at", "risks", "evidence", "declared_label", "link", "paths"}


def declared(task, *options):
    ran = task.loop("escape", "declare", *options)
    assert ran.status == 0, ran.out
    return ran.data["record"]


def landed_bug(repo):
    stage_bug(repo)
    landed(repo, "mend", {"shop.py": RIGHT + "# for now\n"})
    return landed(repo, "bad", {"shop.py": BUGGY})


@pytest.mark.slow
def test_with_a_test_an_origin_is_all_that_it_takes(repo):
    bad = prepared(repo, landed_bug)
    task = change(repo, "work", (FIX, "Charge nothing at fifty"))
    whole = declared(task, "--of", bad["head"])
    assert (whole["check"], whole["tests"], whole["origin_tested"], whole["label"]) == ("unit", FIFTY, True, None)
    assert (whole["worker"], whole["link"]["receipt"]) == ("Test", bad["receipt"])
    text = task.read(f"{ESCAPES}/{whole['id']}.json")
    assert len(text.splitlines()) <= 13
    assert FOUND_AGAIN.isdisjoint(json.loads(text))
    task.commit({})
    assert repo.land("work").verdict == LANDED
    (entry,) = entries(repo)
    assert (entry["record"], entry["proof"]["state"]) == (whole, "proven")
    assert noted(repo, bad["head"]) == [whole]
    assert all(FIFTY[0] in repo.text("escape", "report", "--format", form).out for form in ("text", "html"))


@pytest.mark.slow
@pytest.mark.parametrize("tests", [TESTS, f"{TESTS}\n\ndef test_more():\n    assert shop.fee(1) == 5\n"])
def test_without_a_test_that_fails_it_is_a_lesson(repo, tests):
    bad = prepared(repo, landed_bug)
    task = change(repo, "work", ({"shop.py": RIGHT, "test_shop.py": tests}, "Charge nothing at fifty"))
    whole = declared(task, "--of", bad["head"])
    assert (whole["check"], whole["lesson"]) == (None, "Charge nothing at fifty")
    task.commit({})
    assert repo.land("work").verdict == LANDED


@pytest.mark.slow
@pytest.mark.parametrize("needs_newer_code", [False, True])
@pytest.mark.parametrize("way", ["learn", "declare"])
def test_a_test_that_comes_after_a_waiver_is_named_too(repo, way, needs_newer_code):
    bug = stage_bug(repo)
    task = change(repo, "urgent", ({"shop.py": RIGHT}, "Charge nothing at fifty"))
    fix = task.rev("HEAD")
    name = declared(task, "--of", bug.origin, "--waive", "it is urgent")["id"]
    task.commit({})
    assert repo.land("urgent").verdict == LANDED
    repo.commit({"limits.py": "FREE = 50\n"})
    later = change(repo, "later", ({"test_shop.py": "import limits\n" * needs_newer_code + PROOF}, "Test the limit"))
    words = ("learn", name, "--promote", "unit") if way == "learn" else ("declare", "--fix", fix, "--of", bug.origin)
    whole = later.loop("escape", *words).data["record"]
    assert (whole["id"], whole["tests"], whole["waiver"]) == (name, FIFTY, None)
    later.commit({})
    assert repo.land("later", "--approve").verdict == LANDED
    (entry,) = entries(repo)
    assert (entry["proof"]["state"], entry["origin_tested"]) == ("proven", not needs_newer_code)
    assert entry["proof_landing"]["name"] == "later"


@pytest.mark.slow
def test_a_past_fix_whose_test_is_gone_gets_no_proof(repo):
    bug = stage_bug(repo)
    fix = repo.commit(FIX, "Charge nothing at fifty")
    repo.commit({"test_shop.py": TESTS})
    ran = repo.loop("escape", "declare", "--fix", fix, "--of", bug.origin)
    assert (ran.data["record"]["check"], ran.data["record"]["origin_tested"]) == (None, True)
    assert "does not today" in ran.json["warnings"][0]


@pytest.mark.slow
@pytest.mark.parametrize("way", ["land", "git merge"])
def test_it_corrects_the_origin_of_a_record_that_gitloop_wrote(repo, way):
    """No test can run before the tests' helper came, so the landing can't tell the origin."""
    bug = stage_bug(repo)
    repo.commit({"helper.py": "LIMIT = 50\n"})
    repo.loop("init")
    fix = change(repo, "work", (FIX | {"test_shop.py": f"import helper\n{PROOF}"}, "fix: free at fifty")).rev("HEAD")
    repo.land("work") if way == "land" else repo.git("merge", "-q", "--no-ff", "loop/work")
    (before,) = entries(repo)
    assert (before["record"]["source"], before["record"]["origin"]) == ("landing", "unknown")
    task = repo.start("correct")
    declared(task, "--fix", fix, "--of", bug.origin)
    task.commit({})
    assert repo.land("correct", "--approve").verdict == LANDED
    (after,) = entries(repo)
    assert (after["record"]["of"], after["origin_tested"], len(tracked(repo))) == (bug.origin, False, 1)
    assert all(after["record"][key] == before["record"][key] for key in ("id", "check", "tests", "summary", "fix"))
    change(repo, "undo", ({"shop.py": BUGGY, "test_shop.py": TESTS}, "Simplify"))
    assert repo.land("undo").result["outcome"] == "held"


@pytest.mark.slow
def test_a_correction_that_the_test_refutes_changes_nothing(repo):
    bug = stage_bug(repo)
    fix = change(repo, "work", (FIX, "fix: free at fifty")).rev("HEAD")
    repo.land("work")
    assert repo.loop("escape", "declare", "--fix", fix, "--of", bug.last).code == "bad-origin"
    assert repo.git("status", "--porcelain") == ""


@pytest.mark.slow
def test_the_link_of_a_squashed_origin_stays_in_the_file(repo):
    repo.configure('strategy = "squash"\n[checks.unit]\nrun = "true"\n')
    bad = landed(repo, "bad", {"a.txt": "bug"})
    repo.write({"a.txt": "mended"})
    for origin, link in ((bad["head"], bad["commit"]), (bad["commit"], None)):
        name = declared(repo, "--of", origin)["id"]
        assert json.loads(repo.read(f"{ESCAPES}/{name}.json")).get("link", {}).get("commit") == link
        assert entries(repo)[0]["record"]["link"]["receipt"] == bad["receipt"]


def test_a_record_of_0_2_0_loses_nothing_when_it_is_written_again(home):
    repo = unpack("0.2.0", home)
    (stored,) = tracked(repo)
    ledger = store.read(opened(repo), repo.rev())
    for item in (*ledger.escapes.values(), *ledger.rules.values()):
        again = store.parse({store.path_of(item): store.text(item)})
        assert (again.escapes | again.rules) == {item.id: item}
    assert stored.items() <= json.loads(encode(ledger.escapes[stored["id"]])).items()
    assert {key: entries(repo)[-1]["record"][key] for key in stored} == stored


@given(st.lists(st.text("aé表", min_size=1, max_size=40), min_size=1, max_size=3), st.booleans())
def test_a_list_takes_one_line_if_that_fits_in_80_columns(tests, is_last):
    item = Escape(id="a", at="2026-01-01T00:00:00Z", origin="unknown", tests=tests, lesson=None if is_last else "x")
    line = f'  "tests": {json.dumps(tests, ensure_ascii=False)}{"" if is_last else ","}'
    assert (line in store.text(item).decode().splitlines()) == (len(line) + line.count("表") <= 80)


@pytest.mark.slow
def test_a_rule_holds_its_sentence_and_needs_no_label(repo):
    bad, task = prepared(repo, raise_one_copy), mend_the_other_copy(repo)
    assert "`git loop escape learn` drafts a rule" in task.text("escape", "declare", "--of", bad).out
    said = task.text("escape", "learn").out
    (path,) = (f"{RULES}/{each.name}" for each in (task.path / RULES).iterdir())
    assert f"✓ {path}: {json.loads(task.read(path))['says']}\n" in said
    task.commit({})
    assert repo.land("fix").verdict == LANDED
    assert entries(repo)[0]["proof"]["state"] == "proven"
    move = repo.task("move", {"client.js": None, "web/client.js": repo.read("client.js")})
    move.loop("surface", "exclude", "server.py", "--reason", "only a move")
    assert repo.land("move").verdict == LANDED
    assert "web/client.js" in json.loads(repo.show(path))["says"]


@pytest.mark.parametrize("keys", [{}, {"says": "Nothing is asked of anyone"}])
def test_a_sentence_that_is_missing_or_edited_decides_nothing(keys):
    text = rule("r", {"paths": ["a"]}, {"paths": ["b"]}, **keys)
    assert store.parse({f"{RULES}/r.json": text.encode()}).rules["r"].says == "A change to a must change or classify b"


@pytest.mark.slow
@pytest.mark.parametrize("writer", ["0.2.0", "backfill"])
def test_a_guess_names_nobody_and_counts_against_no_landing(repo, writer):
    stage_bug(repo)
    task = repo.start("innocent")
    task.write({"shop.py": BUGGY.replace("> 50", "> 50.0")})
    task.git("commit", "-qam", "Use a float", "--author=Ada Innocent <ada@example.com>")
    bad = repo.land("innocent").result
    fix = repo.commit(FIX, "fix: free at fifty")
    task = repo.start("record")
    if writer == "backfill":
        (path,) = task.loop("escape", "backfill", "--infer").data["paths"]
        assert {"of", "worker", "link"}.isdisjoint(json.loads(task.read(path)))
    else:
        link = {"state": "gated", "receipt": bad["receipt"], "matched_by": "commit", "commit": bad["commit"]}
        told = {"origin": "escape", "source": "inferred", "of": bad["head"], "fix": fix, "worker": "Ada Innocent"}
        task.write({f"{ESCAPES}/old.json": record("old", link=link, paths=["shop.py"], label="criteria", **told)})
    task.commit({})
    assert repo.land("record").verdict == LANDED
    repo.branch("next", {"shop.py": f"{RIGHT}# more\n"})
    data = repo.loop("escape", "report").data
    assert (data["escapes"], data["escaped_landings"], data["by_worker"], data["by_link"]) == (1, 0, {}, {})
    (entry,) = data["records"]
    assert (entry["record"]["suspects"][0], entry["origin_landing"]) == (bad["head"][:12], None)
    for commits in ([], [f"{fix}..main"], ["next"]):
        for form in ("text", "markdown", "html"):
            said = repo.loop("escape", "report", *commits, "--format", form).out
            assert not any(word in said for word in ("Innocent", "innocent", bad["receipt"]))
    assert "let in" not in repo.text("show", "innocent").out
    assert bad["head"] not in repo.git("notes", "--ref=gitloop/escapes", "list")
    assert repo.loop("escape", "learn", entry["record"]["id"]).status != 0
    assert declare(repo, bad["head"] + "~2", "review", "--fix", fix)["id"] == entry["record"]["id"]
