"""Promise 2: gitloop deletes only what it can show to be its own, or has saved and read back."""

import os
import re
import shutil
import socket
import stat
from pathlib import Path

import pytest
from harness import GITLOOP, LANDED, UNIT, finish, pause, wait_for
from plans import brief, plan, task
from promises import recover

ROOT = Path(__file__).parents[2]
SCAFFOLD = "mkdir app && cd app && git init -q && echo code > main.txt && git add . && git commit -qm Scaffold"


def saved_files(repo, pattern):
    return sorted(repo.path.parent.glob(f"*.loop/_saved/*/{pattern}"))


def test_one_function_deletes_and_the_docs_list_its_callers():
    deleting, callers = set(), set()
    for path in ROOT.glob("gitloop/**/*.py"):
        name = str(path.relative_to(ROOT / "gitloop"))
        source = path.read_text()
        if re.search(r"(\.unlink|\.rmtree|os\.remove|shutil\.move)\b", source):
            deleting.add(name)
        if re.search(r"\b(files\.remove|keeping\.discard)\b", source):
            callers.add(name)
    assert deleting == {"files.py"}
    table = (ROOT / "docs/architecture.md").read_text().partition("## Deleting")[2].partition("\n## ")[0]
    assert callers == set(re.findall(r"`(\w+/[\w/]+\.py)`", table))


# Nested repositories


@pytest.mark.parametrize(
    ("then", "code"),
    [
        ("git add -A && git commit -qm App", "nested-repository"),
        ("git add -A && git commit -qm App && touch app/more", "uncommitted"),
        ("true", "uncommitted"),
    ],
)
def test_a_nested_repository_is_refused_with_a_way_out_that_works(repo, then, code):
    cart = repo.start("cart")
    cart.sh(SCAFFOLD)
    cart.sh(then)
    refused = repo.land("cart")
    assert refused.verdict == ("rejected", code, 1)
    assert "app is a git repository of its own" in refused.result["message"]
    repo.sh(refused.result["next"][0])
    assert repo.land("cart").verdict == LANDED
    assert repo.read("app/main.txt") == "code\n"
    (history,) = saved_files(repo, "app/.git")
    assert repo.git("--git-dir", history, "log", "--format=%s") == "Scaffold"


def test_a_worker_gets_a_nested_repository_as_a_repair(repo):
    script = f"if [ $GITLOOP_ATTEMPT = 1 ]; then ({SCAFFOLD}); else rm -rf app/.git; fi"
    assert repo.loop("run", plan(repo, task("a", script))).status == 0
    assert "app is a git repository of its own" in brief(repo, "a", 2)
    assert repo.read("app/main.txt") == "code\n"


def test_a_submodule_cannot_lose_its_entry_and_stay_as_a_gitlink(with_submodule):
    with_submodule.task("cart", {".gitmodules": None})
    assert with_submodule.land("cart").result["code"] == "nested-repository"


@pytest.mark.parametrize(
    ("making", "git_dir"),
    [
        (f"({SCAFFOLD}) && git add -A && git commit -qm Gitlink", "app/.git"),
        (f"({SCAFFOLD}) && git add -A", "app/.git"),
        (f"({SCAFFOLD}) && mv app/.git .g && git add app && git commit -qm Files && mv .g app/.git", "app/.git"),
        (f"({SCAFFOLD}) && git -C app gc -q && git clone -q --bare app build/a.git && rm -rf app", "build/a.git"),
    ],
    ids=["committed gitlink", "staged gitlink", "in a tracked folder", "bare"],
)
def test_no_removal_loses_a_nested_repository(repo, making, git_dir):
    cart = repo.start("cart")
    cart.sh(making)
    before = cart.state()
    folder = repo.loop("drop", "cart").data["folder"]
    os.utime(folder, (0, 0))
    assert repo.loop("gc").data["expired"] == []
    assert repo.loop("restore", "cart").status == 0
    assert cart.state() == before
    assert cart.git("--git-dir", git_dir, "log", "--format=%s") == "Scaffold"


@pytest.mark.slow
def test_a_restore_that_is_killed_is_finished_or_undone_with_its_nested_repository_whole(repo, tmp_path):
    cart = repo.start("cart")
    cart.sh(f"({SCAFFOLD}) && git add -A")
    before = cart.state()
    armed = {"FUSE_LOG": str(tmp_path / "home/writes"), "FUSE_ROOT": str(tmp_path / "shop.loop/cart/app")}
    finished = set()
    for writes in range(5, 12, 2):
        repo.loop("drop", "cart")
        assert repo.loop("restore", "cart", FUSE=str(writes), **armed).status == -9
        finished.add(bool(recover(repo)["tasks"]))
        repo.loop("restore", "cart")
        assert cart.state() == before
        assert cart.git("-C", "app", "log", "--format=%s") == "Scaffold"
    assert finished == {False, True}


