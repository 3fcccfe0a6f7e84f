"""A worktree's uncommitted state as trees, without touching its index."""

import os
import shutil

from gitloop.git import submodules, trees, worktree_files
from gitloop.git.clearing import git_can_read
from gitloop.git.cli import Git, GitError, nul_joined
from gitloop.git.merge import stages_of
from gitloop.git.worktrees import Worktree


def working_trees(worktree: Worktree, git: Git, committed: str) -> tuple[str, str]:
    """What is staged, and what is in the files, but for ignored or unreadable ones and nested repositories."""
    with trees.private_index(git) as (git, index):
        if (worktree.git_dir / "index").exists():
            shutil.copy2(worktree.git_dir / "index", index)
        else:
            git.run("read-tree", committed)
        try:
            staged = git.text("write-tree")
        except GitError:
            conflicts = stages_of(git.fields("ls-files", "-z", "-u"))  # their sides are in commits anyway
            trees.set_entries(git, {path: stages.ours for path, stages in conflicts.items()})
            staged = git.text("write-tree")
        if not worktree.exists:
            return staged, staged
        hidden = [name for name in worktree_files.unwatched(git) if os.path.lexists(worktree.path / name)]
        for option in ("--no-assume-unchanged", "--no-skip-worktree") if hidden else ():
            git.run("update-index", option, "-z", "--stdin", input=nul_joined(hidden))
        behind = submodules.behind(worktree)
        listed = git.fields("ls-files", "-z", "-m", "-d", "-o", "--exclude-standard")
        names = [name for name in listed if not name.endswith("/") and name not in behind]
        untouched = worktree_files.unnormalised(git, names)
        names = [name for name in names if git_can_read(worktree.path / name) and name not in untouched]
        git.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", input=nul_joined(names))
        work = git.text("write-tree")
    return staged, work
