"""Whatever a file is called and whenever it was written, a removal saves it and `restore` brings it back."""

import itertools
import json
import os
import signal
import tempfile
from pathlib import Path

import pytest
from harness import LANDED, UNIT, finish, pause, wait_for
from promises import recover

IGNORED = {".gitignore": "venv/\nnode_modules/\nout/\ntarget/\n.env\n*.log\n"}
INSTALL = "mkdir -p node_modules/a && echo installed > node_modules/a/index.js && echo b > node_modules/b.js"
MIB = 1 << 20


def worktree(**keys):
    return f"{UNIT}[worktree]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


def round_trip(repo, task, command="drop"):
    before = task.state()
    assert repo.loop(command, task.path.name).status == 0
    assert not task.has(".")
    restored = repo.loop("restore", task.path.name)
    assert restored.status == 0
    assert task.state() == before
    return restored


def age(folder, days):
    then = os.stat(folder).st_mtime - days * 86400
    os.utime(folder, (then, then))


@pytest.mark.parametrize("command", ["drop", "land"])
def test_files_in_folders_that_look_like_caches(repo, command):
    repo.configure(worktree(setup=INSTALL, keep=["out/"]), IGNORED)
    task = repo.task("cart", {"cart.txt": "x"})
    task.write(
        {"venv/pyvenv.cfg": "", "venv/notes": "mine", "node_modules/a/index.js": "patched", "out/report": "mine"}
    )
    task.write({"target/CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55", "target/profile": "mine"})
    round_trip(repo, task, command)


def test_an_edit_that_keeps_a_files_size_and_time(repo):
    repo.git("config", "core.trustctime", "false")
    repo.commit({"old.txt": "before"})
    task = repo.start("cart")
    task.sh("touch -d 2020-01-01 old.txt && git update-index --refresh && printf 'after!' > old.txt")
    task.sh("touch -d 2020-01-01 old.txt")
    assert task.git("status", "--porcelain") == ""
    repo.loop("drop", "cart")
    repo.loop("restore", "cart")
    assert task.read("old.txt") == "after!"


def test_line_endings_that_git_would_change(repo):
    repo.commit({".gitattributes": "*.md text\n*.bat text eol=crlf\n", "run.bat": "a\r\n"})
    task = repo.task("cart", {"more.bat": "b\r\n"})
    assert repo.land("cart").result["saved"] is None  # a checkout writes these just as they are
    task = repo.start("menu")
    task.write({"mixed.md": b"one\r\ntwo\n"})
    round_trip(repo, task)


def test_a_file_written_while_setup_runs(repo, tmp_path):
    repo.configure(worktree(setup=f"{INSTALL}; {pause(tmp_path)}"), IGNORED)
    starter = repo.spawn("start", "cart")
    wait_for((tmp_path / "begun").exists)
    task = repo.at("../shop.loop/cart")
    task.write({"notes.log": "mine", "idea.txt": "mine", "node_modules/mine.js": "mine", "../../go": ""})
    assert finish(starter).status == 0
    round_trip(repo, task)
    age(repo.loop("drop", "cart").data["folder"], 2)
    repo.loop("gc")
    repo.loop("restore", "cart")
    assert (task.read("notes.log"), task.read("idea.txt")) == ("mine", "mine")


@pytest.mark.parametrize("change", ["rm .env", "echo KEY=2 > .env", "ln -sf ../shop.loop/cart/.env .env"])
def test_a_copy_whose_original_has_gone(repo, change):
    repo.configure(worktree(copy=[".env"]))
    repo.write({".env": "KEY=1\n"})
    task = repo.start("cart")
    repo.sh(change)
    round_trip(repo, task)


def test_the_staged_version_of_a_file_beside_a_conflict(repo):
    task = repo.task("cart", {"app.txt": "ours"})
    repo.commit({"app.txt": "theirs"})
    task.git("merge", "main", check=False)
    task.sh("echo staged > new.txt && git add new.txt && echo edited > new.txt")
    repo.loop("drop", "cart")
    repo.loop("restore", "cart")
    assert (task.show("new.txt", ""), task.read("new.txt")) == ("staged", "edited\n")
    assert "<<<<<<<" in task.read("app.txt")


