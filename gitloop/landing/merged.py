"""`verify --check`: check the trees that a forge or a pull has made of checked changes, and give them receipts."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from gitloop.checks.checker import Checker
from gitloop.checks.run import gate_worktree
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.gate import checking, wording
from gitloop.gate.checking import Subject
from gitloop.gate.codes import Outcome
from gitloop.gate.refusals import CheckError, CheckFailed
from gitloop.gate.result import Result, from_receipt
from gitloop.git.repo import Repo
from gitloop.landing import pulls, recovery
from gitloop.landing.merges import Pull
from gitloop.policy import load
from gitloop.policy.config import ALL_STAGES, BEFORE_LANDING
from gitloop.receipts import history
from gitloop.receipts.fingerprint import fingerprints
from gitloop.receipts.located import Located
from gitloop.receipts.store import Receipts
from gitloop.records import new_id, now


def check_all(repo: Repo, target: str, tip: str, commits: Sequence[str]) -> Iterator[Result]:
    """`commits` are newest first. Each pull request is checked; of the rest, one that passes counts for older ones."""
    recovery.refuse_from_inside(repo)
    proposed = {each.commit: each for each in history.copies(repo, tip, target=target) if each.is_pull_request}
    passed: list[str] = []
    with gate_worktree.lease(repo) as gate:
        for found in (proposed[commit] for commit in reversed(commits) if commit in proposed):
            yield replace(_check(gate, found), name=found.receipt.name, head=found.receipt.head)
        for commit in commits:
            if commit not in proposed and not any(repo.contains(each, commit) for each in passed):
                result = _check_pulled(gate, target, commit)
                passed += [commit] if result.outcome is Outcome.PASSED else []
                yield replace(result, name=commit[:7], target=target)


def _check_pulled(gate: GateWorktree, target: str, commit: str) -> Result:
    repo = gate.repo
    parents = repo.parents(commit)
    policy = load.require(repo, target, commit)
    subject = Subject(commit, f"{target} at {commit[:7]}", parents[0], f"{target} at {parents[0][:7]}")
    runs, refusal = checking.run_checks(Checker(gate, target, policy.config), subject, ALL_STAGES, checking.as_it_ran)
    if not isinstance(refusal, CheckError):
        pulls.write_receipt(repo, Pull(target, parents[0], commit, parents[-1]), policy, runs)
    if refusal:
        return wording.result_of(refusal)
    return Result(
        outcome=Outcome.PASSED, message="it passes, and now has a receipt", commit=commit, next=["git loop sync"]
    )


def _check(gate: GateWorktree, found: Located) -> Result:
    repo = gate.repo
    landing = found.receipt
    policy = load.require(repo, landing.target, found.below)
    subject = Subject(found.commit, f"{landing.name} as merged", found.below, landing.target)
    checker = Checker(gate, landing.target, policy.config)
    runs, refusal = checking.run_checks(checker, subject, BEFORE_LANDING, checking.as_it_ran)
    if isinstance(refusal, CheckFailed):
        refusal = replace(refusal, where=f"{found.commit[:7]}, its merge")
    if refusal:
        return wording.result_of(refusal)
    receipt = replace(
        landing,
        id=new_id(),
        at=now(),
        files=fingerprints(repo, found.below, found.commit),
        checked_commit=found.commit,
        checked_tree=landing.tree,
        checks=[each.result for each in runs],
        policy=policy.hash,
        policy_source=policy.source,
        pushed=False,
        signature=None,
    )
    Receipts(repo).write(receipt)
    result = from_receipt(receipt, Outcome.PASSED, f"its merge {found.commit[:7]} passes, and now has a receipt")
    return replace(result, receipt=receipt.id, next=["git loop sync"])
