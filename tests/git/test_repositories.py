"""The kinds of repository where libgit2, or a naive worktree, differs from git."""

import shutil

import pytest
from harness import FAILED, LANDED, LINES

from gitloop.git.cli import LOCAL_VARIABLES, Git, GitError

pytestmark = pytest.mark.slow

CONFLICT = ("rejected", "conflict", 1)


def test_submodules_in_tasks_and_in_the_gate(with_submodule, home):
    repo = with_submodule
    assert repo.task("cart", {"cart.txt": "x"}).read("vendor/lib/lib.txt") == "one\n"
    assert repo.land("cart").verdict == LANDED
    for text, verdict in (("BROKEN", FAILED), ("two", LANDED)):
        home.at("library").commit({"lib.txt": text})
        task = repo.start(f"bump-{text}")
        task.at("vendor/lib").sh("git fetch -q && git checkout -q origin/main")
        task.commit({})
        assert repo.land(f"bump-{text}").verdict == verdict
    assert repo.rev("main:vendor/lib") == home.at("library").rev()
    assert not task.path.exists()


def test_work_inside_a_submodule_is_not_lost(with_submodule):
    repo = with_submodule
    inner = repo.start("cart").at("vendor/lib")
    inner.write({"lib.txt": "edited"})
    assert repo.loop("drop", "cart").code == "submodule-work"
    inner.commit({})
    assert repo.loop("drop", "cart").code == "submodule-work"
    inner.git("push", "origin", "HEAD:refs/heads/mine")
    inner.write({"notes.log": "ignored", "new.txt": "untracked"})
    assert repo.loop("drop", "cart").status == 0
    assert repo.loop("restore", "cart").status == 0
    assert [inner.read(name) for name in ("notes.log", "new.txt", "lib.txt")] == ["ignored", "untracked", "edited"]


def test_lfs(repo, needs):
    needs("git-lfs")
    repo.sh("git lfs install --local && git lfs track '*.bin'")
    repo.configure(
        '[checks.unit]\nrun = "! grep -a git-lfs *.bin && grep -aq payload old.bin"\n', {"old.bin": b"\0payload"}
    )
    repo.loop("init")
    assert repo.task("more", {"new.bin": b"\0more"}).read("old.bin") == "\0payload"
    assert repo.land("more").verdict == LANDED
    assert repo.read("new.bin") == "\0more"
    assert "git-lfs" in repo.show("new.bin")
    assert repo.git("status", "--porcelain", "--ignored") == ""


@pytest.mark.parametrize("options", ["", "--sparse-index"])
def test_the_gate_sees_the_whole_of_a_sparse_checkout(repo, options):
    repo.commit({"near/a.txt": "x", "far/b.txt": "x"})
    repo.branch("bad", {"far/b.txt": "BROKEN"})
    repo.branch("good", {"far/b.txt": "y", "far/c.txt": "y", "near/a.txt": "y"})
    repo.sh(f"git sparse-checkout set {options} near")
    assert repo.land("bad").verdict == FAILED
    assert repo.land("good").verdict == LANDED
    assert repo.read("near/a.txt") == "y"
    assert not repo.has("far")
    assert repo.git("status", "--porcelain") == ""
    repo.start("sparse").write({"near/a.txt": "edited"})
    assert repo.show("far/b.txt", repo.loop("drop", "sparse").data["ref"]) == "y"
    task = repo.at(repo.loop("restore", "sparse").data["path"])
    assert task.git("status", "--porcelain") == " M near/a.txt"


