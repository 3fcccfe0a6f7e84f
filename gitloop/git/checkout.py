"""Move a branch by compare-and-swap, taking its checkouts along and keeping every local edit.

`update-ref` alone leaves the change staged in reverse, and `merge --ff-only` is no compare-and-swap. So this takes
the index's lock as git would, updates the files through a copy of the index, swaps the ref, and only then puts the
copy in place. The ref is the commit point: `settle` looks at it to finish or undo a move that was cut short.
"""

import os
import shutil
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from gitloop import files, progress
from gitloop.errors import Blocked, command, listing
from gitloop.git import clearing, hidden_edits, last_seen, refs, trees, worktree_files, worktrees
from gitloop.git.cli import LOCK_TIMEOUT, Git, GitError, nul_joined
from gitloop.git.repo import Repo
from gitloop.git.trees import ABSENT, SUBMODULE, SYMLINK, FileDiff
from gitloop.git.worktrees import Worktree

_FEW = 200
_BLOCK = 512
_SIGNATURE = b"held by gitloop; if none is running, any gitloop command releases this\n"


class CheckoutBusy(Blocked):
    def __init__(self, worktree: Worktree, cause: str, paths: list[str] | None = None) -> None:
        narrowed = ["--ignored", "--", *paths[:10]] if paths else []
        super().__init__("checkout-busy", cause, command("git", "-C", worktree.path, "status", *narrowed))
        self.files = paths or []


class _Checkout:
    def __init__(self, worktree: Worktree) -> None:
        self.worktree = worktree
        self.index = worktree.git_dir / "index"
        self.lock = worktree.git_dir / "index.lock"
        self.draft = worktree.git_dir / "gitloop-index"
        self.touched = worktree.git_dir / "gitloop-moving"  # from the first file written
        self.unnormalised: set[str] = set()
        self.git = worktree.git.using("submodule.recurse=false", GIT_INDEX_FILE=str(self.draft))

    def acquire(self) -> None:
        signed = self.worktree.git_dir / "gitloop-lock"
        files.write_atomically(signed, _SIGNATURE)
        deadline = time.monotonic() + LOCK_TIMEOUT
        try:
            while not _link(signed, self.lock):
                if time.monotonic() > deadline:
                    cause = "another git process is using the checkout's index (if none is, delete its index.lock)"
                    raise CheckoutBusy(self.worktree, cause)
                time.sleep(0.02)
        finally:
            files.remove(signed, within=self.worktree.git_dir)

    def is_locked(self) -> bool:
        try:
            return self.lock.stat().st_size == len(_SIGNATURE) and self.lock.read_bytes() == _SIGNATURE
        except FileNotFoundError:
            return False

    def copy_index(self) -> None:
        files.remove(self.draft.with_suffix(".lock"), within=self.worktree.git_dir)
        with suppress(FileNotFoundError):
            shutil.copy2(self.index, self.draft)  # with its time, by which git spots edits made in the same second

    def refuse_if_in_the_way(self, old: str, new: str, changes: list[FileDiff]) -> None:
        self.copy_index()
        unmerged = worktree_files.unmerged(self.git)
        if unmerged:
            raise CheckoutBusy(self.worktree, f"the checkout has unresolved conflicts in {listing(unmerged)}", unmerged)
        hidden = sorted(hidden_edits.paths(self.worktree).intersection(change.path for change in changes))
        if hidden:
            cause = f"it would overwrite local changes to {listing(hidden)}, which pre-commit has set aside for now"
            raise CheckoutBusy(self.worktree, cause, hidden)
        blocking = _untracked_in_the_way(self.worktree, self.git, changes)
        if not blocking and self._is_plainly_untouched(old, changes):
            return
        self.git.run("update-index", "-q", "--refresh", check=False)
        if not blocking and self.git.succeeds("read-tree", "-n", "-m", "-u", old, new):
            return
        edited = {*worktree_files.modified(self.worktree), *worktree_files.unwatched(self.git)}
        blocking += [change.path for change in changes if change.path in edited and change.path not in blocking]
        self.unnormalised = worktree_files.unnormalised(self.git, [change.path for change in changes])
        if self.unnormalised and not blocking:
            return
        raise CheckoutBusy(
            self.worktree, f"it would overwrite local changes to {listing(blocking) or 'files'}", blocking
        )

    def _is_plainly_untouched(self, old: str, changes: list[FileDiff]) -> bool:
        """Looks only at the changed paths, where a dry run looks at every file, twice."""
        names = trees.with_folders(change.path for change in changes)
        paths = [name for name in names if not files.is_folder(self.worktree.path / name)]
        if len(names) > _FEW or not {change.path for change in changes} <= set(paths):
            return False
        git = self.git.using(GIT_LITERAL_PATHSPECS="1")
        if any(not entry.startswith("H ") for entry in git.fields("ls-files", "-z", "-v", "--", *paths)):
            return False  # git is told not to look at it
        return git.succeeds("diff-index", "--quiet", "--ignore-submodules=none", old, "--", *paths)

    def update_files(self, old: str, new: str) -> None:
        self.touched.touch()
        for name in self.unnormalised:  # git would take it for edited, but has all that it holds
            files.remove(self.worktree.path / name, within=self.worktree.path)
        self.git.run("read-tree", "-m", "-u", old, new, shielded=True)

    def release(self) -> None:
        for leftover in (self.touched, self.draft, self.draft.with_suffix(".lock")):
            files.remove(leftover, within=self.worktree.git_dir)
        if self.is_locked():
            files.remove(self.lock, within=self.worktree.git_dir)

    def finish(self) -> None:
        if self.draft.exists():
            self.draft.replace(self.index)

    def undo(self, repo: Repo, changes: list[FileDiff]) -> None:
        """Put back the files that the move wrote. One that has been edited since stays as it is."""
        self.copy_index()
        root = self.worktree.path
        tags = {path: tag for (tag, *_), path in self.git.rows("ls-files", "-z", "-s", "-t")}
        changes = [change for change in changes if SUBMODULE not in (change.before.mode, change.after.mode)]
        written = {change.path: change.after for change in changes if _looks_like_gits_writing(repo, self.git, change)}
        kept = clearing.make_way(repo, self.worktree, written, written)
        if kept:
            progress.warn(f"Files that looked half written are put back. As they were, they are saved in {kept}")
        for name in written:
            worktrees.remove_empty_parents(root, name)
        restore = [each.path for each in changes if tags.get(each.path) == "H"]  # not sparse or in conflict
        missing = [name for name in restore if not clearing.in_the_way(root, [name])]
        self.git.run("checkout-index", "-u", "-z", "--stdin", input=nul_joined(missing))
        if self.is_locked() and self.index.exists():
            self.finish()  # or a file whose line endings git has now converted would seem edited