def test_a_repository_that_setup_cloned_is_saved_whole_once_someone_commits_in_it(repo):
    repo.configure(UNIT + f"[worktree]\nsetup = 'mkdir build && cd build && {SCAFFOLD}'\n")
    repo.task("idle", {"a.txt": "x"})
    idle = repo.land("idle").result["saved"]
    repo.task("cart", {"b.txt": "x"}).at("build/app").commit({"more.txt": "x"}, "Mine")
    saved = repo.at(repo.land("cart").result["saved"])
    repo.loop("gc", "--purge")
    assert not repo.has(idle)
    assert saved.at("build/app").git("log", "--format=%s") == "Mine\nScaffold"


def test_the_commits_of_a_removed_submodule_are_saved(with_submodule):
    cart = with_submodule.start("cart")
    cart.at("vendor/lib").commit({"lib.txt": "mine"}, "Only here")
    cart.sh("git add -A && git commit -qm Bump && git rm -q vendor/lib && git commit -qm Remove")
    assert "commits that exist nowhere else" in with_submodule.loop("drop", "cart").json["warnings"][0]
    (clone,) = saved_files(with_submodule, "vendor/lib")
    assert with_submodule.git("--git-dir", clone, "--work-tree=.", "log", "-1", "--format=%s") == "Only here"


# Undoing a start


@pytest.fixture
def unfinished(repo, tmp_path):
    """A start of `cart` that is in the middle of its setup."""
    repo.configure(UNIT + f'[worktree]\nsetup = "{pause(tmp_path)}"\n')
    repo.git("config", "loop.worktrees", tmp_path / "shop.loop")
    starter = repo.spawn("start", "cart")
    wait_for((tmp_path / "begun").exists)
    return starter


def test_a_copy_made_during_setup_leaves_the_originals_task_alone(repo, home, unfinished):
    home.sh("cp -r shop copy && touch go")
    assert finish(unfinished).status == 0
    cart = repo.at("../shop.loop/cart")
    cart.write({"mine.txt": "x"})
    assert home.at("copy").tasks() == {}
    assert cart.git("status", "--porcelain") == "?? mine.txt"


def test_what_someone_put_in_an_unfinished_worktree_is_saved(repo, unfinished):
    unfinished.kill()
    finish(unfinished)
    cart = repo.at("../shop.loop/cart")
    cart.write({"app.txt": "edited", "notes.log": "ignored", "new.txt": "untracked"})
    assert repo.tasks() == {}
    assert {path.name: path.read_text() for path in saved_files(repo, "*")} == {
        "app.txt": "edited",
        "notes.log": "ignored",
        "new.txt": "untracked",
    }


def test_what_someone_writes_during_setup_is_not_taken_for_its_output(repo, unfinished):
    cart = repo.at("../shop.loop/cart")
    editor = cart.launch(["sh", "-c", "echo mine > mine.txt; exec sleep 600"])
    wait_for(lambda: cart.has("mine.txt"))
    repo.write({"../go": ""})
    finish(unfinished)
    editor.kill()
    repo.loop("drop", "cart")
    assert len(saved_files(repo, "mine.txt")) == 1


@pytest.mark.parametrize("sign", ["echo staged > app.txt && git add app.txt", "git worktree lock ."])
def test_an_unfinished_task_that_someone_works_in_stays(repo, unfinished, sign):
    unfinished.kill()
    finish(unfinished)
    repo.at("../shop.loop/cart").sh(f"{sign} && echo other > app.txt")
    assert repo.tasks()["cart"]["dirty"] is True


@pytest.mark.parametrize("occupant", ["own worktree", "other repository", "plain folder"])
def test_undoing_a_start_leaves_what_took_its_place(repo, home, crash, occupant):
    crash("before 1 worktree add", "start", "cart")
    if occupant == "own worktree":
        repo.git("worktree", "add", "../shop.loop/cart", "loop/cart")
    elif occupant == "other repository":
        home.sh("git clone -q shop other && git -C other worktree add ../shop.loop/cart")
    repo.write({"../shop.loop/cart/mine.txt": "x"})
    assert repo.tasks() == {}
    assert repo.has("../shop.loop/cart/mine.txt")
    assert bool(repo.refs("refs/heads/loop")) == (occupant == "own worktree")


