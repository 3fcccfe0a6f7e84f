"""Move a worktree's branch to a commit, and carry its uncommitted work along. The shared stash is not used."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from gitloop import files, progress
from gitloop.errors import command
from gitloop.git import clearing, hidden_edits, refs, snapshot, trees, worktree_files, worktrees
from gitloop.git.cli import GitError, nul_joined
from gitloop.git.merge import Merged, merge_trees
from gitloop.git.repo import Repo
from gitloop.git.trees import ABSENT, FileDiff
from gitloop.git.worktrees import Worktree
from gitloop.process import locks, signals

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


class _Step(msgspec.Struct):
    """A move that rewrites uncommitted work. It is recorded in the worktree's git folder until it is finished."""

    ref: str
    old: str
    new: str
    before: Uncommitted
    after: Uncommitted
    paths: set[str]  # that have uncommitted work, and change
    flags: dict[str, list[str]]  # such as --skip-worktree, which staging a file clears
    backup: str  # the ref that holds `before`


def advance(repo: Repo, worktree: Worktree, old: str, new: str, resolve: Callable[[Merged], str | None]) -> None:
    """Raises `EditsInTheWay` or `GitError` with nothing changed."""
    before = Uncommitted.of(repo, worktree, old)
    changes = trees.changes(repo, old, new)
    incoming = {change.path for change in changes}
    refuse_if_in_the_way(repo, worktree, before, changes)
    if incoming.isdisjoint(before.paths(repo, old)) and repo.contains(new, old):
        with clearing.rewriting(repo, worktree, old, incoming):
            _check_out(worktree, incoming, *MERGE, "--ff-only", new)
        return
    after = Uncommitted(*(_merged(repo, worktree, old, new, tree, resolve) for tree in before))
    refuse_if_in_the_way(repo, worktree, before, trees.changes(repo, before.files, after.files))
    changing = incoming.union(*(trees.changed_paths(repo, *pair) for pair in zip(before, after, strict=True)))
    paths = changing & (before.paths(repo, old) | after.paths(repo, new))
    # A file and the folder that replaces it can only change together.
    folders = trees.with_folders(paths)
    paths |= {name for name in incoming if name in folders or not paths.isdisjoint(trees.with_folders([name]))}
    saved = repo.scratch_commit(before.files, repo.scratch_commit(before.staged, old))
    step = _Step(worktree.ref, old, new, before, after, paths, _flags(worktree, paths), BEFORE + saved[:12])
    with signals.uninterrupted(), locks.hold(_lock(repo, worktree)):
        files.write_json(_record(worktree), step)
        refs.write(repo, step.backup, saved)
        _take(repo, worktree, step, before)


def _lock(repo: Repo, worktree: Worktree) -> Path:
    return repo.lock(f"update-{worktree.git_dir.name}")


def _record(worktree: Worktree) -> Path:
    return worktree.git_dir / "gitloop-update.json"


def _take(repo: Repo, worktree: Worktree, step: _Step, present: Uncommitted) -> None:
    """Wherever this is cut short, each file and each staged version still has the user's edits. Safe to repeat."""
    edited = trees.splice(repo, present.files, step.after.files, step.paths)
    rest = trees.splice(repo, step.new, step.old, step.paths)
    incoming = set(trees.changed_paths(repo, step.old, rest))
    with clearing.rewriting(repo, worktree, present.files, step.paths | incoming):
        try:
            _rewrite_files(worktree, present.files, edited)
            try:
                worktree.git.run("update-index", "-q", "--refresh", check=False)
                _check_out(worktree, incoming, "read-tree", "-m", "-u", step.old, rest)
            except GitError:
                _rewrite_files(worktree, edited, present.files)
                raise
        except GitError:
            if Uncommitted.of(repo, worktree, step.old) == present == step.before:  # so there is nothing to finish
                _forget(repo, worktree, step)
            raise
        _stage(repo, worktree, step.after.staged, step.paths)
        for flag, names in step.flags.items():
            for name in names:
                worktree.git.run("update-index", flag, "--", name, check=False)  # the target may have deleted it
        worktree.git.run("update-ref", "ORIG_HEAD", step.old, shielded=True)
        is_forward = repo.contains(step.new, step.old)
        reason = f"merge {step.new}: Fast-forward" if is_forward else "rebase (finish): gitloop"
        worktree.git.run("update-ref", "-m", reason, "HEAD", step.new, step.old, shielded=True)
    _forget(repo, worktree, step)


