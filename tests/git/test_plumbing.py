"""The git layer, called directly, in the states that whole commands seldom reach."""

import os
import random
import shutil
import threading
import time
from contextlib import contextmanager

import pytest
from harness import LINES
from ledgers import opened

from gitloop import progress
from gitloop.errors import Blocked, UsageError
from gitloop.git import (
    advance,
    checkout,
    damage,
    diffs,
    keeping,
    last_seen,
    lines,
    merge,
    packs,
    refs,
    remote,
    rewritten,
    snapshot,
    stripped,
    submodules,
    target,
    trees,
    worktrees,
)
from gitloop.git.cli import GitError
from gitloop.git.graph import Graph
from gitloop.git.notes import Notes
from gitloop.records import Record


def main_checkout(folder):
    return worktrees.Worktree(folder.path, folder.path / ".git")


@contextmanager
def warnings():
    listener, heard = progress.Listener(), []
    listener.warn = heard.append
    with progress.in_this_thread(listener):
        yield heard


@pytest.fixture
def files_repo(repo):
    if repo.has(".git/reftable"):
        pytest.skip("a reftable has no file for each ref")
    return repo


# Finding the repository


def test_what_keeps_git_from_answering_is_named(repo):
    assert repo.loop("status", PATH="/nowhere").code == "no-git"
    assert repo.sh("mkdir gone && cd gone && rmdir ../gone && gitloop status --json", check=False).code == "no-folder"
    repo.sh("git config core.repositoryFormatVersion 1 && git config extensions.noop-v1 true")
    assert repo.loop("status").code == "unsupported-repository"
    repo.sh("echo '[' >> .git/config")
    assert repo.loop("status").code == "git-failed"


def test_a_failure_of_git_does_not_pass_for_an_empty_answer(repo):
    repo.git("config", "loop.flag", "perhaps")
    own = opened(repo)
    unrelated = own.scratch_commit(repo.rev())
    for ask in (
        lambda: own.setting("loop.flag", "--type=bool"),
        lambda: lines.holders(own.git, "1" * 40, "line"),
        lambda: merge.merge(own, own.here, repo.rev(), unrelated),
    ):
        with pytest.raises(GitError):
            ask()


# Refs and records


def test_gitloops_refs_are_listed_as_git_lists_them(files_repo):
    repo = files_repo
    old, new = repo.rev(), repo.commit({"a.txt": "x"})
    for name in ("x/packed", "x/both", "x/deep/er", "x/caf\u00e9", "xy/other"):
        repo.git("update-ref", f"refs/gitloop/{name}", old)
    repo.sh("git pack-refs --all && git update-ref refs/gitloop/x/both main && git update-ref refs/gitloop/x/a/b main")
    repo.write({".git/refs/gitloop/x/busy.lock": new, ".git/refs/gitloop/x/empty": "", ".git/refs/gitloop/x/.a": new})
    listed = repo.git("for-each-ref", "--format=%(refname:lstrip=3) %(objectname)", "refs/gitloop/x/").splitlines()
    assert len(listed) == 5
    assert [" ".join(each) for each in opened(repo).refs("refs/gitloop/x/").items()] == listed


def test_a_write_waits_for_gits_lock_and_never_replaces_another_value(files_repo):
    repo, own = files_repo, opened(files_repo)
    repo.write({".git/refs/heads/cart.lock": ""})
    threading.Timer(0.2, repo.write, [{".git/refs/heads/cart.lock": None}]).start()
    refs.write(own, "refs/heads/cart", repo.rev(), "")
    with pytest.raises(GitError):
        refs.write(own, "refs/heads/cart", own.scratch_commit(repo.rev()), "")
    assert repo.rev("cart") == repo.rev()


def test_a_lock_file_that_is_anothers_stays(repo, monkeypatch):
    monkeypatch.setattr(refs, "LOCK_TIMEOUT", 0.01)
    repo.write({".git/x.lock": "theirs\n", ".git/next": "ours\n"})
    assert not refs.clear_stale_lock(opened(repo), "x", "ours")
    monkeypatch.setattr(refs, "LOCK_TIMEOUT", 30)
    threading.Timer(0.2, os.replace, [repo.path / ".git/next", repo.path / ".git/x.lock"]).start()
    assert not refs.clear_stale_lock(opened(repo), "x", "ours")
    assert repo.has(".git/x.lock")


@pytest.mark.parametrize(
    ("message", "code"), [('{"v": 2}', "newer-record"), ("{", "damaged-record"), (None, "damaged-record")]
)
def test_a_record_that_cannot_be_read_is_named_and_hides_no_other(repo, message, code):
    store = refs.Store("things", Record)
    store.put(opened(repo), "good", Record(), repo.rev())
    repo.git("tag", "-m", message or "{}", "bad")
    repo.sh("git update-ref refs/gitloop/things/bad bad && git tag -d bad")
    if not message:
        repo.prune("refs/gitloop/things/bad")
    with pytest.raises(Blocked) as raised:
        store.get(opened(repo), "bad")
    with warnings() as heard:
        assert list(store.all(opened(repo))) == ["good"]
    assert (raised.value.code, heard) == (code, [raised.value.message])