def test_a_start_on_a_read_only_folder_leaves_nothing_to_undo(repo, tmp_path, needs):
    needs("bwrap")
    (tmp_path / "shop.loop").mkdir()
    read_only = f"bwrap --dev-bind / / --ro-bind {tmp_path}/shop.loop {tmp_path}/shop.loop"
    assert repo.sh(f"{read_only} gitloop start cart", check=False).status == 3
    assert repo.refs() == repo.refs("refs/heads/loop") == []
    assert repo.sh(f"{read_only} gitloop doctor --json", check=False).code == "not-writable"


@pytest.mark.parametrize("replaces_a_gate", [False, True])
def test_a_folder_in_the_gates_place_is_saved(repo, replaces_a_gate):
    repo.branch("cart", {"cart.txt": "x"})
    if replaces_a_gate:
        repo.loop("check", "cart")
        repo.sh("rm -rf ../shop.loop/_gate-0 && git init -q ../shop.loop/_gate-0")
    repo.write({"../shop.loop/_gate-0/mine.txt": "x"})
    assert repo.land("cart").verdict == LANDED
    assert len(saved_files(repo, "mine.txt")) == 1


def test_gc_expires_only_the_folders_that_gitloop_made(repo):
    repo.write({"../shop.loop/_saved/mine/notes": "x"})
    os.utime(repo.path.parent / "shop.loop/_saved/mine", (0, 0))
    assert repo.loop("gc").data["expired"] == []


# git gc


def test_a_drop_whose_objects_are_pruned_deletes_nothing_unsaved(repo, tmp_path):
    """This git prunes each time that gitloop is about to read its objects back, or to write a ref."""
    git = shutil.which("git")
    pruning = f'#!/bin/sh\ncase "$*" in *pack-objects*|*update-ref*) {git} prune --expire=now;; esac\nexec {git} "$@"\n'
    cart = repo.start("cart")
    cart.write({"wip.txt": "mine", "../../bin/git": pruning})
    ran = repo.loop("drop", "cart", PATH=f"{tmp_path}/bin:{repo.env['PATH']}")
    assert (ran.status, ran.code) == (3, "objects-pruned")
    assert cart.read("wip.txt") == "mine"
    assert repo.loop("doctor").status == 0


def test_saved_work_outlives_a_prune_that_had_not_seen_its_ref(repo):
    repo.start("cart").write({"wip.txt": "mine"})
    loose = set(repo.path.glob(".git/objects/??/*"))
    ref = repo.loop("drop", "cart").data["ref"]
    for path in set(repo.path.glob(".git/objects/??/*")) - loose:
        path.unlink()
    assert repo.show("wip.txt", ref) == "mine"


@pytest.mark.slow
def test_beside_a_looping_gc(repo):
    tasks = [repo.task(f"t{number}", {f"{number}.txt": "x"}) for number in range(10)]
    for each in tasks[:6]:
        each.write({"wip.txt": each.path.name})
    collector = repo.launch(["sh", "-c", "while [ ! -e ../stop ]; do git gc -q --prune=now 2>/dev/null; done"])
    statuses = [repo.loop("drop", each.path.name).status for each in tasks[:6]]
    statuses += [repo.land(each.path.name).status for each in tasks[6:]]
    repo.write({"../stop": ""})
    finish(collector)
    assert 0 in statuses[:6]
    assert set(statuses) <= {0, 3}
    assert repo.loop("doctor").status == 0
    for each in tasks[:6]:
        repo.loop("restore", each.path.name)
        assert each.read("wip.txt") == each.path.name
    assert repo.loop("verify").data["gaps"] == []


def test_damaged_receipts_are_named_and_repaired(repo, home):
    for name in ("one", "two"):
        repo.branch(name, {f"{name}.txt": "x"})
        repo.land(name)
    for harm in ("tip", "tree", "note", "empty file"):
        if harm != "empty file" or not repo.has(".git/reftable"):  # which has no file for each ref
            home.sh(f"cp -a shop '{harm}'")
            harm_and_repair(home.at(harm), harm)


