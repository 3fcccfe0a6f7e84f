"""kill -9 at chosen points. A wrapper on PATH runs the real git, and kills gitloop before or after a given call."""

import os

import pytest
from harness import LANDED, ROLLED_BACK, SMOKE, UNIT, finish, pause, wait_for


def assert_sound(repo):
    assert [path for path in repo.path.glob(".git/**/*.lock") if "gitloop/queue" not in str(path)] == []
    assert repo.refs("refs/gitloop/journal") == repo.refs("refs/gitloop/queue") == []
    assert repo.git("fsck", "--no-dangling") == ""


@pytest.mark.parametrize(
    ("point", "landed"),
    [
        ("after 1 update-ref refs/gitloop/queue", False),
        ("after 1 worktree add", False),
        ("after 1 update-ref refs/gitloop/journal/watch", False),
        ("after 1 update-ref refs/gitloop/journal/move", False),
        ("after 1 diff-index", False),
        ("after 1 read-tree -m -u", False),
        ("after 1 update-ref -m gitloop", True),
        ("before 1 update-ref refs/notes/gitloop/receipts", True),
        ("after 1 update-ref refs/notes/gitloop/receipts", True),
        ("after 1 update-ref -d refs/gitloop/journal/move", True),
        ("after 1 update-ref refs/gitloop/saved", True),
        ("after 1 update-ref refs/gitloop/tasks", True),
        ("after 1 update-ref -d refs/heads/loop", True),
    ],
)
def test_a_killed_landing_is_finished_or_undone(repo, crash, point, landed):
    repo.commit({"gone.txt": "x", "mine.txt": "x"})
    repo.task("cart", {"new/cart.txt": "x", "app.txt": "new", "gone.txt": None}).write({"notes.log": "ignored"})
    repo.sh("echo staged > mine.txt && git add mine.txt && echo edited > mine.txt")
    before = repo.state()
    crash(point, "land", "cart")
    assert repo.loop("status").status == 0
    assert_sound(repo)
    assert len(repo.receipts()) == landed
    if not landed:
        assert repo.state() == before
        assert repo.land("cart").verdict == LANDED
    repo.loop("gc")
    assert [receipt["commit"] for receipt in repo.receipts()] == repo.git("rev-list", "--merges", "main").split()
    assert (repo.read("app.txt"), repo.read("mine.txt"), repo.git("status", "--porcelain")) == (
        "new",
        "edited\n",
        "MM mine.txt",
    )
    assert repo.tasks() == {}
    assert len(list(repo.path.parent.glob("shop.loop/_saved/*/notes.log"))) == 1


def test_an_edit_made_after_the_crash_survives_recovery(repo, crash):
    repo.task("cart", {"cart.txt": "x", "app.txt": "new"})
    crash("after 1 read-tree -m -u", "land", "cart")
    repo.write({"app.txt": "typed after the crash"})
    repo.loop("status")
    assert repo.read("app.txt") == "typed after the crash"
    assert not repo.has("cart.txt")


@pytest.mark.parametrize(("size", "is_gits"), [(0, True), (4096, True), (4100, False)])
def test_a_file_that_git_wrote_in_part_is_put_back(repo, crash, size, is_gits):
    repo.commit({".gitattributes": "*.txt eol=crlf\n"})
    repo.task("cart", dict.fromkeys(["cart.txt", "app.txt"], "new\n" * 2000))
    crash("after 1 read-tree -m -u", "land", "cart")
    for name in ("cart.txt", "app.txt"):
        os.truncate(repo.path / name, size)
    repo.loop("status")
    assert repo.git("status", "--porcelain") == ("" if is_gits else " M app.txt\n?? cart.txt")


def test_an_undo_that_fails_is_tried_again(repo, crash):
    repo.commit({"app.txt": "old\n" * 2000})
    repo.task("cart", {"app.txt": "new"})
    crash("after 1 read-tree -m -u", "land", "cart")
    repo.write({".git/info/attributes": "app.txt filter=x\n"})
    repo.sh("git config filter.x.required true && git config filter.x.clean cat && git config filter.x.smudge false")
    assert "will be tried again" in repo.loop("status").json["warnings"][0]
    assert repo.has(".git/index.lock")
    repo.write({"app.txt": "old\n" * 1024})  # as a full disk would have left it
    repo.git("config", "filter.x.smudge", "cat")
    (warning,) = repo.loop("status").json["warnings"]
    assert "looked half written" in warning
    assert repo.read("app.txt") == "old\n" * 2000
    assert_sound(repo)


