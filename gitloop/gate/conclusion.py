"""The last step of every verdict: keep what `status` and `approve` need of it."""

from msgspec.structs import replace

from gitloop.checks.run.redact import without_paths
from gitloop.gate import approvals, codes
from gitloop.gate.change import Change
from gitloop.gate.codes import Outcome
from gitloop.gate.result import Result
from gitloop.git.repo import Repo
from gitloop.tasks import record as tasks
from gitloop.tasks import verdicts
from gitloop.tasks.verdicts import VERDICTS, Verdict

_REACHED_THE_TARGET = (Outcome.LANDED, Outcome.ROLLED_BACK, Outcome.ROLLBACK_FAILED)


def conclude(repo: Repo, change: Change, result: Result) -> Result:
    """Returns the result with the change's name."""
    if not _only_repeats_a_waiting_hold(repo, change, result):
        _store(repo, change, result)
    return replace(result, name=change.name, target=change.target, head=change.head)


def _only_repeats_a_waiting_hold(repo: Repo, change: Change, result: Result) -> bool:
    """A `check` must not take a landing of the same commit off the list of those that wait."""
    is_only_shown = result.outcome is Outcome.HELD and not result.receipt
    last = verdicts.of_branch(repo, change.branch) if is_only_shown else None
    return bool(last and last.asks_to_land and last.head == change.head)


def _store(repo: Repo, change: Change, result: Result) -> None:
    key = verdicts.verdict_key(change.branch)
    gets_another_turn = result.code == codes.IN_THE_WAY
    unused = [] if result.outcome in _REACHED_THE_TARGET and not gets_another_turn else approvals.given(repo, change)
    if result.outcome is Outcome.DEFERRED and unused:
        # It is shown as waiting once more, so that the person who approved it can send it on again.
        holds = unused[-1:]
        asks_to_land = True
    else:
        holds = list(result.holds) if result.outcome is Outcome.HELD else []  # a pull request's wait on the forge
        asks_to_land = bool(holds and result.receipt)  # `check` leaves no receipt
    if not (unused or holds or (change.task and tasks.find(repo, change.name))):
        VERDICTS.delete(repo, key)
        return
    verdict = Verdict(
        head=change.head,
        base=repo.branch(change.target) or change.head,
        outcome=result.outcome,
        code=result.code,
        receipt=result.receipt,
        reviewer=change.reviewer,
        approvals=unused,
        name=change.name,
        target=change.target,
        reason=without_paths(result.message),
        options=change.options(),
        holds=holds,
        asks_to_land=asks_to_land,
    )
    VERDICTS.put(repo, key, verdict, keeps=change.head)
