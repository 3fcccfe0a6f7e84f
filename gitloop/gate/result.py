"""What became of one change."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from gitloop.checks.result import CheckResult
from gitloop.errors import LoopError, listing
from gitloop.git.checkout import CheckoutBusy
from gitloop.receipts.record import Approval, Fire, Receipt, Review

MOST_TRIES = 20
IN_THE_WAY = "in-the-way"  # taken back only so that another landing could be
STATUS = {
    "landed": 0,
    "passed": 0,
    "unchanged": 0,
    "queued": 0,
    "proposed": 0,
    "updated": 0,
    "stopped": 1,
    "rejected": 1,
    "held": 1,
    "rolled-back": 1,
    "deferred": 3,
    "rollback-failed": 3,
}


class Suspect(Struct):
    name: str
    commit: str
    files: list[str]


class Result(Struct, kw_only=True):
    name: str = ""
    outcome: str
    code: str | None = None
    commit: str | None = None
    receipt: str | None = None
    files: list[str] = []
    target: str = ""
    head: str | None = None  # the branch's commit that was judged
    hold: Approval | None = None  # the first of `holds`
    holds: list[Approval] = []  # what an approval would cover
    resolved: list[str] = []  # files whose conflict gitloop resolved, or that it regenerated
    rules: list[Fire] = []  # those that stopped it
    review: Review | None = None
    message: str
    output: str = ""  # the end of what the failing command printed
    log: str | None = None
    checks: list[CheckResult] = []
    landed_since: list[Suspect] = []  # likeliest other half first
    rollback: str | None = None  # the commit that took the landing back
    url: str | None = None  # of its pull request
    saved: str | None = None  # the folder that holds the removed worktree's ignored files
    warnings: list[str] = []
    next: list[str] = []

    @property
    def is_a_judgement(self) -> bool:
        """Whether it leaves a receipt though nothing landed."""
        return self.outcome in ("rejected", "held") or (self.outcome == "unchanged" and bool(self.commit))


class Refused(Exception):
    """A step of a landing said no."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.message)
        self.result = result


def refuse(outcome: str, code: str | None, message: str, files: list[str] | None = None) -> Refused:
    return Refused(Result(outcome=outcome, code=code, message=message, files=files or []))


def joined(held: Result, other: Result) -> Result:
    """A hold, with what else stands in the change's way."""
    return replace(
        held,
        message=f"{held.message}; also, {other.message}",
        holds=[*held.holds, *other.holds],
        output=other.output,
        log=other.log,
        next=list(dict.fromkeys([*held.next, *other.next])),
    )


def keeps_moving(target: str) -> Refused:
    return refuse("deferred", "git-failed", f"{target} moved during each of {MOST_TRIES} rounds of checks")


def from_error(error: Refused | LoopError | OSError) -> Result:
    """Anything but a refusal is no verdict on the change."""
    if isinstance(error, Refused):
        return error.result
    if not isinstance(error, LoopError):
        return Result(outcome="deferred", code="check-error", message=str(error), next=["git loop doctor"])
    files = error.files if isinstance(error, CheckoutBusy) else []
    return Result(outcome="deferred", code=error.code, message=error.message, files=files, next=error.next)


def from_receipt(receipt: Receipt, outcome: str, message: str) -> Result:
    return Result(
        outcome=outcome,
        message=message,
        resolved=receipt.resolved,
        commit=receipt.commit,
        receipt=None if outcome == "passed" else receipt.id,
        files=[file.path for file in receipt.files],
        checks=receipt.checks,
        review=receipt.review,
        warnings=list(_warnings(receipt)),
    )


def _warnings(receipt: Receipt) -> Iterator[str]:
    for check in receipt.checks:
        if check.flaky:
            tests = f" ({listing(check.flaky_tests)})" if check.flaky_tests else ""
            yield f'check "{check.name}" is flaky: it passed only on attempt {check.attempts}{tests}'
    for revert in receipt.restores:
        yield f"the work that {revert[:7]} reverted is back with it"
    if receipt.review and receipt.review.verdict == "fail":
        yield f"{receipt.review.reviewer} had failed this commit"
    if receipt.probe and receipt.probe.blind:
        yield f"no check notices if these are taken out: {listing(map(str, receipt.probe.blind))}"
    for proof in receipt.proofs:
        if proof.state in ("waived", "unproven"):
            yield f"escape {proof.escape} is {proof.state}: {proof.reason}"