def test_a_worktree_on_another_file_system(repo):
    places = [each for each in ("/dev/shm", "/tmp") if os.access(each, os.W_OK)]
    others = [each for each in places if os.stat(each).st_dev != repo.path.stat().st_dev]
    if not others:
        pytest.skip("there is no second file system")
    with tempfile.TemporaryDirectory(dir=others[0]) as drive:
        repo.git("worktree", "add", "-b", "cart", f"{drive}/cart")
        repo.at(f"{drive}/cart").sh("mkdir -p build/empty && echo mine > build/a && ln -s a build/link")
        repo.loop("adopt", "cart")
        assert repo.loop("drop", "cart").status == 0
        assert os.listdir(drive) == []
    task = repo.at(repo.loop("restore", "cart").data["path"])
    assert (task.read("build/link"), task.has("build/empty")) == ("mine\n", True)


# Teardown


def test_a_teardown_that_overwrites_files_in_place(repo):
    repo.configure(worktree(setup=INSTALL, teardown="echo gone | tee .env app.txt node_modules/a/index.js"), IGNORED)
    task = repo.start("cart")
    task.write({".env": "secret", "app.txt": "edited", "node_modules/a/index.js": "patched"})
    round_trip(repo, task)


def test_a_teardown_stops_what_is_still_writing(repo):
    repo.configure(worktree(teardown="touch stop.log; sleep 0.2"))
    task = repo.start("cart")
    server = task.launch(
        ["sh", "-c", "head -c 9000000 /dev/zero > a.log; while [ ! -e stop.log ]; do echo x; done >> a.log"]
    )
    wait_for(lambda: task.has("a.log"))
    assert repo.loop("drop", "cart").status == 0
    finish(server)
    assert not task.has(".")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("harm", ["rm -r .env build", "rm -r build; echo gone > .env; git checkout -q ."])
def test_a_kill_during_teardown(repo, tmp_path, harm, number):
    repo.configure(worktree(teardown=f"{harm}; {pause(tmp_path)}"))
    task = repo.start("cart")
    task.write({".env": "secret", "build/deep/out": "mine", "app.txt": "edited"})
    before = task.state()
    dropping = repo.spawn("drop", "cart")
    wait_for((tmp_path / "begun").exists)
    dropping.send_signal(number)
    said = finish(dropping).out
    assert ("cut short" in said) == ("gone" in harm and number == signal.SIGINT)
    assert [each["name"] for each in recover(repo)["tasks"]] == ["cart"]
    assert task.read("build/deep/out") == "mine"
    if "gone" in harm:
        (compared,) = repo.refs("refs/gitloop/before-teardown")
        assert (repo.show("app.txt", compared), task.read(".env")) == ("edited", "gone\n")
        task = repo.at(repo.loop("restore", "cart").data["path"])
        assert {name: each["problem"] for name, each in repo.tasks().items()} == {"cart": None, "cart-2": None}
    assert task.state() == before
    assert repo.loop("gc").data["saved"] == repo.refs("refs/gitloop/saved") == []


def test_what_is_committed_or_staged_while_teardown_runs(repo):
    staging = "echo staged > a && git add a && echo edited > a"
    repo.configure(worktree(teardown=f"git switch -q --detach && git commit -q --allow-empty -m Late && {staging}"))
    task = repo.start("cart")
    repo.loop("drop", "cart")
    repo.git("gc", "-q", "--prune=now")
    repo.loop("restore", "cart")
    assert (task.show("a", "HEAD@{1}"), task.git("log", "-1", "--format=%s", "HEAD@{1}^")) == ("staged", "Late")


def test_a_prune_after_a_killed_removal(repo, tmp_path):
    task = repo.start("cart")
    task.write({".env": "secret"})
    armed = {"FUSE_LOG": str(tmp_path / "home/writes"), "FUSE_ROOT": str(tmp_path / "shop.loop/_removing")}
    for writes in itertools.count():
        assert repo.loop("drop", "cart", FUSE=str(writes), **armed).status == -9
        if not task.has("."):
            break
    repo.git("worktree", "prune")
    repo.loop("restore", "cart")
    assert task.read(".env") == "secret"


# Commits


