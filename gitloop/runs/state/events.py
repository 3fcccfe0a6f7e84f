"""All that can happen to a run. These are stored, so a field may be added but never changed."""

import re
from functools import reduce
from operator import or_
from typing import Literal, Self

from msgspec import Struct, field
from msgspec.structs import replace

from gitloop.policy.isolation import Mode
from gitloop.process.identity import Identity
from gitloop.receipts.record import Approval, Usage, Via
from gitloop.records import Record
from gitloop.runs.plan.schema import ApprovalMode, Plan
from gitloop.workers.tally import Conversation

TurnKind = Literal["done", "rejected", "deferred", "ask", "failed"]


def _kind(name: str) -> str:
    return re.sub(r"\B(?=[A-Z])", "-", name).lower()


class Event(Record, kw_only=True, tag_field="kind", tag=_kind):
    pass


class Started(Event, kw_only=True):
    run: str
    plan: Plan
    target: str
    base: str
    policy: str
    jobs: int
    isolation: Mode | None = None
    cluster: str | None = None  # none: as git's config says at the time
    push: bool = False  # each landing goes to the remote
    proposes_to: str | None = None  # then `target` is a branch of the run's own, which becomes a pull request


class Moved(Event, kw_only=True):
    cluster: str


class Supervised(Event, kw_only=True):
    """A supervisor takes the lease."""

    generation: int
    process: Identity
    jobs: int


class Clocked(Event, kw_only=True):
    generation: int
    active_ms: int


class Released(Event, kw_only=True):
    generation: int
    active_ms: int
    complete: bool


class PolicyChanged(Event, kw_only=True):
    policy: str


class Paused(Event, kw_only=True):
    pass


class Unpaused(Event, kw_only=True):
    pass


class Resumed(Event, kw_only=True):
    """A person asks for another go at all that failed or was cancelled."""


class Halted(Event, kw_only=True):
    code: str
    reason: str


class Replanned(Event, kw_only=True):
    plan: Plan


class ApprovalChanged(Event, kw_only=True):
    mode: ApprovalMode


class TaskEvent(Event, kw_only=True):
    task: str


class Dispatched(TaskEvent, kw_only=True):
    """This event's id names the turn."""

    generation: int


class TurnEvent(TaskEvent, kw_only=True):
    turn: str


class Began(TurnEvent, kw_only=True):
    """The worker starts."""

    attempt: int
    log: str
    logs: dict[str, str] = {}  # of its contenders


class Worked(TurnEvent, kw_only=True):
    """The work is committed, so a later turn need only land it."""

    changed: bool
    duration_ms: int


class TurnEnd(Struct, kw_only=True, omit_defaults=True):
    kind: TurnKind
    code: str | None = None
    reason: str = ""
    output: str = ""
    files: list[str] = []
    others: list[str] = []  # landings that are the likely other half
    head: str | None = None
    commit: str | None = None
    receipt: str | None = None
    noted_on: str | None = None  # the commit that carries the receipt
    policy: str | None = None
    holds: list[Approval] = []
    worked_ms: int = 0  # of an attempt that left no `Worked`
    work_stands: bool = False  # it is the reviewer that failed, so the next go needs no worker
    retry_at: int | None = None  # when its worker's rate limit ends, in seconds since 1970

    def without_private(self) -> Self:
        return replace(self, reason="", output="")

    @property
    def was_rolled_back(self) -> bool:
        """Then `commit` is the landing that was."""
        return self.kind == "rejected" and self.commit is not None


class Finished(TurnEvent, kw_only=True):
    outcome: TurnEnd
    duration_ms: int = 0
    warnings: list[str] = []

    def without_private(self) -> Self:
        return replace(self, warnings=[])


class Spent(TaskEvent, kw_only=True):
    """It counts even if its turn has been cancelled."""

    usage: Usage | None
    contender: str | None = field(default=None, name="seat")  # "" for the task's worker; none for a reviewer or judge
    worker: str = ""
    conversation: Conversation | None = None
    cancelled: bool = False  # so that no other event counts its time
    duration_ms: int = 0


class Contested(TurnEvent, kw_only=True):
    changed: bool
    winner: str | None = None
    contender: str = field(default="", name="seat")  # the winner's number
    failures: dict[str, TurnEnd] = {}  # by contender's number


class Found(TaskEvent, kw_only=True):
    """The task turns out to have landed: by hand, or just as its turn was cut short."""

    outcome: TurnEnd
    round: int


class Undone(TaskEvent, kw_only=True):
    """Its landing has been reverted since."""

    receipt: str
    by: str


class Claimed(TaskEvent, kw_only=True):
    """A person takes a manual task."""


class Approved(TaskEvent, kw_only=True):
    by: tuple[str, str]
    head: str | None
    via: Via | None = None


class Noted(TaskEvent, kw_only=True):
    note: str  # a person's, and so part of a prompt

    def without_private(self) -> Self:
        return replace(self, note="")


class Rejected(Noted, kw_only=True):
    pass


class SetAside(Noted, kw_only=True):
    state: Literal["blocked", "skipped"]


class Reworked(Noted, kw_only=True):
    pass


def _kinds_of(base: type[Event]) -> list[type[Event]]:
    return [kind for each in base.__subclasses__() for kind in _kinds_of(each)] or [base]


AnyEvent = reduce(or_, _kinds_of(Event))
