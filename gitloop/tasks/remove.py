"""Remove a task, after saving all that would go with it."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gitloop import files, progress
from gitloop.errors import Blocked, command
from gitloop.files import Manifest
from gitloop.git import edits, keeping, refs, submodules, trees, worktrees
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.process import holders, locks, signals
from gitloop.tasks import disposable, lookup, markers, record, saved, task_locks, teardown, verdicts
from gitloop.tasks.record import TASKS, Task
from gitloop.tasks.saved import SAVED, Saved
from gitloop.tasks.verdicts import VERDICTS

_SWEEPS = 20
_BEFORE_TEARDOWN = "refs/gitloop/before-teardown/"


class Removed(NamedTuple):
    ref: str | None
    folder: Path | None


def remove(repo: Repo, task: Task, reason: str) -> Removed:
    with task_locks.hold(repo, task.name):
        task = lookup.require(repo, task.name)
        worktree = markers.worktree_of(repo, task)
        _refuse_if_unsavable(repo, task, worktree)
        found = disposable.inventory(worktree) if worktree else {}  # first, so that a later write shows
        work = saved.save(repo, task, markers.registered_worktree(repo, task), reason)
        saved.forget_duplicates(repo, work)
        task = replace(task, state="removing", saved=work.key)
        try:
            record.save(repo, task)
            if worktree:
                held = trees.entries(repo, work.worktree)
                chosen = disposable.choose(repo, task, worktree, found, held)
                if teardown.is_due(repo, task):
                    teardown.run(repo, task, worktree, disposable.others(found, chosen))
                    _keep_apart(repo, task, worktree, [name for name in held if found.get(name)], found)
                files.write_atomically(_list_to_delete(worktree), json.dumps(chosen).encode())
                worktree.path.rename(set_aside(worktree, task))  # the point of no return
        except (Blocked, OSError, KeyboardInterrupt):
            with signals.uninterrupted():
                resume(repo, task)
            raise
        with signals.uninterrupted():
            resume(repo, task)
    locks.delete(task_locks.lock(repo, task.name))
    folder = keeping.folder(repo, work.folder_name)
    return Removed(SAVED.prefix + work.key if SAVED.get(repo, work.key) else None, folder if folder.exists() else None)


def _keep_apart(repo: Repo, task: Task, worktree: Worktree, names: list[str], found: Manifest) -> None:
    """Files that teardown has rewritten. Among the task's saved files, `restore` would put them over its work."""
    root = worktree.path
    folder = keeping.new_name(f"{task.name}-teardown")
    for name in names:
        if os.path.lexists(root / name) and not files.is_unchanged(root, name, found):
            keeping.keep(repo, root / name, folder, inside=name)


def remove_unless_in_use(repo: Repo, task: Task, reason: str) -> Removed | None:
    worktree = markers.worktree_of(repo, task)
    if worktree and (cause := in_use(worktree)):
        progress.warn(f"The worktree of {task.name} stays, because {cause}.")
        return None
    return remove(repo, task, reason)


def resume(repo: Repo, task: Task) -> None:
    """Finish a removal; or, if the worktree is still in its place, call it off. Safe to repeat."""
    work = SAVED.get(repo, task.saved or "")
    worktree = markers.registered_worktree(repo, task)
    if worktree and worktree.exists:
        if work and teardown.is_due(repo, task):
            _keep_if_changed(repo, task, worktree, work)
        record.save(repo, replace(task, state="ready", saved=None))
        SAVED.delete(repo, task.saved or "")
        return
    if work:
        if worktree:
            aside = set_aside(worktree, task)
            listed = _list_to_delete(worktree)
            if aside.exists():
                clear(repo, aside, json.loads(listed.read_bytes()) if listed.exists() else {}, work.folder_name)
            unregister(repo, worktree)
        refs.clear_stale_lock(repo, f"refs/heads/{task.branch}", work.head)
        is_a_target = any(other.target == task.branch for other in record.ready(repo))
        if repo.branch(task.branch) == work.head and not worktrees.using(repo, task.branch) and not is_a_target:
            refs.write(repo, f"refs/heads/{task.branch}", None, work.head)
        if saved.holds_nothing(repo, work):
            SAVED.delete(repo, work.key)
    VERDICTS.delete(repo, verdicts.verdict_key(task.branch))
    TASKS.delete(repo, task.name)