@pytest.mark.parametrize("command", ["drop", "land"])
@pytest.mark.parametrize(
    "leaving",
    [
        "git commit -qm Lost && git rev-parse HEAD && git reset -q --hard HEAD^",
        "git commit -qm Lost && git rev-parse HEAD && git commit -q --amend -m Reworded",
        "git switch -q --detach && git commit -qm Lost && git rev-parse HEAD && git switch -q -",
        "git update-ref refs/worktree/idea $(git commit-tree -m Lost $(git write-tree)) && git reset -q --hard"
        " && git rev-parse refs/worktree/idea",
    ],
    ids=["reset", "amend", "detached", "own ref"],
)
@pytest.mark.turns("command")
def test_a_commit_that_no_branch_reaches(repo, command, leaving):
    task = repo.task("cart", {"cart.txt": "x"})
    lost = task.sh(f"echo idea > idea.txt && git add idea.txt && {leaving}").out.strip()
    for _ in range(2):
        repo.loop(command, "cart")
        repo.loop("gc", "--purge")
        repo.git("gc", "-q", "--prune=now")
        assert repo.loop("restore", "cart").status == 0
        repo.git("gc", "-q", "--prune=now")
        assert lost in task.git("reflog", "--format=%H")
        assert repo.show("idea.txt", lost) == "idea"
        command = "drop"


def test_a_commit_that_only_a_submodules_reflog_reaches(with_submodule):
    library = with_submodule.start("cart").at("vendor/lib")
    lost = library.commit({"lib.txt": "mine"})
    library.git("reset", "-q", "--hard", "HEAD^")
    assert with_submodule.loop("drop", "cart").status == 0
    (clone,) = with_submodule.path.parent.glob("shop.loop/_saved/*/vendor/lib")
    assert with_submodule.git("--git-dir", clone, "--work-tree=.", "show", f"{lost}:lib.txt") == "mine"


def test_a_staged_submodule_commit_that_cannot_be_had_does_not_stop_a_restore(with_submodule):
    task = with_submodule.start("cart")
    task.git("update-index", "--cacheinfo", f"160000,{'1' * 40},vendor/lib")
    task.sh("echo mine > wip.txt && rm -rf vendor/lib && mkdir vendor/lib")
    with_submodule.loop("drop", "cart")
    assert "can't get 1111111" in " ".join(with_submodule.loop("restore", "cart").json["warnings"])
    assert (task.read("wip.txt"), task.rev(":vendor/lib")) == ("mine\n", "1" * 40)


def test_a_landing_with_nothing_more_leaves_no_ref(repo):
    task = repo.task("cart", {"cart.txt": "x"})
    repo.commit({"later.txt": "x"})
    task.sh("git merge -q main")
    task.commit({"cart.txt": "y"})
    assert repo.land("cart").verdict == LANDED
    assert repo.refs("refs/gitloop/saved") == []


# Restoring


@pytest.mark.parametrize("widen", ["true", "git sparse-checkout add docs", "git sparse-checkout disable"])
def test_a_sparse_checkout(repo, widen):
    repo.commit({"src/a.txt": "a", "docs/b.txt": "b", "docs/c.txt": "c", "lib/d.txt": "d"})
    repo.git("sparse-checkout", "set", "src")
    task = repo.start("cart")
    task.sh(widen)
    task.write({"docs/b.txt": "edited", "docs/new.txt": "untracked", "lib/e.txt": "staged", "lib/x.log": "ignored"})
    task.sh("git add --sparse lib/e.txt && echo more >> lib/e.txt")
    round_trip(repo, task)
    assert not repo.has("docs")


@pytest.mark.parametrize("script", ["exit 1", "echo junk | tee app.txt wip.txt .env; exit 1", "kill -9 $$"])
def test_a_task_whose_setup_is_broken(repo, script):
    repo.configure(worktree(setup="./setup.sh"), {"setup.sh": "#!/bin/sh\n"})
    task = repo.task("cart", {"setup.sh": f"#!/bin/sh\n{script}\n"})
    task.write({"wip.txt": "mine", ".env": "secret"})
    assert "not set up" in round_trip(repo, task).json["warnings"][0]


def test_restoring_without_setup_keeps_its_output_hidden(repo, tmp_path):
    repo.configure(worktree(setup=f"echo >> {tmp_path}/setups; mkdir deps; echo x > deps/a"))
    task = repo.start("cart")
    before = task.state()
    repo.loop("drop", "cart")
    assert repo.loop("restore", "cart", "--no-setup").status == 0
    assert (task.state(), repo.read("../setups")) == (before, "\n")


