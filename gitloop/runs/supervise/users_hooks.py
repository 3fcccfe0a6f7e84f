"""The hooks that judge a worker's files are the user's as they were, whatever a worker has made of them."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from gitloop import files
from gitloop.git import config_file, trees, worktrees
from gitloop.git import target as targets
from gitloop.git.cli import nul_joined
from gitloop.git.config_file import Setting
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.install import hooks as installed
from gitloop.runs.state import live
from gitloop.runs.supervise import shared_config, trace

NAMES = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit")
# Where pre-commit, prek, lefthook and husky look for what to run.
_CONFIG = re.compile(
    r"(.*/)?(\.pre-commit-config\.ya?ml|prek\.toml|\.prekignore|\.husky/.*)"
    r"|(\.|\.config/)?lefthook(-local)?(\.(ya?ml|toml|jsonc?)|/.*)"
)
_SWAP = "gitloop-hook-config"  # in a worktree's git folder, while the target's config is in it


class Hooks(msgspec.Struct):
    settings: list[Setting]
    scripts: dict[str, bytes]

    @classmethod
    def now(cls, repo: Repo) -> "Hooks":
        checkout = worktrees.main(repo)
        git = checkout.git if checkout and checkout.exists else repo.git
        settings = [each for each in config_file.read(git) if shared_config.is_for_hooks(each.key)]
        return cls(settings, scripts(worktrees.hooks_folder(git)))


def scripts(folder: Path) -> dict[str, bytes]:
    """The commit hooks there that git would run, but for those that only call gitloop."""
    paths = (folder / name for name in NAMES)
    runnable = (path for path in paths if path.is_file() and os.access(path, os.X_OK))
    return {path.name: path.read_bytes() for path in runnable if not installed.is_only_ours(path)}


def _path(repo: Repo, run: str) -> Path:
    return live.folder(repo, run) / "hooks"


def noted(repo: Repo, run: str) -> Hooks | None:
    path = _path(repo, run)
    return msgspec.msgpack.decode(path.read_bytes(), type=Hooks) if path.exists() else None


def note(repo: Repo, run: str) -> None:
    """When a run starts or is resumed. An earlier note stays for as long as a worker's change to the settings does."""
    earlier, now = noted(repo, run), Hooks.now(repo)
    if earlier and earlier.settings != now.settings:
        commands = [each for path in live.folder(repo, run).glob("*.trace") for each in trace.read(path)]
        if shared_config.changed_by(commands, earlier.settings, now.settings, ""):
            return
    files.write_atomically(_path(repo, run), msgspec.msgpack.encode(now), 0o600)


class ConfigSwap(msgspec.Struct):
    """The files of the hooks' config that a task has changed, and the trees that hold the two versions."""

    paths: list[str]
    targets: str
    own: str

    @classmethod
    def of(cls, repo: Repo, target: str, worktree: Worktree) -> "ConfigSwap | None":
        own = worktree.git.text("write-tree")
        heads = filter(None, ["HEAD", worktree.parked("MERGE_HEAD")])
        base = worktree.git.text("merge-base", targets.tip(repo, target), *heads, check=False)
        paths = list(filter(_CONFIG.fullmatch, trees.changed_paths(repo, base, own))) if base else []
        has_config = paths and any(map(_CONFIG.fullmatch, trees.entries(repo, repo.tree(base))))
        return cls(paths, base, own) if has_config else None

    def removes(self, repo: Repo) -> bool:
        return not all(trees.oid_at(repo, self.own, name) for name in self.paths)

    @contextmanager
    def applied(self, worktree: Worktree) -> Iterator[None]:
        """The task's versions stay staged meanwhile."""
        files.write_atomically(worktree.git_dir / _SWAP, msgspec.msgpack.encode(self))
        try:
            _check_out(worktree, self.own, self.targets, self.paths)
            yield
        finally:
            _check_out(worktree, self.targets, self.own, self.paths)
            files.remove(worktree.git_dir / _SWAP, within=worktree.git_dir)


def finish_swap(repo: Repo, worktree: Worktree) -> None:
    """After a kill. A file that has been edited since stays."""
    path = worktree.git_dir / _SWAP
    if not path.exists():
        return
    swap = msgspec.msgpack.decode(path.read_bytes(), type=ConfigSwap)

    def is_the_targets(name: str) -> bool:
        present = worktree.git.text("hash-object", "--", name, check=False) or None
        return present in (None, trees.oid_at(repo, swap.targets, name))

    _check_out(worktree, swap.targets, swap.own, list(filter(is_the_targets, swap.paths)))
    files.remove(path, within=worktree.git_dir)


def _check_out(worktree: Worktree, old: str, new: str, paths: list[str]) -> None:
    if paths:
        with trees.private_index(worktree.git) as (git, _):
            git.run("read-tree", old)
            options = ("--worktree", "--ignore-skip-worktree-bits", "--pathspec-from-file=-", "--pathspec-file-nul")
            git.using(GIT_LITERAL_PATHSPECS="1").run("restore", f"--source={new}", *options, input=nul_joined(paths))
