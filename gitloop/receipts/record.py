"""The stored format of a receipt, and of its parts."""

from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gitloop.checks.result import CheckResult
from gitloop.git import private
from gitloop.records import Record, digest, encode

BY_FORGE = "forge"  # the strategy of a landing that a forge made of a pull request
TRAILER = "Gitloop-Receipt"


class FileChange(Struct):
    path: str
    status: Literal["added", "modified", "deleted"]
    fingerprint: str
    lines: int  # added and removed; 0 for a binary file


class HeldFile(Struct, frozen=True):
    path: str
    before: str  # "MODE BLOB"
    after: str


class HeldPart(Struct):
    """One thing to judge."""

    path: str
    what: str  # a key or a test; empty for the file as a whole
    before: list[str]  # the lines that differ
    after: list[str]


Via = Literal["terminal", "dashboard", "neither"]


class Approval(Record, kw_only=True):
    """With nobody in `by`, it is a hold: what an approval would cover."""

    code: str
    by: str
    files: list[HeldFile]
    lost_tests: list[str] = []
    via: Via | None = None  # None in a hold, and in an approval that 0.1.0 recorded
    reason: str = ""
    parts: list[HeldPart] = []
    trees: list[str] = []  # of the target and of the candidate, when it was held


class Usage(Struct, frozen=True):
    """None is unknown."""

    input_tokens: int | None = None  # with the cached ones
    cached_tokens: int | None = None
    output_tokens: int | None = None
    tokens: int | None = None
    context_tokens: int | None = None  # at the last call
    context_window: int | None = None
    cost: float | None = None  # in US dollars
    cost_source: str | None = None  # "agent"; or "partial", for a sum that lacks some part
    tool_calls: int | None = None

    def after(self, earlier: "Usage | None") -> "Usage":
        """Both together."""
        if not earlier:
            return self
        sums: dict[str, Any] = {}
        for key in ("input_tokens", "cached_tokens", "output_tokens", "tokens", "cost", "tool_calls"):
            values = (getattr(earlier, key), getattr(self, key))
            known = [value for value in values if value is not None]
            sums[key] = round(sum(known), 8) if known else None
        whole = all(each.cost_source == "agent" or not (each.tokens or each.cost) for each in (earlier, self))
        source = None
        if sums["cost"] is not None:
            source = "agent" if whole else "partial"
        context = self if self.context_tokens else earlier
        return Usage(
            **sums, cost_source=source, context_tokens=context.context_tokens, context_window=context.context_window
        )


class Allowance(Struct):
    asked: float | None
    applied: float | None
    why: str


class Worker(Struct):
    name: str | None = None
    model_asked: str | None = None
    model_served: str | None = None
    usage: Usage | None = None  # of this attempt
    total: Usage | None = None  # of all the task's attempts
    agent: str | None = None
    restarts: int = 0
    budget: dict[str, Allowance] = {}
    isolation: str = "worktree"
    image: str | None = None
    image_digest: str | None = None
    node: str | None = None


class Claimed(Struct, omit_defaults=True):
    """What a worker says of its work. Nobody has checked it."""

    summary: str | None = None
    contract: dict[str, Any] = {}
    risks: list[Any] = []
    message: str | None = None  # an agent's last
    answer: dict[str, Any] = {}  # to a question
    quotes: bool = False  # it repeats some of a prompt or an output, so all of it stays in its clone

    def without_private(self) -> "Claimed":
        return Claimed(quotes=True) if self.quotes else replace(self, message=None, answer={})


class Citation(Struct):
    id: str
    digest: str
    name: str
    round: int


class Review(Struct, omit_defaults=True):
    reviewer: str
    verdict: str  # "pass", "fail" or "unreadable"
    commit: str
    findings: list[str]
    risks: list[str]
    cites: Citation
    quotes: bool = False  # as in `Claimed`

    def without_private(self) -> "Review":
        return replace(self, findings=[], risks=[]) if self.quotes else self


class Contender(Struct):
    worker: str
    name: str
    eligible: bool
    commit: str | None
    code: str | None
    lines: int | None
    receipt: str | None
    saved: str | None = None


class Contest(Struct):
    winner: str
    why: str
    contenders: list[Contender]
    cites: Citation | None = None

    def without_private(self) -> "Contest":
        """A judge's own words follow the colon."""
        return replace(self, why=self.why.partition(": ")[0])


class RunPlace(Struct, frozen=True):
    id: str
    task: str
    round: int = 1  # goes up with each rework


class Contract(Struct):
    files: dict[str, str | None]  # blobs by path; None for a deleted file
    digest: str  # covers the files and what the worker declared


class Query(Struct, frozen=True):
    axis: str
    text: str


class Place(Struct):
    """A file where a change may belong."""

    path: str
    state: Literal["changed", "included", "excluded", "open"]
    reason: str | None = None
    found_by: list[str] = []  # the names, strings and queries that it holds
    rules: list[str] = []
    must_change: bool = False


class Audit(Struct):
    confirmed: bool  # the task took part in it
    places: list[Place]
    queries: list[Query] = []
    dropped: list[str] = []  # too common to tell anything


class Fire(Struct):
    rule: str
    escape: str | None
    hit: bool  # the change reached one of the rule's places, besides the one that fired it