def test_a_rollback_hands_the_task_back_although_its_setup_is_broken(repo):
    repo.configure(worktree(setup='test "$GITLOOP_TASK" != cart -o ! -e cart.txt'))
    task = repo.task("cart", {"cart.txt": "x"})
    repo.land("cart")
    assert repo.loop("rollback").status == 0
    assert task.read("cart.txt") == "x"


@pytest.mark.parametrize("work", ["git commit -q --allow-empty -m Mine", "echo staged > a && git add a && rm a"])
def test_work_in_a_restore_that_was_killed_stays(repo, tmp_path, work):
    task = repo.start("cart")
    task.git("switch", "--detach")
    task.commit({"cart.txt": "x"})
    repo.loop("drop", "cart")
    repo.configure(worktree(setup=pause(tmp_path)))
    restoring = repo.spawn("restore", "cart")
    wait_for((tmp_path / "begun").exists)
    restoring.kill()
    finish(restoring)
    task.sh(work)
    before = (task.rev("HEAD"), task.state())
    assert list(repo.tasks()) == ["cart"]
    assert (task.rev("HEAD"), task.state()) == before


def test_a_required_filter_that_is_broken(repo):
    for key, value in (("clean", "./filter"), ("smudge", "./filter"), ("required", "true")):
        repo.git("config", f"filter.own.{key}", value.replace(".", str(repo.path.parent)))
    repo.write({"../filter": "#!/bin/sh\ncat\n"})
    repo.commit({".gitattributes": "*.dat filter=own\n", "a.dat": "old"})
    task = repo.start("cart")
    task.write({"a.dat": "mine", "wip.txt": "mine"})
    repo.loop("drop", "cart")
    repo.write({"../filter": None})
    assert "whose filter fails" in repo.loop("restore", "cart").json["warnings"][-1]
    assert (task.read("a.dat"), task.read("wip.txt")) == ("mine", "mine")


@pytest.mark.slow
def test_lfs_files_outlive_a_prune(repo, clone, needs):
    needs("git-lfs")
    repo.sh("git lfs install --local && git lfs track '*.bin' && git add -A && git commit -qm LFS")
    repo.git("push", "-q", "--no-verify", "origin", "main")
    task = repo.task("cart", {"a.bin": "first", "plain.txt": "no pointer"})
    task.commit({"a.bin": "second"})
    task.sh("echo staged > b.bin && git add b.bin && echo edited > b.bin && echo untracked > c.bin")
    repo.loop("drop", "cart")
    repo.loop("gc", "--purge")
    repo.git("lfs", "prune")
    assert not [path for path in repo.path.glob(".git/lfs/objects/**/*") if path.is_file()]
    repo.loop("restore", "cart")
    repo.loop("gc")
    assert list(map(task.read, ("a.bin", "b.bin", "c.bin"))) == ["second", "edited\n", "untracked\n"]
    assert [task.git("cat-file", "--filters", each) for each in ("HEAD^:a.bin", ":b.bin")] == ["first", "staged"]
    assert os.listdir(repo.path / ".git/gitloop-saved-lfs") == []


def test_a_restore_that_git_fails_leaves_the_work_saved(repo):
    repo.start("cart").write({"wip.txt": "mine"})
    ref = repo.loop("drop", "cart").data["ref"]
    repo.prune("main:app.txt")
    assert repo.loop("restore", "cart").status == 3
    assert repo.show("wip.txt", ref) == "mine"


def test_a_file_that_cannot_be_written_back_stays_saved(repo):
    repo.commit({".gitattributes": "*.nb filter=odd\n"})
    repo.start("cart").write({"a.nb": "mine"})
    ref = repo.loop("drop", "cart").data["ref"]
    repo.git("config", "filter.odd.smudge", "echo $$")
    assert repo.loop("restore", "cart").status == 3
    assert repo.show("a.nb", ref) == "mine"


# Expiry


