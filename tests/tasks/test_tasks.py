import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import LANDED, LINES, UNIT, finish, pause, wait_for

from gitloop.errors import enter

SETUP = """
[worktree]
copy = [".env", "local.cfg"]
setup = "mkdir -p deps && echo $GITLOOP_PORT > deps/port && echo made > made.out"
"""


@pytest.fixture
def provisioned(repo):
    repo.configure(UNIT + SETUP)
    repo.write({".env": "KEY=sesame-open\n", "local.cfg": "not even ignored\n", "other.log": "not copied"})
    return repo


def leftovers(repo):
    folders = [*repo.path.parent.glob("shop.loop/[!_]*"), *repo.path.glob(".git/worktrees/*")]
    return [*repo.refs(), *repo.refs("refs/heads/loop"), *folders]


def test_start_prints_just_the_path(repo):
    repo.commit({"sub/file.txt": "x"})
    ran = repo.at("sub").text("start", "cart", "--from", "HEAD~1")
    task = repo.at(ran.out.removesuffix("\n"))
    assert task.path == repo.path.parent / "shop.loop/cart"
    assert (task.git("branch", "--show-current"), task.rev("HEAD")) == ("loop/cart", repo.rev("main~1"))
    assert task.start("nested").path.parent == task.path.parent


def test_loop_worktrees_moves_the_folder(repo, tmp_path):
    repo.git("config", "loop.worktrees", tmp_path / "my trees")
    assert repo.task("café", {"x.txt": "x"}).path == tmp_path / "my trees/café"
    assert repo.land("café").verdict == LANDED


def test_a_task_gets_copies_setup_and_its_own_port(provisioned):
    repo = provisioned
    repo.write({".worktreeinclude": "build/\n", "build/deep/cache": "c"})
    one, two = repo.start("one"), repo.start("two")
    assert (one.read(".env"), one.read("build/deep/cache"), one.has("other.log")) == ("KEY=sesame-open\n", "c", False)
    ports = [task["port"] for task in repo.tasks().values()]
    assert [int(one.read("deps/port")), int(two.read("deps/port"))] == ports
    assert ports[0] != ports[1]


def test_what_copy_and_setup_made_is_never_counted_or_committed(provisioned):
    repo, before = provisioned, provisioned.git("status", "--porcelain")
    config = repo.read(".git/config")
    task = repo.start("cart")
    assert repo.tasks()["cart"]["dirty"] is False
    assert repo.git("status", "--porcelain") == before
    task.commit({"cart.txt": "x"})
    ran = repo.land("cart")
    assert ran.verdict == LANDED
    assert ran.result["files"] == ["cart.txt"]
    assert not Path(ran.result["saved"], ".env").exists()  # its original is still there
    assert repo.read(".git/config") == config


def test_a_tracked_file_that_setup_rewrote_is_put_back(repo):
    repo.configure(UNIT + '[worktree]\nsetup = "echo more >> app.txt"\n')
    repo.task("cart", {"cart.txt": "x"})
    assert repo.land("cart").verdict == LANDED
    assert repo.read("app.txt") == LINES


def test_ignored_files_are_saved_outside_git_when_a_task_lands(provisioned):
    task = provisioned.task("cart", {"cart.txt": "x"})
    task.write({".env": "KEY=edited-secret\n", "notes.log": "mine", "build/deep/out": "mine"})
    folder = Path(provisioned.land("cart").result["saved"])
    saved = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    assert saved == {".env", "notes.log", "build/deep/out", "deps/port", "made.out"}
    assert folder.stat().st_mode & 0o077 == 0
    assert provisioned.sh("git cat-file --batch-all-objects --batch | grep -c edited-secret", check=False).out == "0\n"


def test_a_task_can_start_to_repair_a_broken_config(repo):
    repo.configure("[checks")
    started = repo.loop("start", "repair")
    assert (started.status, "no copies or setup" in started.json["warnings"][0]) == (0, True)


