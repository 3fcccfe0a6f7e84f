"""Where a ref has been. Read from git's file: libgit2 can't name another worktree's HEAD, and a batch reads many."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from gitloop.git.cli import Git
from gitloop.git.repo import Repo, is_head

RESETTING = ("reset:", "branch: Reset")  # how those actions begin
# These only ever add to a branch. Most of a long reflog is made of them.
_FORWARD = re.compile(r"commit: |commit \(merge\)|merge |gitloop: (landing|rollback)|.*: [Ff]ast-forward$")
_STEP = re.compile(r"^(\w{40}) (\w{40}) [^\t\n]*> (\d+) [-+]\d+\t?(.*)$", re.MULTILINE)


class Position(NamedTuple):
    commit: str
    time: int
    action: str


class Step(NamedTuple):
    """An entry, with where it began. For the first fetch after a clone, no other entry shows that."""

    old: str
    new: str
    time: int
    action: str

    @property
    def left(self) -> list[str]:
        return [self.old] if self.old else []


def steps(repo: Repo, ref: str) -> list[Step]:
    """Oldest first, also those whose commits have been pruned. `ref` is a full name, or a worktree's `head_ref`."""
    if repo.has_reftable:  # git doesn't print where an entry began
        entries = _through_git(repo, ref)[::-1]
        olds = ["", *(entry.commit for entry in entries)]
        return [Step(old, *entry) for old, entry in zip(olds, entries, strict=False)]
    path = repo.common / "logs" / ref
    if is_head(ref):
        path = repo.common / ref.removesuffix("HEAD").removeprefix("main-worktree/") / "logs/HEAD"
    found = _STEP.findall(os.fsdecode(path.read_bytes())) if path.is_file() else []
    return [Step(old, new, int(time), action) for old, new, time, action in found]


def read(repo: Repo, ref: str) -> list[Position]:
    """Newest first, without those whose commits have been pruned."""
    return [Position(*step[1:]) for step in reversed(steps(repo, ref)) if repo.is_commit(step.new)]


def moves(repo: Repo, ref: str, but: re.Pattern[str] | None = None) -> list[Step]:
    """The same as steps, whose `old` is empty if it is unknown. `but` matches actions to skip."""
    wanted = (step for step in reversed(steps(repo, ref)) if not (but and but.match(step.action)))
    return [step if repo.is_commit(step.old) else step._replace(old="") for step in wanted if repo.is_commit(step.new)]


def losses(repo: Repo, ref: str) -> list[Step]:
    """The moves that took commits off the ref, which it has not got back."""
    now = repo.ref(ref)
    others = moves(repo, ref, _FORWARD) if now else []
    return [
        each for each in others if each.old and not any(repo.contains(tip, each.old) for tip in (each.new, now or ""))
    ]


def switch_on(repo: Repo, ref: str) -> None:
    """Whatever core.logAllRefUpdates says, git adds to a reflog that is there."""
    if repo.ref(ref) and not repo.has_reftable:
        with suppress(OSError):
            (repo.common / "logs" / ref).parent.mkdir(parents=True, exist_ok=True)
            (repo.common / "logs" / ref).touch()


def add_to_head(git: Git, commits: list[str], action: str) -> None:
    """Of a new worktree, which has a detached HEAD and no files yet. HEAD is left at the last one."""
    if commits:
        orders = "".join(f"start\nupdate HEAD {commit}\ncommit\n" for commit in commits)
        git.run("update-ref", "--create-reflog", "-m", action, "--stdin", input=orders.encode())


def _through_git(repo: Repo, ref: str) -> list[Position]:
    options = ("-g", "--no-show-signature", "--date=unix", "--format=%H %gd %gs")
    listed = repo.git.text("log", *options, ref, "--", check=False)
    found = re.findall(r"^(\w{40}) \S*@\{(\d+)\} (.*)$", listed, re.MULTILINE)
    return [Position(commit, int(time), action) for commit, time, action in found]
