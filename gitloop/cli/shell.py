"""The link to the `gitloop` function of `shell-init`, which changes folder for a command that asks."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gitloop import files
from gitloop.git import target as targets
from gitloop.git import worktrees
from gitloop.git.repo import Repo
from gitloop.process import holders


class Shell:
    def __init__(self) -> None:
        # Taken out of the environment, or a check's or an agent's own gitloop would move the user's shell.
        self._request = os.environ.pop("GITLOOP_CD_FILE", None)
        self._previous = os.environ.pop("GITLOOP_PREVIOUS", None)

    @property
    def can_move(self) -> bool:
        return bool(self._request)

    def go(self, repo: Repo, folder: Path) -> None:
        """Also notes where the caller was, for `switch -`."""
        if repo.top and repo.top != folder:
            with suppress(OSError):  # a read-only repository
                files.write_atomically(repo.live / "previous", os.fsencode(repo.top))
        if self._request:
            Path(self._request).write_bytes(os.fsencode(folder))

    def previous(self, repo: Repo) -> Path | None:
        """This shell's own, if that was in this repository. Otherwise where any shell last switched from."""
        noted = repo.live / "previous"
        choices = [self._previous, os.fsdecode(noted.read_bytes()) if noted.exists() else None]
        roots = [each.path for each in worktrees.every(repo) if each.exists]
        for folder in (Path(each).resolve() for each in choices if each):
            root = max((each for each in roots if folder.is_relative_to(each)), default=None)
            if root and root != repo.top and folder.is_dir():
                return folder
        return None

    @contextmanager
    def stepping_out(self, repo: Repo, target: str | None = None) -> Iterator[Repo]:
        """For a command that may remove the worktree that the shell stands in. Yields the repository to work with.

        If that worktree is gone afterwards, the shell goes to the target's checkout.
        """
        home = home_of(repo, target) if self.can_move and repo.top else None
        if not home or not repo.top or home == repo.top:
            yield repo
            return
        holders.disregard(os.getppid())
        os.chdir(home)
        os.environ["PWD"] = str(home)
        try:
            yield Repo.discover()
        finally:
            if not repo.top.exists():
                self.go(repo, home)


def home_of(repo: Repo, target: str | None) -> Path:
    checkout = worktrees.checkout_of(repo, target or targets.default(repo) or "")
    return checkout.path if checkout else repo.common
