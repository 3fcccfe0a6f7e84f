"""What each kind of receipt holds. They are all stored, and read back, as one flat `Receipt`."""

from typing import ClassVar, Literal

from msgspec import Struct, field
from msgspec.structs import asdict

from gitloop.checks.result import CheckResult
from gitloop.receipts import record
from gitloop.receipts.record import Approval, Audit, FileChange, Fire, Proof, Receipt
from gitloop.records import new_id, now


class _Kind(Struct, kw_only=True):
    KIND: ClassVar[str]
    id: str = field(default_factory=new_id)
    at: str = field(default_factory=now)
    name: str  # of the task or branch
    target: str
    commit: str  # that carries the note
    tree: str
    base: str  # the target before
    head: str  # the branch's commit

    def receipt(self) -> Receipt:
        return Receipt(kind=self.KIND, **asdict(self))


class _Move(_Kind, kw_only=True):
    """The target moved from `base` to `commit`."""

    commits: list[str]  # that it brought, newest first
    files: list[FileChange]
    checked_commit: str  # in a batch, its top
    checked_tree: str
    policy: str
    policy_source: Literal["committed", "local"]
    checks: list[CheckResult]
    task: str | None
    by: str | None = None


class Landing(_Move, kw_only=True):
    KIND = "landing"
    strategy: str
    rebased: list[str] = []
    authorships: list[str] = []
    resolved: list[str] = []
    intent: str | None = None
    approvals: list[Approval] = []
    test_edits: list[str] = []
    unapproved: list[str] = []
    review: record.Review | None = None
    surface: Audit | None = None
    rules: list[Fire] = []
    proofs: list[Proof] = []
    probe: record.Probe | None = None
    restores: list[str] = []


class Rollback(_Move, kw_only=True):
    KIND = "rollback"
    landing: str  # the id of that receipt
    reverts: str  # its commit
    reason: str


class PostMerge(_Kind, kw_only=True):
    KIND = "post-merge"
    landing: str
    checked_tree: str
    policy: str | None
    policy_source: Literal["committed", "local"]
    checks: list[CheckResult]
    outcome: str


class Pull(_Kind, kw_only=True):
    """The verdict on a tree that a plain pull made of `base` and `head`, the upstream's commit. It is no landing."""

    KIND = "pull"
    checked_commit: str
    checked_tree: str
    policy: str
    policy_source: Literal["committed", "local"]
    checks: list[CheckResult]
    strategy: str  # "merge", "rebase" or "squash"
    outcome: str  # "passed" or "failed"


class Judgement(_Kind, kw_only=True):
    """A verdict on a change that did not land."""

    KIND = "judgement"
    policy_source: Literal["committed", "local"]
    task: str | None
    checks: list[CheckResult]
    rules: list[Fire]
    review: record.Review | None
    outcome: str
    code: str | None
    reason: str


class Review(_Kind, kw_only=True):
    KIND = "review"
    task: str | None
    policy: str | None
    intent: str
    review: record.Review
    outcome: str


class Answer(_Kind, kw_only=True):
    """One worker's answer to a question about `commit`."""

    KIND = "answer"
    intent: str  # the question
    worker: record.Worker
    claimed: record.Claimed | None
    attempt: int | None  # the round
    outcome: str | None
    code: str | None
    reason: str | None


class Council(_Kind, kw_only=True):
    KIND = "council"
    intent: str  # the question
    claimed: record.Claimed  # its decision, as the summary
    cites: list[record.Citation]
    strategy: str  # how it decides
    outcome: str | None