def _keep_if_changed(repo: Repo, task: Task, worktree: Worktree, work: Saved) -> None:
    """A teardown that was cut short may have changed the files, and then the saved commit is their only copy."""
    present, _ = saved.snapshot(repo, task, worktree, work.reason)
    if (present.head, present.index, present.worktree) != (work.head, work.index, work.worktree):
        ref = _BEFORE_TEARDOWN + work.folder_name
        refs.write(repo, ref, saved.commit_for(repo, work))
        way = command("git", "-C", worktree.path, "diff", ref)
        progress.warn(f"The teardown of {task.name} was cut short, and its files have changed. Compare with: {way}")


def clear(repo: Repo, folder: Path, to_delete: Manifest, name: str) -> Path | None:
    """Delete the listed files of a worktree. All else, even what is written meanwhile, goes to `_saved/NAME`."""
    if (folder / ".git").is_file():
        files.remove(folder / ".git", within=folder)
    files.remove(folder, within=folder.parent, only=to_delete)
    # Entry by entry, so that a process which stands there loses its folder, and doesn't write on among the saved files.
    for _ in range(_SWEEPS):
        entries = list(folder.iterdir()) if folder.exists() else []
        if not entries or not all(os.access(entry, os.W_OK) for entry in entries if files.is_folder(entry)):
            break  # a read-only folder can move only along with its parent
        for entry in entries:
            keeping.keep(repo, entry, name, inside=entry.name)
        files.remove(folder, within=folder.parent, only={})
    if folder.exists():
        keeping.keep(repo, folder, name)
    kept = keeping.folder(repo, name)
    return kept if kept.exists() else None


def unregister(repo: Repo, worktree: Worktree) -> None:
    """Its git folder holds its submodules' clones."""
    if submodules.clones_with_own_commits(worktree, repo.common):
        kept = keeping.keep(repo, worktree.git_dir / "modules", keeping.new_name(f"{worktree.path.name}-submodules"))
        progress.warn(f"A submodule may have commits that exist nowhere else. Its repository is saved in {kept}")
    worktrees.unregister(repo, worktree.git_dir)


def _list_to_delete(worktree: Worktree) -> Path:
    return worktree.git_dir / "gitloop-to-delete.json"


def set_aside(worktree: Worktree, task: Task) -> Path:
    return worktree.path.with_name(f"_removing-{task.id}")


def _refuse_if_unsavable(repo: Repo, task: Task, worktree: Worktree | None) -> None:
    for other in worktrees.using(repo, task.branch):
        if other != worktree:
            message = f"{task.branch} is checked out in {other.path}, which gitloop didn't make."
            raise Blocked("checkout-busy", message, command("git", "-C", other.path, "switch", "--detach"))
    if not worktree:
        lost = markers.registered_worktree(repo, task)
        if lost and not lost.is_foreign and not files.is_vacant(lost.path):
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
        if edited or submodules.has_own_commits(inner.git_dir, seed):
            what = "edits" if edited else "commits that exist nowhere else"
            message = f"The submodule {inner.path.name} has {what}, which gitloop can't save. Push or discard them."
            raise Blocked("submodule-work", message, command("git", "-C", inner.path, "status"))


def reason_to_stay(repo: Repo, task: Task, landed: str) -> str | None:
    """Why a task whose commit `landed` has landed should not be tidied away."""
    worktree = markers.worktree_of(repo, task)
    if repo.branch(task.branch) != landed:
        return "it has new commits"
    if not worktree:
        return None
    if worktree.branch != task.branch or worktree.operation or edits.uncommitted(worktree):
        return "it has uncommitted work"
    # $PWD counts too: with `git -C`, the shell may still stand there.
    if any(worktree.holds(Path(place)) for place in (os.environ.get("PWD", "/"), repo.top or "/")):
        return "you are standing in it"
    return in_use(worktree)


def in_use(worktree: Worktree) -> str | None:
    """None, or the words that name the processes which use it."""
    names = holders.describe(worktree.path)
    return f"it is in use by {names}" if names else None
