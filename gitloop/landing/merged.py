"""`verify --check`: check the tree that a forge made of a proposal, and give it a receipt."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from gitloop.checks import gate_worktree
from gitloop.checks.checker import Checker
from gitloop.checks.gate_worktree import GateWorktree
from gitloop.gate import wording
from gitloop.gate.evaluate import AFTER_FORGE_MERGE, Subject, evaluate
from gitloop.gate.result import Result, from_receipt
from gitloop.git.repo import Repo
from gitloop.landing import recovery
from gitloop.policy import load
from gitloop.receipts import history
from gitloop.receipts.fingerprint import fingerprints
from gitloop.receipts.located import Located
from gitloop.receipts.store import Receipts
from gitloop.records import new_id, now


def check_all(repo: Repo, tip: str, commits: Collection[str]) -> Iterator[Result]:
    """Oldest first."""
    recovery.refuse_from_inside(repo)
    with gate_worktree.lease(repo) as gate:
        for each in reversed(history.copies(repo, tip)):
            if each.is_pull_request and each.commit in commits:
                receipt = each.receipt
                yield replace(_check(gate, each), name=receipt.name, head=receipt.head)


def _check(gate: GateWorktree, found: Located) -> Result:
    repo = gate.repo
    landing = found.receipt
    policy = load.require(repo, landing.target, found.below)
    subject = Subject(found.commit, f"{landing.name} as merged", found.below, landing.target)
    evaluation = evaluate(Checker(gate, landing.target, policy.config), subject, AFTER_FORGE_MERGE)
    run = evaluation.failure
    if run and run.has_no_verdict:
        return wording.could_not_run(run)
    if run:
        return wording.about(run, "rejected", "check-failed", wording.failed(run, f"{found.commit[:7]}, its merge"))
    receipt = replace(
        landing,
        id=new_id(),
        at=now(),
        files=fingerprints(repo, found.below, found.commit),
        checked_commit=found.commit,
        checked_tree=landing.tree,
        checks=[each.result for each in evaluation.runs],
        policy=policy.hash,
        policy_source=policy.source,
        pushed=False,
        signature=None,
    )
    Receipts(repo).write(receipt)
    result = from_receipt(receipt, "passed", f"its merge {found.commit[:7]} passes, and now has a receipt")
    return replace(result, receipt=receipt.id, next=["git loop sync"])
