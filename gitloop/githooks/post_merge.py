"""The hooks that follow a move of the target: post-merge, post-commit and post-rewrite.

They only make sure that the verdict comes at once. Without them it is the next command's.
"""

from gitloop.gate.result import Result
from gitloop.git import target as targets
from gitloop.git import worktrees
from gitloop.git.repo import Repo
from gitloop.githooks import caller
from gitloop.landing import merges, recovery, seen
from gitloop.publish import unpushed


def run(repo: Repo) -> list[Result]:
    target = targets.default(repo)
    here = worktrees.current(repo)
    if repo.is_checking_caller or not target or not here or here.branch != target:
        return []
    seen.begin(repo, target, but_last=True)
    if not merges.first_unjudged(repo, in_hook=True):
        return []
    caller.restore_environment()
    results = recovery.after_hook(repo)
    unpushed.warn_if_purged(repo, target)
    return results
