"""Which files of a task's worktree can go without loss. All the others are saved."""

import os
from collections.abc import Collection
from pathlib import Path

from gitloop import files
from gitloop.files import Manifest
from gitloop.git import snapshot, submodules, trees, worktrees
from gitloop.git.cli import nul_joined
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree


def inventory(worktree: Worktree) -> Manifest:
    """Everything there. git's own lists leave out a `.git`, and all that lies in a folder which it has as a gitlink."""
    return files.manifest(worktree.path, os.listdir(worktree.path))


def choose(repo: Repo, worktree: Worktree, found: Manifest, held: Collection[str], made: Manifest) -> Manifest:
    """Of the files `found`: those that git has `held` since, and those that are as `copy` and `setup` `made` them."""
    root = worktree.path
    inner = [each for each, _ in submodules.checked_out(worktree, repo.common) if (each.path / ".git").is_file()]
    in_git = {".git", *held, *(name for each in inner for name in _tracked_in(each, root))}
    in_git -= _filtered(worktree, held)
    chosen = {
        name: mark
        for name, mark in found.items()
        if mark and (made.get(name) == mark or (name in in_git and snapshot.git_can_read(root / name)))
    }
    kept = [name for name, mark in found.items() if mark and name not in chosen]
    if not kept:
        return found
    checkouts = {each.path for each in inner}
    around_kept = trees.with_folders(kept)
    # Part of a repository is none, so one that holds anything to save is saved whole.
    whole = tuple(
        f"{name}/" for name in around_kept if files.is_repository(root / name) and root / name not in checkouts
    )
    # An empty folder stays with what is saved: a database's data may be useless without it.
    folders = trees.with_folders(chosen) | {name for name, mark in made.items() if not mark}
    chosen |= {name: mark for name, mark in found.items() if not mark and name in folders}
    return {name: mark for name, mark in chosen.items() if not name.startswith(whole)}


def _tracked_in(submodule: Worktree, root: Path) -> list[str]:
    unseen = {*worktrees.unwatched(submodule.git), *worktrees.modified(submodule)}
    names = [".git", *(name for name in submodule.git.fields("ls-files", "-z") if name not in unseen)]
    return [str(submodule.path.relative_to(root) / name) for name in names]


def _filtered(worktree: Worktree, names: Collection[str]) -> set[str]:
    """Files of which git holds less than is there, such as notebooks whose output a clean filter strips."""
    answers = worktree.git.fields("check-attr", "-z", "--stdin", "filter", input=nul_joined(list(names)))
    drivers = zip(answers[::3], answers[2::3], strict=True)
    filtered = [name for name, driver in drivers if driver not in ("unspecified", "unset", "lfs")]
    return {name for name in filtered if _differs_from_checkout(worktree, name)}


def _differs_from_checkout(worktree: Worktree, name: str) -> bool:
    path = worktree.path / name
    if path.is_symlink() or not os.access(path, os.R_OK) or not path.is_file():
        return False
    return worktree.git.run("cat-file", "--filters", f"HEAD:{name}", check=False).stdout != path.read_bytes()
