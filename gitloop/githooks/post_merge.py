"""The post-merge hook."""

import os

from gitloop.gate.result import Result
from gitloop.git import worktrees
from gitloop.git.repo import Repo
from gitloop.landing import merges, plain_merge, recovery


def run(repo: Repo, *, squashed: bool) -> Result | None:
    """Gate the merge that git has just made, if it was into the target."""
    if squashed or repo.is_checking_caller:
        return None
    here = worktrees.current(repo)
    merge = merges.to_gate(repo, here.branch if here else None, repo.resolve("ORIG_HEAD"), repo.resolve("HEAD"))
    if not merge:
        merges.forget(repo, os.getpid())
        return None
    with recovery.holding_queue(repo) as gate:
        recorded = merges.record(repo, merge)
        merges.forget(repo, os.getpid())
        return plain_merge.gate_merge(gate, merge) if recorded else None