def harm_and_repair(repo, harm):
    ref = "refs/notes/gitloop/receipts"
    if harm == "empty file":
        repo.write({f".git/{ref}": ""})
    else:
        repo.prune({"tip": ref, "tree": f"{ref}^{{tree}}", "note": f"{ref}:{repo.rev()[:2]}/{repo.rev()[2:]}"}[harm])
    failed = repo.loop("log")
    assert (failed.status, failed.code) == (3, "damaged-record")
    (finding,) = (each for each in repo.loop("doctor").data["findings"] if each["status"] == "problem")
    assert f"{ref} (the receipts)" in finding["message"]
    assert repo.loop(*finding["next"][0].removeprefix("git loop").split()).status == 0
    kept = [each["name"] for each in repo.loop("log").data["receipts"]]
    assert kept == (["two", "one"] if harm == "empty file" else ["one"])
    repo.git("fsck", "--no-dangling")


def test_saved_work_that_lost_one_file_keeps_the_others(repo):
    repo.task("cart", {"cart.txt": "x"}).write({"lost.txt": "one", "kept.txt": "two"})
    ref = repo.loop("drop", "cart").data["ref"]
    for path in repo.path.glob(".git/objects/pack/*"):
        path.unlink()
    repo.prune(f"{ref}:lost.txt")
    assert repo.loop("doctor", "--repair").status == 0
    cart = repo.at(repo.loop("restore", "cart").data["path"])
    assert (cart.has("cart.txt"), cart.read("kept.txt"), cart.has("lost.txt")) == (True, "two", False)


def test_a_task_whose_record_was_pruned_is_made_again(repo):
    cart = repo.task("cart", {"cart.txt": "x"})
    repo.loop("check", "cart")
    for ref in repo.refs():
        repo.prune(ref)
    assert repo.loop("doctor").code == "damaged-record"
    assert len(repo.loop("doctor", "--repair").data["repaired"]) == 2
    assert repo.tasks()["cart"]["path"] == str(cart.path)
    assert repo.land("cart").verdict == LANDED


def test_records_that_cannot_be_made_again_are_deleted(repo):
    repo.start("cart", "--branch", "feat/cart")
    repo.start("lost").sh("git switch -q --detach && git branch -D loop/lost")
    repo.start("dropped")
    repo.loop("drop", "dropped")
    for ref in repo.refs():
        repo.sh(f"git update-ref {ref} $(echo {ref} | git hash-object -w --stdin)")
        repo.prune(ref)
    repo.loop("doctor", "--repair")
    assert repo.refs() == ["refs/gitloop/tasks/cart"]
    assert repo.tasks()["cart"]["branch"] == "feat/cart"


# A worktree in use


@pytest.mark.parametrize("holding", ["exec sleep 600", "exec 3< app.txt; cd /; exec sleep 600"])
def test_a_worktree_in_use_stays(repo, holding):
    cart = repo.task("cart", {"cart.txt": "x"})
    server = cart.launch(["sh", "-c", holding])
    ran = repo.land("cart")
    assert ran.verdict == LANDED
    assert f"sleep (pid {server.pid})" in ran.result["warnings"][0]
    assert f"sleep (pid {server.pid})" in repo.loop("gc").data["kept"]["cart"]
    server.kill()
    finish(server)
    assert repo.loop("gc").data["removed"] == ["cart"]


# Copies and moves


def test_a_restore_that_is_refused_changes_nothing(repo, home):
    repo.git("config", "loop.worktrees", home.path / "trees")
    repo.task("cart", {"cart.txt": "x"})
    home.sh("cp -r shop copy")
    copy = home.at("copy")
    refs = copy.git("for-each-ref")
    refused = copy.loop("restore", "cart")
    assert (refused.status, refused.code) == (2, "folder-taken")
    assert copy.git("for-each-ref") == refs
    copy.sh(refused.json["next"][0])
    assert copy.at(copy.loop("restore", "cart").data["path"]).has("cart.txt")
    assert repo.tasks()["cart"]["problem"] is None


@pytest.mark.parametrize("tidying", ["true", "git worktree prune"])
def test_a_worktree_that_was_moved_out_of_sight_shares_nothing_with_the_restored_one(repo, tidying):
    repo.task("cart", {"cart.txt": "x"})
    repo.sh(f"mkdir ../far && mv ../shop.loop/cart ../far/elsewhere && {tidying}")
    assert repo.loop("restore", "cart").status == 0
    repo.at("../far/elsewhere").sh("touch new && git add new", check=False)
    assert repo.tasks()["cart"]["dirty"] is False


def test_a_copy_sees_that_the_originals_worktree_is_dirty(repo, home):
    repo.task("cart", {"cart.txt": "x"}).write({"wip.txt": "x"})
    home.sh("cp -r shop copy")
    copy = home.at("copy")
    row = copy.tasks()["cart"]
    assert (row["dirty"], row["problem"]) == (True, "its worktree is another repository's")
    assert copy.land("cart").verdict == ("rejected", "uncommitted", 1)


