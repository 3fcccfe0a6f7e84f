"""The rule for every worktree that is not a gate: a file goes only if it can be had again, byte for byte.

`held` says which files git can give back. `clear`, `make_way` and `rewriting` save all the others before they are
removed, replaced or rewritten.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from gitloop import files, progress
from gitloop.errors import listing
from gitloop.files import Manifest
from gitloop.git import keeping, stripped, trees
from gitloop.git.cli import GitError
from gitloop.git.keeping import Note
from gitloop.git.repo import Repo
from gitloop.git.trees import SUBMODULE, Entry
from gitloop.git.worktrees import Worktree
from gitloop.process import locks

_SWEEPS = 20


class _Rewrite(msgspec.Struct):
    """Recorded from before the files are copied until they are put back."""

    root: str
    git_dir: str
    before: dict[str, Entry]


def held(worktree: Worktree, entries: Mapping[str, Entry]) -> set[str]:
    """The files that are exactly these blobs, or exactly what a checkout of them writes.

    That git calls a file unchanged is not enough: it looks at the file only through its clean filter.
    """
    root = worktree.path
    ids = {name: _blob_id(root / name) for name, entry in entries.items() if entry.mode != SUBMODULE}
    differing = {name: entries[name] for name, oid in ids.items() if oid and oid != entries[name].oid}
    return {name for name, oid in ids.items() if oid == entries[name].oid} | _as_checked_out(worktree, differing)


def git_can_read(path: Path) -> bool:
    """Not a socket, a pipe, or a file that is closed to this user."""
    if os.path.islink(path) or os.path.isdir(path) or not os.path.lexists(path):
        return True
    return os.path.isfile(path) and os.access(path, os.R_OK)


def _blob_id(path: Path) -> str | None:
    import pygit2

    if path.is_symlink():
        return str(pygit2.hash(os.fsencode(os.readlink(path))))
    with suppress(OSError, pygit2.GitError, KeyError):  # it is being rewritten, or has just gone
        if path.is_file() and git_can_read(path):
            return str(pygit2.hashfile(str(path)))
    return None


def _as_checked_out(worktree: Worktree, entries: dict[str, Entry]) -> set[str]:
    if not entries:
        return set()
    with trees.private_index(worktree.git.using("core.sparseCheckout=false")) as (git, index):
        fresh = index.with_name("files")
        trees.set_entries(git, entries)
        git.run("checkout-index", "-a", f"--prefix={fresh}/", check=False)  # a file that it can't write is not held
        return {name for name in entries if files.is_same(fresh / name, worktree.path / name)}


def is_all_held(worktree: Worktree, paths: Iterable[str], entries: Mapping[str, Entry]) -> bool:
    """Whether git could write at these paths, and destroy nothing."""
    found = files.inventory(worktree.path, in_the_way(worktree.path, paths))
    names = {name for name, signature in found.items() if signature != files.FOLDER}
    return names <= held(worktree, {name: entries[name] for name in names & entries.keys()})


def clear(repo: Repo, root: Path, to_delete: Manifest, name: str, note: Note) -> None:
    """Remove a worktree's folder. The listed files are deleted while they are unchanged, and all else is saved."""
    if (root / ".git").is_file():
        files.remove(root / ".git", within=root)
    files.remove(root, within=root.parent, only=to_delete)
    # Entry by entry, so that a process which stands there loses its folder, and doesn't write on among the saved files.
    for _ in range(_SWEEPS):
        entries = list(root.iterdir()) if root.exists() else []
        if not entries or not all(os.access(entry, os.W_OK) for entry in entries if files.is_folder(entry)):
            break  # a read-only folder can be renamed only along with its parent
        for entry in entries:
            keeping.keep(repo, entry, name, entry.name, note)
        files.remove(root, within=root.parent, only={})  # only if it is empty now
        if all(map(os.path.lexists, entries)):
            break  # the saved folder has other files of these names
    if root.exists():  # what the sweeps could not take
        with suppress(PermissionError):  # another user's folder can't be merged into one that is saved already
            keeping.keep(repo, root, name, note=note)
    if root.exists():  # other versions of files that are saved already
        kept = keeping.keep(repo, root, keeping.new_name(f"{name.rpartition('-')[0]}-later"))
        progress.warn(f"Some files changed after they were saved. The later versions are in {kept}")


