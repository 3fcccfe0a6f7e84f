"""What a removed task leaves: its work under a ref, and its ignored files in a folder outside git."""

import os
import shutil
import time
from pathlib import Path

from gitloop import files
from gitloop.checks import provision
from gitloop.git import trees, worktrees
from gitloop.git.cli import nul_joined
from gitloop.git.refs import Store
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.records import Record
from gitloop.tasks import record
from gitloop.tasks.record import Task

KEPT_DAYS = 30


class Saved(Record, kw_only=True):
    kind: str = "saved"
    task: Task
    reason: str  # "dropped" or "landed"
    head: str  # the branch
    checked_out: str  # HEAD, which may have left the branch
    index: str  # trees
    worktree: str

    @property
    def key(self) -> str:
        return f"{self.task.name}/{self.id}"

    @property
    def folder_name(self) -> str:
        return f"{self.task.name}-{self.id}"


SAVED = Store("saved", Saved)


def snapshot(repo: Repo, task: Task, worktree: Worktree | None, reason: str) -> tuple[Saved, str]:
    """The record, and one commit that holds the working files and leads to all the rest."""
    head = repo.branch(task.branch) or task.start
    if not worktree:
        return Saved(
            task=task, reason=reason, head=head, checked_out=head, index=repo.tree(head), worktree=repo.tree(head)
        ), head
    found = (worktree.git.text("rev-parse", "-q", "--verify", name, check=False) for name in ("HEAD", "MERGE_HEAD"))
    checked_out, merging = found
    checked_out = checked_out or head
    index, work = _trees(worktree, task)
    saved = Saved(task=task, reason=reason, head=head, checked_out=checked_out, index=index, worktree=work)
    if checked_out == head and index == work == repo.tree(head):
        return saved, head
    staged = repo.scratch_commit(index, checked_out, message=f"Staged in {task.name}")
    parents = filter(None, (checked_out, staged, head, merging))
    return saved, repo.scratch_commit(work, *parents, message=f"Uncommitted work in {task.name}")


def _trees(worktree: Worktree, task: Task) -> tuple[str, str]:
    with trees.private_index(worktree.git) as (git, index):
        if (worktree.git_dir / "index").exists():
            shutil.copy2(worktree.git_dir / "index", index)
        staged = git.text("write-tree", check=False)  # fails during a conflict, whose sides are in commits anyway
        hidden = [name for name in worktrees.unwatched(git) if os.path.lexists(worktree.path / name)]
        for option in ("--no-assume-unchanged", "--no-skip-worktree") if hidden else ():
            git.run("update-index", option, "-z", "--stdin", input=nul_joined(hidden))
        names = git.fields("ls-files", "-z", "-m", "-d", "-o", "--exclude-standard")
        made = record.provisioned(worktree, task) if names else {}
        # A name that ends in a slash is a repository; `precious` has those.
        names = [n for n in names if not n.endswith("/") and not provision.is_unchanged(worktree.path, n, made)]
        git.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", input=nul_joined(names))
        work = git.text("write-tree")
    return staged or work, work


def precious(repo: Repo, task: Task, worktree: Worktree, saved: Saved) -> list[str]:
    """The files that the snapshot doesn't hold, and that `copy` and `setup` can't make again."""
    made, held = record.provisioned(worktree, task), trees.entries(repo, saved.worktree)
    found = provision.manifest(worktree.path, provision.untracked(repo, worktree))
    return [name for name, mark in found.items() if mark and made.get(name) != mark and name not in held]


def folder(repo: Repo, name: str) -> Path:
    return worktrees.home(repo) / "_saved" / name


def move_files(root: Path, names: list[str], destination: Path) -> None:
    for name in names:
        if os.path.lexists(root / name):
            destination.mkdir(mode=0o700, parents=True, exist_ok=True)
            files.move(root / name, destination / name)


def newest(repo: Repo, name: str) -> Saved | None:
    return max(
        (saved for saved in SAVED.all(repo).values() if saved.task.name == name), key=lambda s: s.at, default=None
    )


def expired(repo: Repo) -> list[Path]:
    """Folders past their time. One that holds a repository holds commits, and never expires."""
    oldest = time.time() - KEPT_DAYS * 86400
    old = (path for path in sorted(folder(repo, "").glob("*")) if path.lstat().st_mtime < oldest)
    return [path for path in old if not any(path.rglob(".git"))]


def holds_nothing(repo: Repo, work: Saved) -> bool:
    """Whether all of a landed task is on its target. A dropped one can always be restored."""
    tip = repo.branch(work.task.target)
    clean = work.checked_out == work.head and work.index == work.worktree == repo.tree(work.head)
    on_target = clean and tip is not None and repo.contains(tip, work.head)
    return work.reason == "landed" and on_target and not folder(repo, work.folder_name).exists()


def forget_empty(repo: Repo) -> None:
    for key, work in SAVED.all(repo).items():
        if not record.TASKS.get(repo, work.task.name) and holds_nothing(repo, work):
            SAVED.delete(repo, key)