def _forget(repo: Repo, worktree: Worktree, step: _Step) -> None:
    refs.write(repo, step.backup, None)
    files.remove(_record(worktree), within=worktree.git_dir)


def finish_unfinished(repo: Repo) -> None:
    """After a kill. Where someone has worked on since, the worktree stays as it is, with all their edits."""
    for worktree in worktrees.every(repo):
        if worktree.exists and _record(worktree).exists():
            with locks.reclaim(_lock(repo, worktree)) as free:
                if free and _record(worktree).exists():
                    _finish(repo, worktree, files.read_json(_record(worktree), _Step))


def _finish(repo: Repo, worktree: Worktree, step: _Step) -> None:
    head = worktree.git.text("rev-parse", "HEAD")
    if repo.contains(head, step.new) or not repo.ref(step.backup):
        _forget(repo, worktree, step)
        return
    present = Uncommitted.of(repo, worktree, head)
    is_in_place = head == step.old and worktree.ref == step.ref and not worktree.operation
    if is_in_place and not _edited_since(repo, step, present):
        with suppress(EditsInTheWay, GitError):
            refuse_if_in_the_way(repo, worktree, present, trees.changes(repo, present.files, step.after.files))
            _take(repo, worktree, step, present)
            progress.warn(f"Finished the update of {worktree.path.name}, which was cut short.")
            return
    files.remove(_record(worktree), within=worktree.git_dir)
    way = command("git", "-C", worktree.path, "diff", step.backup)
    progress.warn(f"The update of {worktree.path.name} was cut short, and can't be finished. Compare with: {way}")


def _edited_since(repo: Repo, step: _Step, present: Uncommitted) -> bool:
    """Whether one of the step's files, or its staged version, is neither as before nor as after."""
    return any(
        step.paths.intersection(trees.changed_paths(repo, before, now), trees.changed_paths(repo, after, now))
        for before, after, now in zip(step.before, step.after, present, strict=True)
    )


def _check_out(worktree: Worktree, incoming: set[str], *arguments: str) -> None:
    """Run the git command that brings these files, which have no uncommitted work."""
    git = worktree.git.using(f"branch.{worktree.branch}.mergeOptions=", "submodule.recurse=false")
    untouched = sorted(worktree_files.unnormalised(git, incoming))
    for name in untouched:  # git would take it for edited, but has all that it holds
        files.remove(worktree.path / name, within=worktree.path)
    try:
        git.run(*arguments, shielded=True)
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


def refuse_if_in_the_way(repo: Repo, worktree: Worktree, work: Uncommitted, changes: list[FileDiff]) -> None:
    """Of what git doesn't see: edits that pre-commit has set aside, and ignored files, which a merge overwrites."""
    hidden = hidden_edits.paths(worktree).intersection(change.path for change in changes)
    if hidden:
        raise EditsInTheWay(sorted(hidden))
    root = worktree.path
    there = set(clearing.in_the_way(root, (change.path for change in changes if change.after != ABSENT)))
    known = trees.entries(repo, work.files, *there) if there else {}
    ignored = [
        name
        for name in sorted(there - known.keys())
        if any(each not in known and state != files.FOLDER for each, state in files.manifest(root, [name]).items())
    ]
    if ignored:
        raise IgnoredInTheWay(ignored)


def _flags(worktree: Worktree, paths: set[str]) -> dict[str, list[str]]:
    tagged = [(field[0], field[2:]) for field in worktree.git.fields("ls-files", "-z", "-v") if field[2:] in paths]
    return {
        "--skip-worktree": [path for tag, path in tagged if tag in "Ss"],
        "--assume-unchanged": [path for tag, path in tagged if tag.islower()],
    }


def _rewrite_files(worktree: Worktree, old: str, new: str) -> None:
    """git refuses if one of the files that differ is no longer as in `old`."""
    with trees.private_index(worktree.git.using("core.sparseCheckout=false")) as (git, _):
        git.run("read-tree", old)
        git.run("update-index", "-q", "--refresh", check=False)
        git.run("read-tree", "-m", "-u", old, new, shielded=True)


def _stage(repo: Repo, worktree: Worktree, tree: str, paths: set[str]) -> None:
    entries = trees.entries(repo, tree, *paths)
    trees.set_entries(worktree.git, {path: entries.get(path, ABSENT) for path in paths})