def test_a_failed_setup_leaves_nothing(repo):
    repo.configure(UNIT + '[worktree]\nsetup = "touch junk; echo no network; exit 7"\n')
    ran = repo.loop("start", "cart")
    assert (ran.status, ran.code) == (3, "setup-failed")
    assert "no network" in ran.json["error"]["message"]
    assert leftovers(repo) == []


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_killed_start_leaves_nothing(repo, tmp_path, number):
    repo.configure(UNIT + f'[worktree]\nsetup = "touch half; {pause(tmp_path)}"\n')
    starter = repo.spawn("start", "cart")
    wait_for((tmp_path / "begun").exists)
    assert repo.tasks() == {}
    assert starter.poll() is None
    os.killpg(starter.pid, number)
    assert finish(starter).status == (-9 if number == signal.SIGKILL else 130)
    assert repo.tasks() == {}
    assert leftovers(repo) == []
    (tmp_path / "go").touch()
    assert repo.start("cart").has("half")


def test_start_takes_over_nothing(repo):
    repo.start("taken")
    repo.git("branch", "loop/mine")
    repo.write({"../shop.loop/folder/precious": "x"})
    repo.sh("git worktree add -q --detach ../shop.loop/missing && rm -r ../shop.loop/missing")
    codes = [repo.loop("start", name).code for name in ("taken", "mine", "folder", "missing", "main")]
    assert codes == ["task-exists", "branch-exists", "folder-taken", "folder-taken", "bad-name"]
    assert repo.has("../shop.loop/folder/precious")
    assert repo.rev("loop/mine")
    assert list(repo.tasks()) == ["taken"]


def test_status_shows_each_task(repo):
    repo.task("left", {"app.txt": LINES.replace("line 1\n", "left\n")})
    repo.task("right", {"app.txt": LINES.replace("line 1\n", "right\n")})
    repo.task("stale", {"app.txt": LINES.replace("line 20\n", "stale\n")})
    repo.task("bad", {"bad.txt": "BROKEN"})
    repo.start("dirty").write({"new.txt": "x"})
    repo.commit({"app.txt": LINES.replace("line 20\n", "main\n")})
    repo.loop("check", "bad")
    tasks = repo.tasks()
    assert (tasks["left"]["ahead"], tasks["left"]["behind"], tasks["left"]["next"]) == (1, 1, "git loop land left")
    assert tasks["left"]["conflicts"] == {"right": ["app.txt"]}
    assert tasks["stale"]["conflicts"] == {"main": ["app.txt"]}
    assert tasks["stale"]["next"] == "git loop update stale"
    assert [name for name, task in tasks.items() if task["dirty"]] == ["dirty"]
    assert (tasks["bad"]["verdict"]["code"], tasks["bad"]["verdict"]["current"]) == ("check-failed", True)
    repo.at(tasks["bad"]["path"]).commit({"bad.txt": "mended"})
    assert "rejected: check-failed (older commit)" in repo.text("status").out


def test_drop_and_restore_keep_every_kind_of_work(provisioned):
    repo = provisioned
    task = repo.task("cart", {"cart.txt": "x", "gone.txt": "x", "hidden.txt": "x"}, "--intent", "A cart")
    task.write({"app.txt": "staged\n", "new.txt": "staged"})
    task.sh("git add -A && git update-index --skip-worktree hidden.txt && git init -q vendor/lib && ln -s app.txt link")
    task.write({"app.txt": "edited\n", "gone.txt": None, "untracked.txt": "u", ".env": "edited", "build/x": "b"})
    task.write({"hidden.txt": "edited unseen", "vendor/lib/code": "v"})
    head, before = task.rev("HEAD"), task.state()
    assert repo.loop("drop", "cart").status == 0
    assert not task.path.exists()
    assert repo.refs("refs/heads/loop") == []
    shutil.rmtree(repo.path / ".git/gitloop")
    repo.sh("git reflog expire --expire=now --all && git gc -q --prune=now")
    assert repo.loop("restore", "cart").status == 0
    task.git("update-index", "--skip-worktree", "hidden.txt")
    assert (task.rev("HEAD"), task.state()) == (head, before)
    assert task.has("vendor/lib/.git/HEAD")
    assert repo.tasks()["cart"]["intent"] == "A cart"
    assert repo.refs("refs/gitloop/saved") == []


