"""`check`: the verdict that a landing would get, outside the queue."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from gitloop.checks.run import gate_worktree
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import LoopError, command
from gitloop.gate import candidate as candidates
from gitloop.gate import codes, verdict
from gitloop.gate import receipt as receipts
from gitloop.gate.candidate import Base, Candidate
from gitloop.gate.change import Change, Purpose
from gitloop.gate.codes import Outcome
from gitloop.gate.conclusion import conclude
from gitloop.gate.evaluate import against_the_target, evaluate
from gitloop.gate.merge import own as owning
from gitloop.gate.refusals import (
    Refused,
)
from gitloop.gate.result import Result, from_receipt
from gitloop.gate.wording import from_error
from gitloop.git.repo import Repo
from gitloop.landing import admission
from gitloop.receipts.fingerprint import fingerprints
from gitloop.receipts.record import Receipt
from gitloop.tasks import places

if TYPE_CHECKING:
    from gitloop.workers.consult import Meter


class Passed(NamedTuple):
    candidate: Candidate
    receipt: Receipt  # that its landing would get


def check(repo: Repo, change: Change, meter: "Meter | None" = None) -> Result:
    """With a run's `meter`, the task's reviewer is asked too."""
    admission.require_policy(repo, change, places.tip_for(repo, change.target, change.task))
    reviewer = change.assignment.reviewer if meter and change.assignment else None
    return admission.uncommitted(repo, change) or check_and_review(repo, change, reviewer, meter)


def check_and_review(repo: Repo, change: Change, reviewer: str | None, meter: "Meter | None") -> Result:
    with gate_worktree.lease(repo) as gate:
        try:
            tip = places.tip_for(repo, change.target, change.task)
            judged = as_if_landed(gate.at(change.site), change, tip, Purpose.CHECK)
        except (LoopError, OSError) as error:
            judged = from_error(error)
        if isinstance(judged, Passed):
            result = from_receipt(judged.receipt, Outcome.PASSED, f"would land on {change.target}")
            result = result.with_warnings(*judged.candidate.change.warnings)
        else:
            result = judged
        if result.outcome in (Outcome.PASSED, Outcome.DEFERRED):
            result = result.with_next(_command_to_land(repo, change))
        result = conclude(repo, change, result)
    if isinstance(judged, Passed) and reviewer:
        return _reviewed(repo, change, result, judged.receipt, reviewer, meter)
    return result


def _command_to_land(repo: Repo, change: Change) -> str:
    is_proposed = repo.setting("loop.remote") and not change.assignment and not change.remote
    return command("git", "loop", "propose", change.name) if is_proposed else change.land_command(repo)


def as_if_landed(gate: GateWorktree, change: Change, tip: str, purpose: Purpose) -> Passed | Result:
    """A `Result` is a refusal."""
    while True:  # each turn leaves out more of what the gate itself adds
        judged = _judge(gate, change, tip, purpose)
        if isinstance(judged, Passed) or judged.code != codes.BUILD_AGAIN:
            return judged


def _judge(gate: GateWorktree, change: Change, tip: str, purpose: Purpose) -> Passed | Result:
    repo = gate.repo
    own = owning.trace(repo, change.ref, change.head, tip, change.target, change.task)
    try:
        candidate = candidates.build(gate, change, Base(tip, own, partial(gate.checkout, tip)), purpose)
    except Refused as refused:
        return verdict.of_refusal(repo, change, refused.refusal, tip, lambda: own)
    if candidate.unapproved:
        return verdict.of_held(gate, candidate)
    checker = verdict.checker_for(gate, candidate)
    evaluation = evaluate(checker, candidate, against_the_target)
    if evaluation.refusal:
        return verdict.of_candidate(checker, candidate, evaluation)
    files = fingerprints(repo, tip, candidate.commit)
    return Passed(candidate, receipts.for_landing(repo, candidate, evaluation, candidate.commit, files))


def _reviewed(
    repo: Repo, change: Change, passed: Result, receipt: Receipt, reviewer: str, meter: "Meter | None"
) -> Result:
    from gitloop.gate import review  # it loads all the agents' adapters

    try:
        return replace(passed, review=review.obtain(repo, change, receipt, reviewer, meter))
    except (Refused, LoopError, OSError) as error:
        result = replace(from_error(error), checks=passed.checks)
    way = change.cd_command(repo) if result.outcome is Outcome.REJECTED else change.land_command(repo)
    return conclude(repo, change, result.with_next(way))
