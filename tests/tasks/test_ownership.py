"""gitloop removes only the branches, worktrees and saved files that it made, or that the user named."""

import json

import pytest
from harness import LANDED


@pytest.mark.parametrize("made_by", ["gitloop", "the user"])
def test_a_locked_worktree_on_an_absent_drive_stays_registered(repo, home, made_by):
    if made_by == "gitloop":
        task = repo.task("cart", {"cart.txt": "x"})
    else:
        repo.git("worktree", "add", "../drive/cart", "-b", "cart")
        task = repo.at("../drive/cart")
        task.commit({"cart.txt": "x"})
        repo.loop("adopt", "cart")
    task.sh("echo staged > app.txt && git add app.txt && echo edited > app.txt && git worktree lock .")
    before = task.state()
    home.sh(f"mv {task.path} away")
    assert repo.land("cart").verdict == LANDED
    assert repo.loop("gc", "--purge").data["kept"] == {"cart": "its worktree is locked"}
    assert [repo.loop(command, "cart").code for command in ("drop", "restore")] == ["checkout-busy"] * 2
    home.sh(f"mv away {task.path}")
    assert task.state() == before


def test_a_fresh_clone_at_the_same_path_leaves_the_older_clones_saved_files(repo, home):
    repo.start("cart").write({"notes.log": "mine"})
    folder = repo.loop("drop", "cart").data["folder"]
    home.sh("mv shop older && git clone -q older shop")
    repo.start("menu").write({"notes.log": "the new clone's"})
    own = repo.loop("drop", "menu").data["folder"]
    purged = repo.loop("gc", "--purge").data
    assert (purged["expired"], purged["not_ours"]) == ([own], [folder])
    older = home.at("older")
    assert older.at(older.loop("restore", "cart").data["path"]).read("notes.log") == "mine"
    assert not repo.has(folder)


def test_two_repositories_do_not_share_a_gate(repo, home):
    repo.git("config", "loop.worktrees", home.path / "trees")
    repo.branch("cart", {"cart.txt": "x"})
    home.sh("cp -r shop other")
    assert repo.loop("check", "cart").status == 0
    refused = home.at("other").loop("check", "cart")
    assert (refused.status, "belongs to another repository" in refused.out) == (3, True)


def test_a_copy_purges_only_what_it_saved_itself(repo, home):
    repo.git("config", "loop.worktrees", home.path / "trees")
    repo.start("cart").write({"notes.log": "mine"})
    theirs = repo.loop("drop", "cart").data["folder"]
    home.sh("cp -r shop copy")
    copy = home.at("copy")
    copy.start("menu").write({"notes.log": "the copy's"})
    own = copy.loop("drop", "menu").data["folder"]
    assert copy.loop("gc", "--purge", "--dry-run").data["expired"] == [own]
    assert repo.loop("gc", "--purge").data["expired"] == [theirs]


@pytest.fixture
def develop(repo):
    repo.git("worktree", "add", "../develop", "-b", "develop")
    assert repo.loop("adopt", "--all").status == 0
    repo.at("../develop").commit({"feature.txt": "x"})
    return repo.at("../develop")


@pytest.mark.parametrize("landing", ["land --all", "merge -q develop"])
def test_a_long_lived_branch_outlives_commands_that_do_not_name_it(repo, develop, landing):
    repo.task("cart", {"cart.txt": "x"})
    (repo.loop if landing.startswith("land") else repo.git)(*landing.split())
    repo.land("--all")
    assert list(repo.loop("gc", "--purge").data["kept"]) == ["develop"]
    assert {name: row["next"] for name, row in repo.tasks().items()} == {"develop": f"cd {develop.path.resolve()}"}
    develop.commit({"more.txt": "x"})
    assert repo.land("--all").verdict == LANDED
    assert develop.git("branch", "--show-current") == "develop"


@pytest.mark.parametrize("naming", [["land develop"], ["adopt develop", "land --all"]])
def test_naming_it_removes_it(repo, develop, naming):
    for words in naming:
        assert repo.loop(*words.split()).status == 0
    assert (develop.has("."), repo.refs("refs/heads/develop")) == (False, [])


def test_a_branch_that_the_user_renamed_stays_and_is_restored_by_that_name(repo):
    repo.task("cart", {"cart.txt": "x"}).git("branch", "-m", "release/2")
    repo.git("merge", "-q", "release/2")
    assert list(repo.loop("gc").data["kept"]) == ["cart"]
    assert repo.loop("drop", "release/2").status == 0
    assert repo.loop("restore", "release/2").data["branch"] == "release/2"


def test_for_a_record_that_does_not_say_the_reflog_shows_who_made_the_branch(repo, develop):
    repo.task("cart", {"cart.txt": "x"})
    for name in ("cart", "develop"):
        ref = f"refs/gitloop/tasks/{name}"
        header, _, text = repo.git("cat-file", "tag", ref).partition("\n\n")
        record = {key: value for key, value in json.loads(text).items() if key != "is_removable"}
        repo.write({"../tag": f"{header}\n\n{json.dumps(record)}\n"})
        repo.sh(f"git update-ref {ref} $(git mktag < ../tag)")
    assert repo.land("--all").status == 0
    assert list(repo.tasks()) == ["develop"]