def test_drop_saves_commits_on_a_detached_head_and_a_conflict_in_progress(repo):
    repo.branch("side", {"app.txt": "side\n"})
    task = repo.task("cart", {"cart.txt": "x"})
    task.git("checkout", "--detach")
    detached = task.commit({"app.txt": "detached\n"})
    task.git("merge", "side", check=False)
    task.write({"app.txt": "half resolved\n"})
    ref = repo.loop("drop", "cart").data["ref"]
    assert repo.show("app.txt", ref) == "half resolved"
    repo.loop("restore", "cart")
    assert (task.rev("HEAD"), task.read("app.txt")) == (detached, "half resolved\n")


def test_restore_under_another_name_when_its_own_is_taken(repo):
    repo.task("cart", {"old.txt": "x"}, "--branch", "feat")
    repo.loop("drop", "cart")
    repo.start("cart", "--branch", "feat")
    assert repo.at(repo.loop("restore", "cart").data["path"]).has("old.txt")
    assert {name: row["branch"] for name, row in repo.tasks().items()} == {"cart": "feat", "cart-2": "loop/cart-2"}


def test_a_worktree_that_was_moved_or_deleted_by_hand(repo):
    repo.task("moved", {"a.txt": "x"})
    repo.git("worktree", "move", "../shop.loop/moved", "../elsewhere")
    shutil.rmtree(repo.task("deleted", {"b.txt": "x"}).path)
    assert repo.loop("switch", "deleted").json["next"] == ["git loop restore deleted"]
    assert repo.tasks()["deleted"]["next"] == "git loop restore deleted"
    assert repo.at(repo.loop("restore", "deleted").data["path"]).has("b.txt")
    assert repo.land("--all").status == 0
    assert not repo.has("../elsewhere")


def test_gc_removes_what_has_landed_and_nothing_else(repo):
    names = ["landed", "merged", "squashed", "edited-since", "dirty", "more", "open", "reverted", "abandoned"]
    tasks = {name: repo.task(name, {f"{name}.txt": "x\n"}) for name in names}
    repo.start("fresh")
    caught_up = repo.start("caught-up")
    repo.land("landed", "dirty", "more", "--keep")
    repo.git("merge", "--no-edit", "loop/merged")
    for name in ("squashed", "edited-since", "reverted"):
        repo.sh(f"git merge --squash loop/{name} && git commit -qm Squashed")
    repo.git("revert", "--no-edit", "HEAD")
    repo.commit({"edited-since.txt": "y\n"})
    tasks["dirty"].write({"wip.txt": "x"})
    tasks["more"].commit({"more.txt": "again"})
    tasks["abandoned"].git("reset", "--hard", "main")
    caught_up.git("merge", "main")
    assert repo.loop("gc", "--dry-run").data["removed"] == names[:4]
    assert tasks["landed"].path.exists()
    assert repo.loop("gc").data["removed"] == names[:4]
    assert list(repo.tasks()) == [*names[4:], "fresh", "caught-up"]


def test_saved_ignored_files_expire_but_work_does_not(repo):
    folders = {}
    for name, days in (("old", 31), ("recent", 29)):
        repo.task(name, {"x.txt": name}).write({"notes.log": "x"})
        folders[name] = Path(repo.loop("drop", name).data["folder"])
        os.utime(folders[name], (time.time() - days * 86400,) * 2)
    repo.loop("gc")
    assert [name for name, folder in folders.items() if folder.exists()] == ["recent"]
    assert repo.at(repo.loop("restore", "old").data["path"]).read("x.txt") == "old"


