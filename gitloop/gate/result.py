"""What became of one change."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from gitloop.checks.result import CheckResult
from gitloop.errors import listing
from gitloop.gate.codes import Code, Outcome
from gitloop.receipts.record import Approval, Fire, Receipt, Recorded, Review


class Suspect(Struct, frozen=True):
    name: str
    commit: str
    files: list[str]


class Result(Struct, frozen=True, kw_only=True):
    """What a caller is told. It is made from a refusal, or from a receipt and what followed the landing."""

    name: str = ""
    outcome: Outcome
    code: Code | None = None
    commit: str | None = None
    receipt: str | None = None
    files: Sequence[str] = ()
    target: str = ""
    head: str | None = None  # the branch's commit that was judged
    holds: Sequence[Approval] = ()  # what an approval would cover
    resolved: Sequence[str] = ()  # files whose conflict gitloop resolved, or that it regenerated
    rules: Sequence[Fire] = ()  # those that stopped it
    review: Review | None = None
    recorded: Recorded | None = None  # the fix that it was recognised as
    message: str
    output: str = ""  # the end of what the failing command printed
    log: str | None = None
    checks: Sequence[CheckResult] = ()
    landed_since: Sequence[Suspect] = ()  # likeliest other half first
    rollback: str | None = None  # the commit that took the landing back
    url: str | None = None  # of its pull request
    saved: str | None = None  # the folder that holds the removed worktree's ignored files
    warnings: Sequence[str] = ()
    next: Sequence[str] = ()

    @property
    def needed_no_change(self) -> bool:
        """Its plan is content with the target as it is."""
        return self.outcome is Outcome.UNCHANGED and bool(self.commit)

    @property
    def is_a_judgement(self) -> bool:
        """Whether it leaves a receipt though nothing landed."""
        return self.outcome in (Outcome.REJECTED, Outcome.HELD) or self.needed_no_change

    def with_warnings(self, *warnings: str) -> "Result":
        return replace(self, warnings=(*self.warnings, *warnings))

    def with_next(self, *commands: str) -> "Result":
        return replace(self, next=(*self.next, *commands))


def from_receipt(receipt: Receipt, outcome: Outcome, message: str) -> Result:
    return Result(
        outcome=outcome,
        message=message,
        resolved=receipt.resolved,
        commit=receipt.commit,
        receipt=None if outcome is Outcome.PASSED else receipt.id,
        files=[file.path for file in receipt.files],
        checks=receipt.checks,
        review=receipt.review,
        recorded=receipt.recorded or None,
        warnings=list(_warnings(receipt)),
    )


def _warnings(receipt: Receipt) -> Iterator[str]:
    for check in receipt.checks:
        if check.flaky:
            tests = f" ({listing(check.flaky_tests)})" if check.flaky_tests else ""
            yield f'check "{check.name}" is flaky: it passed only on attempt {check.attempts}{tests}'
        if check.excuse:
            yield f'check "{check.name}" passed with {check.excuse}'
    for revert in receipt.restores:
        yield f"it brought back the work that {revert[:7]} had reverted"
    if receipt.review and receipt.review.verdict == "fail":
        yield f"{receipt.review.reviewer} had failed this commit"
    if receipt.probe and receipt.probe.blind:
        yield f"no check notices if these are taken out: {listing(map(str, receipt.probe.blind))}"
    for proof in receipt.proofs:
        if proof.state in ("waived", "unproven"):
            yield f"escape {proof.escape} is {proof.state}: {proof.reason}"