def test_a_split_index(repo):
    repo.sh("git config core.splitIndex true && git update-index --split-index")
    repo.task("cart", {"cart.txt": "x"})
    assert repo.land("cart").verdict == LANDED
    assert repo.git("status", "--porcelain") == ""


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none"])
def test_shallow_and_blobless_clones(repo, home, option):
    repo.branch("old", {"app.txt": LINES.replace("line 1\n", "old\n")})
    repo.commit({"app.txt": LINES.replace("line 20", "main")})
    repo.git("config", "uploadpack.allowFilter", "true")
    home.git("clone", option, "--no-single-branch", f"file://{repo.path}", "thin")
    thin = home.at("thin")
    thin.task("cart", {"cart.txt": "x"})
    assert thin.tasks()["cart"]["ahead"] == 1
    assert thin.land("cart").verdict == LANDED
    assert thin.loop("rollback").status == 0
    ran = thin.land("origin/old")
    if option == "--depth=1":
        assert ran.verdict == ("deferred", "git-failed", 3)
        thin.sh(ran.json["next"][0])
        ran = thin.land("origin/old")
    assert ran.verdict == LANDED
    assert thin.read("app.txt").startswith("old\n")


@pytest.mark.parametrize(("driver", "verdict"), [("false", CONFLICT), ("echo driven > %A", LANDED)])
def test_a_custom_merge_driver_is_the_targets(repo, driver, verdict):
    repo.git("branch", "elsewhere")
    repo.branch("cart", {"app.txt": LINES.replace("line 1\n", "cart\n")})
    repo.commit({".gitattributes": "app.txt merge=own\n", "app.txt": LINES.replace("line 20", "main")})
    repo.git("config", "merge.own.driver", driver)
    repo.git("switch", "elsewhere")
    assert repo.land("cart").verdict == verdict
    assert (repo.show("app.txt") == "driven") == (verdict == LANDED)


def test_a_renamed_directory_conflicts_as_in_git(repo):
    repo.commit({"old/a.txt": LINES, "old/b.txt": "b\n" * 9})
    repo.branch("adds", {"old/new.txt": "x"})
    repo.branch("edits", {"old/a.txt": LINES + "more\n"})
    repo.sh("git mv old new && git commit -qm Rename")
    assert repo.land("adds").verdict == CONFLICT
    assert repo.land("edits").verdict == LANDED
    assert repo.read("new/a.txt").endswith("more\n")


def test_sha256_is_refused(home):
    home.sh("git init -q --object-format=sha256 new && git -C new commit -q --allow-empty -m x")
    ran = home.at("new").loop("init", "--check", "true")
    assert (ran.status, ran.code) == (3, "unsupported-repository")
    assert "SHA-256" in ran.json["error"]["message"]


def test_a_reftable_works_or_asks_for_a_newer_git(home):
    is_old = home.git("init", "--ref-format=reftable", "new", check=False).status
    if is_old:
        home.sh("git init -q new && cd new && git config core.repositoryFormatVersion 1")
        home.at("new").git("config", "extensions.refStorage", "reftable")
        assert home.at("new").loop("status").code == "old-git"
    else:
        home.at("new").commit({"a.txt": "x"})
        assert home.at("new").loop("status").status == 0


def test_git_that_dies_without_a_word_is_explained(repo):
    repo.write(
        {"../bin/git": f'#!/bin/sh\ncase "$*" in *worktree\\ add*) kill -9 $$; esac\nexec {shutil.which("git")} "$@"\n'}
    )
    ran = repo.loop("start", "cart", PATH=f"{repo.path.parent}/bin:{repo.env['PATH']}")
    assert "memory runs out" in ran.json["error"]["message"]


def test_what_git_says_of_its_memory_is_passed_on(repo):
    repo.commit({"large.txt": "line\n" * 500_000})
    with pytest.raises(GitError, match="allocate"):
        list(Git(repo.path, env={"GIT_ALLOC_LIMIT": "1m"}).lines("show"))


def test_the_variables_that_point_git_at_a_repository_are_all_known(repo):
    assert set(repo.git("rev-parse", "--local-env-vars").split()) <= set(LOCAL_VARIABLES)


def test_a_check_sees_the_callers_certificates(repo):
    repo.configure("[checks.unit]\nrun = 'test \"$SSL_CERT_FILE,${SSL_CERT_DIR-unset}\" = mine,unset'\n")
    repo.branch("cart", {"cart.txt": "x"})
    assert repo.sh("SSL_CERT_FILE=mine gitloop land cart", check=False).status == 0
