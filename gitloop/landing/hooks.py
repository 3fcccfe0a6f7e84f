"""What the git hooks do. Heavy imports wait until there is work, since most commits and merges have none."""

import os
from typing import TYPE_CHECKING

from gitloop import progress
from gitloop.git import target as targets
from gitloop.git import trees, worktrees
from gitloop.git.repo import EMPTY, Repo
from gitloop.policy import load
from gitloop.policy.config import Config

if TYPE_CHECKING:
    from gitloop.landing.result import Result


def pre_commit(repo: Repo) -> "Result | None":
    """Validate the config and ledger, and run the `commit` checks, on the staged tree. Returns a refusal, if any."""
    if repo.is_checking_caller:
        return None
    # With `commit -a` or paths, git stages into a temporary index.
    index = {name: os.path.abspath(os.environ[name]) for name in ("GIT_INDEX_FILE",) if name in os.environ}
    tree, head, target = repo.here.using(**index).text("write-tree"), repo.resolve("HEAD"), targets.default(repo)
    staged = trees.changes(repo, head or EMPTY, tree, ".gitloop")
    if any(change.path != load.CONFIG for change in staged):
        from gitloop.escapes import ledger

        ledger.written_by(repo, staged).sound("as staged")
    if any(change.path == load.CONFIG and change.after != trees.ABSENT for change in staged):
        policy = load.read(repo, tree, "as staged")
    else:
        tip = repo.resolve(f"refs/heads/{target}") if target else None
        policy = load.usable(repo, tip) if tip else None
    if not policy or not policy.config.staged("commit"):
        return None
    return _check_staged(repo, repo.scratch_commit(tree, *filter(None, [head])), target or "", policy.config)


def _check_staged(repo: Repo, commit: str, target: str, config: Config) -> "Result | None":
    from gitloop.checks import gate as gates
    from gitloop.checks.checker import Checker
    from gitloop.execution.site import HERE
    from gitloop.landing import faults

    with gates.lease(repo) as gate:
        checker = Checker(gate.at(HERE), target, config)  # staged files stay on this machine
        for name, check in config.staged("commit").items():
            run = checker.run(commit, name, check, "the staged files")
            if run.passed:
                continue
            head = (*repo.parents(commit), commit)[0]
            if run.result.status == "error" or (run.not_found and faults.fault(checker, run, head, "HEAD") != "change"):
                # No verdict must not stop people from saving their work. Landing runs the check anyway.
                progress.warn(f"{faults.could_not_run(run).result.message}. The commit goes ahead unchecked.")
                continue
            return faults.about(run, "rejected", "check-failed", faults.failed(run, "the staged files")).result
    return None


def post_merge(repo: Repo, squashed: bool) -> "Result | None":
    if squashed or repo.is_checking_caller:
        return None
    here = worktrees.current(repo)
    from gitloop.landing import merges

    merge = merges.to_gate(repo, here.branch if here else None, repo.resolve("ORIG_HEAD"), repo.resolve("HEAD"))
    if not merge:
        merges.forget(repo, os.getpid())
        return None
    from gitloop.landing import plain_merge, recovery

    with recovery.holding_queue(repo) as gate:
        recorded = merges.record(repo, merge)
        merges.forget(repo, os.getpid())
        return plain_merge.gate_merge(gate, merge) if recorded else None
