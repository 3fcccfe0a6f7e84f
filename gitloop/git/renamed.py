"""What `git branch -m` has done. git moves a branch's reflog along, and notes the rename there."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from gitloop.git import reflogs
from gitloop.git.repo import Repo

_ACTION = re.compile(r"Branch: (renamed|copied) refs/heads/(\S+) to ")


class Rename(NamedTuple):
    time: int
    branch: str  # as it is called now


def has_happened(repo: Repo) -> bool:
    """To any branch, as far as the reflogs go back."""
    return bool(_mentioning(repo, "Branch: renamed "))


def of(repo: Repo, old: str) -> list[Rename]:
    """The branches that once had that name, in the order in which they gave it up."""
    branches = _mentioning(repo, f"Branch: renamed refs/heads/{old} to ")
    return sorted(Rename(time, branch) for branch in branches for name, time in _renames(repo, branch) if name == old)


def to(repo: Repo, old: str, since: int = 0) -> str | None:
    """What the branch is called that had this name at that time. Without a time, the last to have it."""
    found = [each.branch for each in of(repo, old) if each.time >= since]
    return found[0 if since else -1] if found else None


def was_called(repo: Repo, branch: str, old: str) -> bool:
    return any(name == old for name, _ in _renames(repo, branch))


def _renames(repo: Repo, branch: str) -> Iterator[tuple[str, int]]:
    for entry in reflogs.read(repo, f"refs/heads/{branch}"):
        found = _ACTION.match(entry.action)
        if found and found[1] == "copied":  # the rest is the log of another branch
            return
        if found:
            yield found[2], entry.time


def _mentioning(repo: Repo, words: str) -> list[str]:
    """A quick search, since a repository may have thousands of branches."""
    if repo.has_reftable:
        options = ("-g", "--branches", "--no-show-signature", "--format=%gD", "-F", f"--grep-reflog={words}")
        listed = repo.git.words("log", *options, check=False)
        return list(dict.fromkeys(each.rpartition("@{")[0].removeprefix("refs/heads/") for each in listed))
    logs = repo.common / "logs/refs/heads"
    found = []
    for folder, _, names in os.walk(logs):
        for path in (os.path.join(folder, name) for name in names):
            with suppress(FileNotFoundError), open(path, "rb") as log:  # it may have been deleted just now
                if os.fsencode(words) in log.read():
                    found.append(os.path.relpath(path, logs))
    return [branch for branch in found if repo.branch(branch)]
