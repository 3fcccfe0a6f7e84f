"""Take gitloop out of a clone whose config has been deleted. What holds someone's work stays, and is named."""

import os
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from gitloop import files
from gitloop.checks.run import gate_worktree
from gitloop.errors import Blocked
from gitloop.git import ignore_lists, keeping, lfs, mirror, private, refs, trees, worktrees
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.landing import gc, merges
from gitloop.policy import first_config, load
from gitloop.process import locks
from gitloop.tasks import markers, record
from gitloop.tasks.saved import SAVED

COMMAND = "git loop hooks uninstall"
_REFS = "refs/gitloop/"
_NOTES = "refs/notes/gitloop/"
# These only describe work that is on a branch. Any other ref may be the last to hold some.
_BOOKKEEPING = (
    "tasks",
    "verdicts",
    "surface",
    "proposals",
    "queue",
    "unattended",
    "journal",
    "runs",
    "abandoned",
    "red",
)
_IGNORE_LIST = ("gitloop-exclude", "gitloop-config")


class Left(Struct):
    landed: list[str] = []  # tasks that were removed
    settings: list[str] = []  # that were removed, as KEY=VALUE
    kept: dict[str, str] = {}  # paths and refs, and why


def has_deleted_config(repo: Repo) -> bool:
    tip = _default_tip(repo)
    return bool(tip and not _has_policy(repo) and first_config.was_deleted(repo, tip))


def is_due(repo: Repo) -> bool:
    """Tasks may also be used before there is any config. Only a local one goes without a trace in the history."""
    if has_deleted_config(repo):
        return True
    if repo.top and (repo.top / load.CONFIG).exists():  # on its way to the target
        return False
    is_unused = not repo.refs(record.TASKS.prefix) or bool(repo.refs(_NOTES))
    return bool(_default_tip(repo)) and not _has_policy(repo) and is_unused


def _default_tip(repo: Repo) -> str | None:
    target = targets.default(repo)
    return repo.branch(target) if target else None


def _has_policy(repo: Repo) -> bool:
    """On any target that is in use, or written there and not yet committed."""
    names = {targets.default(repo) or "", *(task.target for task in record.ready(repo))}
    tips = [targets.followed(repo, name) for name in names if repo.branch(name)]
    if load.local_path(repo).exists() or any(trees.oid_at(repo, tip, load.CONFIG) for tip in tips):
        return True
    return any((checkout.path / load.CONFIG).exists() for name in names for checkout in worktrees.using(repo, name))


def refuse_if_busy(repo: Repo) -> None:
    is_halfway = any(task.state != "ready" or task.saved for task in record.TASKS.all(repo).values())
    if is_halfway or any(map(locks.is_locked, repo.lock("queue").parent.glob("*"))):
        message = "Another gitloop command is at work in this repository. Let it end, and run this again."
        raise Blocked("task-busy", message, "git loop status")


def is_done(repo: Repo) -> bool:
    return not (repo.live.exists() or (repo.common / merges.RUNNER).exists() or repo.refs(record.TASKS.prefix))


def leave(repo: Repo) -> Left:
    """The hooks are out by now. Safe to repeat."""
    left = Left(landed=gc.collect_without_expiry(repo).removed)
    home = worktrees.home(repo)
    gates = [each for each in worktrees.registrations(repo) if _is_gate(each, home)]
    for gate in gates:
        gate_worktree.remove(repo, gate)
    gate_worktree.remove_pruned(repo)
    mirror.release_all(repo)
    _release_tasks(repo, left)
    _name_former_tasks(repo, home, left)
    _delete_refs(repo, left)
    left.kept |= {str(path): "files that were saved from a worktree" for path in keeping.ours(repo)}
    for folder in {home, worktrees.home_beside(repo), *(gate.path.parent for gate in gates)}:
        keeping.remove_if_empty(folder)
    if home.exists():
        left.kept[str(home)] = "it is not empty"
    if repo.refs(_NOTES):
        left.kept[_NOTES] = "receipts and other notes, which `git notes` can still read"
    _remove_settings(repo, left)
    _delete_files(repo)
    return left


def _is_gate(worktree: Worktree, home: Path) -> bool:
    """Those of 0.2.0 have no marker."""
    return worktree.is_gate and (worktree.path.parent == home or (worktree.git_dir / worktrees.GATE_MARKER).exists())


def _release_tasks(repo: Repo, left: Left) -> None:
    """Each becomes a plain branch and worktree."""
    for task in record.ready(repo):
        worktree = markers.worktree_of(repo, task)
        if repo.branch(task.branch):
            left.kept[task.ref] = f"the commits of the task {task.name}"
        if worktree:
            ignoring = ", with its own ignore list" if ignore_lists.has_one(worktree) else ""
            left.kept[str(worktree.path)] = f"the files of the task {task.name}, now a plain worktree{ignoring}"
        record.TASKS.delete(repo, task.name)
    for worktree in worktrees.registrations(repo):
        for path in worktree.git_dir.glob("gitloop-*"):
            if path.name not in _IGNORE_LIST:
                files.remove(path, within=worktree.git_dir)


def _name_former_tasks(repo: Repo, home: Path, left: Left) -> None:
    """Name the branches and worktrees that an earlier call released."""
    for name in repo.refs(f"refs/heads/{record.BRANCHES}"):
        left.kept.setdefault(f"refs/heads/{record.BRANCHES}{name}", "the commits of a former task")
    for worktree in worktrees.linked(repo):
        if worktree.exists and (worktree.path.parent == home or worktree.ref in left.kept):
            left.kept.setdefault(str(worktree.path), "the files of a former task, now a plain worktree")


def _delete_refs(repo: Repo, left: Left) -> None:
    tip = _default_tip(repo)
    going = []
    for name, oid in repo.refs(_REFS).items():
        if name.partition("/")[0] in _BOOKKEEPING or (tip and repo.is_commit(oid) and repo.contains(tip, oid)):
            going.append(_REFS + name)
        elif (_REFS + name).startswith(SAVED.prefix):
            left.kept[_REFS + name] = f"the saved work of {name.split('/')[1]}, for `git loop restore`"
        else:
            left.kept[_REFS + name] = "work that gitloop set aside, and that is not on the target"
    refs.write_all(repo, dict.fromkeys(going))


def _remove_settings(repo: Repo, left: Left) -> None:
    left.settings = [f"{key}={value}" for key, value in repo.git.matching_config("--local", r"^loop\.")]
    if left.settings:
        repo.git.run("config", "--local", "--remove-section", "loop", check=False)


def _delete_files(repo: Repo) -> None:
    needed: list[Path] = []  # to restore saved work, or to purge it
    if repo.refs(SAVED.prefix) or keeping.ours(repo):
        needed = [*keeping.records(repo), lfs.kept_folder(repo), private.folder(repo)]
    for path in [*repo.common.glob("gitloop-*"), repo.live]:
        if path not in needed:
            files.remove(path, within=repo.common)
    for root in (_REFS, _NOTES, f"logs/{_REFS}", f"logs/{_NOTES}", "refs/heads/loop", "logs/refs/heads/loop"):
        for folder, _, _ in os.walk(repo.common / root, topdown=False):
            with suppress(OSError):  # git leaves empty folders behind
                os.rmdir(folder)
