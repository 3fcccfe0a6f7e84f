import hashlib
import json
import shutil

import pytest
from harness import LINES, SMOKE, UNIT
from ledgers import opened, receipt_on
from msgspec import to_builtins

from gitloop.checks.result import CheckResult
from gitloop.receipts import abridged, index
from gitloop.receipts.fingerprint import fingerprints
from gitloop.receipts.record import sealed, signed_text
from gitloop.receipts.store import Receipts, Stored, lines_of
from gitloop.status import landings

NOTES = ("notes", "--ref=gitloop/receipts")


def digest(record):
    body = {key: value for key, value in record.items() if key not in ("digest", "signature")}
    return hashlib.sha256(
        json.dumps(body, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()
    ).hexdigest()


def test_what_a_receipt_holds(repo):
    base, task = repo.rev(), repo.task("cart", {"cart.txt": "x\n"}, "--intent", "Café\u2028cart")
    first, head = task.rev("HEAD"), task.commit({"app.txt": None})
    repo.land("cart")
    (receipt,) = repo.receipts()
    commit, tree = repo.rev(), repo.rev("main^{tree}")
    expected = {"v": 1, "name": "cart", "commit": commit, "tree": tree, "base": base, "head": head, "approvals": []}
    expected |= {"commits": [head, first], "checked_commit": commit, "checked_tree": tree, "intent": "Café\u2028cart"}
    assert receipt | expected == receipt
    assert receipt["digest"] == digest(receipt)
    assert receipt["at"].endswith("Z")
    assert [(file["path"], file["status"], file["lines"]) for file in receipt["files"]] == [
        ("app.txt", "deleted", 20),
        ("cart.txt", "added", 1),
    ]
    unknown = dict.fromkeys(["name", "model_asked", "model_served", "usage", "total", "agent"])
    unknown |= {"isolation": "worktree", "image": None, "image_digest": None, "node": None}
    assert receipt["worker"] == unknown | {"budget": {}, "restarts": 0}
    assert repo.files("refs/notes/gitloop/receipts") == [f"{commit[:2]}/{commit[2:]}"]
    assert repo.loop("show", "main").data["receipt"] == receipt


def test_a_fingerprint_depends_on_the_change_not_on_its_place(repo):
    prints = {}
    for name, prefix, word in (("one", "", "ten"), ("two", "moved down\n", "ten"), ("three", "", "other")):
        repo.sh("rm -f link")
        old = repo.commit({"app.txt": prefix + LINES, "link": "a file", "z.bin": b"\0"})
        repo.sh("ln -sf app.txt link")
        new = repo.commit({"app.txt": prefix + LINES.replace("line 10", word), "z.bin": b"\0" + word.encode()})
        prints[name] = [file.fingerprint for file in fingerprints(opened(repo), old, new)]
    assert prints["one"] == prints["two"]
    assert [a == b for a, b in zip(prints["one"], prints["three"], strict=True)] == [False, True, False]


@pytest.mark.parametrize("strategy", ["merge", "squash"])
def test_show_finds_the_landing_of_any_commit(repo, strategy):
    repo.configure(f'strategy = "{strategy}"\n' + UNIT)
    task = repo.task("cart", {"a.txt": "x"})
    first = task.rev("HEAD")
    task.commit({"b.txt": "x"})
    landed = repo.land("cart").result
    repo.branch("later", {"c.txt": "x"})
    repo.land("later")
    shutil.rmtree(repo.path / ".git/gitloop")
    for rev in (first, first[:8], landed["commit"], "main~1", landed["receipt"], "cart"):
        assert repo.loop("show", rev).data["receipt"]["id"] == landed["receipt"]
    assert (repo.loop("show", "main~2").status, repo.loop("show", "nonsense").status) == (1, 2)


def test_log_and_show_tell_the_whole_story(repo):
    repo.configure(UNIT + SMOKE)
    repo.task("good", {"a.txt": "x"}, "--intent", "\x1b[2J[bold]clear")
    repo.branch("late", {"b.txt": "LATE"})
    repo.land("good", "late")
    story = [(receipt["kind"], receipt["name"]) for receipt in repo.loop("log").data["receipts"]]
    assert story == [("rollback", "late"), ("landing", "late"), ("landing", "good")]
    assert len(repo.text("log", "-n", "1").out.splitlines()) == 1
    assert r"\x1b[2J[bold]clear" in repo.text("log").out
    shown = repo.text("show", "late").out
    assert "smoke failed" in shown
    assert f"by {repo.rev()[:7]}" in shown
    git = opened(repo)
    details = landings.details(git, "main", Receipts(git).move_at(repo.rev()).receipt)
    assert details.way_back == ("on the branch late", "git loop land late")


def test_notes_that_git_flattened_are_read_and_extended(repo):
    repo.branch("a", {"a.txt": "x"})
    repo.branch("b", {"b.txt": "x"})
    repo.land("a")
    repo.git(*NOTES, "add", "-m", json.dumps({"v": 2}), "main~1")
    assert repo.rev() in repo.files("refs/notes/gitloop/receipts")
    repo.land("b")
    ran = repo.loop("log")
    assert [receipt["name"] for receipt in ran.data["receipts"]] == ["b", "a"]
    assert "newer format" in ran.json["warnings"][0]


def test_damaged_altered_and_copied_receipts_are_reported(repo):
    repo.branch("a", {"a.txt": "x"})
    repo.land("a")
    (receipt,) = repo.receipts()
    extended = receipt | {"later_field": 1}
    repo.git(*NOTES, "add", "-f", "-m", json.dumps(extended | {"digest": digest(extended)}) + "\n{oops", "main")
    ran = repo.loop("show", "main")
    assert ran.data["intact"]
    assert ran.data["receipt"]["later_field"] == 1
    assert "damaged" in ran.json["warnings"][0]
    repo.git(*NOTES, "add", "-f", "-m", json.dumps(extended), "main")
    assert "DOES NOT MATCH" in repo.text("show", "main").out
    repo.git("-c", "notes.rewriteRef=refs/notes/*", "commit", "--amend", "-m", "Rewritten")
    ran = repo.loop("status")
    assert ran.data["ungated"][0]["subject"] == "Rewritten"
    assert "copied" in ran.json["warnings"][0]


def test_the_saved_index_follows_notes_that_come_and_go(repo, monkeypatch):
    monkeypatch.setattr(index, "_WORTH_SAVING", 1)
    commits = {name: repo.commit({name: "x"}) for name in ("a", "b")}

    def known():
        return [name for name in commits if name in index.Index(opened(repo))]

    for name, commit in commits.items():
        repo.git(*NOTES, "add", "-m", sealed(receipt_on(commit, id=name)).decode(), commit)
        assert known()[-1] == name
        assert repo.has(".git/gitloop/receipts.index")
    assert known() == ["a", "b"]
    repo.git(*NOTES, "remove", commits["a"])
    assert known() == ["b"]


def with_output(commit):
    """As 0.2.0 wrote it."""
    check = CheckResult(name="unit", stage="land", status="passed", attempts=1, tail="PRIVATE")
    return receipt_on(commit, checks=[check])


def test_of_older_notes_a_remote_gets_only_what_is_known_to_hold_no_output(repo):
    commit = repo.rev()
    older = to_builtins(with_output(commit))
    signed = older | {"digest": digest(older), "signature": f"gpgsig\n\n{signed_text(digest(older))}\n"}
    repo.sh("git config gpg.format ssh && git config user.signingkey /no/such/key")
    git = opened(repo)

    def sent(record):
        lines, staying = abridged.for_remote(git, [(commit, json.dumps(record).encode())], Receipts(git).notes)
        assert len(lines) + staying == 1
        return json.loads(lines[0][1]) if lines else None

    assert sent({"v": 2}) == {"v": 2}
    assert sent(older | {"checks": "PRIVATE"}) is None
    assert sent(signed) is None  # until its copy can be signed too
    altered = sent(older | {"digest": "wrong"})
    assert (altered["checks"][0]["tail"], altered["digest"]) == ("", "")


def test_a_receipt_that_an_older_gitloop_signed_with_its_output_is_written_as_it_was_signed(repo):
    receipt = with_output(repo.rev())
    receipt.signature = f"gpgsig\n\n{signed_text(digest(to_builtins(receipt)))}\n"
    ((_, line),) = lines_of(opened(repo), [receipt])
    written = json.loads(line)
    receipt.digest = written["digest"]
    assert Stored(receipt, written).intact
