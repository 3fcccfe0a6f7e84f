"""The five promises, checked with git alone."""

import json
import os
from collections import Counter

IS_SOAK = bool(os.environ.get("SOAK"))
LANDINGS = ("landing", "rollback")


def edit_checkout(repo):
    """One edit of each kind that a user could lose."""
    repo.commit({"staged.txt": "old", "edited.txt": "old"})
    repo.sh("echo staged > staged.txt && git add staged.txt && echo more >> staged.txt && echo new > edited.txt")
    repo.write({"untracked.txt": "mine", "ignored.log": "mine"})


def assert_edits_intact(repo):
    assert repo.git("status", "--porcelain") == " M edited.txt\nMM staged.txt\n?? untracked.txt"
    names = ("staged.txt", "edited.txt", "untracked.txt", "ignored.log")
    assert [*map(repo.read, names), repo.show("staged.txt", "")] == [
        "staged\nmore\n",
        "new\n",
        "mine",
        "mine",
        "staged",
    ]


def assert_green(repo, *commits, words="BROKEN|LATE"):
    assert repo.git("grep", "-E", words, *commits or ["main"], "--", "*.txt", check=False).status == 1


def moves(repo):
    if not repo.refs("refs/notes/gitloop/receipts"):
        return []
    noted = repo.git("log", "--first-parent", "--format=%N", "--notes=gitloop/receipts", "main").split("\n")
    return [each for each in map(json.loads, filter(None, noted)) if each["kind"] in LANDINGS]


def assert_accountable(repo, since, by_hand=()):
    """Each commit on the target has one receipt, whose checks ran on a green tree. Returns the names that stand."""
    found = moves(repo)
    commits = [each for each in repo.git("rev-list", "--first-parent", f"{since}..main").split() if each not in by_hand]
    assert [each["commit"] for each in found][: len(commits)] == commits
    assert len(found) == len({each["commit"] for each in found}) == len({each["id"] for each in found})
    if found:
        assert_green(repo, *{each["checked_commit"] for each in found}, words="BROKEN")
    undone = {each["landing"] for each in found}
    return Counter(each["name"] for each in found if each["kind"] == "landing" and each["id"] not in undone)


def assert_nothing_waits(repo):
    assert [path for path in repo.path.glob(".git/**/*.lock") if "/.git/gitloop/" not in str(path)] == []
    assert repo.refs("refs/gitloop/journal") == repo.refs("refs/gitloop/queue") == []
    checked = repo.git("fsck", "--no-dangling", "--no-progress", check=False)
    assert (checked.status, checked.out + checked.err) == (0, "")


def recover(repo):
    """Twice, and the second time changes nothing."""
    assert repo.loop("status").status == 0
    refs = repo.git("for-each-ref")
    again = repo.loop("status")
    assert (again.status, again.json["warnings"], repo.git("for-each-ref")) == (0, [], refs)
    return again.data