# Notes


def test_notes_tell_which_objects_have_gained_lines(repo):
    first, second = repo.rev(), repo.commit({"a.txt": "x"})
    notes = Notes(opened(repo), "n")
    notes.append(first, b"one")
    earlier = notes.tip
    notes.append(second, b"two")
    assert notes.added_since(earlier) == {second}
    assert notes.at(earlier).added_since(notes.tip) is None


def test_a_note_that_git_writes_meanwhile_is_kept(repo):
    head = repo.rev()

    class Racing(list):
        def __iter__(self):
            repo.git("notes", "--ref=gitloop/n", "add", "-m", "git's", head, check=False)  # fails the second time
            return super().__iter__()

    notes = Notes(opened(repo), "n")
    notes.extend(Racing([(head, b"ours")]))
    assert notes.lines(head) == [b"git's", b"ours"]


def test_notes_without_any_whole_state_keep_the_lines_that_can_be_read(repo):
    kept, lost = repo.rev(), repo.commit({"a.txt": "x"})
    notes = Notes(opened(repo), "n")
    notes.extend([(kept, b"kept"), (lost, b"lost")])
    repo.prune(repo.git("notes", "--ref=gitloop/n", "list", lost))
    assert damage.rebuild_notes(opened(repo), notes.ref) == 1
    assert list(Notes(opened(repo), "n").all()) == [(kept, [b"kept"])]


def test_notes_that_cannot_be_carried_only_warn(repo):
    repo.sh("git config notes.rewriteRef refs/notes/odd && git update-ref refs/notes/odd main:app.txt")
    with warnings() as heard:
        rewritten.carry_notes(opened(repo), [(repo.rev(), repo.commit({"a.txt": "x"}))])
    assert "stay on the old commits" in heard[0]


# Objects and history


def test_a_partial_clone_fetches_what_it_is_asked_for(repo, home):
    repo.git("config", "uploadpack.allowFilter", "true")
    home.git("clone", "-q", "--filter=tree:0", "--no-checkout", f"file://{repo.path}", "thin")
    thin = opened(home.at("thin"))
    assert trees.content(thin, repo.rev("main:app.txt")) == LINES.encode()
    assert trees.oid_at(thin, repo.rev(), "check.sh") == repo.rev("main:check.sh")


def test_a_pack_in_several_pieces_arrives_whole(repo, home, monkeypatch):
    monkeypatch.setattr(packs, "_PIECE", 1000)
    head = repo.commit({"noise": random.Random(0).randbytes(5000)})
    pieces = list(packs.pieces(opened(repo), [head], ["1" * 40]))
    home.git("init", "-q", "other")
    packs.unpack(opened(home.at("other")), b"".join(pieces))
    assert (len(pieces) > 4, home.at("other").git("cat-file", "-s", f"{head}:noise")) == (True, "5000")


def test_a_binary_file_has_no_replaced_lines():
    assert diffs.replaced(b"a\n\0", b"b\n\0") is None


def test_the_distance_of_a_branch_with_two_merge_bases(repo):
    own, base = opened(repo), repo.rev()
    left, right = (own.scratch_commit(base, base, message=name) for name in ("left", "right"))
    tip, head = own.scratch_commit(base, left, right), own.scratch_commit(base, right, left)
    fork, ahead, behind = Graph(own, tip, [head, base]).distance(head)
    assert (fork in (left, right), ahead, behind) == (True, [head], 1)


# Remotes


def test_choosing_among_remotes_of_which_none_is_origin(repo):
    repo.sh("git remote add one ../one && git remote add two ../two")
    assert [remote.choose(opened(repo), "main", each) for each in ("two", "host:path")] == ["two", "host:path"]
    with pytest.raises(UsageError) as raised:
        remote.choose(opened(repo), "main")
    repo.sh(raised.value.next[0])
    assert remote.choose(opened(repo), "main") == "one"
    repo.git("config", "loop.remote", "three")
    with warnings() as heard:
        target.warn_if_behind(opened(repo), "main")
    assert 'loop.remote names "three"' in heard[0]


# Worktrees


def test_a_worktree_is_found_under_either_spelling_of_an_accent(repo, home):
    repo.git("worktree", "add", "-q", "--detach", "../caf\u00e9")
    other_spelling = home.path / "cafe\u0301"
    if not other_spelling.exists():  # as it does on macOS
        assert worktrees.listed_at(opened(repo), other_spelling) is None
        other_spelling.symlink_to("caf\u00e9")
    assert worktrees.listed_at(opened(repo), other_spelling).path == home.path / "caf\u00e9"


