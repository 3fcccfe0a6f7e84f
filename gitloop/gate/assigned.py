"""What a plan adds to a task's landing: allowed paths, acceptance checks, and its part of the receipt."""

from collections.abc import Callable

from msgspec.structs import replace

from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.errors import listing
from gitloop.gate import wording
from gitloop.gate.result import Refused, refuse
from gitloop.git.trees import FileDiff
from gitloop.policy import commands
from gitloop.policy.load import LEDGER
from gitloop.policy.values import matcher
from gitloop.receipts import contract
from gitloop.receipts.record import Receipt
from gitloop.tasks.record import Assignment


def refuse_outside_writes(assignment: Assignment | None, diff: list[FileDiff]) -> None:
    if not assignment or not assignment.writes:
        return
    allowed = may_write(assignment.writes)
    # Any task may add a record or a rule: a fix has to.
    outside = [
        file.path for file in diff if not allowed(file.path) and not (file.added and file.path.startswith(LEDGER))
    ]
    if outside:
        message = f"it changes {listing(outside)}, but may write only {listing(assignment.writes)}"
        raise refuse("rejected", "outside-writes", message, outside)


def may_write(writes: list[str]) -> Callable[[str], bool]:
    return matcher([_from_root(pattern) for pattern in writes]) if writes else lambda path: True


def _from_root(pattern: str) -> str:
    """Tasks are kept apart by how their patterns begin, so `conf.py` must not allow `src/conf.py`."""
    return pattern if pattern.startswith(("!", "/", "./", "*", "?", "[")) else f"/{pattern}"


def accept(
    checker: Checker, assignment: Assignment | None, commit: str, name: str, earlier: list[CheckRun]
) -> list[CheckRun]:
    """The target is expected to fail these, so a failure is always the task's."""
    checks = assignment.acceptance(checker.config) if assignment else {}
    runs = checker.run_all(commit, checks, name)
    if all(run.passed for run in runs):
        return runs
    last = runs[-1]
    if last.has_no_verdict:
        raise Refused(wording.could_not_run(last))
    message = f"its acceptance check failed ({last.result.reason}): {commands.text(checks[last.result.name].run)}"
    result = wording.about(last, "rejected", "check-failed", message)
    result.checks = [run.result for run in (*earlier, *runs)]
    raise Refused(result)


def stamped(receipt: Receipt, assignment: Assignment | None, diff: list[FileDiff] | None = None) -> Receipt:
    if not assignment:
        return receipt
    return replace(
        receipt,
        run=assignment.place,
        attempt=assignment.attempt,
        worker=assignment.worker,
        claimed=assignment.claimed,
        contest=assignment.contest,
        contract=contract.make(assignment.claimed, diff or []),
    )