def test_an_edited_file_in_the_place_of_a_folder_does_not_hold_up_recovery(repo, crash):
    repo.commit({"lib/a.txt": "x"})
    repo.task("cart", {"lib/a.txt": None}).sh("rm -rf lib && echo x > lib && git add lib && git commit -qm File")
    crash("after 1 read-tree -m -u", "land", "cart")
    repo.write({"lib": "typed after the crash"})
    assert repo.loop("status").json["warnings"] == []
    assert repo.read("lib") == "typed after the crash"
    assert_sound(repo)


def test_an_undo_deletes_nothing_behind_a_link(repo, crash):
    repo.commit({"lib/a.txt": "x"})
    repo.task("cart", {"cart.txt": "x"}).sh("rm -r lib && ln -s vendor lib && git add -A && git commit -qm Link")
    crash("after 1 read-tree -m -u", "land", "cart")
    repo.sh("mkdir ../mine && touch ../mine/a.txt && rm lib && ln -s ../mine lib")
    assert repo.loop("status").json["warnings"] == []
    assert repo.has("../mine/a.txt")


def test_lock_files_of_a_killed_git_are_cleared(repo, crash):
    if repo.has(".git/reftable"):
        pytest.skip("a reftable has no lock file for each ref")
    repo.task("cart", {"cart.txt": "x"})
    crash("before 1 update-ref -m gitloop", "land", "cart")
    new = repo.rev("refs/gitloop/journal/move^{}")
    repo.write(
        {".git/refs/heads/main.lock": f"{new}\n", ".git/HEAD.lock": "", ".git/refs/gitloop/journal/move.lock": ""}
    )
    assert repo.land("cart").verdict == LANDED
    assert_sound(repo)


@pytest.mark.parametrize(
    "point",
    [
        "after 1 update-ref -d refs/gitloop/journal/move",
        "after 2 read-tree -m -u",
        "after 1 update-ref -m gitloop: rollback",
        "before 1 update-ref -d refs/gitloop/journal/watch",
    ],
)
def test_a_killed_rollback_is_finished_once(repo, crash, point):
    base = repo.configure(UNIT + SMOKE)
    task = repo.task("late", {"late.txt": "LATE"})
    crash(point, "land", "late")
    assert "cut short" in repo.loop("status").json["warnings"][0]
    assert_sound(repo)
    assert repo.rev("main~2") == base
    assert len(repo.receipts()) == len(repo.receipts("rollback")) == 1
    assert repo.git("status", "--porcelain") == ""
    assert not repo.has("late.txt")
    assert task.has("late.txt")


def test_post_merge_checks_wait_for_a_process_with_the_same_path(repo, crash):
    repo.configure(UNIT + SMOKE)
    repo.task("late", {"late.txt": "LATE"})
    crash("after 1 update-ref -d refs/gitloop/journal/move", "land", "late")
    other = {"PATH": repo.env["PATH"] + ":/nowhere"}
    assert repo.loop("gc", **other).data["removed"] == []
    assert repo.has("late.txt")
    assert repo.land("late", **other).verdict == ROLLED_BACK


@pytest.mark.parametrize(
    "point",
    [
        "after 1 update-ref refs/gitloop/tasks",
        "after 1 update-ref -m gitloop",
        "after 1 worktree add",
        "after 1 checkout -q",
    ],
)
def test_a_killed_start_is_undone(repo, crash, point):
    crash(point, "start", "cart")
    assert repo.tasks() == {}
    assert repo.refs() == repo.refs("refs/heads/loop") == []
    assert len(repo.git("worktree", "list").splitlines()) == 1
    assert repo.start("cart").has("app.txt")


@pytest.mark.parametrize("point", ["after 1 update-ref refs/gitloop/tasks", "before 1 update-ref -d refs/heads/loop"])
def test_a_killed_drop_loses_nothing(repo, crash, point):
    task = repo.task("cart", {"cart.txt": "x"})
    task.write({"wip.txt": "x", "notes.log": "x"})
    before = task.state()
    crash(point, "drop", "cart")
    if not repo.tasks():
        repo.loop("restore", "cart")
    assert task.state() == before


