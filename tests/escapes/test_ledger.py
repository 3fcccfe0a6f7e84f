import json
import os

import pytest
from harness import CONFIG, LANDED, LINES, UNIT
from hypothesis import given
from hypothesis import strategies as st
from ledgers import ESCAPES, HOSTILE, RULES, declare, escape, opened, record, rule
from markdown_it import MarkdownIt

from gitloop.display import pages
from gitloop.escapes.ledger import store
from gitloop.escapes.ledger.past import Past
from gitloop.escapes.proofs import guarded
from gitloop.git import trees
from gitloop.policy.config import Config
from gitloop.policy.values import literal, matcher

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("path", "data", "cause"),
    [
        (ESCAPES, "{", "not valid JSON"),
        (ESCAPES, "[" * 100_000, "nested too deeply"),
        (ESCAPES, "[]", "expected a table"),
        (ESCAPES, record("a", lable="x"), 'unknown key "lable" (did you mean "label"?)'),
        (ESCAPES, record("a", link={"state": "gated", "extra": 1}), 'unknown key "extra"'),
        (ESCAPES, record("a", origin="escape", of="--output=x", label="review"), "of:"),
        (ESCAPES, record("a", reason="short"), "at least 10"),
        (ESCAPES, record("a", summary="\ud800"), "no character"),
        (ESCAPES, record("a", v=2), "newer gitloop"),
        (ESCAPES, record("b"), "belongs in"),
        (ESCAPES, record("a", origin="escape"), "needs `of`"),
        (ESCAPES, record("a", origin="unknown", of="a" * 40), "has no `of`"),
        (ESCAPES, record("a", source="backfill"), "needs `fix`"),
        (ESCAPES, record("a", waiver=" "), "a waiver needs a reason"),
        (RULES, rule("a", {"tokens": ["x"] * 301}), "at most 300"),
        (RULES, rule("a", {"regex": [".*"]}), 'unknown key "regex"'),
        (RULES, rule("a", {}, {"queries": ["a\nb"]}), "one line"),
        (RULES, rule("a", {"paths": ["*a*a*a*a*a*a*b"]}), "wildcards"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files_are_refused_with_the_cause(path, data, cause):
    assert cause in store.parse({f"{path}/a.json": data.encode()}).refused[f"{path}/a.json"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_record_as_windows_saves_it(encoding):
    text = json.dumps(json.loads(record("a", summary="é")), indent=1, ensure_ascii=False).replace("\n", "\r\n")
    assert store.parse({f"{ESCAPES}/a.json": text.encode(encoding)}).escapes["a"].summary == "é"


def test_a_record_that_windows_saved_guards_its_fix(repo):
    origin, fix = repo.rev(), repo.commit({"app.txt": "mended"})
    text = record("a", origin="escape", of=origin, fix=fix, label="review", paths=["app.txt"])
    tip = repo.commit({f"{ESCAPES}/a.json": text.encode("utf-16")})
    git = opened(repo)
    diff = trees.changes(git, tip, repo.commit({"app.txt": LINES}))
    assert [each.record.id for each in guarded.touched_by(git, "main", tip, Config(), diff)] == ["a"]


def test_the_ledgers_folders_must_be_folders(repo):
    commit = repo.commit({RULES: "a file"})
    assert store.in_tree(opened(repo), commit) == store.in_folder(repo.path) == {RULES: store.Unread.NO_FOLDER}
    repo.sh("mv .gitloop elsewhere && ln -s elsewhere .gitloop")
    assert store.in_folder(repo.path) == {".gitloop": store.Unread.LINK}


@pytest.mark.parametrize("author", ["Test <test@example.com>", "Other <other@example.com>"])
def test_without_a_receipt_a_fix_is_its_authors_commits_up_to_the_record(repo, author):
    origin = repo.rev()
    repo.write({"app.txt": "mended"})
    repo.git("commit", "-qam", "Mend it", f"--author={author}")
    tip = repo.commit(escape("a", origin, paths=["app.txt"]))
    git = opened(repo)
    span = Past(git, "main", tip).span(store.read(git, tip).escapes["a"])
    assert span == (origin if author.startswith("Test") else repo.rev("main~"), tip)


@given(st.text("a*?[]!# \\.é", min_size=1, max_size=6).filter(lambda name: name.strip(". ")))
def test_a_literal_pattern_matches_its_path_alone(name):
    matches = matcher([literal(f"d/{name}")])
    assert matches(f"d/{name}")
    assert not matches(f"e/d/{name}")
    assert not matches(f"d/{name}x")


def test_each_door_refuses_a_bad_file_by_name(repo):
    repo.loop("init")
    task = repo.start("work")
    task.write({f"{ESCAPES}/big.json": record("big") + " " * 300_000, f"{RULES}/README.md": "Ours"})
    os.symlink("/etc/passwd", task.path / RULES / "link.json")
    hook = task.sh("git add -A && git commit -m Bad", check=False)
    report = task.loop("escape", "report")
    task.commit({})
    ran = repo.land("work")
    assert hook.status
    assert report.status == 2
    assert ran.verdict == ("rejected", "bad-ledger", 1)
    for said in (hook.err, report.out, ran.out):
        assert "big.json" in said
        assert "256 KiB" in said
        assert "link.json" in said
        assert "README" not in said


def test_nothing_is_written_through_a_linked_folder(repo, home):
    task = repo.task("work", {"a.txt": "x"})
    os.symlink(home.path / "home", task.path / ESCAPES)
    assert task.loop("escape", "declare", "--external", "a long reason").code == "bad-ledger"
    assert not list(home.path.glob("home/*.json"))


def test_a_broken_rule_on_the_target_stops_landings_until_it_is_repaired(repo):
    repo.commit({f"{RULES}/r.json": "{"})
    repo.branch("work", {"a.txt": "x"})
    ran = repo.land("work")
    assert ran.verdict == ("deferred", "bad-ledger", 3)
    assert "r.json" in ran.result["message"]
    repo.branch("repair", {f"{RULES}/r.json": None})
    assert repo.land("repair", "--approve").verdict == LANDED
    assert repo.land("work").verdict == LANDED


def test_the_report_counts_and_advises(repo):
    flaky = '[checks.wobbly]\nrun = "test -e $HOME/once || ! touch $HOME/once"\n'
    idle, gone = (
        rule("idle", {"paths": ["n?.txt"]}, {"paths": ["app.txt"]}),
        rule("gone", {"paths": ["z"]}, {"paths": ["y"]}),
    )
    repo.configure(UNIT + flaky, {f"{RULES}/idle.json": idle, f"{RULES}/gone.json": gone})
    names = [f"n{number}" for number in range(5)]
    for name in names:
        repo.branch(name, {f"{name}.txt": "x"})
        repo.loop("surface", "exclude", "app.txt", "--branch", name, "--reason", "no")
    bad = repo.land("n4").result["commit"]
    repo.land(*names[:4])  # a batch is one run of each check
    repo.branch("broken", {"b.txt": "BROKEN"})
    repo.land("broken")
    repo.write({"n4.txt": "mended"})
    declare(repo, bad, "flagged")
    data = repo.loop("escape", "report").data
    assert (data["landings"], data["rate"], data["few_cases"], data["caught"]) == (5, 0.2, True, {"check-failed": 1})
    assert (data["by_label"], data["by_link"], data["by_path"]) == ({"flagged": 1}, {"gated": 1}, {"n4.txt": 1})
    assert data["by_worker"] == {"Test": {"escapes": 1, "landings": 5}}
    assert data["flaky"] == {"wobbly": {"flaky": 1, "runs": 2}}
    assert [(use["rule"]["id"], use["fires"], use["hits"], bool(use["retire"])) for use in data["rules"]] == [
        ("idle", 5, 0, True),
        ("gone", 0, 0, True),
    ]
    assert "fewer than 10" in repo.text("escape", "report").out


def test_a_range_shows_what_changed_and_whether_each_proof_holds(repo):
    repo.commit({f"{ESCAPES}/old.json": record("old"), f"{ESCAPES}/edit.json": record("edit")})
    repo.commit({"a.txt": "1", "b.txt": "1"})
    bad, name, made = repo.commit({"a.txt": "2"}), "e", "r"
    files = {"b.txt": "2", f"{RULES}/r.json": rule(made, {"paths": ["a.txt"]}, {"paths": ["b.txt"]}, escape=name)}
    repo.branch("fix", files | escape(name, bad, "surface", rule=made, missed_paths=["b.txt"]))

    def review(commits):
        data = repo.loop("escape", "report", commits, "--format", "markdown").data
        records = {
            each["record"]["id"]: (each["status"], (each["proof"] or {}).get("state")) for each in data["records"]
        }
        return records, [each["status"] for each in data["rules"]], data["text"]

    repo.commit({f"{ESCAPES}/new.json": record("new")})
    assert review("main..fix")[:2] == ({name: ("added", "proven")}, ["added"])
    repo.git("merge", "-q", "fix")
    weak = record("weak", origin="escape", of=bad, label="verify", check="unit")
    changes = {"old": None, "edit": record("edit", summary="x"), "weak": weak}
    repo.branch("pr", {f"{ESCAPES}/{key}.json": text for key, text in changes.items()} | {f"{RULES}/{made}.json": None})
    records, rules, text = review("pr")
    assert rules == ["removed"]
    assert "2 proofs do not hold" in text
    assert "passes on the old code" in text
    assert records == {
        name: ("affected", "unproven"),
        "old": ("removed", None),
        "edit": ("changed", "exempt"),
        "weak": ("added", "unproven"),
    }


def test_a_range_says_why_a_proof_or_an_origin_does_not_hold(repo):
    unit = '[checks.unit]\nrun = "sh tests/a.sh"\nretries = 0\n'
    others = '[checks.red]\nrun = "false"\nretries = 0\n[checks.missing]\nrun = ["no-such-program"]\n'
    innocent = repo.configure(unit + others, {"tests/a.sh": "true", "price.txt": "3"})
    repo.commit({"price.txt": "0"})
    assert "No record or rule is added" in repo.text("escape", "report", "main~..main").out
    records = escape("wrong", innocent, check="unit") | escape("waived", innocent, waiver="urgent")
    for check in ("red", "missing", "new", "none"):
        records |= escape(check, innocent, check=check, source="backfill", fix=innocent)
    records |= escape("lost", innocent, check="unit", fix="1" * 40)
    fix = {"price.txt": "3", "tests/a.sh": "grep -q 3 price.txt", CONFIG: f'{unit}{others}[checks.new]\nrun = "true"\n'}
    repo.branch("pr", records | fix)
    data = repo.loop("escape", "report", "pr", "--format", "markdown").data
    proofs = {each["record"]["id"]: f"{each['proof']['state']}: {each['proof']['reason']}" for each in data["records"]}
    assert proofs.pop("missing").startswith('untried: "missing" could not run')
    assert proofs == {
        "wrong": "proven: check unit",
        "waived": "waived: urgent",
        "red": 'unproven: check "red" fails even with the fix',
        "new": 'untried: check "new" is new or changed, and runs only once that is approved',
        "none": 'unproven: the policy has no check "none"',
        "lost": "unproven: this clone lacks its fix",
    }
    assert "3 proofs do not hold.\n\n1 origin is wrong.\n\n1 proof is waived." in data["text"]
    told = {
        each["record"]["id"]: each for each in repo.loop("escape", "report", "pr", "--from-receipts").data["records"]
    }
    assert (told["wrong"]["proof"]["state"], told["wrong"]["origin"]["state"]) == ("untried", "untested")
    unrelated = repo.git("commit-tree", "-m", "Another project", "main^{tree}")
    assert repo.loop("escape", "report", unrelated).json["next"] == ["git fetch --unshallow"]


def test_an_escape_is_waived_only_when_its_last_rule_is_retired(repo):
    rules = {name: rule(name, escape=of) for name, of in {"first": "e", "second": "e", "alone": None}.items()}
    repo.commit(escape("e", repo.rev(), "surface", rule="first") | {f"{RULES}/{k}.json": v for k, v in rules.items()})
    for name, left, waiver in (
        ("alone", "first", None),
        ("first", "second", None),
        ("second", None, "Rule retired: x"),
    ):
        assert repo.loop("escape", "retire", name, "--reason", "x").status == 0
        written = json.loads(repo.read(f"{ESCAPES}/e.json"))
        assert (written.get("rule"), written.get("waiver")) == (left, waiver)


def test_the_report_says_what_a_record_that_no_landing_has_tried_lacks(repo):
    repo.commit({"a.txt": "1", "b.txt": "1"})
    bad = repo.commit({"a.txt": "2"})
    files = escape("no-check", bad) | escape("check-gone", bad, check="old") | escape("no-rule", bad, "surface")
    files |= escape("rule-gone", bad, "surface", rule="r", from_untested_hunk=True)
    files |= escape("lost-origin", "1" * 40, "surface") | escape("lost-fix", bad, "surface", fix="1" * 40)
    for name in (f"ruled{number:02}" for number in range(11)):
        files |= escape(name, bad, "surface", missed_paths=["b.txt"])
        files[f"{RULES}/{name}.json"] = rule(name, {"paths": ["a.txt"]}, {"paths": ["b.txt"]}, escape=name)
    repo.commit(files)
    repo.git("notes", "--ref=gitloop/escapes", "add", "-m", "{", bad)
    ran = repo.loop("escape", "report", "--format", "markdown")
    proofs = {each["record"]["id"]: each["proof"] for each in ran.data["records"]}
    assert [proofs[f"ruled{number:02}"]["state"] for number in range(11)] == ["untried", *["proven"] * 10]
    assert [proofs[name]["reason"] for name in ("no-check", "check-gone", "no-rule", "rule-gone")] == [
        "it names no check",
        'the policy has no check "old"',
        "it has no rule",
        "its rule is gone",
    ]
    assert "is damaged" in ran.json["warnings"][0]
    codes = [repo.loop("escape", "learn", name).code for name in ("lost-fix", "lost-origin", "no-rule", "ruled")]
    assert codes == ["no-fix", "no-rule", "no-rule", "unknown-record"]


@given(st.just(HOSTILE) | st.text("a \n|\\`*_[]()<>&#;!~-1.:@", max_size=12), st.sampled_from(["", "code"]))
def test_text_stays_text_in_markdown(text, kind):
    table = pages.Table("T", ["a", "b"], [[pages.Cell(text, kind), pages.Cell("end")]])
    tokens = (
        MarkdownIt("commonmark")
        .enable(["table", "strikethrough"])
        .parse(pages.as_markdown(pages.Page("t", [], [], [table])))
    )
    cell, last = [token for token in tokens if token.type == "inline"][-2:]
    assert last.content == "end"
    assert {child.type for child in cell.children} <= {"text", "code_inline"}
    shown = "".join(child.content for child in cell.children)
    assert shown.replace("\u200b", "").split() == text.replace("\x1b", "\\x1b").split()
    assert "@all" not in shown