class Proof(Struct):
    escape: str
    state: str  # "proven", "unproven", "waived", "lesson", "unguarded", "history", "exempt" or "untried"
    reason: str = ""
    origin_tested: bool = False
    rule: str | msgspec.UnsetType = msgspec.UNSET  # that proves it. Unset, it adds nothing to what 0.2.0 has signed


class Recorded(Struct):
    """A fix that gitloop recognised as it landed."""

    record: dict[str, Any]  # as in the ledger. Without a `check`, the fix is unguarded
    is_tracked: bool  # in this landing. Otherwise it is in a note


class Spot(Struct, frozen=True):
    """A file, or some lines of it."""

    path: str
    line: int | None = None  # the first; for lines that a change removes, the one after them
    lines: int | None = None

    def __str__(self) -> str:
        if self.line is None:
            return self.path
        last = f"-{self.line + self.lines - 1}" if self.lines and self.lines > 1 else ""
        return f"{self.path}:{self.line}{last}"


class Probe(Struct):
    """Where no check notices a break."""

    blind: list[Spot]
    untried: list[Spot]  # the budget ran out
    noticed: int
    runs: int


class Receipt(Record, kw_only=True):
    """One stored line of a note. Every kind of receipt has this flat form, and fills only some of its fields."""

    # Released versions read these lines too, so a field is never renamed or removed.

    # What it is about.
    kind: str  # of receipt
    name: str  # of the task or branch
    target: str
    commit: str  # that carries the note
    tree: str
    base: str  # the target before
    head: str  # the branch's commit, which may be no ancestor of the landing

    # What a landing or a rollback brought to the target.
    commits: list[str] = []  # the branch's own, newest first; under `merge`, all that the merge brought
    rebased: list[str] = []  # their copies under `rebase`, newest first
    # Digests by which to know copies of the commits: see index.py. Unset, it adds nothing to what 0.2.0 has signed.
    authorships: list[str] | msgspec.UnsetType = msgspec.UNSET
    pushed: bool = False
    files: list[FileChange] = []

    # What the gate saw.
    checked_commit: str | None = None  # what the checks ran on: in a batch, its top
    checked_tree: str | None = None
    policy: str | None = None  # a SHA-256 of the blob ids of the config and rules that judged it
    policy_source: Literal["committed", "local"] = "committed"  # "local" after `init --local`
    checks: list[CheckResult] = []
    approvals: list[Approval] = []
    holds: list[Approval] = []  # that a proposal leaves to its reviewer, or that a plain merge went past
    test_edits: list[str] = []  # files that tripped the guard of the tests
    unapproved: list[str] = []  # protected files that a plain merge changed
    strategy: str | None = None  # the config's; "git-merge" for a plain merge, or "forge" for a pull request
    resolved: list[str] = []  # files whose conflict gitloop resolved, or that it regenerated

    # Who did the work, and what was said of it.
    task: str | None = None
    intent: str | None = None
    by: str | None = None  # who asked for the landing or the rollback
    worker: Worker = msgspec.field(default_factory=Worker)
    run: RunPlace | None = None
    attempt: int | None = None
    claimed: Claimed | None = None  # what the worker said of itself, unchecked
    contract: Contract | None = None
    review: Review | None = None
    contest: Contest | None = None
    cites: list[Citation] = []

    # What the ledger asked of it.
    surface: Audit | None = None
    rules: list[Fire] = []
    proofs: list[Proof] = []
    recorded: Recorded | msgspec.UnsetType = msgspec.UNSET  # the fix that it is, if gitloop recognised one
    probe: Probe | None = None

    # The earlier landings that it bears on.
    restores: list[str] = []  # reverts that this landing undid
    landing: str | None = None  # for a rollback or a post-merge run: the receipt that it is about
    reverts: str | None = None  # for a rollback: the landing's commit

    # How it ended.
    outcome: str | None = None
    code: str | None = None
    reason: str | None = None

    # Set when it is written. They cover all the other fields.
    digest: str = ""  # the SHA-256 of all other fields but the signature, as compact UTF-8 JSON with sorted keys
    signature: str | None = None  # a signed git commit without files, whose message is `gitloop receipt DIGEST`

    def without_private(self) -> "Receipt":
        match self.kind:
            case "judgement":  # its reason may quote a command or a worker
                return replace(self, reason=None)
            case "review":  # its intent is the task's whole prompt
                return replace(self, intent=None)
            case "answer":
                outcome = "failed" if self.code else "answered"  # and not the vote, which is any text
                return replace(self, intent=None, claimed=None, reason=None, outcome=outcome)
            case "council":
                return replace(self, intent=None, claimed=None)
        return self

    @property
    def covers(self) -> tuple[str, ...]:
        return self.commit, *self.commits, *self.rebased

    @property
    def moves_target(self) -> bool:
        return self.kind in ("landing", "rollback")

    @property
    def risks(self) -> list[Any]:
        return [risk for source in (self.claimed, self.review) if source for risk in source.risks]


def digest_of(record: dict[str, Any]) -> str:
    return digest({key: value for key, value in record.items() if key not in ("digest", "signature")})


def signed_text(digest: str) -> str:
    return f"gitloop receipt {digest}"


def public_digest(receipt: Receipt) -> str:
    """It covers what every clone gets."""
    return digest_of(msgspec.to_builtins(private.public(receipt)))


def sealed(receipt: Receipt) -> bytes:
    """The receipt's line in a note."""
    return encode(replace(private.public(receipt), digest=public_digest(receipt)))
