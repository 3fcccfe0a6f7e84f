"""Which plain merges are to be gated. The hook's script notes each in a file first, in case gitloop is killed."""

import os

from gitloop import files, progress
from gitloop.errors import LoopError
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.landing.journal import PLAIN_MERGE, PlainMerge
from gitloop.landing.ticket import environment
from gitloop.policy import load
from gitloop.process import locks
from gitloop.receipts import history
from gitloop.receipts.store import Receipts
from gitloop.records import new_id


def to_gate(repo: Repo, branch: str | None, old: str | None, new: str | None) -> PlainMerge | None:
    target = targets.default(repo)
    if not target or branch != target or not old or not new or old == new or not repo.contains(new, old):
        return None
    parents = repo.parents(new)
    merged = parents[1:] if parents[1:] and parents[0] == old else [new]
    if history.is_upstream_merge(repo, merged, targets.upstreams(repo, target)):
        return None
    try:
        load.require(repo, target, old)
    except LoopError as error:
        if error.code != "no-policy":
            progress.warn(f"{error.message}. This merge is not gated.")
        return None
    # git passes the name that the user typed; failing that, any other branch that points there.
    branches = (name for name, commit in repo.refs("refs/heads/").items() if commit == merged[0] and name != target)
    typed, salt = os.environ.get(f"GITHEAD_{merged[0]}", ""), new_id()
    name = typed if repo.branch(typed) else next(branches, merged[0][:7])
    return PlainMerge(id=salt, target=target, old=old, new=new, name=name, environment=environment(repo, target, salt))


def record(repo: Repo, merge: PlainMerge) -> bool:
    """The caller holds the queue. False if it has been gated already."""
    # Some hook managers start the hook a second time, and a commit may return to where it had landed.
    known = Receipts(repo).move_at(merge.new, merge.target)
    if known and (known.receipt.target, known.receipt.base) == (merge.target, merge.old):
        return False
    PLAIN_MERGE.put(repo, "plain-merge", merge, keeps=merge.new)
    return True


def forget(repo: Repo, pid: int) -> None:
    files.remove(repo.live / "merges" / str(pid))


def orphans(repo: Repo) -> list[int]:
    """The hooks that noted a merge, and are gone."""
    noted = (int(path.name) for path in (repo.live / "merges").glob("*") if path.name.isdigit())
    return [pid for pid in noted if not locks.lives(pid)]


def adopt(repo: Repo, pid: int) -> None:
    """The caller holds the queue."""
    words = os.fsdecode((repo.live / "merges" / str(pid)).read_bytes()).split()
    is_whole = len(words) == 3 and all(map(repo.is_commit, words[1:]))
    if is_whole and (merge := to_gate(repo, words[0].removeprefix("refs/heads/"), *words[1:])):
        record(repo, merge)
    forget(repo, pid)
