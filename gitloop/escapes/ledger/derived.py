"""What a record's file leaves out, because git and the receipts give it again on reading."""

from typing import Any, cast

from msgspec.structs import replace

from gitloop.escapes.ledger import evidence
from gitloop.escapes.ledger.past import Past, Span
from gitloop.escapes.ledger.record import LABELS, Declared, Escape
from gitloop.git import trees
from gitloop.git.repo import EMPTY

_OF_THE_FIX = ("base", "fixed_at", "declared_label")
_OF_THE_ORIGIN: dict[str, Any] = {
    "link": None,
    "worker": None,
    "introduced_at": None,
    "risks": [],
    "evidence": {},
    "from_untested_hunk": None,
}


class Derived:
    """For the records of one history. `own` is the change that brings the unlanded ones."""

    def __init__(self, past: Past, own: Span | None = None) -> None:
        self._past = past
        self._repo = past.repo
        self._own = own

    def shown(self, record: Escape) -> Escape:
        """As people are told of it: whole, and naming nobody on a guess. It is not for writing back."""
        return self.filled(record.without_guess())

    def filled(self, record: Escape) -> Escape:
        """What the file does say stands."""
        found = self._with_fix(record)
        if not record.worker:  # or else the file has all that follows from its origin
            found = self._with_origin(found)
        told = {key: getattr(record, key) for key in (*_OF_THE_FIX, *_OF_THE_ORIGIN, "of_subject")}
        return replace(record, **{key: getattr(found, key) for key, value in told.items() if value in (None, [], {})})

    def lean(self, record: Escape) -> Escape:
        """For its file: without whatever `filled` gives back, in any clone."""
        for key in _OF_THE_FIX:
            record = self._without(record, {key: None})
        blank = dict(_OF_THE_ORIGIN)
        if not self._past.is_on_target(record.of):  # after a squash, other clones lack that commit
            del blank["link"], blank["introduced_at"]
        elif record.link and record.link.matched_by not in (None, "commit"):  # a later landing may match as well
            del blank["link"]
        return self._without(record, blank)

    def _without(self, record: Escape, blank: dict[str, Any]) -> Escape:
        """All of them or none."""
        shorter = replace(record, **blank)
        again = self.filled(shorter)
        return shorter if all(getattr(again, key) == getattr(record, key) for key in blank) else record

    def _with_fix(self, record: Escape) -> Escape:
        repo = self._repo
        if record.source == "declared" and record.label in LABELS:
            record = replace(record, declared_label=cast(Declared, record.label))
        if not record.fix or not repo.is_commit(record.fix):
            return record
        base = trees.before(repo, record.fix)
        fixed_at = record.at if record.source == "rollback" else evidence.time_of(repo, record.fix)
        return replace(record, base=None if base == EMPTY else base, fixed_at=fixed_at)

    def _with_origin(self, record: Escape) -> Escape:
        if not record.of:
            return record
        repo, linked = self._repo, self._past.linker.of(record)
        record = evidence.with_origin(repo, record, linked)
        receipt, escaped = linked.receipt, evidence.escaped_commit(repo, record)
        if not receipt or not escaped or record.source == "rollback":
            return record
        now = record.base if record.base and repo.is_commit(record.base) else self._past.tip
        record = replace(record, evidence=evidence.sightings(repo, receipt, escaped, now, record.paths))
        fix = receipt.probe and (self._past.span(record) or (None if record.fix else self._own))
        return replace(record, from_untested_hunk=evidence.is_from_untested_hunk(repo, receipt, *fix) if fix else None)
