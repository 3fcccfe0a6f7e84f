"""The ledger's formats: an escape, and a rule."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Annotated, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from gitloop.errors import listing
from gitloop.policy.values import validate_patterns
from gitloop.records import readable

LONGEST_TEXT = 2048
SHORTEST_REASON = 10
MOST_PATHS = 300
SUSPECT_LENGTH = 12
_MOST_SUSPECTS = 3
_MOST_TESTS = 20

Declared = Literal["requirement", "surface", "scenario", "criteria", "verify", "review", "flagged", "out-of-model"]
Label = Literal[Declared, "surface-excluded", "surface-unseen"]
Sighting = Literal["included", "excluded", "absent", "hit", "unseen"]
# What each `Declared` label means.
LABELS = {
    "requirement": "the goal was wrong",
    "surface": "a place was missed",
    "scenario": "a situation was missed",
    "criteria": "it was never asserted",
    "verify": "the checks missed it",
    "review": "review missed it",
    "flagged": "it was a known risk",
    "out-of-model": "no gate could have caught it",
}
LABEL_HELP = "; ".join(f"{label}: {meaning}" for label, meaning in LABELS.items())

Id = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9._-]{0,99}\Z")]
Commit = Annotated[str, Meta(pattern=r"\A[0-9a-f]{40}\Z")]
Time = Annotated[str, Meta(pattern=r"\A\d{4}-\d\d-\d\d[T ][0-9:.+Z-]+\Z")]
Text = Annotated[str, Meta(max_length=LONGEST_TEXT)]


class Link(Struct):
    """From the escaped commit to the receipt of its landing."""

    state: Literal["gated", "unresolved", "ungated"]
    reason: str | None = None
    receipt: str | None = None
    matched_by: str | None = None
    commit: Commit | None = None  # the one that carries the receipt


class Escape(Struct, kw_only=True):
    v: Literal[1] = 1
    id: Id
    at: Time
    kind: Literal["escape"] = "escape"
    # "escape" needs `of`, and the last two a `reason`
    origin: Literal["escape", "unknown", "pre-existing", "external"] = "escape"
    source: Literal["declared", "landing", "backfill", "inferred", "rollback"] = "declared"  # "landing": recognised
    summary: Text = ""  # the fix's intent or subject
    reason: Text | None = None
    of: Commit | None = None  # the commit that brought the bug in
    of_subject: Text | None = None
    suspects: list[Annotated[str, Meta(pattern=r"\A[0-9a-f]{7,40}\Z")]] = []  # a hint, if its origin is unknown
    origin_tested: bool = False  # the fix's test fails at `of`, and not before it
    fix: Commit | None = None  # a past fix. Unset if the fix lands with this record
    label: Label | None = None  # after a look at the audit of that landing
    declared_label: Declared | None = None
    check: Text | None = None
    tests: list[Text] = []  # of that check, which fail without the fix. As its runner writes them
    rule: Id | None = None
    lesson: Text | None = None
    waiver: Text | None = None
    paths: list[str] = []  # the fix's files, but for tests and docs. If unset, those among `guarded`
    guarded: list[str] = []  # the files of its fix and its tests, with the names that they have had since
    missed_paths: list[str] = []  # those that the origin didn't touch
    base: Commit | None = None  # a commit of the target that had the bug
    worker: Text | None = None  # this and the rest are written only if git and the receipts can't give them again
    introduced_at: Time | None = None
    fixed_at: Time | None = None
    link: Link | None = None  # to the receipt of that landing: `gated`, `ungated` or `unresolved`
    evidence: dict[str, Sighting] = {}  # what the origin's audit said of each
    risks: list[Text] = []  # those that its receipt had named
    from_untested_hunk: bool | None = None  # the probe of that landing found the place blind. Unset if unknown

    def __post_init__(self) -> None:
        if self.is_exempt:
            if len((self.reason or "").strip()) < SHORTEST_REASON:
                raise ValueError(f"a {self.origin} bug needs a reason of at least {SHORTEST_REASON} characters")
        elif self.origin == "escape" and not self.of:
            raise ValueError("an escape needs `of`, the commit that brought it in")
        elif self.origin == "unknown" and self.of:
            raise ValueError("a bug whose origin is unknown has no `of`")
        if self.source not in ("declared", "landing") and not self.fix:
            raise ValueError(f"a record from a {self.source} needs `fix`")
        if self.waiver is not None and not self.waiver.strip():
            raise ValueError("a waiver needs a reason")

    def with_proof(self, check: str, tests: Iterable[str], files: Iterable[str]) -> "Escape":
        """`files` hold those tests. Those that it names already come first."""
        earlier = self.tests if self.check == check else []
        guarded = list(dict.fromkeys([*self.guarded, *map(readable, files)]))[:MOST_PATHS]
        return replace(self, check=check, tests=list(dict.fromkeys([*earlier, *tests]))[:_MOST_TESTS], guarded=guarded)

    def with_tested_origin(self, commit: str | None, subject: str | None) -> "Escape":
        return replace(self, origin="escape", of=commit, of_subject=subject, origin_tested=True, suspects=[])

    def with_suspects(self, ranked: Iterable[str]) -> "Escape":
        return replace(self, suspects=[commit[:SUSPECT_LENGTH] for commit in islice(ranked, _MOST_SUSPECTS)])

    @property
    def is_exempt(self) -> bool:
        """It got past no gate of this repository, so it needs no proof."""
        return self.origin in ("pre-existing", "external")

    @property
    def is_guarded(self) -> bool:
        """Whether a change that undoes its fix is held. One from history is a guess until someone gives it a proof."""
        return self.source == "declared" or bool(self.check)

    @property
    def needs(self) -> Literal["rule", "check", "lesson"]:
        """What proves that the gate has learned from it."""
        if (self.label or "").startswith("surface") and (self.rule or not self.check):
            return "rule"
        if self.check or self.label in ("criteria", "verify"):
            return "check"
        return "rule" if self.rule and not self.label else "lesson"

    def without_guess(self) -> "Escape":
        """0.2.0 stored the likeliest suspect of an inferred fix as its origin. That is only a hint."""
        if self.source != "inferred" or self.origin_tested or not self.of:
            return self
        return replace(
            self,
            origin="unknown",
            suspects=[self.of[:SUSPECT_LENGTH]],
            of=None,
            of_subject=None,
            worker=None,
            introduced_at=None,
            link=None,
            label=None,
            missed_paths=[],
            evidence={},
            risks=[],
            from_untested_hunk=None,
        )


class Trigger(Struct):
    paths: list[str] = []
    tokens: list[str] = []

    def __post_init__(self) -> None:
        _validate(self.paths, "tokens", self.tokens)


class Expand(Struct):
    paths: list[str] = []
    queries: list[str] = []

    def __post_init__(self) -> None:
        _validate(self.paths, "queries", self.queries)


class Rule(Struct, kw_only=True):
    v: Literal[1] = 1
    id: Id
    says: str = ""  # the rest as a sentence, for people. gitloop words it anew, and never goes by it
    escape: Id | None = None
    trigger: Trigger = field(default_factory=Trigger)
    expand: Expand = field(default_factory=Expand)
    no_exclude: bool = False

    def __post_init__(self) -> None:
        self.says = _sentence(self)


def _sentence(rule: Rule) -> str:
    def either(entries: list[str]) -> str:
        return listing((re.sub(r"^/|\\(.)", r"\1", each) for each in entries), 8)

    def quoted(entries: list[str]) -> str:
        return listing((f"`{each}`" for each in entries), 8)

    trigger, expand = rule.trigger, rule.expand
    when = []
    if len(trigger.paths) > 1:
        when.append(f"to any of {either(trigger.paths)}")
    elif trigger.paths:
        when.append(f"to {either(trigger.paths)}")
    if trigger.tokens:
        when.append(f"on a line with {quoted(trigger.tokens)}")

    then = []
    if len(expand.paths) > 1 and set(expand.paths) == set(trigger.paths):
        then.append("the others")
    elif expand.paths:
        then.append(either(expand.paths))
    if expand.queries:
        then.append(f"each file that holds {quoted(expand.queries)}")

    must = "change" if rule.no_exclude else "change or classify"
    return f"A change {' '.join(when) or 'to anything'} must {must} {' and '.join(then) or 'nothing'}"


def is_query(text: str) -> bool:
    """git searches line by line, and would take a line break for the start of another pattern."""
    return bool(text.strip()) and len(text) <= LONGEST_TEXT and not set(text) & set("\n\r\0")


def _validate(patterns: list[str], key: str, strings: list[str]) -> None:
    if max(len(patterns), len(strings)) > MOST_PATHS:
        raise ValueError(f"a list may have at most {MOST_PATHS} entries")
    for name, entries in (("paths", patterns), (key, strings)):
        if not all(map(is_query, entries)):
            raise ValueError(f"each entry of {name} must be one line of 1 to {LONGEST_TEXT} characters")
    # Patterns are matched by backtracking, which takes exponential time in the number of wildcards.
    for pattern in patterns:
        if pattern.replace("**", "*").replace("\\*", "").count("*") > 4:
            raise ValueError(f"paths: {pattern!r} has more than four wildcards")
    validate_patterns("paths", patterns)
