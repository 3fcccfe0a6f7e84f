"""Roll back the landing of a batch that broke a post-merge check, and first any later ones that are in its way."""

from gitloop import progress
from gitloop.checks.result import CheckRun
from gitloop.errors import LoopError, command
from gitloop.gate import wording
from gitloop.gate.result import IN_THE_WAY, Refused, Result, from_error
from gitloop.publish.journal import Landing
from gitloop.publish.landed import Landed
from gitloop.publish.revert import revert
from gitloop.receipts.record import Receipt


def after_failure(landed: Landed, guilty: Landing, run: CheckRun) -> bool:
    """Returns whether it is off the target."""
    cause = f"post-merge {wording.failed(run, landed.target)}"
    landed.update(guilty, output=run.result.tail, log=str(run.log))
    for other in reversed(landed.standing_after(guilty)):
        # It would stay without the work that it is stacked on.
        if landed.repo.contains(other.receipt.head, guilty.receipt.head):
            _roll_back_innocent(landed, other, guilty)
    while True:
        try:
            rollback = _revert(landed, guilty, f"The {cause}.")
        except (Refused, LoopError, OSError) as error:
            refusal = from_error(error)
            if refusal.outcome != "rollback-failed" or not _clear_way(landed, guilty, refusal.files):
                return _note_refusal(landed, guilty, cause, refusal)
        else:
            message = f"{cause}, so {rollback.commit[:7]} took the landing back"
            if rollback.pushed:
                message += f", on {landed.remote} too"
            landed.update(guilty, outcome="rolled-back", message=message, rollback=rollback.commit)
            return True


def _note_refusal(landed: Landed, guilty: Landing, cause: str, refusal: Result) -> bool:
    if refusal.outcome == "unchanged":
        landed.update(guilty, outcome="rolled-back", message=f"{cause}, and {refusal.message}")
        return True
    commit = guilty.receipt.commit
    ways = list(refusal.next)
    if refusal.outcome == "deferred":
        ways.append(command("git", "loop", "rollback", commit[:12], "--target", landed.target))
    message = f"{cause}, but {commit[:7]} is still on {landed.target}: {refusal.message}"
    landed.update(guilty, refusal.code, outcome="rollback-failed", files=refusal.files, message=message, next=ways)
    return False


def _clear_way(landed: Landed, guilty: Landing, conflicts: list[str]) -> bool:
    """Roll back one that may build on the guilty landing: the newest that conflicts, or else the newest."""
    later = landed.standing_after(guilty)
    conflicting = [each for each in later if any(file.path in conflicts for file in each.receipt.files)]
    choices = conflicting[-1:] + [each for each in later[-1:] if each not in conflicting]
    return any(_roll_back_innocent(landed, other, guilty) for other in choices)


def _roll_back_innocent(landed: Landed, other: Landing, guilty: Landing) -> bool:
    reason = f"It landed on top of {guilty.change.name}, which had to be rolled back."
    try:
        rollback = _revert(landed, other, reason, innocent=True)
    except (Refused, LoopError, OSError):
        return False
    message = f"{rollback.commit[:7]} took it back, to clear the way for the rollback of {guilty.change.name}"
    progress.say(f"{other.change.name}: {message}. It gets another turn.")
    landed.update(other, IN_THE_WAY, outcome="rolled-back", message=message, rollback=rollback.commit)
    return True


def _revert(landed: Landed, landing: Landing, reason: str, *, innocent: bool = False) -> Receipt:
    author = landing.change.author
    return revert(
        landed.gate,
        landing.receipt,
        landed.target,
        author,
        reason,
        automatic=True,
        innocent=innocent,
        remote=landed.remote,
    )