def in_the_way(root: Path, paths: Iterable[str]) -> list[str]:
    """What is at these paths, or stands where one of them needs a folder. Nothing that lies behind a link."""
    paths = set(paths)
    blocking = {
        name
        for name in trees.with_folders(paths)
        if os.path.lexists(root / name) and (name in paths or not files.is_folder(root / name))
    }
    return sorted(name for name in blocking if blocking.isdisjoint(trees.with_folders([name]) - {name}))


def make_way(
    repo: Repo, worktree: Worktree, paths: Iterable[str], entries: Mapping[str, Entry], note: Note | None = None
) -> Path | None:
    """Empty these paths. Files that git holds as `entries` are deleted. Returns the folder that has the rest."""
    root = worktree.path
    names = in_the_way(root, paths)
    found = files.inventory(root, names)
    can_go = held(worktree, {name: entries[name] for name in found if name in entries})
    can_go |= trees.with_folders(can_go) & found.keys()
    if can_go:
        files.remove(root, within=root.parent, only={name: found[name] for name in can_go})
    saved = keeping.new_name(root.name)
    for name in names:
        if os.path.lexists(root / name):
            keeping.keep(repo, root / name, saved, name, note)
    return keeping.existing(repo, saved)


@contextmanager
def rewriting(repo: Repo, worktree: Worktree, tree: str, paths: Collection[str]) -> Iterator[None]:
    """Around a git call that may rewrite or delete `paths`, which git takes to be as in `tree`.

    What git doesn't hold of them, such as a notebook's output, is saved first, and put back afterwards if it fits.
    """
    root = worktree.path
    present = [name for name in in_the_way(root, paths) if _is_file(root / name)]
    before = trees.entries(repo, tree, *present) if present else {}
    before = {name: before[name] for name in present if name in before}
    saved = keeping.new_name(root.name)
    unheld = sorted(before.keys() - held(worktree, before))
    if not unheld:
        yield
        return
    pending = _Rewrite(str(root), str(worktree.git_dir), {name: before[name] for name in unheld})
    with locks.hold(_lock(repo, saved)):
        files.write_json(_rewrites(repo) / saved, pending)
        try:
            for name in unheld:
                keeping.copy_file(repo, root, name, saved)
            stripped.refresh(worktree, unheld)
            yield
        finally:
            _put_back(repo, pending, saved)


def finish_rewrites(repo: Repo) -> None:
    """After a kill."""
    for record in _rewrites(repo).glob("[!.]*"):
        with locks.reclaim(_lock(repo, record.name)) as free:
            if free and record.exists():
                _put_back(repo, files.read_json(record, _Rewrite), record.name)


def is_rewriting(repo: Repo, saved: str) -> bool:
    """Whether that saved folder has copies which are still to be put back."""
    return (_rewrites(repo) / saved).exists()


def _rewrites(repo: Repo) -> Path:
    return repo.live / "rewrites"


def _lock(repo: Repo, saved: str) -> Path:
    return repo.lock(f"update-{saved}")


def _is_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink() and git_can_read(path)


def _put_back(repo: Repo, rewrite: _Rewrite, saved: str) -> None:
    worktree = Worktree(Path(rewrite.root), Path(rewrite.git_dir))
    kept = keeping.folder(repo, saved)
    left = []
    is_ours = worktree.exists and worktree.git_dir.is_relative_to(repo.common)  # not in a copy of the repository
    for name, entry in rewrite.before.items():
        if (kept / name).exists() and not (is_ours and _is_back(worktree, name, entry, kept / name)):
            left.append(name)
    if kept.exists() and is_ours:
        stripped.refresh(worktree, rewrite.before.keys() - left)
        staying = trees.with_folders(left)
        keeping.discard(
            repo, saved, {name: each for name, each in files.inventory(kept).items() if name not in staying}
        )
    files.remove(_rewrites(repo) / saved, within=repo.live)
    if left:
        progress.warn(
            f"{listing(left)} held more than git stores, such as what a clean filter strips. "
            f"That doesn't fit the new version, so the old one is saved in {kept}"
        )


def _is_back(worktree: Worktree, name: str, old: Entry, copy: Path) -> bool:
    path = worktree.path / name
    try:
        return files.is_same(copy, path) or (_is_file(path) and stripped.merge_in(worktree, name, old, copy))
    except (GitError, OSError):
        return False
