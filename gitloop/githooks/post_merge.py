"""The post-merge hook; and post-commit, for the merges that `git commit` concludes."""

import os
import re
from contextlib import suppress

from gitloop import files
from gitloop.gate.result import Result
from gitloop.git import worktrees
from gitloop.git.repo import Repo
from gitloop.landing import merges, plain_merge, recovery


def run(repo: Repo, *, squashed: bool) -> Result | None:
    """Gate the merge that git has just made, if it was into the target."""
    if squashed:
        note_squash(repo)
        return None
    return _gate(repo, repo.resolve("ORIG_HEAD"), None)


def note_squash(repo: Repo) -> None:
    """By the time that it is committed, git has left no trace of it."""
    index = {name: os.path.abspath(os.environ[name]) for name in ("GIT_INDEX_FILE",) if name in os.environ}
    with suppress(FileNotFoundError):
        source = re.search(rb"^commit (\w{40})", (repo.git_dir / "SQUASH_MSG").read_bytes(), re.MULTILINE)
        words = [repo.resolve("HEAD") or "-", repo.here.using(**index).text("write-tree", check=False) or "-"]
        files.write_atomically(repo.live / "squash", " ".join([*words, source[1].decode() if source else ""]).encode())


def after_commit(repo: Repo) -> Result | None:
    head = repo.require("HEAD")
    first, *merged = repo.parents(head) or [""]
    note = repo.live / "squash"
    noted = note.read_text().split() if note.exists() else []
    files.remove(note, within=repo.live)
    if noted[:2] == [first, repo.tree(head)]:
        return _gate(repo, first, next(iter(noted[2:]), None))
    if merged and repo.resolve("HEAD@{1}") in (first, None):  # otherwise a merge was amended
        return _gate(repo, first, None)
    merges.forget(repo, os.getpid())
    return None


def _gate(repo: Repo, old: str | None, squashed: str | None) -> Result | None:
    if repo.is_checking_caller:
        return None
    here = worktrees.current(repo)
    merge = merges.to_gate(repo, here.branch if here else None, old, repo.resolve("HEAD"), squashed)
    if not merge:
        merges.forget(repo, os.getpid())
        return None
    with recovery.holding_queue(repo) as gate:
        recorded = merges.record(repo, merge)
        merges.forget(repo, os.getpid())
        return plain_merge.gate_merge(gate, merge) if recorded else None
