"""A worktree's uncommitted state as trees, without touching its index."""

import os
import shutil

from gitloop.git import trees, worktrees
from gitloop.git.cli import Git, GitError, nul_joined
from gitloop.git.worktrees import Worktree


def working_trees(worktree: Worktree, git: Git, committed: str) -> tuple[str, str]:
    """What is staged, and what is in the files, but for ignored ones and nested repositories."""
    with trees.private_index(git) as (git, index):
        if (worktree.git_dir / "index").exists():
            shutil.copy2(worktree.git_dir / "index", index)
        else:
            git.run("read-tree", committed)
        try:
            staged = git.text("write-tree")
        except GitError:
            if not worktrees.unmerged(git):
                raise
            staged = ""  # the sides of a conflict are in commits anyway
        if not worktree.exists:
            return staged or committed, staged or committed
        hidden = [name for name in worktrees.unwatched(git) if os.path.lexists(worktree.path / name)]
        for option in ("--no-assume-unchanged", "--no-skip-worktree") if hidden else ():
            git.run("update-index", option, "-z", "--stdin", input=nul_joined(hidden))
        names = [n for n in git.fields("ls-files", "-z", "-m", "-d", "-o", "--exclude-standard") if not n.endswith("/")]
        git.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", input=nul_joined(names))
        work = git.text("write-tree")
    return staged or work, work