def _link(source: Path, name: Path) -> bool:
    try:
        os.link(source, name)
    except FileExistsError:
        return False
    return True


def _looks_like_gits_writing(repo: Repo, git: Git, change: FileDiff) -> bool:
    """The new version, or the beginning of either: an earlier undo may have been cut short too."""
    path = git.cwd / change.path
    _, before, after = change
    if files.is_folder(path) or change.path not in clearing.in_the_way(git.cwd, [change.path]):
        return False
    if path.is_symlink():
        return after.mode == SYMLINK and trees.blob(repo, os.fsencode(os.readlink(path))) == after.oid
    oid = git.text("hash-object", "--", change.path)
    if oid in (before.oid, after.oid):
        return oid == after.oid
    # A kill or a full disk stops a write at the end of a block, where a person's edit hardly ever ends.
    if path.stat().st_size % _BLOCK:
        return False
    start = path.read_bytes()
    filtered = ("cat-file", "--filters", f"--path={change.path}")
    return not start or any(
        git.run(*filtered, entry.oid).stdout.startswith(start) for entry in (after, before) if entry != ABSENT
    )


def _untracked_in_the_way(worktree: Worktree, git: Git, changes: list[FileDiff]) -> list[str]:
    """read-tree refuses to overwrite an untracked file, but not an ignored one."""
    root = worktree.path
    written = {change.path: change for change in changes if change.after != ABSENT}
    suspects = set()
    for path in clearing.in_the_way(root, written):
        if path not in written or not _is_expected(root, written[path]):
            suspects |= {name for name, _ in files.walk(root, path) if not files.is_folder(root / name)}
    if not suspects:
        return []
    tracked = set(git.fields("ls-files", "-z"))
    # Where the file system ignores case, a file that is renamed by case alone seems to be in its own way.
    leaving = {change.path.casefold(): change.path for change in changes if change.after == ABSENT}
    return sorted(name for name in suspects - tracked if not _is_same_file(root, name, leaving.get(name.casefold())))


def _is_expected(root: Path, change: FileDiff) -> bool:
    """Whether what is at its path is the file that it changes, or a submodule's folder."""
    return change.after.mode == SUBMODULE if files.is_folder(root / change.path) else not change.added


def _is_same_file(root: Path, name: str, other: str | None) -> bool:
    return other is not None and last_seen.identity(root / name) == last_seen.identity(root / other)


