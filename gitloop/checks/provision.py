"""What a worktree gets beyond its tracked files: copies, submodules and setup. Tasks and gates share this."""

import hashlib
import os
import shutil
import stat
from collections.abc import Container, Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from gitloop import files
from gitloop.checks import log
from gitloop.checks.redact import Redactor
from gitloop.errors import Blocked, command
from gitloop.execution.job import Job, Walls, whereabouts
from gitloop.git import submodules, worktrees
from gitloop.git.cli import scrubbed_environment
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.policy.config import EDIT_CONFIG, WorktreeConfig
from gitloop.policy.values import as_gitignore, forms, matcher, seconds

# By path. Size and time show whether a file has been written since; a folder has neither.
Manifest = dict[str, list[int]]
_MANY_FILES = 100


class SetupFailed(Blocked):
    def __init__(self, logged: log.Logged, walls: Walls) -> None:
        exit = logged.exit
        self.cause = "the setup command " + ("timed out" if exit.stopped else f"failed ({exit.failure})")
        self.logged = logged
        output = "".join(f"\n    {line}" for line in logged.tail.splitlines())
        where = whereabouts(walls.spec.mode, walls.spec.image, None)
        super().__init__("setup-failed", f"T{self.cause[1:]}{where}{output}", command("less", logged.path), EDIT_CONFIG)


class Copies:
    """Untracked files that worktrees get, by their names there."""

    def __init__(self, paths: dict[str, Path]) -> None:
        self.paths = paths

    @classmethod
    def of(cls, repo: Repo, target: str, patterns: list[str]) -> "Copies":
        """Those of the main checkout that `copy` or `.worktreeinclude` name."""
        source = next(iter(filter(None, [worktrees.main(repo), *worktrees.using(repo, target)])), None)
        if not source:
            return cls({})
        options = [f"--exclude={as_gitignore(form)}" for each in patterns for form in forms(each)]
        if (source.path / ".worktreeinclude").is_file():
            options.append("--exclude-from=.worktreeinclude")
        found = source.git.fields("ls-files", "-z", "-o", "-i", *options) if options else []
        return cls({name: source.path / name for name in found if not name.endswith("/")})

    def only(self, patterns: list[str]) -> "Copies":
        return Copies({name: path for name, path in self.paths.items() if matcher(patterns)(name)})

    def parcel(self, variables: list[str]) -> "Parcel":
        env = scrubbed_environment()
        found = {name: (path.read_bytes(), path.stat().st_mode) for name, path in self.paths.items() if path.is_file()}
        return Parcel(found, {name: env[name] for name in variables if name in env})

    @cached_property
    def digests(self) -> dict[str, str]:
        return {name: _digest(path) for name, path in self.paths.items()}

    def into(self, root: Path) -> None:
        for name, path in self.paths.items():
            copy_file(path, root, name, self.paths)


class Parcel(NamedTuple):
    """All that goes to a node besides commits."""

    files: dict[str, tuple[bytes, int]]
    variables: dict[str, str]

    def open(self, folder: Path) -> Copies:
        for name, (data, mode) in self.files.items():
            files.write_atomically(folder / name, data, stat.S_IMODE(mode))
        return Copies({name: folder / name for name in self.files})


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


def run_setup(
    repo: Repo, root: Path, config: WorktreeConfig, env: dict[str, str], copies: Copies, walls: Walls
) -> None:
    if config.setup:
        job = Job(
            repo=repo,
            walls=walls.for_setup,
            command=config.setup,
            cwd=root,
            env=env,
            timeout=seconds(config.setup_timeout),
        )
        logged = log.run(log.new_path(repo, "setup"), job, Redactor(env, copies.paths.values()), "setup")
        if logged.exit.status != 0 or logged.exit.stopped:
            raise SetupFailed(logged, walls)


def untracked(repo: Repo, worktree: Worktree) -> list[str]:
    """What git doesn't track in a worktree or its submodules. A folder stands for all that is in it."""
    inside = [worktree, *(inner for inner, _ in submodules.checked_out(worktree, repo.common))]
    return [str(each.path.relative_to(worktree.path) / name) for each in inside for name in worktrees.untracked(each)]


def hide(repo: Repo, worktree: Worktree) -> None:
    """Keep `git add -A` off all that is untracked now, even what .gitignore covers today: the work may change that."""
    files.remove(worktree.git_dir / "gitloop-config")  # a node's worktree is used again
    if names := [*_to_ignore(worktree), *worktrees.ignored(worktree)]:
        worktrees.ignore(repo, worktree, names)


def _to_ignore(worktree: Worktree) -> list[str]:
    """File by file, so that what the worker adds beside them shows. Only a folder of dependencies goes as a whole."""
    every = [name.removesuffix("/") for name in worktree.git.fields("ls-files", "-z", "-o", "--exclude-standard")]
    names = []
    for root in worktrees.untracked(worktree, ignored=False) if every else ():
        inside = [name for name in every if name == root or name.startswith(f"{root}/")]
        names += [root] if len(inside) > _MANY_FILES or Path(root).name in ("node_modules", "__pycache__") else inside
    return names


def signature(info: os.stat_result) -> list[int]:
    return [] if stat.S_ISDIR(info.st_mode) else [info.st_size, info.st_mtime_ns]


def manifest(root: Path, names: Iterable[str]) -> Manifest:
    return {path: signature(info) for name in names for path, info in files.walk(root, name)}


def is_unchanged(root: Path, name: str, made: Manifest) -> bool:
    try:
        return name in made and made[name] == signature(os.lstat(os.path.join(root, name)))
    except (FileNotFoundError, NotADirectoryError):
        return False