def test_installs_go_after_a_day_and_the_rest_after_thirty(repo):
    repo.configure(
        worktree(setup=f"{INSTALL}; mkdir deps; head -c {2 * MIB} /dev/zero > deps/big", keep=["out/"]), IGNORED
    )
    task = repo.start("cart")
    task.write({"node_modules/a/index.js": "patched", "deps/a.log": "x", "out/a": "x", ".env": "x", "venv/notes": "x"})
    task.write({"target/app": "x" * 2 * MIB})
    folder = Path(repo.loop("drop", "cart").data["folder"])
    assert repo.loop("gc").data["expired"] == []
    age(folder, 1)
    repo.start("next")
    repo.loop("drop", "next")  # nobody has to run gc
    left = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    assert left == {"node_modules/a/index.js", "deps/a.log", ".env", "venv/notes"}
    repo.loop("restore", "cart")
    assert (task.read("node_modules/a/index.js"), task.read("node_modules/b.js")) == ("patched", "b\n")
    folder = repo.loop("drop", "cart").data["folder"]
    age(folder, 29)
    assert folder not in repo.loop("gc").data["expired"]
    age(folder, 2)
    assert folder in repo.loop("gc").data["expired"]
    assert not repo.has(folder)


@pytest.mark.parametrize("story", ["restored once", "one more install", "installed by hand"])
def test_a_patch_to_a_dependency_outlasts_the_install(repo, story):
    install = "mkdir -p node_modules/{0} && (cd node_modules/{0} && seq 200 | xargs touch -d '1 minute ago')"
    repo.configure(worktree(setup="true" if story == "installed by hand" else install.format("a")), IGNORED)
    task = repo.start("cart")
    if story == "installed by hand":
        task.sh(install.format("a"))
    task.write({"node_modules/a/1": "patched"})
    if story == "one more install":
        task.sh(install.format("b").replace("1 minute ago", "now"))
    if story == "restored once":
        round_trip(repo, task)
    folder = Path(repo.loop("drop", "cart").data["folder"])
    age(folder, 1)
    repo.loop("gc")
    assert [path.read_text() for path in folder.rglob("*") if path.is_file()] == ["patched"]


def test_an_install_whose_expiry_was_cut_short_is_not_restored_in_part(repo):
    repo.commit(IGNORED)
    task = repo.start("cart")
    task.sh(f"{INSTALL} && echo mine > notes.log")
    folder = Path(repo.loop("drop", "cart").data["folder"])
    note = f".git/gitloop-saved-notes/{folder.name}.json"
    repo.write({note: repo.read(note).replace('"is_expiring": false', '"is_expiring": true')})
    (folder / "node_modules/b.js").unlink()
    repo.loop("restore", "cart")
    assert (task.has("node_modules"), task.read("notes.log")) == (False, "mine\n")


def test_past_the_size_cap_the_oldest_installs_go_at_once(repo):
    repo.commit(IGNORED)
    folders = []
    for name, size in (("a", "900M"), ("b", "900M"), ("c", "900M"), ("huge", "50G")):
        repo.start(name).sh(f"mkdir node_modules && truncate -s {size} node_modules/big && echo mine > notes.log")
        folders.append(repo.at(repo.loop("drop", name).data["folder"]))
        if name == "c":
            assert [each.has("node_modules") for each in folders] == [False, True, True]
    assert [each.has("node_modules") for each in folders] == [False, False, False, True]
    assert [each.read("notes.log") for each in folders] == ["mine\n"] * 4


def test_a_landed_task_leaves_nothing_once_its_installs_have_expired(repo):
    repo.configure(worktree(setup=INSTALL), IGNORED)
    repo.task("cart", {"cart.txt": "x"})
    age(repo.land("cart").result["saved"], 1)
    assert repo.loop("gc").data["saved"] == repo.refs("refs/gitloop/saved") == []
    assert os.listdir(repo.path / ".git/gitloop-saved-notes") == []


def test_a_purge_leaves_the_copies_that_a_teardown_depends_on(repo, tmp_path):
    repo.configure(worktree(teardown=f"rm .env; {pause(tmp_path)}"))
    task = repo.start("cart")
    task.write({".env": "secret"})
    dropping = repo.spawn("drop", "cart")
    wait_for((tmp_path / "begun").exists)
    assert repo.loop("gc", "--purge").data["expired"] == []
    repo.write({"../go": ""})
    finish(dropping)
    repo.loop("restore", "cart")
    assert task.read(".env") == "secret"
