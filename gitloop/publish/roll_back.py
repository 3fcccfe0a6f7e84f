"""Roll back the landing of a batch that broke a post-merge check, with any others that are in its way."""

from gitloop import progress
from gitloop.checks.result import CheckRun
from gitloop.errors import LoopError, command
from gitloop.gate import codes, wording
from gitloop.gate.codes import Outcome
from gitloop.gate.refusals import Refusal, Refused, Unchanged, refusal_of
from gitloop.publish import companions, revert
from gitloop.publish.journal import Landing
from gitloop.publish.landed import Landed, Rollback
from gitloop.publish.revert import Reason, Undo
from gitloop.receipts.record import Receipt


def after_failure(landed: Landed, culprit: Landing, run: CheckRun) -> bool:
    """Returns whether it is off the target."""
    cause = f"post-merge {wording.failed(run, landed.target)}"
    try:
        reverts = _revert(landed, culprit, Reason(f"The {cause}.", by="gitloop"))
    except (Refused, LoopError, OSError) as error:
        rollback = _after_refusal(landed, culprit, cause, refusal_of(error))
    else:
        rollback = _after_reverts(landed, culprit, cause, {each.landing: each for each in reverts})
    landed.rollbacks[culprit.receipt.id] = rollback._replace(failure=run)
    return rollback.outcome is Outcome.ROLLED_BACK


def _revert(landed: Landed, culprit: Landing, reason: Reason) -> list[Receipt]:
    gate, target, remote = landed.gate, landed.target, landed.remote
    in_the_way = revert.in_the_way_of(culprit.change.name)
    later = landed.standing_after(culprit)
    every, needed = [], []
    for landing in reversed(landed.standing()):
        every.append(Undo(landing.receipt, landing.change.author, reason if landing == culprit else in_the_way))
        # One that is stacked on it would stay without that work.
        is_stacked = landing in later and landed.repo.contains(landing.receipt.head, culprit.receipt.head)
        if landing == culprit or is_stacked:
            needed.append(every[-1])
    try:
        return revert.revert(gate, needed, target, remote)
    except Refused as refused:
        if not companions.may_help(refused):
            raise
        going = companions.fewest(gate, target, revert.tip_of(landed.repo, target, remote), every, needed)
        if not going:
            raise
    return revert.revert(gate, going, target, remote)


def _after_reverts(landed: Landed, culprit: Landing, cause: str, reverts: dict[str | None, Receipt]) -> Rollback:
    """`reverts` are by the ids of their landings."""
    own = reverts.pop(culprit.receipt.id, None)
    for other in (each for each in landed.standing() if each.receipt.id in reverts):
        commit = reverts[other.receipt.id].commit
        message = f"{commit[:7]} took it back, to clear the way for the rollback of {culprit.change.name}"
        progress.say(f"{other.change.name}: {message}. It gets another turn.")
        landed.rollbacks[other.receipt.id] = Rollback(Outcome.ROLLED_BACK, codes.IN_THE_WAY, message, commit)
    if not own:
        return _after_refusal(landed, culprit, cause, revert.nothing_left(landed.target))
    pushed = f", on {landed.remote} too" if own.pushed else ""
    message = f"{cause}, so {own.commit[:7]} took the landing back{pushed}"
    return Rollback(Outcome.ROLLED_BACK, codes.CHECK_FAILED, message, own.commit)


def _after_refusal(landed: Landed, culprit: Landing, cause: str, refusal: Refusal) -> Rollback:
    if isinstance(refusal, Unchanged):
        return Rollback(Outcome.ROLLED_BACK, codes.CHECK_FAILED, f"{cause}, and {refusal.message}")
    result = wording.result_of(refusal)
    commit = culprit.receipt.commit
    if result.outcome is Outcome.DEFERRED:
        result = result.with_next(command("git", "loop", "rollback", commit[:12], "--target", landed.target))
    message = f"{cause}, but {commit[:7]} is still on {landed.target}: {result.message}"
    return Rollback(Outcome.ROLLBACK_FAILED, result.code, message, files=result.files, next=result.next)
