"""The pre-commit hook. Heavy imports wait until there is work, since most commits have none."""

import os
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gitloop import progress
from gitloop.git import target as targets
from gitloop.git import trees
from gitloop.git.repo import EMPTY, Repo
from gitloop.policy import load
from gitloop.policy.config import Config

if TYPE_CHECKING:
    from gitloop.checks.checker import Checker
    from gitloop.checks.result import CheckRun
    from gitloop.gate.checking import Subject
    from gitloop.gate.refusals import OfACheck
    from gitloop.gate.result import Result


def run(repo: Repo) -> "Result | None":
    """Validate the config and ledger, and run the `commit` checks, on the staged tree. Returns a refusal, if any."""
    if repo.is_checking_caller:
        return None
    # With `commit -a` or paths, git stages into a temporary index.
    index = {name: os.path.abspath(os.environ[name]) for name in ("GIT_INDEX_FILE",) if name in os.environ}
    tree = repo.here.using(**index).text("write-tree")
    head = repo.resolve("HEAD")
    target = targets.default(repo)
    staged = trees.changes(repo, head or EMPTY, tree, ".gitloop")
    if any(change.path != load.CONFIG for change in staged):
        from gitloop.escapes.ledger import store

        store.written_by(repo, staged).sound("as staged")
    if any(change.path == load.CONFIG and change.after != trees.ABSENT for change in staged):
        import gitloop.toolchains  # noqa: F401  # so that the runners are validated too

        policy = load.read(repo, tree, "as staged")
    else:
        tip = repo.resolve(f"refs/heads/{target}") if target else None
        policy = load.usable(repo, tip) if tip else None
    if not policy or not policy.config.staged("commit"):
        return None
    parents = filter(None, [head, repo.resolve("MERGE_HEAD")])
    commit = repo.scratch_commit(tree, *parents, message="Merge the staged files\n")  # which linters of messages skip
    return _check_staged(repo, commit, target or "", policy.config)


def _check_staged(repo: Repo, commit: str, target: str, config: Config) -> "Result | None":
    from gitloop.checks.checker import Checker
    from gitloop.checks.run import gate_worktree
    from gitloop.execution.site import HERE
    from gitloop.gate import checking, wording
    from gitloop.githooks import caller

    caller.restore_environment()
    # As in a landing, `HEAD^..HEAD` shows all that the branch adds to the target.
    tip = repo.branch(target) if target else None
    fork = repo.merge_base(tip, commit) if tip else None
    base, base_name = (fork, target) if fork else (repo.first_parent(commit) or commit, "HEAD")
    subject = checking.Subject(commit, "the staged files", base, base_name)
    with gate_worktree.lease(repo) as gate:
        checker = Checker(gate.at(HERE), target, config)  # staged files stay on this machine
        checker.parent.is_staged = True
        refusal = checking.run_checks(checker, subject, ["commit"], _only_failures).refusal
    return replace(wording.result_of(refusal), name="gitloop") if refusal else None


def _only_failures(checker: "Checker", subject: "Subject", run: "CheckRun") -> "OfACheck | None":
    """Having no verdict must not stop people from saving their work. Landing runs the check anyway."""
    from gitloop.gate import checking, wording
    from gitloop.gate.refusals import CheckError

    blame = checking.against_the_base if run.not_found else checking.as_it_ran
    refusal = blame(checker, subject, run)
    if isinstance(refusal, CheckError):
        progress.warn(f"{wording.could_not_run(run)}. The commit goes ahead unchecked.")
        return None
    return refusal
