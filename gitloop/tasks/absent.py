"""A task whose worktree is not where git had it: find it again, or say what can't be seen."""

import os
from collections.abc import Iterable
from pathlib import Path

from gitloop import files, progress
from gitloop.errors import listing
from gitloop.git import edits, keeping, last_seen, mirror, relink, submodules, worktrees
from gitloop.git.cli import Git, nul_joined
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.process import locks, signals
from gitloop.tasks import markers, record
from gitloop.tasks.record import Task


def last_place(repo: Repo, task: Task) -> Worktree:
    """Returns the task's worktree as it was last known, also once git has forgotten it."""
    registered = markers.registered_worktree(repo, task)
    if registered:
        return registered
    seen = last_seen.read(repo.common, task.id)
    path = Path(seen.path) if seen else mirror.place(repo, task.name)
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
    def prepare(draft: Worktree) -> None:
        if branch := _likeliest_branch(repo, task, draft):
            draft.git.run("reset", "-q", f"refs/heads/{branch}", "--")
            draft.git.run("symbolic-ref", "HEAD", f"refs/heads/{branch}")
        markers.mark(draft, task, {})

    worktree = relink.register_again(repo, place, repo.branch(task.branch) or task.start, prepare)
    where = f"on {worktree.branch}, which its files match best" if worktree.branch else "with a detached HEAD"
    progress.warn(
        f"git had forgotten the worktree of {task.name}, {place}, and what was checked out there. "
        f"It is back {where}, and any edits are unstaged."
    )
    for path in submodules.gitlinks(worktree):
        clone = worktrees.pointer(place / path)
        if clone and not clone.exists():
            kept = keeping.keep(repo, place / path, keeping.new_name(task.name))
            (place / path).mkdir()
            progress.warn(
                f"git had deleted the clone of the submodule {path}. Its files, with any edits, are in {kept}"
            )
    submodules.follow(worktree, repo.common)


def _likeliest_branch(repo: Repo, task: Task, draft: Worktree) -> str | None:
    """Returns the branch that the files differ least from, and in a tie the task's. It may change the draft's index.

    Another branch counts only if it has commits of its own. Otherwise, undoing an edit would look like a switch.
    """
    if not repo.branch(task.branch):
        return None
    taken = {name for each in record.ready(repo) for name in (each.branch, each.target)}
    known = [f"--no-merged={commit}" for commit in map(repo.branch, (task.branch, task.target)) if commit]
    listed = repo.git.words(
        "for-each-ref", "--format=%(refname:lstrip=2)", "--sort=-committerdate", *known, "refs/heads"
    )
    candidates = [task.branch, *(name for name in listed if name not in taken)]
    in_use = [worktree for worktree in worktrees.listed(repo) if worktree.exists]
    free = [name for name in candidates if not any(worktree.uses(name) for worktree in in_use)]
    if free in ([], [task.branch]):
        return next(iter(free), None)
    edited = draft.git.fields("ls-files", "-z", "--modified", "--others", "--exclude-standard")
    # --info-only stores no content, so a secret among the files stays out of the repository.
    options = ("--info-only", "--add", "--remove", "--replace", "-z", "--stdin")
    draft.git.run("update-index", *options, input=nul_joined(edited), check=False)
    return min(free, key=lambda branch: _differences(draft, branch))


def _differences(worktree: Worktree, branch: str) -> tuple[int, int]:
    """Returns how many files differ between the index and the branch, and how many of those only one of them has."""
    kinds = worktree.git.fields("diff-index", "-z", "--cached", "--name-status", f"refs/heads/{branch}", "--")[::2]
    return len(kinds), kinds.count("A") + kinds.count("D")


def find_from_inside(folder: Path) -> bool:
    """Whether the folder lies in a worktree whose link was broken, and is now repaired."""
    place = next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)
    if not place or not worktrees.has_broken_link(place):
        return False
    for common in relink.repositories_near(place):
        repo = Repo(common, common, None)
        repo.read_settings()
        relink.repair(repo, place)
        find_pruned(repo, record.ready(repo), place)
        if not worktrees.has_broken_link(place):
            return True
    return False


def known_edits(worktree: Worktree) -> list[str]:
    """Returns the edits of a worktree that is registered but not linked. Without its folder, those that were staged."""
    if not files.is_vacant(worktree.path):
        return edits.uncommitted(worktree)
    git = Git.without_worktree(worktree.git_dir)
    return git.fields("diff-index", "-z", "--cached", "--name-only", "HEAD", "--", check=False)


def missing_worktree_warning(repo: Repo, task: Task) -> str | None:
    """Returns words for the edits that a command can't take into account, or None if the task has its worktree."""
    if markers.worktree_of(repo, task):
        return None
    last = last_place(repo, task)
    if files.is_vacant(last.path):
        return f"its worktree is gone from {last.path}, and if that was moved, any edits are still in it"
    names = known_edits(last) if last.git_dir.exists() and markers.marked_id(last) == task.id else []
    edited = f", and has edits to {listing(names)}" if names else ""
    return f"{last.path} is not this repository's worktree{edited}. It is left as it is"


def warn_of_strays(repo: Repo) -> None:
    """Warn of worktrees that git has no record of, as when a backup of the repository is older than a task."""
    for link in sorted(worktrees.home(repo).glob("[!_]*/.git")):
        if worktrees.has_broken_link(link.parent) and not link.parent.is_symlink():
            progress.warn(
                f"{link.parent} was a worktree, but git has no record of it. Its files are in no task: "
                "to keep its work, copy them into one, made with `git loop start NAME`."
            )
