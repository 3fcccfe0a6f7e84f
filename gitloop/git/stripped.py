"""Files of which git stores less than is there, as when a clean filter strips a notebook's output."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from gitloop import files
from gitloop.git import trees
from gitloop.git.cli import GitError
from gitloop.git.trees import Entry
from gitloop.git.worktrees import Worktree

_EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"  # also that of a file marked with `git add -N`


def merge_in(worktree: Worktree, name: str, old: Entry, old_file: Path) -> bool:
    """Give a file that git has just rewritten what `old_file` had beyond its blob. False if that would change more."""
    git, path = worktree.git, worktree.path / name
    as_written = files.inventory(worktree.path, [name])
    with NamedTemporaryFile(prefix="gitloop-") as base:
        base.write(git.run("cat-file", "--filters", f"--path={name}", old.oid).stdout)
        base.flush()
        merged = git.run("merge-file", "-p", "-q", "--", path, base.name, old_file, check=False)
    if merged.returncode:
        return False
    merged_blob = git.text("hash-object", "--stdin", f"--path={name}", input=merged.stdout)
    if merged_blob != git.text("hash-object", "--", name) or not files.is_unchanged(worktree.path, name, as_written):
        return False
    files.rewrite(path, merged.stdout)
    return path.read_bytes() == merged.stdout


def refresh(worktree: Worktree, names: Collection[str]) -> None:
    """git calls a file modified if its size differs from the one in the index, without asking the filter."""
    if not names:
        return
    entries = {
        name: Entry(mode, oid)
        for (tag, mode, oid, _), name in worktree.git.rows("ls-files", "-z", "-s", "-v")
        if name in names and tag == "H" and oid != _EMPTY_BLOB
    }
    with suppress(GitError):  # the index is in use, and the files only look modified
        trees.set_entries(worktree.git, entries)  # which forgets the size
        worktree.git.run("update-index", "-q", "--refresh", shielded=True)
