"""Move a worktree's branch forward to a commit, and carry its uncommitted work along. The shared stash is not used."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gitloop import files
from gitloop.git import refs, snapshot, trees, worktrees
from gitloop.git.cli import GitError, nul_joined
from gitloop.git.merge import Merged, merge_trees
from gitloop.git.repo import Repo
from gitloop.git.trees import ABSENT, FileDiff
from gitloop.git.worktrees import Worktree
from gitloop.process import signals

BEFORE = "refs/gitloop/updating/"  # the uncommitted work, while some of it is being rewritten
MERGE = ("merge", "-q", "--no-edit", "--no-autostash", "--no-verify-signatures", "--no-overwrite-ignore", "--no-squash")


class Uncommitted(NamedTuple):
    """A worktree's index and its files, each as a tree."""

    staged: str
    files: str

    @classmethod
    def of(cls, repo: Repo, worktree: Worktree, head: str) -> "Uncommitted":
        return cls(*snapshot.working_trees(worktree, worktree.git, repo.tree(head)))

    def paths(self, repo: Repo, commit: str) -> set[str]:
        return {path for tree in self for path in trees.changed_paths(repo, commit, tree)}


class EditsInTheWay(Exception):
    def __init__(self, paths: list[str]) -> None:
        self.paths = paths


class IgnoredInTheWay(EditsInTheWay):
    pass


def advance(repo: Repo, worktree: Worktree, old: str, new: str, resolve: Callable[[Merged], str | None]) -> None:
    """Raises `EditsInTheWay` or `GitError` with nothing changed."""
    before = Uncommitted.of(repo, worktree, old)
    incoming = set(trees.changed_paths(repo, old, new))
    refuse_to_overwrite_ignored(repo, worktree, before, trees.changes(repo, old, new))
    if incoming.isdisjoint(before.paths(repo, old)):
        _fast_forward(worktree, new)
        return
    after = Uncommitted(*(_merged(repo, worktree, old, new, tree, resolve) for tree in before))
    paths = incoming & (before.paths(repo, old) | after.paths(repo, new))
    refuse_to_overwrite_ignored(repo, worktree, before, trees.changes(repo, before.files, after.files))
    saved = repo.scratch_commit(before.files, repo.scratch_commit(before.staged, old))
    backup = BEFORE + saved[:12]
    refs.write(repo, backup, saved)
    # git leaves a file alone if it is staged just as it comes. So these files are merged first, and staged that way.
    # Cut short, they hold both sides' edits, and the next try finds nothing more to merge in them.
    merged_files = trees.splice(repo, before.files, after.files, paths)
    with signals.uninterrupted(), _keeping_flags(worktree, paths):
        _rewrite_files(worktree, before.files, merged_files)
        try:
            _stage(repo, worktree, new, paths)
            _fast_forward(worktree, new)
        except GitError:
            _rewrite_files(worktree, merged_files, before.files)
            _stage(repo, worktree, before.staged, paths)
            refs.write(repo, backup, None)
            raise
        _stage(repo, worktree, after.staged, paths)
        refs.write(repo, backup, None)


def _fast_forward(worktree: Worktree, commit: str) -> None:
    git = worktree.git.using(f"branch.{worktree.branch}.mergeOptions=", "submodule.recurse=false")
    incoming = git.fields("diff", "-z", "--name-only", "--no-renames", "HEAD", commit)
    untouched = sorted(worktrees.unnormalised(git, incoming))
    for name in untouched:  # git would take it for edited, but has all that it holds
        files.remove(worktree.path / name, within=worktree.path)
    try:
        git.run(*MERGE, "--ff-only", commit, shielded=True)
    except GitError:
        git.run("checkout-index", "-q", "-z", "--stdin", input=nul_joined(untouched), check=False)
        raise


def _merged(
    repo: Repo, worktree: Worktree, old: str, new: str, edited: str, resolve: Callable[[Merged], str | None]
) -> str:
    merged = merge_trees(repo, worktree.git.using("merge.directoryRenames=false"), old, new, edited)
    tree = merged.tree if merged.clean else resolve(merged)
    if not tree:
        raise EditsInTheWay(merged.conflicts)
    return tree


def refuse_to_overwrite_ignored(repo: Repo, worktree: Worktree, work: Uncommitted, changes: list[FileDiff]) -> None:
    """A merge takes an ignored file or folder for expendable, if a file arrives at its path, above it or below it."""
    root = worktree.path
    arriving = {change.path for change in changes if change.after != ABSENT}
    folders = trees.with_folders(arriving) - arriving
    there = {name for name in folders if os.path.lexists(root / name) and not files.is_folder(root / name)}
    there |= {name for name in arriving if os.path.lexists(root / name)}
    there = {name for name in there if there.isdisjoint(trees.with_folders([name]) - {name})}  # not behind a link
    known = trees.entries(repo, work.files, *there) if there else {}
    ignored = [
        name
        for name in sorted(there - known.keys())
        if any(each not in known and state != files.FOLDER for each, state in files.manifest(root, [name]).items())
    ]
    if ignored:
        raise IgnoredInTheWay(ignored)


@contextmanager
def _keeping_flags(worktree: Worktree, paths: set[str]) -> Iterator[None]:
    """Staging a file clears the flags that hide its private edits from git."""
    tagged = [(field[0], field[2:]) for field in worktree.git.fields("ls-files", "-z", "-v") if field[2:] in paths]
    flags = {
        "--skip-worktree": [path for tag, path in tagged if tag in "Ss"],
        "--assume-unchanged": [path for tag, path in tagged if tag.islower()],
    }
    try:
        yield
    finally:
        for flag, names in flags.items():
            for name in names:
                worktree.git.run("update-index", flag, "--", name, check=False)  # the target may have deleted it


def _rewrite_files(worktree: Worktree, old: str, new: str) -> None:
    """git refuses if one of the files that differ is no longer as in `old`."""
    with trees.private_index(worktree.git.using("core.sparseCheckout=false")) as (git, _):
        git.run("read-tree", old)
        git.run("update-index", "-q", "--refresh", check=False)
        git.run("read-tree", "-m", "-u", old, new, shielded=True)


def _stage(repo: Repo, worktree: Worktree, tree: str, paths: set[str]) -> None:
    entries = trees.entries(repo, tree, *paths)
    trees.set_entries(worktree.git, {path: entries.get(path, ABSENT) for path in paths})
