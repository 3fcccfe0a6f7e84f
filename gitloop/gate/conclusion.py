"""The last step of every verdict: keep what `status` and `approve` need of it."""

from gitloop.checks.run.redact import without_paths
from gitloop.gate.change import Change
from gitloop.gate.result import Result
from gitloop.git.repo import Repo
from gitloop.receipts.record import Approval
from gitloop.tasks import record as tasks
from gitloop.tasks import verdicts
from gitloop.tasks.verdicts import VERDICTS, Verdict


def conclude(repo: Repo, change: Change, result: Result, approvals: list[Approval]) -> Result:
    """Name the result, and keep it for `status`, with the `approvals` that no landing has used yet."""
    result.name = change.name
    result.target = change.target
    result.head = change.head
    key = verdicts.verdict_key(change.branch)
    hold = result.hold if result.receipt else None  # `check` asks for no landing
    if result.hold and not hold and _is_waiting(repo, key, change):
        return result
    if result.outcome == "deferred" and approvals:  # so that the person who approved it sees that, and can try again
        hold = approvals[-1]
    if not (approvals or result.holds or (change.task and tasks.find(repo, change.name))):
        VERDICTS.delete(repo, key)
        return result
    verdict = Verdict(
        head=change.head,
        base=repo.branch(change.target) or change.head,
        outcome=result.outcome,
        code=result.code,
        receipt=result.receipt,
        reviewer=change.reviewer,
        approvals=approvals,
        name=change.name,
        target=change.target,
        reason=without_paths(result.message),
        options=[flag if value is None else f"{flag}={value}" for flag, value in change.flags().items()],
        hold=hold,
        holds=result.holds,
    )
    VERDICTS.put(repo, key, verdict, keeps=change.head)
    return result


def _is_waiting(repo: Repo, key: str, change: Change) -> bool:
    """Whether a landing of this very commit is held."""
    last = VERDICTS.get(repo, key)
    return bool(last and last.hold and last.head == change.head)
