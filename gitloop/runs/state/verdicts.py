"""Record an attempt's result: as a receipt, and as an outcome for the run's log."""

from msgspec.structs import replace

from gitloop.checks.run.redact import without_paths
from gitloop.errors import listing
from gitloop.gate import receipt as receipts
from gitloop.gate.change import Options, pin
from gitloop.gate.codes import Outcome
from gitloop.gate.result import Result
from gitloop.git.repo import Repo
from gitloop.runs.state.events import TurnEnd, TurnKind

_KINDS: dict[Outcome, TurnKind] = {Outcome.REJECTED: "rejected", Outcome.DEFERRED: "deferred"}


def with_receipt(repo: Repo, name: str, result: Result) -> Result:
    """Write the attempt's receipt, which otherwise the queue does."""
    change = pin(repo, name, Options())
    head = result.head or change.head
    return receipts.with_judgement(repo, replace(change, head=head), replace(result, head=head))


def failure_of(result: Result) -> TurnEnd:
    return TurnEnd(
        kind=_KINDS.get(result.outcome, "failed"),
        code=result.code,
        reason=without_paths(result.message),
        output=result.output,
        files=list(result.files) if result.outcome in (Outcome.REJECTED, Outcome.HELD) else [],
        others=[f"{each.name} ({each.commit[:7]}): {listing(each.files)}" for each in result.landed_since],
        head=result.head,
        receipt=result.receipt,
        noted_on=result.commit if result.outcome is Outcome.LANDED else result.head,
    )
