"""Remove a task, after saving all that would go with it."""

import json
import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gitloop import files
from gitloop.errors import Blocked, command
from gitloop.git import refs, submodules, worktrees
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.process import locks, signals
from gitloop.tasks import record, saved
from gitloop.tasks.record import TASKS, VERDICTS, Task
from gitloop.tasks.saved import SAVED

_SWEEPS = 20


class Removed(NamedTuple):
    ref: str | None
    folder: Path | None


def remove(repo: Repo, task: Task, reason: str) -> Removed:
    with locks.hold(record.lock(repo, task.name), f"waiting for another command on {task.name}"):
        task = record.require(repo, task.name)
        worktree = record.worktree_of(repo, task)
        _refuse_if_unsavable(repo, task, worktree)
        if worktree:
            _to_save(worktree).with_suffix(".began").write_bytes(b"\n")
        work, commit = saved.snapshot(repo, task, record.registered_worktree(repo, task), reason)
        ignored = saved.precious(repo, task, worktree, work) if worktree else []
        with signals.uninterrupted():
            SAVED.put(repo, work.key, work, keeps=commit)
            task = replace(task, state="removing", saved=work.key)
            record.save(repo, task)
            if worktree:
                files.write_atomically(_to_save(worktree), json.dumps(ignored).encode())
                try:
                    worktree.path.rename(_set_aside(worktree, task))  # the point of no return
                except OSError:
                    resume(repo, task)
                    raise
            resume(repo, task)
    locks.delete(record.lock(repo, task.name))
    folder = saved.folder(repo, work.folder_name)
    return Removed(SAVED.prefix + work.key if SAVED.get(repo, work.key) else None, folder if folder.exists() else None)


def resume(repo: Repo, task: Task) -> None:
    """Finish a removal; or, if the worktree is still in its place, call it off. Safe to repeat."""
    work = SAVED.get(repo, task.saved or "")
    worktree = record.registered_worktree(repo, task)
    if worktree and worktree.exists:
        record.save(repo, replace(task, state="ready", saved=None))
        SAVED.delete(repo, task.saved or "")
        return
    if work:
        folder = saved.folder(repo, work.folder_name)
        if worktree:
            aside = _set_aside(worktree, task)
            if aside.exists():
                saved.move_files(aside, json.loads(_to_save(worktree).read_bytes()), folder)
                _clear(aside, _to_save(worktree).with_suffix(".began").stat().st_mtime_ns, folder)
            worktrees.unregister(repo, worktree.git_dir)
        refs.clear_stale_lock(repo, f"refs/heads/{task.branch}", work.head)
        if repo.branch(task.branch) == work.head and not worktrees.using(repo, task.branch):
            refs.write(repo, f"refs/heads/{task.branch}", None, work.head)
        if saved.holds_nothing(repo, work):
            SAVED.delete(repo, work.key)
    VERDICTS.delete(repo, record.verdict_key(task.branch))
    TASKS.delete(repo, task.name)


def _clear(aside: Path, began: int, folder: Path) -> None:
    """Delete a worktree that is saved. What a worker who still runs there has written since is saved too."""
    for _ in range(_SWEEPS):
        for name, info in reversed(list(files.walk(aside.parent, aside.name))):
            path = aside.parent / name
            if stat.S_ISDIR(info.st_mode):
                with suppress(OSError):
                    path.rmdir()
            elif max(info.st_mtime_ns, info.st_ctime_ns if info.st_nlink == 1 else 0) >= began:
                saved.move_files(aside, [str(path.relative_to(aside))], folder)
            else:
                with suppress(OSError):
                    path.unlink()
        if not aside.exists():
            return
    files.remove(aside)  # read-only folders


def _to_save(worktree: Worktree) -> Path:
    return worktree.git_dir / "gitloop-to-save.json"


def _set_aside(worktree: Worktree, task: Task) -> Path:
    return worktree.path.with_name(f"_removing-{task.id}")


def _refuse_if_unsavable(repo: Repo, task: Task, worktree: Worktree | None) -> None:
    for other in worktrees.using(repo, task.branch):
        if other != worktree:
            message = f"{task.branch} is checked out in {other.path}, which gitloop didn't make."
            raise Blocked("checkout-busy", message, command("git", "-C", other.path, "switch", "--detach"))
    if not worktree:
        if (lost := record.registered_worktree(repo, task)) and lost.path.exists() and os.listdir(lost.path):
            message = f"{lost.path} has lost its link to the repository, so its files can't be saved."
            raise Blocked("checkout-busy", message, "git worktree repair")
        return
    if (worktree.git_dir / "locked").exists():
        message = f"The worktree of {task.name} is locked."
        raise Blocked("checkout-busy", message, command("git", "worktree", "unlock", worktree.path))
    for other in worktrees.linked(repo):
        if other != worktree and other.exists and worktree.holds(other.path):
            message = f"Another worktree lies inside that of {task.name}: {other.path}. Move or remove it first."
            raise Blocked("checkout-busy", message, "git worktree list")
    for inner, seed in submodules.checked_out(worktree, repo.common):
        edited = inner.git.text("status", "--porcelain", "--untracked-files=no", "--ignore-submodules")
        if edited or submodules.has_own_commits(inner, seed):
            what = "edits" if edited else "commits that exist nowhere else"
            message = f"The submodule {inner.path.name} has {what}, which gitloop can't save. Push or discard them."
            raise Blocked("submodule-work", message, command("git", "-C", inner.path, "status"))


def reason_to_stay(repo: Repo, task: Task, landed: str) -> str | None:
    """Why a task whose commit `landed` has landed should not be tidied away."""
    worktree = record.worktree_of(repo, task)
    if repo.branch(task.branch) != landed:
        return "it has new commits"
    if not worktree:
        return None
    if worktree.branch != task.branch or worktree.operation or worktrees.uncommitted(worktree):
        return "it has uncommitted work"
    # $PWD counts too: with `git -C`, the shell may still stand there.
    if any(worktree.holds(Path(place)) for place in (os.environ.get("PWD", "/"), repo.top or "/")):
        return "you are standing in it"
    return None
