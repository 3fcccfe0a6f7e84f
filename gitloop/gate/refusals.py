"""Why a change does not go on. Decisions are made on these types, and `wording.result_of` puts each into words."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from gitloop.checks.result import CheckRun
from gitloop.errors import LoopError
from gitloop.gate import codes
from gitloop.gate.codes import Code
from gitloop.gate.hold import Hold
from gitloop.git.checkout import CheckoutBusy
from gitloop.receipts.record import Approval, Fire, Review

MOST_TRIES = 20


class CheckFailed(Struct, frozen=True):
    """As far as anyone has asked, it passes without the change."""

    run: CheckRun
    where: str  # the name of the commit


class CheckError(Struct, frozen=True):
    """The check could not run."""

    run: CheckRun


class TargetRed(Struct, frozen=True):
    """The check fails without the change too."""

    run: CheckRun
    target: str
    base: str


class SetupBroken(Struct, frozen=True):
    """Setup fails, and without the change too."""

    run: CheckRun
    target: str
    base: str


class AcceptanceFailed(Struct, frozen=True):
    """A check that the task's plan asks for."""

    run: CheckRun
    command: str
    passed: Sequence[CheckRun]


class Conflicts(Struct, frozen=True):
    target: str
    files: Sequence[str]
    revert: str | None = None  # if it is the work that this commit reverted that conflicts
    # If a command was to make the files again, and failed.
    cause: str = ""
    output: str = ""
    log: str | None = None


class Unapproved(NamedTuple):
    hold: Hold
    record: Approval  # as it is shown and stored
    base: str


class Held(Struct, frozen=True):
    """All that wait for a person, so that one decision covers them."""

    holds: Sequence[Unapproved]


class NotPassedByReview(Struct, frozen=True):
    review: Review
    code: Code
    cause: str  # if the reviewer gave no verdict
    output: str


class Unchanged(Struct, frozen=True):
    """There is nothing to do. With a `commit`, that is what the task's plan asked for, and `runs` show it."""

    message: str
    warnings: Sequence[str] = ()
    commit: str | None = None
    runs: Sequence[CheckRun] = ()


class Rejected(Struct, frozen=True):
    """The change breaks a rule, whatever the checks would say."""

    code: Code
    message: str
    files: Sequence[str] = ()
    next: Sequence[str] = ()
    rules: Sequence[Fire] = ()
    output: str = ""  # of a run that shows it


class Deferred(Struct, frozen=True):
    """No verdict: something else is in the way."""

    code: Code
    message: str
    files: Sequence[str] = ()
    next: Sequence[str] = ()


class CannotRevert(Struct, frozen=True):
    message: str
    next: Sequence[str]
    conflicts: Sequence[str] = ()
    run: CheckRun | None = None  # that fails without the landing


OfACheck = CheckFailed | CheckError | TargetRed | SetupBroken
Refusal = (
    OfACheck | AcceptanceFailed | Conflicts | Held | NotPassedByReview | Unchanged | Rejected | Deferred | CannotRevert
)


class Refused(Exception):
    """A step said no."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal)
        self.refusal = refusal


def refusal_of(error: Refused | LoopError | OSError) -> Refusal:
    if isinstance(error, Refused):
        return error.refusal
    if isinstance(error, LoopError):
        files = error.files if isinstance(error, CheckoutBusy) else ()
        return Deferred(Code(error.code), error.message, files, error.next)
    return Deferred(codes.CHECK_ERROR, str(error), next=["git loop doctor"])


def keeps_moving(target: str) -> Refused:
    return Refused(Deferred(codes.GIT_FAILED, f"{target} moved during each of {MOST_TRIES} rounds of checks"))
