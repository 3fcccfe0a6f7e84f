"""Find the repository that the caller stands in, or say why gitloop can't use it."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from gitloop.errors import Blocked, LoopError, UsageError
from gitloop.git.cli import Git, GitError

OLDEST_GIT = (2, 39)


class Location(NamedTuple):
    common: Path
    git_dir: Path
    top: Path | None


def require_git(git: Git) -> None:
    try:
        version = git.text("version")
    except FileNotFoundError:
        raise Blocked("no-git", "git is not on PATH. Install git 2.39 or newer.") from None
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        raise Blocked("old-git", f"gitloop needs git 2.39 or newer, and this is {version}.")


def locate() -> Location:
    try:
        cwd = Path.cwd()
    except FileNotFoundError:
        raise UsageError("no-folder", "The current folder no longer exists.", "cd ..") from None
    located = {name: os.environ[name] for name in ("GIT_DIR", "GIT_WORK_TREE") if name in os.environ}
    git = Git(cwd, env=located | {"LC_ALL": "C"})
    require_git(git)
    # --show-toplevel fails outside a worktree, after the other answers are printed.
    asked = ("--path-format=absolute", "--git-common-dir", "--git-dir", "--show-object-format", "--show-toplevel")
    done = git.run("rev-parse", *asked, check=False)
    answers = os.fsdecode(done.stdout).split("\n")[:-1]
    if len(answers) < 3:
        raise _refusal(cwd, GitError("rev-parse", done.stderr).reason.removeprefix("fatal: "))
    if answers[2] != "sha1":
        raise Blocked("unsupported-repository", "gitloop can't use a SHA-256 repository yet, only SHA-1.")
    return Location(Path(answers[0]), Path(answers[1]), Path(answers[3]) if len(answers) > 3 else None)


def _refusal(cwd: Path, reason: str) -> LoopError:
    """`reason` is git's, which has no other way to tell these apart."""
    if "refstorage" in reason:
        return Blocked("old-git", "This repository keeps its refs in a reftable, which takes git 2.45 or newer.")
    if re.match("not a git repository: .*/worktrees/|gitfile does not point to a valid repository", reason):
        message = f"This was a worktree of a repository that is gone. Its files are unharmed. git says: {reason}"
        return UsageError("not-a-repository", message, "cd ..")
    if "not a git repository" in reason:
        return UsageError("not-a-repository", f"{cwd} is not in a git repository.", "git init")
    return Blocked("git-failed", f"git can't open this repository: {reason}", "git status")
