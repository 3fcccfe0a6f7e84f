"""A task whose worktree is not where git had it: find it again, or say what can't be seen."""

import os
from collections.abc import Iterable
from pathlib import Path

from gitloop import files, progress
from gitloop.errors import command, listing
from gitloop.git import edits, keeping, last_seen, relink, submodules, worktrees
from gitloop.git.cli import Git
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.process import locks, signals
from gitloop.tasks import markers, record
from gitloop.tasks.record import Task


def last_place(repo: Repo, task: Task) -> Worktree:
    """Also once git has forgotten it."""
    registered = markers.registered_worktree(repo, task)
    if registered:
        return registered
    seen = last_seen.read(repo.common, task.id)
    path = Path(seen.path) if seen else worktrees.home(repo) / task.name
    return Worktree(path, repo.common / "worktrees" / (Path(seen.git_dir).name if seen else task.name))


def find_pruned(repo: Repo, tasks: Iterable[Task], also: Path | None = None) -> None:
    for task in tasks:
        if task.state != "ready" or markers.registered_worktree(repo, task):
            continue
        place = relink.find(repo, task.id, last_place(repo, task), also)
        if place and not worktrees.at(repo, place):
            with signals.uninterrupted(), locks.hold(repo.lock("worktrees")):
                present = record.by_name(repo, task.name)  # its branch may have been renamed
                if present and present.id == task.id and not markers.registered_worktree(repo, task):
                    _register(repo, present, place)


def _register(repo: Repo, task: Task, place: Path) -> None:
    head = repo.branch(task.branch)
    ref = task.ref if head and not worktrees.using(repo, task.branch) else None
    worktree = relink.register_again(repo, place, head or task.start, ref, lambda new: markers.mark(new, task, {}))
    progress.warn(f"git had forgotten the worktree of {task.name}, {place}. It is back, with its edits unstaged.")
    for path in submodules.gitlinks(worktree):
        clone = worktrees.pointer(place / path)
        if clone and not clone.exists():
            kept = keeping.keep(repo, place / path, keeping.new_name(task.name))
            (place / path).mkdir()
            progress.warn(
                f"git had deleted the clone of the submodule {path}. Its files, with any edits, are in {kept}"
            )
    submodules.follow(worktree, repo.common)


def find_from_inside(folder: Path) -> bool:
    """Whether the folder lies in a worktree whose link was broken, and is now repaired."""
    place = next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)
    if not place or not _leads_nowhere(place):
        return False
    for common in relink.repositories_near(place):
        repo = Repo(common, common, None)
        repo.read_settings()
        relink.repair(repo, place)
        find_pruned(repo, record.ready(repo), place)
        if not _leads_nowhere(place):
            return True
    return False


def _leads_nowhere(place: Path) -> bool:
    git_dir = worktrees.owner(place)
    return git_dir is not None and not git_dir.exists()


def known_edits(worktree: Worktree) -> list[str]:
    """Of one that is registered but not linked: those in its folder, or without that, what was staged."""
    if not files.is_vacant(worktree.path):
        return edits.uncommitted(worktree)
    if not (worktree.git_dir / "index").exists():
        return []
    git = Git(worktree.git_dir, env={"GIT_DIR": str(worktree.git_dir)})
    return git.fields("diff-index", "-z", "--cached", "--name-only", "HEAD", "--", check=False)


def unseen(repo: Repo, task: Task) -> str | None:
    """Words for the edits that a command on this task can't take into account."""
    if markers.worktree_of(repo, task):
        return None
    last = last_place(repo, task)
    if files.is_vacant(last.path):
        return f"its worktree is gone from {last.path}, and if that was moved, any edits are still in it"
    names = known_edits(last) if last.git_dir.exists() and markers.marked_id(last) == task.id else []
    edited = f", and has edits to {listing(names)}" if names else ""
    return f"{last.path} is not this repository's worktree{edited}. It is left as it is"


def warn_of_strays(repo: Repo) -> None:
    """As when a backup of the repository is older than a task."""
    for link in sorted(worktrees.home(repo).glob("[!_]*/.git")):
        if _leads_nowhere(link.parent):
            progress.warn(
                f"{link.parent} was a worktree, but git has no record of it. Its files are in no task: "
                f"to keep its work, copy them into one, made with `{command('git', 'loop', 'start', 'NAME')}`."
            )
