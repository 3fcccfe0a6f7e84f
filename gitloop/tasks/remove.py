"""Remove a task, after saving all that would go with it."""

import os
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gitloop import files, progress
from gitloop.errors import Blocked, command
from gitloop.files import Manifest
from gitloop.git import clearing, edits, keeping, last_seen, mirror, refs, relink, submodules, trees, worktrees
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.process import holders, locks, signals
from gitloop.tasks import absent, disposable, expiry, lookup, markers, record, saved, task_locks, teardown, verdicts
from gitloop.tasks.disposable import Plan
from gitloop.tasks.record import TASKS, Task
from gitloop.tasks.saved import SAVED, Saved
from gitloop.tasks.verdicts import VERDICTS

_BEFORE_TEARDOWN = "refs/gitloop/before-teardown/"
_ASIDE = "_removing-{}"  # with the task's id: the name of its worktree's folder while that is cleared


class Removed(NamedTuple):
    ref: str | None
    folder: Path | None
    installs: list[str]  # the paths in it that expire first


def remove(repo: Repo, task: Task, reason: str) -> Removed:
    with task_locks.hold(repo, task.name):
        task = lookup.require(repo, task.name)
        worktree = markers.worktree_of(repo, task)
        _refuse_if_unsavable(repo, task, worktree)
        if warning := absent.missing_worktree_warning(repo, task):
            progress.warn(f"{task.name}: {warning}.")
        found = files.inventory(worktree.path) if worktree else {}  # first, so that a later write shows
        work = saved.save(repo, task, markers.registered_worktree(repo, task), reason)
        saved.forget_duplicates(repo, work)
        task = replace(task, state="removing", saved=work.key)
        try:
            record.save(repo, task)
            if worktree:
                set_aside(repo, task, worktree, found, work.worktree, work.folder_name)
        except (Blocked, OSError, KeyboardInterrupt):
            with signals.uninterrupted():
                resume(repo, task)
            raise
        with signals.uninterrupted():
            resume(repo, task)
    locks.delete(task_locks.lock(repo, task.name))
    try:
        expiry.expire_installs(repo)
    except OSError as error:
        progress.warn(f"Saved installs that have expired could not be deleted: {error}")
    note = keeping.read_note(repo, work.folder_name)
    ref = SAVED.prefix + work.key if SAVED.get(repo, work.key) else None
    return Removed(ref, keeping.existing(repo, work.folder_name), note.installs.roots if note else [])


def set_aside(repo: Repo, task: Task, worktree: Worktree, found: Manifest, in_git: str, name: str) -> None:
    """Decide what to save, run teardown, and move the worktree out of its place: the point of no return.

    `found` is all that was there before the tree `in_git` was made. `name` is that of the saved folder.
    """
    plan = disposable.plan(repo, task, worktree, found, trees.entries(repo, in_git))
    if teardown.is_due(repo, task):
        plan = teardown.run(repo, task, worktree, found, plan, name)
    files.write_json(_plan_file(worktree), plan)
    worktree.path.rename(worktree.path.with_name(_ASIDE.format(task.id)))


def clear(repo: Repo, task: Task, worktree: Worktree, name: str) -> None:
    """Carry out the plan of `set_aside`, and unregister the worktree. Safe to repeat."""
    aside = worktree.path.with_name(_ASIDE.format(task.id))
    if aside.exists() and not worktree.is_foreign:
        planned = _plan_file(worktree)
        plan = files.read_json(planned, Plan) if planned.exists() else Plan()
        clearing.clear(repo, aside, plan.to_delete, name, plan.note)
    # Its git folder holds its submodules' clones.
    if submodules.clones_with_own_commits(worktree, repo.common):
        kept = keeping.keep(repo, worktree.git_dir / "modules", keeping.new_name(f"{worktree.path.name}-submodules"))
        progress.warn(f"A submodule may have commits that exist nowhere else. Its repository is saved in {kept}")
    worktrees.unregister(repo, worktree.git_dir)


