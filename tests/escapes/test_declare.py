import os
import pty
import subprocess

import pytest
from harness import GITLOOP, LANDED, LINES
from ledgers import ESCAPES, RULES, WHY, declare, landed, mend_the_other_copy, noted, opened, raise_one_copy, rule
from prepared import prepared

from gitloop.errors import UsageError
from gitloop.escapes.declare import Claim
from gitloop.escapes.ledger import evidence
from gitloop.escapes.ledger.link import Linker, best_matches
from gitloop.escapes.ledger.worktree_ledger import validated_text

pytestmark = pytest.mark.slow

UNPROVEN = ("rejected", "escape-unproven", 1)


def test_a_fix_lands_only_with_an_origin_and_leaves_a_note(repo):
    bad = landed(repo, "bad", {"app.txt": LINES + "bug\n"})
    task = repo.task(
        "fix", {"app.txt": LINES + "mended\n", "other.txt": "x", "tests/test_a.py": "", "NEWS.md": ""}, "--fix"
    )
    assert repo.land("fix").verdict == UNPROVEN

    offer = task.loop("escape", "declare", "--lesson", "Mind the $(bug)")
    assert (offer.status, offer.code) == (2, "no-origin")
    assert not task.has(ESCAPES)
    task.sh(offer.json["next"][0])
    first = os.listdir(task.path / ESCAPES)
    assert "Mind the $(bug)" in task.read(f"{ESCAPES}/{first[0]}")

    record = declare(task, offer.data["suspects"][0]["commit"], "scenario")
    assert os.listdir(task.path / ESCAPES) == first == [f"{record['id']}.json"]
    assert record["missed_paths"] == ["other.txt"]
    assert record["lesson"] == record["summary"] != ""
    assert record["link"] == {
        "state": "gated",
        "reason": None,
        "receipt": bad["receipt"],
        "matched_by": "commit",
        "commit": bad["commit"],
    }
    task.git("commit", "-qam", f"Record it\n\nFixes: {bad['head']}")
    assert repo.land("fix").verdict == LANDED
    assert noted(repo, bad["head"]) == [record]
    another = repo.commit({"app.txt": LINES}, f"Mend another bug\n\nFixes: {bad['head']}")
    assert [each["fix"] for each in repo.loop("escape", "backfill", "--dry-run").data["records"]] == [another]


def test_at_a_terminal_it_asks(repo):
    repo.write({"app.txt": LINES.replace("line 3", "mended")})
    ours, theirs = pty.openpty()
    os.write(ours, b"\n")
    done = subprocess.run(
        [GITLOOP, "escape", "declare"], cwd=repo.path, env=repo.env, stdin=theirs, capture_output=True
    )
    assert b"The commit that brought it in" in done.stderr
    assert f".json: escape of {repo.rev()[:7]}".encode() in done.stdout


def test_other_origins_need_a_reason_and_two_branches_merge(repo):
    one, two = repo.task("one", {"a.txt": "1"}, "--fix"), repo.task("two", {"b.txt": "2"}, "--fix")
    for bad in (
        ("--external", "too short"),
        ("--of", "main", "--label", "oops"),
        ("--of", "HEAD", "--label", "review"),
        ("--of", "main", "--label", "verify", "--promote", "nope"),
        ("--of", "main", "--label", "review", "--fix", "loop/two"),
        ("--of", "main", "--label", "review", "--fix", "main"),
        ("--remove",),
    ):
        assert one.loop("escape", "declare", *bad).status == 2
        assert not one.has(ESCAPES)
    assert repo.at(".git").loop("escape", "declare", "--external", WHY).code == "bad-usage"
    assert [one.loop("escape", "learn", *name).code for name in ([], ["nope"])] == ["no-record", "unknown-record"]
    elsewhere = one.loop("escape", "declare", "--of", "loop/two", "--label", "review", "--fix", "HEAD")
    assert (elsewhere.data["record"]["fix"], "is not on main" in elsewhere.json["warnings"][0]) == (None, True)
    assert one.loop("escape", "learn", "--waive", "x", GITLOOP_WORKER=f"{repo.path}/.git").code == "worker-forbidden"
    said = one.loop("escape", "declare", "--external", f"hunter2hunter2 in {repo.path}/x", API_TOKEN="hunter2hunter2")
    assert said.data["record"]["reason"] == "[redacted] in .../x"
    assert "needs no proof" in one.loop("escape", "learn").json["error"]["message"]
    two.loop("escape", "declare", "--pre-existing", "x" * 2048)
    for task in (one, two):
        task.commit({})
    assert repo.land("one", "two").status == 0
    assert len(os.listdir(repo.path / ESCAPES)) == 2