def test_a_workers_file_in_a_folder_that_setup_made_is_its_own(provisioned):
    provisioned.task("cart", {"deps/mine.txt": "x"})
    assert provisioned.land("cart").result["files"] == ["deps/mine.txt"]


def test_the_intent_is_stored_without_secrets_or_paths(provisioned):
    provisioned.start("cart", "--intent", f"Use sesame-open in {provisioned.path}/app.txt")
    assert provisioned.tasks()["cart"]["intent"] == "Use [redacted] in .../app.txt"


def test_drop_keeps_an_autostash(repo):
    task = repo.task("cart", {"app.txt": "cart\n", "other.txt": "x"})
    repo.commit({"app.txt": "main\n"})
    task.write({"other.txt": "set aside"})
    task.git("rebase", "--autostash", "main", check=False)
    repo.loop("drop", "cart")
    repo.sh("git reflog expire --expire=now --all && git gc -q --prune=now")
    assert "git stash pop" in repo.loop("restore", "cart").json["warnings"][0]
    assert repo.show("other.txt", "stash") == "set aside"


def test_drop_keeps_what_a_running_worker_writes_meanwhile(repo, tmp_path):
    task = repo.start("busy")
    script = f"n=0; while n=$((n + 1)); echo x > $n.out; do echo $n.out >> {tmp_path}/written; sleep 0.005; done"
    with subprocess.Popen(["sh", "-c", script], cwd=task.path):
        wait_for((tmp_path / "written").exists)
        assert repo.loop("drop", "busy").status == 0
    repo.loop("restore", "busy")
    assert all(map(task.has, repo.read("../written").split()))


@pytest.mark.parametrize(
    ("obstacle", "said"),
    [
        ("git switch -q --detach && git worktree add -q ../../other loop/cart", "which gitloop didn't make"),
        ("git worktree add -q --detach build/inner", "Another worktree lies inside"),
        ("rm .git", "has lost its link"),
    ],
)
def test_a_task_that_cannot_be_saved_whole_is_not_dropped(repo, obstacle, said):
    task = repo.start("cart")
    task.sh(f"echo mine > wip.txt && {obstacle}")
    refused = repo.loop("drop", "cart")
    assert (refused.code, said in refused.json["error"]["message"]) == ("checkout-busy", True)
    assert (task.read("wip.txt"), repo.rev("loop/cart")) == ("mine\n", repo.rev())


def test_the_head_and_index_of_a_deleted_folder_are_restored(repo):
    task = repo.start("cart")
    task.git("checkout", "--detach")
    detached = task.commit({"a.txt": "x"})
    task.sh("echo staged > b.txt && git add b.txt")
    shutil.rmtree(task.path)
    repo.loop("restore", "cart")
    assert (task.rev("HEAD"), task.read("b.txt")) == (detached, "staged\n")


def test_a_removal_that_cannot_finish_blocks_nothing_and_loses_nothing(repo):
    task = repo.start("cart")
    task.write({"notes.log": "mine", "../_saved": "in the way"})
    assert repo.loop("drop", "cart").status == 3
    ran = repo.loop("status")
    assert ran.status == 0
    assert "tried again" in ran.json["warnings"][0]
    repo.write({"../shop.loop/_saved": None})
    assert repo.loop("restore", "cart").status == 0
    assert task.read("notes.log") == "mine"


def test_a_copy_of_the_repository_leaves_the_originals_worktrees_alone(repo, home):
    task = repo.task("cart", {"cart.txt": "x"})
    home.sh("cp -a shop copy")
    assert home.at("copy").land("cart").verdict == LANDED
    assert task.git("status", "--porcelain") == ""
    assert repo.tasks()["cart"]["ahead"] == 1


def test_advice_that_begins_with_a_start_goes_no_further_if_that_fails(repo):
    repo.configure(UNIT + '[worktree]\nsetup = "false"')
    assert repo.sh(f"{enter('start', 'a')} && touch here", check=False).status == 3
    assert not repo.has("here")
