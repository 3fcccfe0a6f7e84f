"""Link a repository and gitloop's worktrees up again, after they were moved or copied.

`git worktree repair` won't do: in a copy of a repository, it takes the original's worktrees over.
"""

import os
from pathlib import Path

from gitloop import files
from gitloop.errors import Blocked, command
from gitloop.git import worktrees
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.process import locks


def repair(repo: Repo) -> None:
    for listed in worktrees.registrations(repo):
        if worktrees.owner(listed.path) == listed.git_dir or not listed.is_gitloops:
            continue
        for place in (listed.path, worktrees.home(repo) / listed.path.name):
            if _is_unclaimed(place, listed.git_dir.name):
                with locks.hold(repo.lock("worktrees")):
                    _link(repo, Worktree(place, listed.git_dir))
                break


def _is_unclaimed(place: Path, name: str) -> bool:
    """Whether it is a worktree of that name whose repository is gone, or is at home in another folder."""
    git_dir = worktrees.owner(place)
    if git_dir is None or git_dir.name != name:
        return False
    return not git_dir.exists() or _original_of(place, git_dir) is not None


def _original_of(place: Path, git_dir: Path) -> Path | None:
    """The worktree that `place` is a copy of."""
    listed = worktrees.registration(git_dir)
    if listed and listed.exists and not listed.path.samefile(place):
        return listed.path
    return None


def refuse_if_in_a_copy(repo: Repo) -> None:
    """Here git, and so gitloop, would act on the original."""
    if repo.top and (original := _original_of(repo.top, repo.git_dir)):
        message = f"This folder is a copy of the worktree {original}, and still points to that one's repository. "
        if Worktree(original, repo.git_dir).is_gitloops:
            message += "Run any gitloop command in the copy's main checkout, which links it up."
        else:
            message += "Work in the original, or in the copy's main checkout."
        raise Blocked("copied-worktree", message, command("git", "worktree", "list"))


def _link(repo: Repo, worktree: Worktree) -> None:
    """The worktree's own `.git` comes last, so that a repair which is cut short is made again."""
    before = worktrees.owner(worktree.path)
    assert before
    _link_submodules(repo, worktree, before)
    worktrees.follow_ignore_list(repo, worktree)
    files.write_atomically(worktree.git_dir / "gitdir", os.fsencode(f"{worktree.path}/.git\n"))
    files.write_atomically(worktree.path / ".git", os.fsencode(f"gitdir: {worktree.git_dir}\n"))


def _link_submodules(repo: Repo, worktree: Worktree, old_git_dir: Path) -> None:
    if not (worktree.git_dir / "modules").exists():
        return
    modules = f"/worktrees/{old_git_dir.name}/modules/"
    for folder, _, names in os.walk(worktree.path):
        inner = Path(folder)
        _, found, name = str(worktrees.owner(inner) if ".git" in names else "").partition(modules)
        git_dir = worktree.git_dir / "modules" / name
        if found and git_dir.is_dir():
            repo.git.run("config", "--file", git_dir / "config", "core.worktree", inner)
            files.write_atomically(inner / ".git", os.fsencode(f"gitdir: {git_dir}\n"))