@pytest.mark.parametrize(
    ("claim", "fault"),
    [
        (Claim(of="main", external=WHY), "one origin"),
        (Claim(), "one origin"),
        (Claim(external=WHY, label="verify"), "only with --of"),
        (Claim(of="main", label="surfce"), 'did you mean "surface"'),
    ],
)
def test_a_claim_has_one_origin_and_no_unknown_label(claim, fault):
    with pytest.raises(UsageError, match=fault):
        claim.validate(complete=True)


def test_a_reason_has_a_limit():
    with pytest.raises(UsageError, match="10 to 2,048 characters, and has 2,049"):
        validated_text("reason", "x" * 2049, 10)


def test_declaring_again_keeps_the_rule_and_withdrawing_takes_it_along(repo):
    bad, task = prepared(repo, raise_one_copy), mend_the_other_copy(repo)
    declare(task, bad, "surface")
    made = task.loop("escape", "learn").data["rule"]["id"]
    assert declare(task, bad, "surface", "--lesson", "Mind the copy")["rule"] == made
    assert task.loop("escape", "learn", "--promote", "unit").code == "bad-usage"
    task.commit({})
    assert task.loop("escape", "declare", "--remove").status == 0
    task.git("commit", "-qm", "Withdraw")
    assert not [path for path in task.files("HEAD") if path.startswith((ESCAPES, RULES))]


def test_links_survive_rewritten_history(repo):
    start = repo.rev()
    task = repo.task("work", {"app.txt": LINES.replace("line 1", "row 1"), "logo.png": b"\0\1\2"})
    first = task.rev("HEAD")
    task.sh("ln -s app.txt link && chmod +x .gitignore")
    second = task.commit({"app.txt": LINES.replace("line", "row")})
    landing = repo.land("work").result
    tiny = landed(repo, "tiny", {"version.txt": "2\n"})

    def link(script, receipt=None):
        made = repo.sh(f"git checkout -q --detach {start} && {{ {script}; }} >&2 && git rev-parse HEAD").out.strip()
        found = Linker(opened(repo), repo.rev()).link(made, receipt).link
        return found.state, found.matched_by or found.reason, found.receipt

    by_print = ("gated", "fingerprint", landing["receipt"])
    assert link(f"git merge --squash {second} && git commit -m Squashed") == by_print
    assert link(f"git commit --allow-empty -m Moved && git cherry-pick {first} {second}") == by_print
    assert link(f"git checkout {first} -- logo.png && git commit -m 'Only the logo'") == by_print
    assert link("echo 2 > version.txt && git add . && git commit -m Bump") == ("gated", "fingerprint", tiny["receipt"])
    shared = "echo 2 > version.txt && echo x > more.txt && git add . && git commit -m More"
    assert link(shared) == ("ungated", "no-receipt", None)
    assert link("echo other > logo.png && git add . && git commit -m Logo") == ("ungated", "no-receipt", None)
    assert link(shared, landing["receipt"][:8]) == ("gated", "receipt", landing["receipt"])
    assert link(shared, "nonesuch") == ("unresolved", "unknown-receipt", None)
    trailer = f"Gitloop-Receipt: {landing['receipt']}"
    reworded = repo.commit({"other.txt": "x"}, "Reworded")
    repo.sh(f"git checkout -q --detach {start} && git merge -q --no-ff -m 'Land work' -m '{trailer}' {reworded}")
    found = Linker(opened(repo), repo.rev("HEAD")).link(reworded).link
    assert (found.state, found.matched_by, found.receipt) == ("gated", "trailer", landing["receipt"])
    landed(repo, "undo", {"version.txt": None})
    landed(repo, "again", {"version.txt": "2\n"})
    assert link("echo 2 > version.txt && git add . && git commit -m Bump") == ("unresolved", "ambiguous", None)


def test_a_clone_without_the_notes_cannot_resolve_the_link(repo, home):
    bad = landed(repo, "bad", {"a.txt": "bug"})
    home.git("clone", "-q", "shop", "clone")
    for commit in (bad["commit"], bad["head"]):
        link = Linker(opened(home.at("clone")), bad["commit"]).link(commit).link
        assert (link.state, link.reason, link.receipt) == ("unresolved", "not-fetched", bad["receipt"])


A, B, C = ("a", "1"), ("b", "2"), ("c", "3")


