"""What a plan adds to a task's landing: acceptance checks, and its part of the receipt."""

from msgspec.structs import replace

from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.gate.refusals import AcceptanceFailed, CheckError, Refused
from gitloop.git.trees import FileDiff
from gitloop.policy import commands
from gitloop.receipts import contract
from gitloop.receipts.record import Receipt
from gitloop.tasks.record import Assignment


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
        raise Refused(CheckError(last))
    raise Refused(AcceptanceFailed(last, commands.text(checks[last.result.name].run), [*earlier, *runs[:-1]]))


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
