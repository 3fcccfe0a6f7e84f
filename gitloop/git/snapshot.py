"""A worktree's uncommitted state as trees, without touching its index."""

import os
import shutil

from gitloop.git import submodules, trees, worktree_files
from gitloop.git.clearing import git_can_read
from gitloop.git.cli import Git, GitError, nul_joined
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
            trees.set_entries(git, _our_side(git))  # the sides of a conflict are in commits anyway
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


def _our_side(git: Git) -> dict[str, trees.Entry]:
    """Of each file that is in conflict."""
    ours: dict[str, trees.Entry] = {}
    for field in git.fields("ls-files", "-z", "-u"):
        summary, _, path = field.partition("\t")
        mode, oid, stage = summary.split()
        ours[path] = trees.Entry(mode, oid) if stage == "2" else ours.get(path, trees.ABSENT)
    return ours