def test_a_copy_with_its_worktrees_takes_them_as_its_own(with_submodule, home):
    cart = with_submodule.task("cart", {"cart.txt": "x"})
    home.sh("mkdir twin && cp -r shop shop.loop twin")
    copy, copied_cart = home.at("twin/shop"), home.at("twin/shop.loop/cart")
    copied_cart.write({"wip.txt": "x"})
    assert copied_cart.loop("land").code == "copied-worktree"
    assert copy.tasks()["cart"]["path"] == str(copied_cart.path)
    assert copy.land("cart").result["files"] == ["wip.txt"]
    assert copy.loop("drop", "cart").status == 0
    assert cart.git("status", "--porcelain") == ""


def test_a_copy_restores_saved_files_and_leaves_them_to_the_original(repo, home):
    repo.start("cart").write({"notes.log": "mine"})
    repo.loop("drop", "cart")
    home.sh("cp -r shop copy")
    for each in (home.at("copy"), repo):
        assert each.at(each.loop("restore", "cart").data["path"]).read("notes.log") == "mine"
    assert saved_files(repo, "*") == []


@pytest.mark.parametrize("move", ["mv shop new", "mv shop new && mv shop.loop new.loop"])
def test_saving_and_restoring_after_a_move(with_submodule, home, move):
    repo = with_submodule
    repo.configure(UNIT + '[worktree]\nsetup = "echo made > made.out"\n')
    for name in ("dropped", "live"):
        repo.start(name).write({"notes.log": name})
    repo.loop("drop", "dropped")
    home.sh(move)
    moved = home.at("new")
    row = moved.tasks()["live"]
    assert (row["dirty"], row["problem"]) == (False, None)
    assert moved.loop("drop", "live").status == 0
    for name in ("dropped", "live"):
        assert moved.at(moved.loop("restore", name).data["path"]).read("notes.log") == name


# What real tools leave


def describe(root):
    found = {}
    for folder, folders, names in os.walk(root):
        for path in (Path(folder, name) for name in (*folders, *names) if name != ".git"):
            mode = path.lstat().st_mode
            found[path] = (mode, path.stat().st_size if stat.S_ISREG(mode) else None)
    return found


def test_whatever_tools_leave_is_dropped_and_restored_without_root(repo, needs, monkeypatch):
    needs("bwrap")
    cart = repo.start("cart")
    cart.sh(
        """mkdir -p build/mod/pkg build/db/empty closed && echo x > build/mod/pkg/a && echo x > build/db/data
        echo x > closed/a && echo x > unreadable.txt && echo x > "$(printf 'build/caf\\351')" && mkfifo pipe build/pipe
        ln -s loop loop && ln -s /nowhere build/dangling && ln -s .. build/up && ln build/db/data build/twin
        rm app.txt && mkfifo app.txt && chmod 555 build/mod/pkg build/mod && chmod 0 closed unreadable.txt"""
    )
    monkeypatch.chdir(cart.path)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("build/server.sock")
    monkeypatch.chdir(repo.path)
    before = describe(cart.path)
    for words in ("drop cart", "restore cart"):
        repo.sh(f"bwrap --dev-bind / / --unshare-user --uid 1000 --cap-drop ALL {GITLOOP} {words}")
    assert describe(cart.path) == before
    assert saved_files(repo, "*") == []


def test_what_a_clean_filter_strips_is_saved(repo):
    repo.git("config", "filter.strip.clean", "sed /^output/d")
    cart = repo.task("cart", {".gitattributes": "*.nb filter=strip\n", "a.nb": "code\noutput 1\n", "b.nb": "code\n"})
    assert cart.git("status", "--porcelain") == ""
    repo.land("cart")
    assert [path.read_text() for path in saved_files(repo, "*")] == ["code\noutput 1\n"]


def test_a_restore_writes_through_no_link_that_setup_made(repo, tmp_path):
    repo.start("cart").write({"build/data": "the task's"})
    repo.loop("drop", "cart")
    repo.write({"../common/data": "everyone's"})
    repo.configure(UNIT + f'[worktree]\nsetup = "ln -s {tmp_path}/common build"\n')
    cart = repo.at(repo.loop("restore", "cart").data["path"])
    assert (cart.read("build/data"), repo.read("../common/data")) == ("the task's", "everyone's")
