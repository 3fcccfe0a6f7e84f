import json
import os

import pytest
from harness import LANDED, UNIT
from hypothesis import given
from hypothesis import strategies as st
from ledgers import ESCAPES, RULES, declare, landed, missed_copy, record, rule
from markdown_it import MarkdownIt

from gitloop.display import pages
from gitloop.escapes.ledger import store
from gitloop.policy.values import literal, matcher

pytestmark = pytest.mark.slow

HOSTILE = "<script>document.title='x'</script><img src=x> | `a` [b](c) @all #1 \x1b[2J **é**\n# h"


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
        rule("idle", {"paths": ["n.txt"]}, {"paths": ["app.txt"]}),
        rule("gone", {"paths": ["z"]}, {"paths": ["y"]}),
    )
    repo.configure(UNIT + flaky, {f"{RULES}/idle.json": idle, f"{RULES}/gone.json": gone})
    for number in range(5):
        repo.branch(f"n{number}", {"n.txt": str(number)})
        repo.loop("surface", "exclude", "app.txt", "--branch", f"n{number}", "--reason", "no")
        bad = repo.land(f"n{number}").result["commit"]
    repo.branch("broken", {"b.txt": "BROKEN"})
    repo.land("broken")
    repo.write({"n.txt": "mended"})
    declare(repo, bad, "flagged")
    data = repo.loop("escape", "report").data
    assert (data["landings"], data["rate"], data["few_cases"], data["caught"]) == (5, 0.2, True, {"check-failed": 1})
    assert (data["by_label"], data["by_link"], data["by_path"]) == ({"flagged": 1}, {"gated": 1}, {"n.txt": 1})
    assert data["by_worker"] == {"Test": {"escapes": 1, "landings": 5}}
    assert data["flaky"] == {"wobbly": {"flaky": 1, "runs": 5}}
    assert [(use["rule"]["id"], use["fires"], use["hits"], bool(use["retire"])) for use in data["rules"]] == [
        ("idle", 5, 0, True),
        ("gone", 0, 0, True),
    ]
    assert "fewer than 10" in repo.text("escape", "report").out


def test_a_range_shows_what_changed_and_whether_each_proof_holds(repo):
    repo.commit({f"{ESCAPES}/old.json": record("old"), f"{ESCAPES}/edit.json": record("edit")})
    bad, task = missed_copy(repo)
    name = declare(task, bad, "surface")["id"]
    made = task.loop("escape", "learn").data["rule"]["id"]
    task.commit({})

    def review(commits):
        data = repo.loop("escape", "report", commits, "--format", "markdown").data
        records = {
            each["record"]["id"]: (each["status"], (each["proof"] or {}).get("state")) for each in data["records"]
        }
        return records, [each["status"] for each in data["rules"]], data["text"]

    landed(repo, "meanwhile", {f"{ESCAPES}/new.json": record("new")})
    assert review("main..loop/fix")[:2] == ({name: ("added", "proven")}, ["added"])
    repo.land("fix")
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


def test_the_html_page_in_a_browser(repo, browser):
    keys = {"origin": "escape", "of": repo.rev(), "summary": HOSTILE, "worker": HOSTILE, "paths": [HOSTILE]}
    labels = {"a": "review", "b": "review", "c": "flagged"}
    repo.commit({f"{ESCAPES}/{name}.json": record(name, label=label, **keys) for name, label in labels.items()})
    assert "\x1b" not in repo.text("escape", "report").out
    repo.write({"../page.html": repo.text("escape", "report", "--format", "html").out.encode()})
    browser.set_window_size(400, 800)
    browser.get((repo.path.parent / "page.html").as_uri())
    assert browser.title.startswith("Escapes on main")
    assert not browser.find_elements("css selector", "script, img, link, a:not([href^='#'])")
    assert "<script>document.title" in browser.find_element("tag name", "body").text
    review, flagged = browser.find_elements("css selector", "rect:not(.track)")[:2]
    assert review.rect["width"] == pytest.approx(2 * flagged.rect["width"], abs=2)
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