def _plan_file(worktree: Worktree) -> Path:
    return worktree.git_dir / "gitloop-removal.json"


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
        is_as_saved = not work or _undo_teardown(repo, task, worktree, work)
        record.save(repo, replace(task, state="ready", saved=None))
        if work and is_as_saved:
            SAVED.delete(repo, work.key)
        return
    if work:
        aside = mirror.place(repo, task.name).with_name(_ASIDE.format(task.id))
        if worktree:
            if teardown.is_due(repo, task) and not worktree.is_foreign:
                work = saved.add_later_work(repo, work, worktree)
            clear(repo, task, worktree, work.folder_name)
        elif aside.exists():  # `git worktree prune` has taken the plan
            clearing.clear(repo, aside, {}, work.folder_name, keeping.Note())
        refs.clear_stale_lock(repo, task.ref, work.head)
        is_a_target = any(other.target == task.branch for other in record.ready(repo))
        if repo.branch(task.branch) == work.head and not worktrees.using(repo, task.branch) and not is_a_target:
            refs.write(repo, task.ref, None, work.head)
        if saved.holds_nothing(repo, work):
            SAVED.delete(repo, work.key)
    VERDICTS.delete(repo, verdicts.verdict_key(task.branch))
    mirror.release(repo, task.name)
    if worktree and worktree.path.parent == worktrees.home_beside(repo) != worktrees.home(repo):
        keeping.remove_if_empty(worktree.path.parent)
    last_seen.forget(repo.common, task.id)
    TASKS.delete(repo, task.name)


def _undo_teardown(repo: Repo, task: Task, worktree: Worktree, work: Saved) -> bool:
    """Returns whether the worktree is as it was saved. If not, what is saved stays, and `restore` brings it back."""
    are_files_same = teardown.put_back(repo, worktree, work.folder_name)
    present = saved.snapshot(repo, task, worktree, work.reason)[0] if teardown.is_due(repo, task) else work
    if are_files_same and (present.head, present.index, present.worktree) == (work.head, work.index, work.worktree):
        keeping.discard(repo, work.folder_name)
        return True
    ref = _BEFORE_TEARDOWN + work.folder_name
    refs.write(repo, ref, saved.commit_for(repo, work))
    progress.warn(
        f"The teardown of {task.name} was cut short, and its files have changed. "
        f"`{command('git', 'loop', 'restore', task.name)}` makes a second task of them as they were. "
        f"Compare with: {command('git', '-C', worktree.path, 'diff', ref)}"
    )
    return False


def is_locked(worktree: Worktree) -> bool:
    """By `git worktree lock`, as one on a drive that isn't always there should be."""
    return (worktree.git_dir / "locked").exists() and not worktree.is_foreign


def _refuse_if_unsavable(repo: Repo, task: Task, worktree: Worktree | None) -> None:
    for other in worktrees.using(repo, task.branch):
        if other != worktree:
            message = f"{task.branch} is checked out in {other.path}, which gitloop didn't make."
            raise Blocked("checkout-busy", message, command("git", "-C", other.path, "switch", "--detach"))
    registered = markers.registered_worktree(repo, task)
    if registered and is_locked(registered):
        absence = "" if worktree else f", and {registered.path} is absent"
        way = command("git", "worktree", *(["unlock", str(worktree.path)] if worktree else ["list", "--verbose"]))
        raise Blocked("checkout-busy", f"The worktree of {task.name} is locked{absence}.", way)
    if not worktree:
        if registered and not registered.is_foreign and not files.is_vacant(registered.path):
            message = f"{registered.path} has lost its link to the repository, so its files can't be saved."
            raise Blocked("checkout-busy", message, relink.link_command(registered))
        return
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


def reason_to_stay(repo: Repo, task: Task, landed: str, *, is_named: bool = True) -> str | None:
    """Why a task whose commit `landed` has landed should not be tidied away."""
    if not is_named and not record.may_remove_unasked(repo, task):
        return "gitloop didn't make its branch and worktree, and removes them only if you name it"
    worktree = markers.worktree_of(repo, task)
    if repo.branch(task.branch) != landed:
        return "it has new commits"
    registered = markers.registered_worktree(repo, task)
    if registered and is_locked(registered):
        return "its worktree is locked"
    if registered and registered.is_foreign:
        return None
    if not worktree:  # as long as the task exists, a command in a folder that was moved links that up again
        way = command("git", "loop", "drop", task.name)
        return f"{absent.missing_worktree_warning(repo, task)}. If you don't need that folder, run `{way}`"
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
