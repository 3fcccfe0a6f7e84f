"""What a machine, or a careless hand, does to a repository."""

import os
import shutil
import subprocess
import sys

import pytest
from harness import BUSY, LANDED
from plans import plan, states
from promises import IS_SOAK, assert_accountable, assert_nothing_waits
from scenes import Batch, Drop, Land, Push, Restore, Rollback, Run, Stage, Start, Sync

pytestmark = pytest.mark.slow
PAGE = 4096


@pytest.mark.parametrize(
    "kind", [Land, Drop, Rollback, *[Start, Batch, Push, Restore, Sync, Run] * IS_SOAK], ids=lambda kind: kind.__name__
)
def test_a_full_disk(request, needs, tmp_path, kind, record_property):
    """It starts itself again where its temporary folder is a small file system."""
    needs("bwrap")
    if "COUNT_IN" not in os.environ:
        (disk := tmp_path / "disk").mkdir()
        small = ["bwrap", "--dev-bind", "/", "/", "--size", str(32 << 20), "--tmpfs", disk]
        again = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={disk}/t"]
        env = os.environ | {"COUNT_IN": str(tmp_path / "count")}
        done = subprocess.run(
            [*small, *again, request.node.nodeid], cwd=request.config.rootpath, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[:3000] + done.stdout[-6000:]
        record_property("figures", {"full disks": int((tmp_path / "count").read_text())})
        return
    repo, clone, factory = map(request.getfixturevalue, ("repo", "clone", "tmp_path_factory"))
    stage, refused = Stage(repo, clone, kind, factory.mktemp("kept")), 0
    for free in range(0, 1000, 17 if not IS_SOAK else 3 if kind is Run else 1):
        stage.reset()
        with (stage.kept / "filler").open("wb") as filler:
            os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(tmp_path).free - free * PAGE)
        print(f"\n===== {free} pages free")
        ran = stage.scene.go()
        (stage.kept / "filler").unlink()
        stage.assert_recovers()
        if ran.status == stage.scene.status and "space" not in ran.out:
            break
        # A run that can't go on has ended unfinished.
        assert ran.status in (3, stage.scene.status) or (kind, ran.status) == (Run, 1)
        refused += 1
    assert refused
    assert ran.status == stage.scene.status
    with open(os.environ["COUNT_IN"], "w") as count:
        count.write(str(refused))


def test_a_read_only_git_folder(repo, needs):
    needs("bwrap")
    repo.task("old", {"old": "x"})
    repo.land("old")
    task = repo.task("cart", {"cart": "x"})
    before = repo.git("for-each-ref"), repo.state(), task.state()

    def loop(words):
        ran = repo.sh(f"bwrap --dev-bind / / --ro-bind $PWD/.git $PWD/.git gitloop {words} --json", check=False)
        return ran.status, "Read-only file system" in ran.out

    for words in ("status", "log", "show", "verify", "escape report", "escape suspects cart", "gc --dry-run"):
        assert (words, loop(words)[0]) == (words, 0)
    for words in (
        "start new",
        "check cart",
        "land cart",
        "drop cart",
        "rollback",
        "doctor",
        f"run {plan(repo, {'id': 'a', 'run': 'true'})}",
    ):
        assert (words, *loop(words)) == (words, 3, True)
    assert (repo.git("for-each-ref"), repo.state(), task.state()) == before
    assert repo.land("cart").verdict == LANDED


@pytest.mark.parametrize("tidying", ["true", "git worktree prune"])
def test_every_worktree_deleted_by_hand(repo, tidying):
    base = repo.rev()
    for name in "abc":
        repo.task(name, {name: "x"})
    repo.loop("check", "a")
    repo.sh(f"rm -rf ../shop.loop && {tidying}")
    assert repo.tasks()["b"]["next"] == "git loop restore b"
    assert repo.land("a").verdict == LANDED
    assert repo.at(repo.loop("restore", "b").data["path"]).has("b")
    assert repo.loop("drop", "c").status == 0
    assert repo.land("b").verdict == LANDED
    assert assert_accountable(repo, base) == {"a": 1, "b": 1}
    assert_nothing_waits(repo)


@pytest.mark.parametrize("move", ["mv shop shop.loop 'new é'", "mv shop 'new é'"])
def test_a_moved_repository(repo, home, move):
    repo.loop("init")
    repo.task("a", {"a": "x"}).write({"wip": "x", "notes.log": "x"})
    repo.loop("check", "a")
    repo.loop("run", plan(repo, {"id": "b", "run": "[ $GITLOOP_ATTEMPT = 2 ] && echo x > b"}))
    home.sh(f"mkdir 'new é' && {move}")
    repo = home.at("new é/shop")
    assert states(repo.loop("resume").data) == {"b": "done"}
    assert repo.loop("drop", "a").status == 0
    task = repo.at(repo.loop("restore", "a").data["path"])
    assert task.has("notes.log")
    assert task.commit({})
    assert repo.land("a").verdict == LANDED
    assert repo.has("wip")
    assert repo.loop("doctor").status == 0


def test_stale_index_locks(repo):
    repo.task("a", {"a": "x"})
    repo.task("b", {"b": "x"}).write({"wip": "x"})
    repo.loop("check", "a")
    repo.sh("for each in .git .git/worktrees/*; do touch -d '1 hour ago' $each/index.lock; done")
    ran = repo.land("a", "--no-cache")
    assert ran.verdict == BUSY
    assert "index.lock" in ran.result["message"]
    assert repo.has(".git/index.lock")
    assert repo.loop("drop", "b").status == 0
    assert repo.at(repo.loop("restore", "b").data["path"]).has("wip")
    repo.sh(next(each for each in repo.loop("doctor").json["next"] if each.endswith(".git/index.lock")))
    assert repo.land("a").verdict == LANDED


def test_a_clock_that_jumps_back(repo, needs):
    needs("faketime")

    def ahead(script):
        return repo.sh_later(script, days=2)

    base, work = repo.rev(), "(cd $(gitloop start {0}); echo {1} > {0}; git add .; git commit -qm {0})".format
    failing = plan(repo, {"id": "a", "run": "false"})
    ahead(f"{work('first', 1)}; gitloop land first; {work('early', 1)}; {work('twice', 'old')}; gitloop drop twice")
    ahead(f"gitloop run {failing} || true")
    later = [f"n{number}" for number in range(8)]
    for name in later:
        repo.task(name, {name: "x"})
    assert [each["name"] for each in repo.land("--all", "--keep").data["results"]] == ["early", *later]
    assert {(each["ahead"], each["landed"]) for name, each in repo.tasks().items() if name in ("early", *later)} == {
        (0, True)
    }
    repo.task("twice", {"twice": "new"})
    repo.loop("drop", "twice")
    assert repo.at(repo.loop("restore", "twice").data["path"]).read("twice") == "new"
    newest = repo.loop("run", failing).data["run"]
    assert repo.loop("tail").data["run"] == newest
    assert repo.loop("rollback").result["name"] == "n7"
    assert repo.loop("rollback", "early").status == 0
    assert repo.land("early").verdict == LANDED
    assert repo.has("early")
    assert all(len(each["commits"]) <= 1 for each in repo.receipts())
    assert repo.loop("verify").status == 0
    assert set(assert_accountable(repo, base)) == {"first", "early", *later[:-1]}