def test_a_worktree_without_an_index_has_nothing_staged(repo):
    repo.write({".git/index": None, "app.txt": "edited"})
    worktree = main_checkout(repo)
    staged, work = snapshot.working_trees(worktree, worktree.git, repo.rev())
    assert (staged, repo.show("app.txt", work)) == (repo.rev("main^{tree}"), "edited")


def test_what_a_filter_no_longer_strips_is_not_put_back(repo, home):
    home.write({"old": f"{LINES}output\n"})
    entry = trees.Entry("100644", repo.rev("main:app.txt"))
    assert not stripped.merge_in(main_checkout(repo), "app.txt", entry, home.path / "old")
    assert repo.read("app.txt") == LINES


def test_what_is_known_of_a_worktree_from_an_older_version(repo, home):
    home.write({"shop.loop/_repository": str(repo.path / ".git")})
    assert not keeping.is_ours(opened(repo), "cart-1", None)
    assert not last_seen.folder_exists_somewhere(repo.path / ".git", "1")
    keeping.remove_if_empty(home.path / "shop.loop")
    assert not home.has("shop.loop")


def test_a_submodule_is_cloned_again_if_its_clone_is_gone_and_not_outside_a_sparse_checkout(with_submodule):
    repo = with_submodule
    repo.git("worktree", "add", "-q", "--detach", "../gate")
    gate, folder = worktrees.registration(repo.path / ".git/worktrees/gate"), repo.at("../gate/vendor/lib")
    folder.write({".git": "gitdir: /nowhere\n"})
    submodules.update(gate, repo.path / ".git")
    assert folder.read("lib.txt") == "one\n"
    shutil.rmtree(folder.path)
    submodules.update(gate, repo.path / ".git")
    assert not folder.has(".")


# Moving a branch that is checked out


@pytest.fixture
def move(repo):
    """From main to a commit that edits one file and adds another."""
    return repo.rev(), repo.branch("next", {"app.txt": LINES.replace("line 1\n", "next\n"), "new.txt": "x"})


def test_a_checkout_with_conflicts_is_not_moved(repo, move):
    repo.sh("echo a >> check.sh && git stash -q && echo b >> check.sh && git add . && ! git stash apply")
    with pytest.raises(checkout.CheckoutBusy, match=r"unresolved conflicts in check\.sh"):
        checkout.move(opened(repo), "main", *move, "test")


def test_a_move_is_finished_although_someone_deleted_its_lock(repo, crash):
    repo.branch("cart", {"cart.txt": "x"})
    crash("after 1 update-ref -m*refs/heads/main", "land", "cart")
    repo.write({".git/index.lock": None})
    repo.sh("echo mine > staged.txt && git add staged.txt")
    repo.loop("status")
    assert (repo.show("cart.txt"), repo.git("status", "--porcelain")) == ("x", "A  staged.txt")


@pytest.mark.parametrize("edited", ["app.txt", "check.sh"])
def test_an_update_that_git_refuses_changes_nothing(repo, move, edited):
    repo.sh(f"echo mine >> {edited} && touch .git/index.lock")
    before = repo.state()
    with pytest.raises(GitError):
        advance.advance(opened(repo), main_checkout(repo), *move, lambda merged: None)
    assert (repo.state(), repo.refs(), repo.has(".git/gitloop-update.json")) == (before, [], False)


def test_an_update_that_was_killed_after_its_branch_moved_is_only_forgotten(repo, crash):
    cart = repo.start("cart")
    cart.write({"app.txt": f"{LINES}mine\n"})
    repo.commit({"app.txt": f"theirs\n{LINES}"})
    crash("after 1 update-ref -m*Fast-forward", "update", "cart")
    assert repo.loop("status").json["warnings"] == []
    assert (cart.read("app.txt"), repo.refs(advance.BEFORE)) == (f"theirs\n{LINES}mine\n", [])


def test_an_update_waits_for_edits_that_pre_commit_has_set_aside(repo, home, move, monkeypatch):
    monkeypatch.setenv("PRE_COMMIT_HOME", str(home.path / "patches"))
    patch = repo.sh("echo mine >> app.txt && git diff && git checkout -q .").out.encode()
    pid = repo.launch(["sleep", "600"]).pid
    home.write({f"patches/{name}": patch for name in ("patch.txt", f"patch1-{pid}", f"patch{time.time():.0f}-{pid}")})
    with pytest.raises(advance.EditsInTheWay) as raised:
        advance.advance(opened(repo), main_checkout(repo), *move, lambda merged: None)
    assert raised.value.paths == ["app.txt"]
