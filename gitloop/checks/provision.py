"""What a worktree gets beyond its tracked files: copies, submodules and setup. Tasks and gates share this."""

import hashlib
import os
import shutil
import stat
from collections.abc import Container, Iterable
from functools import cached_property
from pathlib import Path

from gitloop import files
from gitloop.checks import log
from gitloop.checks.redact import Redactor
from gitloop.errors import Blocked, command
from gitloop.execution.local import Job
from gitloop.git import submodules, worktrees
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.policy.config import WorktreeConfig
from gitloop.policy.values import as_gitignore, seconds

# By path. Size and time show whether a file has been written since; a folder has neither.
Manifest = dict[str, list[int]]


class SetupFailed(Blocked):
    def __init__(self, logged: log.Logged) -> None:
        exit = logged.exit
        self.cause = "the setup command " + ("timed out" if exit.stopped else f"failed ({exit.failure})")
        self.logged = logged
        output = "".join(f"\n    {line}" for line in logged.tail.splitlines())
        super().__init__("setup-failed", f"T{self.cause[1:]}{output}", command("less", logged.path))


class Copies:
    """The untracked files of the main checkout that `copy` or `.worktreeinclude` name."""

    def __init__(self, repo: Repo, target: str, patterns: list[str] | None) -> None:
        """None for no copies at all."""
        self.source = next(iter(filter(None, [worktrees.main(repo), *worktrees.using(repo, target)])), None)
        self.names: list[str] = []
        if self.source and patterns is not None:
            options = [f"--exclude={as_gitignore(pattern)}" for pattern in patterns]
            if (self.source.path / ".worktreeinclude").is_file():
                options.append("--exclude-from=.worktreeinclude")
            found = self.source.git.fields("ls-files", "-z", "-o", "-i", *options) if options else []
            self.names = [name for name in found if not name.endswith("/")]

    @cached_property
    def paths(self) -> dict[str, Path]:
        return {name: self.source.path / name for name in self.names} if self.source else {}

    @cached_property
    def digests(self) -> dict[str, str]:
        return {name: _digest(path) for name, path in self.paths.items()}

    def into(self, root: Path) -> None:
        for name, path in self.paths.items():
            copy_file(path, root, name, self.paths)


def _digest(path: Path) -> str:
    if not path.is_file():
        return os.path.realpath(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def copy_file(source: Path, root: Path, name: str, others: Container[str] = ()) -> None:
    """Copy to `root/name`, unless the worktree has its own there, or something that is no folder on the way."""
    parents = (root / parent for parent in Path(name).parents)
    if os.path.lexists(root / name) or any(os.path.lexists(p) and not files.is_folder(p) for p in parents):
        return
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    if source.is_symlink():
        # A relative link would dangle here, unless what it points at comes along.
        end = os.path.normpath(Path(name).parent / source.readlink())
        comes_along = not end.startswith("..") and (end in others or source.is_dir())
        if comes_along or not source.is_file():
            (root / name).symlink_to(source.readlink() if comes_along else source.resolve())
            return
    shutil.copy2(source, root / name)


def run_setup(repo: Repo, root: Path, config: WorktreeConfig, env: dict[str, str], copies: Copies) -> None:
    if config.setup:
        job = Job(config.setup, root, env, seconds(config.setup_timeout))
        logged = log.run(log.new_path(repo, "setup"), job, Redactor(env, copies.paths.values()), "setup")
        if logged.exit.status != 0 or logged.exit.stopped:
            raise SetupFailed(logged)


def untracked(repo: Repo, worktree: Worktree) -> list[str]:
    """What git doesn't track in a worktree or its submodules. A folder stands for all that is in it."""
    inside = [worktree, *(inner for inner, _ in submodules.checked_out(worktree, repo.common))]
    return [str(each.path.relative_to(worktree.path) / name) for each in inside for name in worktrees.untracked(each)]


def signature(info: os.stat_result) -> list[int]:
    return [] if stat.S_ISDIR(info.st_mode) else [info.st_size, info.st_mtime_ns]


def manifest(root: Path, names: Iterable[str]) -> Manifest:
    return {path: signature(info) for name in names for path, info in files.walk(root, name)}


def is_unchanged(root: Path, name: str, made: Manifest) -> bool:
    try:
        return name in made and made[name] == signature(os.lstat(os.path.join(root, name)))
    except (FileNotFoundError, NotADirectoryError):
        return False
