"""What the git hooks do. Heavy imports wait until there is work, since most commits and merges have none."""

import os
from typing import TYPE_CHECKING

from gitloop import progress
from gitloop.errors import LoopError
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
    from gitloop.landing import verdicts

    with gates.lease(repo) as gate:
        checker = Checker(gate.at(HERE), target, config)  # staged files stay on this machine
        for name, check in config.staged("commit").items():
            run = checker.run(commit, name, check, "the staged files")
            if run.passed:
                continue
            head = (*repo.parents(commit), commit)[0]
            if run.result.status == "error" or (
                run.not_found and verdicts.fault(checker, run, head, "HEAD") != "change"
            ):
                # No verdict must not stop people from saving their work. Landing runs the check anyway.
                progress.warn(f"{verdicts.could_not_run(run).result.message}. The commit goes ahead unchecked.")
                continue
            return verdicts.about(run, "rejected", "check-failed", verdicts.failed(run, "the staged files")).result
    return None


def post_merge(repo: Repo, squashed: bool) -> "Result | None":
    here, target = worktrees.current(repo), targets.default(repo)
    if squashed or repo.is_checking_caller or not here or not target or here.branch != target:
        return None
    old, new = repo.resolve("ORIG_HEAD"), repo.resolve("HEAD")
    if not old or not new or old == new or not repo.contains(new, old):
        return None
    from gitloop.receipts import history

    parents, upstream = repo.parents(new), targets.upstreams(repo, target)
    merged = parents[1:] if parents[1:] and parents[0] == old else [new]
    if history.is_upstream_merge(repo, merged, upstream):
        return None
    try:
        load.require(repo, target, old)
    except LoopError as error:
        if error.code != "no-policy":
            progress.warn(f"{error.message}. This merge is not gated.")
        return None
    return _gate(repo, target, old, new, merged[0])


def _gate(repo: Repo, target: str, old: str, new: str, merged: str) -> "Result | None":
    from gitloop.landing import plain_merge, recovery
    from gitloop.landing.journal import PLAIN_MERGE, PlainMerge
    from gitloop.landing.ticket import environment
    from gitloop.receipts.store import Receipts
    from gitloop.records import new_id

    # git passes the name that the user typed; failing that, any other branch that points there.
    branches = (name for name, commit in repo.refs("refs/heads/").items() if commit == merged and name != target)
    typed = os.environ.get(f"GITHEAD_{merged}", "")
    name = typed if repo.branch(typed) else next(branches, merged[:7])
    salt = new_id()
    merge = PlainMerge(id=salt, target=target, old=old, new=new, name=name, environment=environment(repo, target, salt))
    with recovery.holding_queue(repo) as gate:
        # Some hook managers start the hook a second time, and a commit may return to where it had landed.
        known = Receipts(repo).move_at(new, target)
        if known and (known.receipt.target, known.receipt.base) == (target, old):
            return None
        PLAIN_MERGE.put(repo, "plain-merge", merge, keeps=new)
        return plain_merge.gate_merge(gate, merge)
