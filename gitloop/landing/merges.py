"""Which plain merges are to be gated. The hook's script notes each in a file first, in case gitloop is killed."""

import os
from contextlib import suppress
from itertools import chain

from gitloop import files, progress
from gitloop.errors import LoopError
from gitloop.gate import environment
from gitloop.git import target as targets
from gitloop.git.cli import scrubbed_environment
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.process import locks
from gitloop.publish.journal import PLAIN_MERGE, PlainMerge
from gitloop.receipts import history
from gitloop.receipts.store import Receipts
from gitloop.records import new_id
from gitloop.tasks import record as tasks


def to_gate(
    repo: Repo, branch: str | None, old: str | None, new: str | None, squashed: str | None = None
) -> PlainMerge | None:
    """`squashed` is the branch's commit, if `new` is a squash of it."""
    target = targets.default(repo)
    if not target or branch != target or not old or not new or old == new or not repo.contains(new, old):
        return None
    parents = repo.parents(new)
    merged = parents[1:] if len(parents) > 1 and parents[0] == old else [squashed or new]
    if history.is_upstream_merge(repo, merged, targets.upstreams(repo, target)):
        return None
    try:
        load.require(repo, target, old)
    except LoopError as error:
        if error.code != "no-policy":
            progress.warn(f"{error.message}. This merge is not gated.")
        return None
    salt = new_id()
    name = _name(repo, target, merged[0])
    return PlainMerge(
        id=salt, target=target, old=old, new=new, name=name, environment=environment.fingerprint(repo, target, salt)
    )


def _name(repo: Repo, target: str, merged: str) -> str:
    """git passes what the user typed. Failing that, a branch that points there, or a task that has gone on since."""
    typed = os.environ.get(f"GITHEAD_{merged}")
    if typed:
        ref = repo.here.text(
            "rev-parse", "-q", "--verify", "--symbolic-full-name", "--end-of-options", typed, check=False
        )
        if ref.startswith("refs/"):
            return ref.removeprefix("refs/heads/")
    branches = {name: head for name, head in repo.refs("refs/heads/").items() if name != target}
    exact = (name for name, head in branches.items() if head == merged)
    later = (
        task.branch
        for task in tasks.ready(repo)
        if merged in repo.commits("--first-parent", branches.get(task.branch, task.start), f"^{task.start}")
    )
    return next(chain(exact, later), merged[:7])


def record(repo: Repo, merge: PlainMerge) -> bool:
    """The caller holds the queue. False if it has been gated already."""
    # Some hook managers start the hook a second time, and a commit may return to where it had landed.
    known = Receipts(repo).move_at(merge.new, merge.target)
    if known and (known.receipt.target, known.receipt.base) == (merge.target, merge.old):
        return False
    if not repo.contains(targets.tip(repo, merge.target), merge.new):  # recovery has just undone it
        return False
    PLAIN_MERGE.put(repo, "plain-merge", merge, keeps=merge.new)
    return True


def forget(repo: Repo, pid: int) -> None:
    files.remove(repo.live / "merges" / str(pid), within=repo.live)


def orphans(repo: Repo) -> list[int]:
    """The hooks that noted a merge, and are gone."""
    found = []
    for path in (repo.live / "merges").glob("[0-9]*"):
        with suppress(FileNotFoundError, ValueError):
            if not locks.lives(int(path.name), since=path.stat().st_mtime):
                found.append(int(path.name))
    return found


def adopt(repo: Repo, pid: int) -> None:
    """The caller holds the queue. Of the hook's environment only PATH is known, since the rest may be secret."""
    lines = os.fsdecode((repo.live / "merges" / str(pid)).read_bytes()).split("\n")
    branch, old, new, gits_own, path = (*lines, "", "", "", "")[:5]
    is_whole = repo.is_commit(old) and repo.is_commit(new)
    merge = to_gate(repo, branch.removeprefix("refs/heads/"), old, new) if is_whole else None
    if merge:
        hooks_path = [each for each in path.split(os.pathsep) if each != gits_own]
        has_same_path = hooks_path == os.get_exec_path(scrubbed_environment())
        if not has_same_path or load.require(repo, merge.target, old).config.declared_variables():
            merge.environment = "unknown"
        record(repo, merge)
    forget(repo, pid)