def _merge_is_committed(worktree: Worktree) -> bool:
    """git calls the post-merge hook with MERGE_HEAD still there."""
    return worktree.operation == "merge" and worktree.git.succeeds("merge-base", "--is-ancestor", "MERGE_HEAD", "HEAD")


def refuse_if_mid_operation(repo: Repo, branch: str) -> None:
    for worktree in worktrees.using(repo, branch):
        if worktree.operation and not _merge_is_committed(worktree):
            raise CheckoutBusy(worktree, f"a {worktree.operation} is unfinished in the checkout of {branch}")


def close_committed_merge(repo: Repo, branch: str) -> None:
    """Tidy up after a `git merge` that was killed in its post-merge hook."""
    for worktree in filter(_merge_is_committed, worktrees.using(repo, branch)):
        worktree.git.run("merge", "--quit")


def _make_ready(repo: Repo, checkouts: list[_Checkout], branch: str, old: str, new: str) -> bool:
    for checkout in checkouts:
        checkout.acquire()
    refuse_if_mid_operation(repo, branch)
    if repo.branch(branch) != old or any(checkout.worktree.branch != branch for checkout in checkouts):
        return False
    for checkout in checkouts:
        checkout.refuse_if_in_the_way(old, new, trees.changes(repo, old, new))
    return True


def can_move(repo: Repo, branch: str, old: str, new: str) -> bool:
    """What `move` would answer or raise."""
    checkouts = [_Checkout(worktree) for worktree in worktrees.using(repo, branch)]
    try:
        return _make_ready(repo, checkouts, branch, old, new)
    finally:
        for checkout in checkouts:
            checkout.release()


def move(repo: Repo, branch: str, old: str, new: str, reason: str) -> bool:
    """Move `branch` from `old` to `new`. False if it is no longer at `old`; then nothing has changed."""
    checkouts = [_Checkout(worktree) for worktree in worktrees.using(repo, branch)]
    changes = trees.changes(repo, old, new) if checkouts else []
    paths = [change.path for change in changes]
    with ExitStack() as rewrites:
        try:
            if not _make_ready(repo, checkouts, branch, old, new):
                return False
            for checkout in checkouts:
                rewrites.enter_context(clearing.rewriting(repo, checkout.worktree, old, paths))
                checkout.update_files(old, new)
            _swap(repo, checkouts, branch, old, new, reason)
        finally:
            moved = _settle(repo, checkouts, branch, old, new)
    if moved and checkouts and any(change.after.mode == SUBMODULE for change in changes):
        progress.warn(f"A submodule changed. As after a merge, the checkout of {branch} needs `git submodule update`.")
    return moved


def _swap(repo: Repo, checkouts: list[_Checkout], branch: str, old: str, new: str, reason: str) -> None:
    # From the checkout, so that its HEAD's reflog gets the entry too.
    git = checkouts[0].worktree.git if checkouts else repo.git
    done = git.run("update-ref", "-m", reason, f"refs/heads/{branch}", new, old, check=False, hooks=True, shielded=True)
    if done.returncode and repo.branch(branch) == old:
        raise GitError("update-ref", done.stderr)


def settle(repo: Repo, branch: str, old: str, new: str, *, crashed: bool) -> bool:
    """Finish or undo a `move` that was cut short; return whether the branch had moved."""
    checkouts = [_Checkout(worktree) for worktree in worktrees.every(repo) if worktree.exists]
    if crashed and refs.clear_stale_lock(repo, f"refs/heads/{branch}", new):
        for checkout in checkouts:
            if checkout.touched.exists():
                refs.clear_stale_lock(repo, str(checkout.worktree.git_dir.relative_to(repo.common) / "HEAD"), new)
    return _settle(repo, checkouts, branch, old, new)


def _settle(repo: Repo, checkouts: list[_Checkout], branch: str, old: str, new: str) -> bool:
    tip = repo.branch(branch)
    # A move can go backwards too: then a tip that still holds `old` has not moved.
    moved = tip is not None and repo.contains(tip, new) and not (repo.contains(old, new) and repo.contains(tip, old))
    for checkout in checkouts:
        if checkout.touched.exists():
            if not moved:
                checkout.undo(repo, trees.changes(repo, old, new))
            elif checkout.is_locked():
                checkout.finish()
            elif tip == new and checkout.worktree.branch == branch:
                # Someone deleted the lock, so the index may have changed since it was copied.
                trees.set_entries(checkout.worktree.git, {c.path: c.after for c in trees.changes(repo, old, new)})
        checkout.release()
    return moved
