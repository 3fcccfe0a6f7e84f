"""Which worktree is a task's. A marker file ties the two, and lists what was there after setup."""

from pathlib import Path

from gitloop import files
from gitloop.files import Manifest
from gitloop.git import worktrees
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.tasks.record import Task, ready

# In git's own folder for the worktree, so they follow `git worktree move` and need no path in the record.
_MARKER = "gitloop-task-{}.json"
_CHECKOUT = "gitloop-checkout.json"


def in_worktree(repo: Repo, worktree: Worktree) -> Task | None:
    """The task that it was made for, or adopted as."""
    marked = {path.name for path in worktree.git_dir.glob(_MARKER.format("*"))}
    return next((task for task in ready(repo) if _MARKER.format(task.id) in marked), None) if marked else None


def _marker(worktree: Worktree, task: Task) -> Path:
    return worktree.git_dir / _MARKER.format(task.id)


def marked_id(worktree: Worktree) -> str | None:
    """The id of the task that it was made for."""
    return None if worktree.is_gate else worktree.key


def registered_worktree(repo: Repo, task: Task) -> Worktree | None:
    """Its folder may be gone, or be another repository's."""
    usual = worktrees.registration(repo.common / "worktrees" / task.name)  # git names it after its folder
    if usual and _marker(usual, task).exists():
        return usual
    markers = (repo.common / "worktrees").glob(f"*/{_MARKER.format(task.id)}")
    return next(filter(None, (worktrees.registration(marker.parent) for marker in markers)), None)


def worktree_of(repo: Repo, task: Task) -> Worktree | None:
    worktree = registered_worktree(repo, task)
    return worktree if worktree and worktree.exists else None


def mark(worktree: Worktree, task: Task, made: Manifest) -> None:
    files.write_json(_marker(worktree, task), made)


def provisioned(worktree: Worktree, task: Task) -> Manifest:
    """What was untracked when setup ended. Someone may have written part of it while setup ran."""
    return _read(_marker(worktree, task))


def note_checkout(worktree: Worktree) -> None:
    files.write_json(worktree.git_dir / _CHECKOUT, files.inventory(worktree.path))


def checked_out(worktree: Worktree) -> Manifest:
    """The files as gitloop's checkout wrote them. An adopted worktree has none."""
    return _read(worktree.git_dir / _CHECKOUT)


def _read(path: Path) -> Manifest:
    return files.read_json(path, Manifest) if path.exists() else {}