def test_a_killed_post_merge_hook_is_finished(repo, tmp_path):
    base = repo.configure(f'[checks.unit]\nrun = "{pause(tmp_path)}; test ! -e bad"\n')
    repo.loop("init")
    repo.branch("bad", {"bad": "x"})
    merge = repo.spawn_git("merge", "--no-ff", "--no-edit", "bad")
    wait_for((tmp_path / "begun").exists)
    os.killpg(merge.pid, 9)
    finish(merge)
    (tmp_path / "go").touch()
    repo.loop("status")
    assert repo.rev() == base
    assert not repo.has("bad")
    assert not repo.has(".git/MERGE_HEAD")


@pytest.mark.parametrize(
    ("point", "landings", "rollbacks"),
    [
        ("after 1 update-ref -z --stdin", 0, 0),
        ("after 1 update-ref refs/gitloop/journal/move", 0, 0),
        ("after 1 update-ref -m gitloop", 4, 2),
        ("after 2 update-ref refs/notes/gitloop/receipts", 4, 2),
        ("after 2 update-ref -m gitloop", 4, 2),
    ],
)
def test_a_killed_batch_is_finished_or_undone_as_a_whole(repo, crash, point, landings, rollbacks):
    repo.configure(UNIT + SMOKE)
    for name, text in (("a", "fine"), ("b", "LATE"), ("c", "fine"), ("d", "LATE")):
        repo.branch(name, {f"new-{name}.txt": text})
    crash(point, "land", *"abcd")
    for _ in range(2):
        assert repo.loop("status").status == 0
        assert (len(repo.receipts()), len(repo.receipts("rollback"))) == (landings, rollbacks)
    assert_sound(repo)
    assert [name for name in repo.files() if name.startswith("new-")] == ["new-a.txt", "new-c.txt"] * bool(landings)


@pytest.fixture
def killed_merge(repo):
    """A merge whose hooks die in the user's own, before gitloop starts."""
    repo.write({".git/hooks/post-merge": '#!/bin/sh\n[ -z "$DIE" ] || kill -9 $PPID\n'})
    repo.loop("init")

    def merge(files):
        repo.branch("side", files)
        repo.sh("DIE=1 DB=ok git merge -q side")

    return merge


def test_a_merge_is_judged_though_its_hook_died_early(repo, killed_merge):
    killed_merge({"a.txt": "BROKEN"})
    assert "is back at" in repo.loop("status").json["warnings"][0]
    assert not repo.has("a.txt")


def test_such_a_merge_is_not_judged_without_its_variables(repo, killed_merge):
    repo.configure("[checks.unit]\nrun = '[ ! -e a ] || [ $DB = ok ]'\nenv = ['DB']")
    killed_merge({"a": "x"})
    assert "next `git loop land`" in repo.loop("status").json["warnings"][0]
    assert repo.has("a")
    repo.branch("b", {"b": "x"})
    assert repo.land("b", DB="ok").status == 0
    assert len(repo.receipts()) == 2


def test_such_a_merge_stays_if_it_has_been_repaired(repo, killed_merge):
    killed_merge({"a.txt": "BROKEN", "feature": "x"})
    repo.commit({"a.txt": "mended"})
    assert "repaired since" in repo.loop("status").json["warnings"][0]
    assert repo.has("feature")


def test_such_a_merge_is_judged_once_when_it_is_made_again(repo, killed_merge):
    killed_merge({"a.txt": "BROKEN"})
    ran = repo.sh("git reset -q --hard ORIG_HEAD && git merge -q side")
    assert "still on main" not in ran.out + ran.err
    assert not repo.has("a.txt")


@pytest.mark.slow
def test_a_drop_that_is_killed_just_after_saving_leaves_one_saved_copy(repo, crash):
    repo.task("cart", {"cart.txt": "x"})
    crash("after 1 update-ref*refs/gitloop/saved", "drop", "cart")
    assert repo.loop("drop", "cart").status == 0
    assert len(repo.refs()) == 1
