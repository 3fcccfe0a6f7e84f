"""While a job runs in a gate worktree, its `.git` leads to a repository of its own, which goes when the job ends.

gitloop's own git names the gate's folder under `.git/worktrees/` outright, and no job sees that. So merges write to the
user's objects under the user's config, and the HEAD there keeps the candidate from `git gc` whatever the job does.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gitloop import files, progress
from gitloop.git import borrower, keeping, submodules, worktrees
from gitloop.git.repo import LENDER, Repo
from gitloop.git.worktrees import Worktree
from gitloop.process import signals


def _record(gate: Worktree) -> Path:
    """Where `.git` led before the last job, for the gate and each submodule. It stays until the gate is reset."""
    return gate.git_dir / "gitloop-job.json"


def has_run_a_job(gate: Worktree) -> bool:
    return _record(gate).exists()


def forget_job(gate: Worktree) -> None:
    files.remove(_record(gate), within=gate.git_dir)


@contextmanager
def used(repo: Repo, gate: Worktree) -> Iterator[Worktree]:
    """The gate as its jobs see it. Calls may nest, so that several jobs share one repository."""
    own = Worktree(gate.path, worktrees.own_git_dir(gate.path))
    if worktrees.pointer(gate.path) == own.git_dir:
        yield own
        return
    try:
        _make(repo, gate, own.git_dir)
        yield own
    finally:
        with signals.uninterrupted():
            remove(repo, gate.path, gate)


def _make(repo: Repo, gate: Worktree, own: Path) -> None:
    remove(repo, gate.path, gate)
    inside = (inner for inner, _ in submodules.checked_out(gate, repo.common))
    lenders = [gate, *(inner for inner in inside if inner.git_dir.is_relative_to(gate.git_dir))]
    places = {str(each.path.relative_to(gate.path)): str(each.git_dir.relative_to(gate.git_dir)) for each in lenders}
    files.write_json(_record(gate), places)
    own.mkdir(mode=0o700)  # the config may hold a token
    (own / LENDER).write_bytes(os.fsencode(gate.git_dir))
    for lender in lenders:
        git_dir = own / lender.git_dir.relative_to(gate.git_dir)
        borrower.make(lender, repo.common if lender == gate else lender.git_dir, git_dir)
        _point(gate.path, lender.path, git_dir)


def remove(repo: Repo, path: Path, gate: Worktree | None) -> None:
    """That of the gate at `path`, which may no longer be registered. Also after a crash."""
    own = worktrees.own_git_dir(path)
    is_recorded = gate is not None and has_run_a_job(gate)
    if gate and is_recorded:
        for name, git_dir in files.read_json(_record(gate), dict[str, str]).items():
            _point(path, path / name, gate.git_dir / git_dir)
    if is_recorded or (own / LENDER).is_file() or files.is_vacant(own):
        files.remove(own, within=path.parent)
    else:
        kept = keeping.keep(repo, own, keeping.new_name(own.name))
        progress.warn(f"{own} was in the way of a gate worktree, so it was moved to {kept}")


def _point(root: Path, folder: Path, git_dir: Path) -> None:
    """Whatever the job has left as `.git`. If it has deleted the folder or put a link there, the next reset copes."""
    if not files.is_folder(folder) or not folder.resolve().is_relative_to(root.resolve()):
        return
    folder.chmod(folder.stat().st_mode | 0o700)
    if files.is_folder(folder / ".git"):
        files.remove(folder / ".git", within=root)
    if worktrees.pointer(folder) != git_dir:
        files.write_atomically(folder / ".git", os.fsencode(f"gitdir: {git_dir}\n"))
