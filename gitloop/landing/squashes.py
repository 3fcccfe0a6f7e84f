"""A `git merge --squash` is an ordinary commit in the reflog, so the hooks note it while git still knows of it."""

import os
import re
from contextlib import suppress

from gitloop import files
from gitloop.git.reflogs import Step
from gitloop.git.repo import Repo

_SOURCE = re.compile(r"^commit (\w{40})", re.MULTILINE)


def note(repo: Repo) -> None:
    index = {name: os.path.abspath(os.environ[name]) for name in ("GIT_INDEX_FILE",) if name in os.environ}
    with suppress(FileNotFoundError):
        squashed = _SOURCE.findall((repo.git_dir / "SQUASH_MSG").read_text(errors="replace"))
        words = [repo.resolve("HEAD") or "-", repo.here.using(**index).text("write-tree", check=False) or "-"]
        files.write_atomically(repo.live / "squash", " ".join([*words, *squashed[:1]]).encode())


def _noted(repo: Repo) -> list[str]:
    try:
        return (repo.live / "squash").read_text().split()
    except FileNotFoundError:
        return []


def source(repo: Repo, step: Step) -> list[str]:
    """The commit that was squashed, if `step` is a squash. Without a note, only git's own message can tell."""
    noted = _noted(repo)
    if noted[:2] == [step.old, repo.tree(step.new)]:
        return noted[2:] or [step.new]
    is_as_git_wrote = step.action == "commit: Squashed commit of the following:"
    return _SOURCE.findall(repo.message(step.new))[:1] if is_as_git_wrote else []


def forget_unless_at(repo: Repo, tip: str) -> None:
    if _noted(repo)[:1] not in ([], [tip]):
        files.remove(repo.live / "squash", within=repo.live)
