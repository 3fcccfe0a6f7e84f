"""Make git ignore files in one worktree alone. info/exclude is shared by all."""

import os
from pathlib import Path

from gitloop import files
from gitloop.git import last_seen, worktrees
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.process import locks


def ignore(repo: Repo, worktree: Worktree, names: list[str]) -> None:
    """These paths, besides what the user's own list has."""
    default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", "ignore")
    inherited = worktree.path / (worktree.git.config("core.excludesFile", "--type=path") or default)
    literal = ("/" + "".join(f"\\{c}" if c in "\\*?[ " else c for c in name) for name in names if "\n" not in name)
    use(repo, worktree, os.fsencode("\n".join([worktrees.read_if_there(inherited), *literal, ""])))


def use(repo: Repo, worktree: Worktree, patterns: bytes) -> None:
    (worktree.git_dir / "gitloop-exclude").write_bytes(patterns)
    assert worktree.key
    files.write_atomically(last_seen.ignore_list(repo.common, worktree.key), patterns)
    follow(repo, worktree)
    config = worktree.git_dir / "gitloop-config"
    own = worktree.git_dir / "config.worktree"  # git reads it last, so a list that it names would win
    if "excludesfile" in (text := worktrees.read_if_there(own)).lower() and config.name not in text:
        files.rewrite(own, os.fsencode(f"{text}\n[include]\n\tpath = {config.name}\n"))
    with locks.hold(repo.lock("worktrees")):
        key = f"{worktrees.config_section(worktree.git_dir)}.path"
        repo.git.run("config", "--local", key, config.relative_to(repo.common), shielded=True)


def has_one(worktree: Worktree) -> bool:
    return (worktree.git_dir / "gitloop-exclude").exists()


def follow(repo: Repo, worktree: Worktree) -> None:
    """git needs the list's absolute path, which changes when the repository moves."""
    patterns = worktree.git_dir / "gitloop-exclude"
    if patterns.exists():
        repo.git.run("config", "--file", worktree.git_dir / "gitloop-config", "core.excludesFile", patterns)
