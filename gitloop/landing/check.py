"""`check`: the verdict that a landing would get, outside the queue."""

from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gitloop.checks.checker import Checker
from gitloop.checks.run import gate_worktree
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import LoopError, command
from gitloop.gate import candidate as candidates
from gitloop.gate import receipt as receipts
from gitloop.gate import verdict
from gitloop.gate.approvals import Approvals
from gitloop.gate.candidate import Base, Candidate, Held
from gitloop.gate.change import Change
from gitloop.gate.conclusion import conclude
from gitloop.gate.evaluate import LANDING, Subject, evaluate
from gitloop.gate.merge import own as owning
from gitloop.gate.result import Refused, Result, from_error, from_receipt
from gitloop.git.repo import Repo
from gitloop.landing import admission
from gitloop.receipts.fingerprint import fingerprints
from gitloop.receipts.record import Receipt
from gitloop.tasks import places

if TYPE_CHECKING:
    from gitloop.workers.consult import Meter


def check(repo: Repo, change: Change, meter: "Meter | None" = None) -> Result:
    """With a run's `meter`, the task's reviewer is asked too."""
    admission.require_policy(repo, change, places.tip_for(repo, change.target, change.task))
    reviewer = change.assignment.reviewer if meter and change.assignment else None
    return admission.uncommitted(repo, change) or check_and_review(repo, change, reviewer, meter)


def check_and_review(repo: Repo, change: Change, reviewer: str | None, meter: "Meter | None") -> Result:
    approvals = Approvals(repo, change)
    receipt = None
    with gate_worktree.lease(repo) as gate:
        try:
            candidate, receipt = as_if_landed(
                gate.at(change.site), approvals, places.tip_for(repo, change.target, change.task)
            )
            result = from_receipt(receipt, "passed", f"would land on {change.target}")
            result.warnings += candidate.change.warnings
        except (Refused, LoopError, OSError) as error:
            result = from_error(error)
        if result.outcome in ("passed", "deferred"):
            is_proposed = repo.setting("loop.remote") and not change.assignment and not change.remote
            way = command("git", "loop", "propose", change.name) if is_proposed else change.land_command(repo)
            result.next = [*result.next, way]
        conclude(repo, change, result, approvals.given)
    if not receipt or not reviewer:
        return result
    return _reviewed(repo, change, result, receipt, reviewer, meter)


def as_if_landed(gate: GateWorktree, approvals: Approvals, tip: str) -> tuple[Candidate, Receipt]:
    """Raises `Refused`."""
    repo = gate.repo
    change = approvals.change
    own = owning.trace(repo, change.ref, change.head, tip, change.target, change.task)
    try:
        candidate = candidates.build(gate, approvals, Base(tip, own, partial(gate.checkout, tip)), to_land=False)
    except Held as held:
        raise Refused(verdict.of_held(gate, held)) from None
    except Refused as refused:
        if refused.result.code == "conflict":
            verdict.explain(repo, change, refused.result, tip, own)
        raise
    checker = Checker(gate, change.target, candidate.policy.config, use_cache=change.use_cache)
    evaluation = evaluate(checker, Subject.of([candidate]), LANDING)
    if evaluation.cause:
        raise Refused(verdict.refusal(checker, candidate, evaluation))
    files = fingerprints(repo, tip, candidate.commit)
    return candidate, receipts.for_landing(repo, candidate, evaluation, candidate.commit, files)


def _reviewed(
    repo: Repo, change: Change, passed: Result, receipt: Receipt, reviewer: str, meter: "Meter | None"
) -> Result:
    from gitloop.gate import review  # it loads all the agents' adapters

    try:
        return replace(passed, review=review.obtain(repo, change, receipt, reviewer, meter))
    except (Refused, LoopError, OSError) as error:
        refusal = replace(from_error(error), checks=passed.checks)
    if refusal.outcome == "rejected":
        refusal.next = [change.cd_command(repo)]
    else:
        refusal.next = [*refusal.next, change.land_command(repo)]
    return conclude(repo, change, refusal, receipt.approvals)