@pytest.mark.parametrize(
    ("own", "others", "best"),
    [
        ({A: 1}, {"same": {A}, "more": {A, B}}, ["same"]),
        ({A: 1}, {"more": {A, B}}, []),
        ({A: 20, B: 2}, {"most": {A}, "little": {B}}, ["most"]),
        ({A: 10, B: 50}, {"part": {A}}, []),
        ({A: 10, B: 10, C: 10}, {"x": {A}, "y": {B}, "z": {C}}, ["x", "y", "z"]),
    ],
)
def test_what_counts_as_the_same_patch(own, others, best):
    assert best_matches(own, others) == best


@pytest.mark.parametrize(
    ("declared", "seen", "confirmed", "label"),
    [
        ("verify", {"excluded", "unseen"}, True, "surface-excluded"),
        ("surface", {"included", "unseen"}, True, "surface-unseen"),
        ("verify", {"included", "absent", "hit"}, True, "verify"),
        ("requirement", {"excluded"}, True, "requirement"),
        ("verify", {"unseen"}, False, "verify"),
    ],
)
def test_evidence_outranks_opinion(declared, seen, confirmed, label):
    assert evidence.label(declared, seen, confirmed) == label


def test_the_fix_is_replayed_against_the_audit(repo):
    users = dict.fromkeys(("in.py", "out.py", "open.py"), "use(MAX_ITEMS)\n")
    repo.commit({"core.py": "MAX_ITEMS = 1\n", "far.py": "x = 1\n"} | users)
    task = repo.task("raise", {"core.py": "MAX_ITEMS = 2\n"})
    task.loop("surface", "include", "in.py", "--reason", "reads it")
    task.loop("surface", "exclude", "out.py", "--reason", "another limit")
    bad = repo.land("raise").result["commit"]
    repo.sh("git mv far.py moved.py && git commit -qm Move")

    fix = repo.task(
        "fix", dict.fromkeys(("core.py", "in.py", "open.py", "new.py", "src/FooTest.java", "docs/a"), "ok\n")
    )
    assert declare(fix, bad, "review")["label"] == "review"
    fix.commit({"moved.py": "x = 2\n"})
    grown = repo.land("fix")
    assert grown.verdict == UNPROVEN
    assert "surface-unseen" in grown.result["message"]

    fix.write({"out.py": "ok\n"})
    record = declare(fix, bad, "review")
    assert (record["declared_label"], record["label"]) == ("review", "surface-excluded")
    assert record["evidence"] == {
        "core.py": "included",
        "in.py": "included",
        "moved.py": "unseen",
        "new.py": "absent",
        "open.py": "hit",
        "out.py": "excluded",
    }
    assert fix.loop("escape", "learn").status == 0
    fix.commit({})
    assert repo.land("fix").verdict == LANDED


def test_a_fix_needs_a_record_of_its_own(repo):
    old, past = repo.rev(), repo.commit({"past.txt": "x"})
    parent = repo.task("parent", {"a.txt": "1"})
    theirs = declare(parent, old, "review")
    parent.commit({})
    child = repo.task("child", {"b.txt": "2"}, "--fix", "--from", "loop/parent")
    declare(child, old, "review", "--fix", past)
    child.commit({})
    assert repo.land("child").verdict == UNPROVEN
    assert declare(child, past, "flagged")["id"] != theirs["id"]
    child.commit({})
    assert repo.land("child").verdict == LANDED
    assert len(os.listdir(repo.path / ESCAPES)) == 3


def test_a_rule_written_by_hand_is_not_lost(repo):
    bad, task = prepared(repo, raise_one_copy), mend_the_other_copy(repo)
    by_hand = rule("hand", escape=declare(task, bad, "surface")["id"])
    task.write({f"{RULES}/hand.json": by_hand})
    declare(task, f"{bad}^", "review")
    assert not task.has(f"{RULES}/hand.json")
    assert repo.show(f"{RULES}/hand.json", "refs/gitloop/replaced") == by_hand


def test_a_later_landing_of_the_same_patch_is_no_link_unless_it_is_named(repo):
    bad = repo.commit({"n.txt": "6\n"})
    repo.commit({"n.txt": None})
    receipt = landed(repo, "later", {"n.txt": "6\n"})["receipt"]
    repo.write({"n.txt": "7\n"})
    assert declare(repo, bad, "review")["link"]["state"] == "ungated"
    assert declare(repo, bad, "review", "--receipt", receipt[:8])["link"]["receipt"] == receipt
