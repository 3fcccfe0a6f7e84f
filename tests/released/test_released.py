"""Every later version must open what a release stored, and keep its interface. Never edit those folders."""

import re

import msgspec
import pytest
from harness import LANDED
from plans import states
from release import HERE, interface, unpack

from gitloop import __version__
from gitloop.git.repo import Repo
from gitloop.receipts.fingerprint import fingerprints
from gitloop.receipts.record import Receipt, digest_of

RELEASES = sorted(path.parent.name for path in HERE.glob("*/interface.txt"))
# Each has its upgrade step in CHANGELOG.md.
RETIRED = re.compile(r"\w+ gives \.data\.results\[\]\.hold(\..*)?")


def test_this_version_has_its_folder():
    assert __version__ in RELEASES


@pytest.mark.slow
@pytest.mark.parametrize("version", RELEASES)
def test_the_interface_is_kept(home, version):
    promised = (HERE / version / "interface.txt").read_text().splitlines()
    today = interface(unpack(version, home))
    today |= {line.replace(":path}", "}") for line in today}  # such a route takes all that it did, and slashes too
    assert [line for line in promised if line not in today and not RETIRED.fullmatch(line)] == []


@pytest.mark.parametrize("version", RELEASES)
def test_its_repository_opens_whole(home, version):
    repo = unpack(version, home)
    status = repo.loop("status")
    (run,) = status.data["runs"]
    assert status.json["warnings"] == []
    assert states(run) == {"first": "done", "second": "pending"}
    verdicts = {task["name"]: task["verdict"] and task["verdict"]["code"] for task in status.data["tasks"]}
    assert (verdicts["held"], verdicts["bad"], len(verdicts)) == ("protected-path", "check-failed", 6)
    moves = [(each["kind"], each["name"]) for each in repo.loop("log").data["receipts"]]
    assert moves[1:] == [("rollback", "late"), ("landing", "late"), ("landing", "fix"), ("landing", "raise")]
    verified = repo.loop("verify", "main~5..main").data
    assert (verified["receipts"], verified["gaps"], verified["flawed"]) == (5, [], [])
    assert [each["result"] for each in repo.loop("escape", "replay").data["escapes"]] == ["caught"]
    assert repo.land("missed").result["code"] == "surface-unclassified"
    task = repo.at(repo.loop("restore", "dropped").data["path"])
    assert (task.read("wip.txt"), task.read("notes.log")) == ("unsaved", "ignored")
    assert not list(home.path.glob("shop.loop/_saved/dropped-*"))
    assert repo.loop("resume").status == 0
    assert (repo.read("first.txt"), repo.read("second.txt")) == ("x\n", "x\nx\n")
    assert repo.land("held", "--approve").verdict == LANDED
    repo.git("merge", "-q", "loop/ready")  # through the hook that it installed
    assert repo.loop("show").data["receipt"]["name"] == "ready"


@pytest.mark.parametrize("version", RELEASES)
def test_its_fingerprints_come_out_the_same(home, version):
    folder = unpack(version, home)
    repo = Repo(folder.path / ".git", folder.path / ".git", folder.path)
    landings = folder.receipts()
    assert len(landings) >= 3
    for each in landings:
        today = {file.path: file.fingerprint for file in fingerprints(repo, each["base"], each["commit"])}
        assert today == {file["path"]: file["fingerprint"] for file in each["files"]}


def test_a_receipt_that_0_2_0_signed_and_left_in_the_journal_keeps_its_digest(home):
    """So a field that is new since then must be left out while it is unset."""
    written = unpack("0.2.0", home).receipts()
    assert any(each["proofs"] for each in written)
    for each in written:
        assert digest_of(msgspec.to_builtins(msgspec.convert(each, Receipt))) == each["digest"]
