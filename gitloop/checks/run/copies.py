"""Untracked files of the main checkout that tasks and gates get: `copy` and `.worktreeinclude`."""

import hashlib
import os
import re
import shutil
import stat
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from gitloop import files
from gitloop.git import worktrees
from gitloop.git.cli import Git, scrubbed_environment
from gitloop.git.repo import Repo
from gitloop.policy.values import as_gitignore, forms, matcher
from gitloop.toolchains import artifacts


class Copies:
    def __init__(self, source: Path, names: Iterable[str] = ()) -> None:
        self.source = source
        self.paths = {name: source / name for name in names}

    @classmethod
    def of(cls, repo: Repo, target: str, patterns: list[str]) -> "Copies":
        source = next(iter(filter(None, [worktrees.main(repo), *worktrees.using(repo, target)])), None)
        if not source:
            return cls(repo.common)
        options = [f"--exclude={as_gitignore(form)}" for each in patterns for form in forms(each)]
        if (source.path / ".worktreeinclude").is_file():
            options.append("--exclude-from=.worktreeinclude")
        found = source.git.fields("ls-files", "-z", "-o", "-i", *options) if options else []
        return cls(source.path, (name for name in found if not name.endswith("/")))

    def only(self, patterns: list[str]) -> "Copies":
        return Copies(self.source, filter(matcher(patterns), self.paths))

    def payload(self, variables: list[str]) -> "Payload":
        env = scrubbed_environment()
        found = {name: (path.read_bytes(), path.stat().st_mode) for name, path in self.paths.items() if path.is_file()}
        return Payload(found, {name: env[name] for name in variables if name in env})

    @cached_property
    def digests(self) -> dict[str, str]:
        return {name: _digest(path) for name, path in self.paths.items()}

    def into(self, root: Path, older_than: float | None = None) -> None:
        """The worktree's own files stay. Nothing in the copies leads back to the main checkout's code.

        Build tools compare times, so copied build output must look `older_than` every source file.
        """
        for name, path in self.paths.items():
            copy = root / name
            folders = (root / parent for parent in Path(name).parents)
            if os.path.lexists(copy) or any(os.path.lexists(each) and not files.is_folder(each) for each in folders):
                continue
            copy.parent.mkdir(parents=True, exist_ok=True)
            if path.is_symlink() and (end := self._link_for(name, root)):
                copy.symlink_to(end)
            elif path.is_file():
                shutil.copy2(path, copy)
                if older_than is not None and copy.stat().st_mtime >= older_than:
                    os.utime(copy, (older_than - 1, older_than - 1))
                if artifacts.holds_own_path(name) or artifacts.is_installed_program(name, self.paths):
                    _relocate(copy, self.source, root)

    def _link_for(self, name: str, root: Path) -> Path | None:
        """Where the copy of a link points. None if it would dangle, so that the file's content is copied."""
        link = self.paths[name]
        end = link.resolve()
        if not end.is_relative_to(self.source):
            return end if artifacts.is_installed_program(name, self.paths) or not end.is_file() else None
        inside = str(end.relative_to(self.source))
        if end.is_file() and inside not in self.paths and inside not in self._tracked:
            return None
        return Path(os.path.relpath(root / inside, (root / name).parent))

    @cached_property
    def _tracked(self) -> set[str]:
        return set(Git(self.source).fields("ls-files", "-z", "--recurse-submodules"))


class Payload(NamedTuple):
    """All that goes to a node besides commits."""

    files: dict[str, tuple[bytes, int]]
    variables: dict[str, str]

    def open(self, folder: Path) -> Copies:
        for name, (data, mode) in self.files.items():
            files.write_atomically(folder / name, data, stat.S_IMODE(mode))
        return Copies(folder, self.files)


def _digest(path: Path) -> str:
    if not path.is_file():
        return os.path.realpath(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _relocate(path: Path, old: Path, new: Path) -> None:
    text = path.read_bytes()
    moved = re.sub(re.escape(os.fsencode(old)) + rb"(?![\w.-])", lambda _: os.fsencode(new), text)
    if moved != text and b"\0" not in text:
        files.rewrite(path, moved)
