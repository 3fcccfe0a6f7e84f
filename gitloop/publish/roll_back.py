"""Roll back the landing of a batch that broke a post-merge check, and first any later ones that are in its way."""

from collections.abc import Sequence

from gitloop import progress
from gitloop.checks.result import CheckRun
from gitloop.errors import LoopError, command
from gitloop.gate import codes, wording
from gitloop.gate.codes import Outcome
from gitloop.gate.refusals import (
    CannotRevert,
    Refusal,
    Refused,
    Unchanged,
    refusal_of,
)
from gitloop.publish.journal import Landing
from gitloop.publish.landed import Landed, Rollback
from gitloop.publish.revert import Reason, revert
from gitloop.receipts.record import Receipt


def after_failure(landed: Landed, culprit: Landing, run: CheckRun) -> bool:
    """Returns whether it is off the target."""
    for other in reversed(landed.standing_after(culprit)):
        # It would stay without the work that it is stacked on.
        if landed.repo.contains(other.receipt.head, culprit.receipt.head):
            _roll_back_innocent(landed, other, culprit)
    rollback = _roll_back(landed, culprit, f"post-merge {wording.failed(run, landed.target)}")
    landed.rollbacks[culprit.receipt.id] = rollback._replace(failure=run)
    return rollback.outcome is Outcome.ROLLED_BACK


def _roll_back(landed: Landed, culprit: Landing, cause: str) -> Rollback:
    while True:
        try:
            receipt = _revert(landed, culprit, Reason(f"The {cause}.", by="gitloop"))
        except (Refused, LoopError, OSError) as error:
            refusal = refusal_of(error)
            if not isinstance(refusal, CannotRevert) or not _clear_way(landed, culprit, refusal.conflicts):
                return _after_refusal(landed, culprit, cause, refusal)
        else:
            pushed = f", on {landed.remote} too" if receipt.pushed else ""
            message = f"{cause}, so {receipt.commit[:7]} took the landing back{pushed}"
            return Rollback(Outcome.ROLLED_BACK, codes.CHECK_FAILED, message, receipt.commit)


def _after_refusal(landed: Landed, culprit: Landing, cause: str, refusal: Refusal) -> Rollback:
    if isinstance(refusal, Unchanged):
        return Rollback(Outcome.ROLLED_BACK, codes.CHECK_FAILED, f"{cause}, and {refusal.message}")
    result = wording.result_of(refusal)
    commit = culprit.receipt.commit
    if result.outcome is Outcome.DEFERRED:
        result = result.with_next(command("git", "loop", "rollback", commit[:12], "--target", landed.target))
    message = f"{cause}, but {commit[:7]} is still on {landed.target}: {result.message}"
    return Rollback(Outcome.ROLLBACK_FAILED, result.code, message, files=result.files, next=result.next)


def _clear_way(landed: Landed, culprit: Landing, conflicts: Sequence[str]) -> bool:
    """Roll back one that may build on the culprit: the newest that conflicts, or else the newest."""
    later = landed.standing_after(culprit)
    conflicting = [each for each in later if any(file.path in conflicts for file in each.receipt.files)]
    choices = conflicting[-1:] + [each for each in later[-1:] if each not in conflicting]
    return any(_roll_back_innocent(landed, other, culprit) for other in choices)


def _roll_back_innocent(landed: Landed, other: Landing, culprit: Landing) -> bool:
    text = f"It landed on top of {culprit.change.name}, which had to be rolled back."
    try:
        receipt = _revert(landed, other, Reason(text, by="gitloop", code=codes.IN_THE_WAY))
    except (Refused, LoopError, OSError):
        return False
    message = f"{receipt.commit[:7]} took it back, to clear the way for the rollback of {culprit.change.name}"
    progress.say(f"{other.change.name}: {message}. It gets another turn.")
    landed.rollbacks[other.receipt.id] = Rollback(Outcome.ROLLED_BACK, codes.IN_THE_WAY, message, receipt.commit)
    return True


def _revert(landed: Landed, landing: Landing, reason: Reason) -> Receipt:
    return revert(landed.gate, landing.receipt, landed.target, landing.change.author, reason, remote=landed.remote)
