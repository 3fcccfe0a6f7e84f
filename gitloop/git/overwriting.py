"""What git would destroy without a word, if it were told to change a worktree's files."""

import os
from pathlib import Path

from gitloop import files
from gitloop.git.trees import ABSENT, SUBMODULE, SYMLINK, FileDiff
from gitloop.git.worktrees import Worktree


def only_on_disk(worktree: Worktree, changes: list[FileDiff]) -> list[str]:
    """Files in the way of `changes` that a checkout of the old tree would not give back.

    git overwrites an ignored file, and one that differs only in what a clean filter strips.
    """
    old = {change.path: change for change in changes if change.before != ABSENT}
    in_the_way = {
        name
        for change in changes
        if SUBMODULE not in (change.before.mode, change.after.mode)
        for name in _files_at(worktree.path, change.path)
    }
    return sorted(name for name in in_the_way if name not in old or not _is_as_checked_out(worktree, old[name]))


def _files_at(root: Path, path: str) -> list[str]:
    """The file itself, those in a folder of that name, or one that stands where it needs a folder."""
    for parent in reversed(Path(path).parents[:-1]):
        if os.path.lexists(root / parent) and not files.is_folder(root / parent):
            return [str(parent)]
    return [name for name, _ in files.walk(root, path) if not files.is_folder(root / name)]


def _is_as_checked_out(worktree: Worktree, change: FileDiff) -> bool:
    path = worktree.path / change.path
    if change.before.mode == SYMLINK or not path.is_file():
        return True  # no filter applies, so git sees any edit
    written = worktree.git.run("cat-file", "--filters", f"--path={change.path}", change.before.oid).stdout
    return path.read_bytes() == written
