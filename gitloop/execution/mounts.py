"""What an isolated job sees of the repository. Sandboxes and containers share these rules."""

import os
from pathlib import Path
from typing import NamedTuple

from gitloop import files, progress
from gitloop.errors import Blocked, command
from gitloop.git import keeping, private, worktree_files, worktrees
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.policy.isolation import Isolation
from gitloop.policy.load import EDIT_CONFIG


class Unavailable(Blocked):
    def __init__(self, cause: str, *next: str) -> None:
        super().__init__("isolation-unavailable", cause, *next)


class Mount(NamedTuple):
    path: Path
    source: Path
    writable: bool = False


def plan(repo: Repo, spec: Isolation, root: Path, scratch: Path, empty: Path) -> list[Mount]:
    """Parents first. Each keeps its path, because git's files name one another by it."""
    repo.live.mkdir(exist_ok=True)
    private.folder(repo).mkdir(mode=0o700, exist_ok=True)
    guarded = _guarded(repo)
    mounts = [Mount(path, path) for path in guarded if path.is_dir()]
    mounts += [Mount(path, path, writable=True) for path in (*_listed(spec, guarded), root, scratch)]
    mounts += [Mount(repo.live, empty), Mount(private.folder(repo), empty)]
    if (root / ".git").is_file():
        mounts.append(Mount(root / ".git", root / ".git"))
    return sorted({each.path: each for each in mounts}.values(), key=lambda each: len(each.path.parts))


def _guarded(repo: Repo) -> list[Path]:
    home = worktrees.home(repo)
    alternates = repo.common / "objects/info/alternates"
    borrowed = os.fsdecode(alternates.read_bytes()).splitlines() if alternates.exists() else []
    checkouts = [each.path for each in worktrees.every(repo) if not each.path.is_relative_to(home)]
    hooks = worktrees.hooks_folder(repo.git)
    object_stores = [repo.common / "objects" / each for each in borrowed]
    return [path.resolve() for path in (repo.common, home, hooks, *checkouts, *object_stores)]


def _listed(spec: Isolation, guarded: list[Path]) -> list[Path]:
    # git's own settings can name a program for it to run.
    settings = [Path.home() / ".gitconfig", Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")]
    listed = [Path(os.path.expanduser(each)).resolve() for each in spec.writable or ()]
    for path in listed:
        for other in (*guarded, *(each.resolve() for each in settings)):
            if path.is_relative_to(other) or other.is_relative_to(path):
                raise Unavailable(
                    f"writable lists {path}, which would open {other}. List something narrower", EDIT_CONFIG
                )
        if not path.exists():
            raise Unavailable(f"writable lists {path}, which doesn't exist", command("mkdir", "-p", path))
    return listed


def remove_nested_repositories(repo: Repo, worktree: Worktree) -> None:
    """git would obey the config of a repository that the job left in the worktree, and git runs without isolation."""
    ignored = {worktree.path / name for name in worktree_files.ignored(worktree)}
    git_dirs = [worktree.git_dir, *([worktrees.own_git_dir(worktree.path)] if worktree.is_gate else [])]
    for folder, folders, names in os.walk(worktree.path):
        inner = Path(folder, ".git")
        folders[:] = [name for name in folders if name != ".git" and Path(folder, name) not in ignored]
        if inner.parent != worktree.path and os.path.lexists(inner):
            owner = worktrees.pointer(inner.parent) if ".git" in names and not inner.is_symlink() else None
            if owner and any(map(owner.is_relative_to, git_dirs)):
                continue  # a submodule
            name = str(inner.relative_to(worktree.path))
            if worktree.is_gate:
                files.remove(inner, within=worktree.path)
                fate = "removed"
            else:  # under another name, so that git doesn't obey it there either
                kept = keeping.keep(repo, inner, keeping.new_name(worktree.path.name), f"{name}-moved")
                fate = f"moved to {kept}"
            progress.warn(f"{name} was {fate}: isolated work can't add a repository")
