"""git's own merge, without touching any checkout."""

import os
from typing import NamedTuple

from gitloop.errors import Blocked
from gitloop.git.cli import Git, GitError
from gitloop.git.repo import Repo


class Merged(NamedTuple):
    tree: str  # with conflict markers, if not clean
    conflicts: list[str]
    clean: bool


def merge(repo: Repo, git: Git, ours: str, theirs: str) -> Merged:
    """Merge attributes and drivers come from the worktree that `git` runs in."""
    git = git.using("merge.conflictStyle=diff3")
    done = git.run("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs, check=False)
    fields = [field for field in os.fsdecode(done.stdout).split("\0") if field]
    if done.returncode in (0, 1) and fields:
        return Merged(fields[0], list(dict.fromkeys(fields[1:])), done.returncode == 0)
    if (repo.common / "shallow").exists() and not repo.merge_base(ours, theirs):
        message = "This shallow clone lacks the commit where the two branches part, so git can't merge them."
        raise Blocked("git-failed", message, "git fetch --unshallow")
    raise GitError("merge-tree", done.stderr)


def merge_trees(repo: Repo, git: Git, base: str, ours: str, theirs: str) -> Merged:
    """Apply the change from `base` to `theirs` on `ours`. git 2.39 has no --merge-base, so the history is made up."""
    root = repo.scratch_commit(base)
    return merge(repo, git, repo.scratch_commit(ours, root), repo.scratch_commit(theirs, root))
