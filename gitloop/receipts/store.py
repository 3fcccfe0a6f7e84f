"""Write receipts, and find them again."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from gitloop import progress
from gitloop.git.notes import Notes
from gitloop.git.repo import Repo
from gitloop.receipts.record import Receipt, digest_of, sealed
from gitloop.records import Record

_DECODER = msgspec.json.Decoder(Receipt)


class Stored(NamedTuple):
    receipt: Receipt
    raw: dict[str, Any]  # as written, with any fields that this version doesn't know

    @property
    def intact(self) -> bool:
        return digest_of(self.raw) == self.receipt.digest


class Receipts:
    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self.notes = Notes(repo, "receipts")

    def write(self, receipt: Receipt) -> str:
        """Returns its digest. Writing the same receipt again changes nothing."""
        self.notes.append(receipt.commit, line := sealed(receipt))
        return _DECODER.decode(line).digest

    def write_all(self, receipts: list[Receipt]) -> None:
        self.notes.extend([(receipt.commit, sealed(receipt)) for receipt in receipts])

    def on(self, commit: str) -> list[Stored]:
        found = []
        for line in self.notes.lines(commit):
            try:
                raw = json.loads(line)
                if msgspec.convert(raw, Record).v > 1:
                    progress.warn(f"A receipt on {commit[:7]} is in a newer format. Upgrade gitloop to read it.")
                    continue
                stored = Stored(msgspec.convert(raw, Receipt), raw)
            except (ValueError, RecursionError, msgspec.ValidationError) as error:
                progress.warn(f"A receipt on {commit[:7]} is damaged: {error}")
                continue
            if stored.receipt.commit != commit:  # as notes.rewriteRef does on an amend or a rebase
                progress.warn(
                    f"A receipt on {commit[:7]} was copied from {stored.receipt.commit[:7]}, so it doesn't count."
                )
                continue
            if not stored.intact:
                progress.warn(f"Receipt {stored.receipt.id} on {commit[:7]} was altered: its digest doesn't match.")
            found.append(stored)
        return found

    def move_at(self, commit: str, target: str | None = None) -> Stored | None:
        """The landing or rollback that ended at `commit`; of several, the one on `target`."""
        moves = [stored for stored in self.on(commit) if stored.receipt.moves_target]
        return max(moves, key=lambda stored: stored.receipt.target == target, default=None)

    def newest_review(self, commit: str, reviewer: str | None = None) -> Receipt | None:
        """Of those that gave a verdict."""
        every = (stored.receipt for stored in self.on(commit) if stored.intact and stored.receipt.kind == "review")
        own = [each for each in every if each.review and reviewer in (None, each.review.reviewer)]
        return max((each for each in own if each.outcome != "unreadable"), key=lambda each: each.at, default=None)

    def along(self, tip: str, *limits: str, target: str | None = None) -> Iterator[tuple[str, Stored | None]]:
        """The target's past, newest first: landings, rollbacks, and commits that no receipt covers."""
        line = iter(self.repo.commits("--first-parent", tip, *limits))
        while commit := next(line, None):
            stored = self.move_at(commit, target)
            yield commit, stored
            # After a fast-forward, the first parent is the merged branch's past, not the target's.
            base = stored.receipt.base if stored else None
            if base and [base] != self.repo.parents(commit)[:1] and self.repo.contains(commit, base) and base != commit:
                line = iter(self.repo.commits("--first-parent", base, *limits))

    def covering(self, commit: str, target: str, tip: str) -> Stored | None:
        """The landing or rollback that brought `commit` to the target."""
        later = self.repo.commits("--first-parent", "--reverse", tip, f"^{commit}")
        moves = (self.move_at(each, target) for each in (commit, *later))
        return next((move for move in moves if move and commit in (move.receipt.commit, *move.receipt.commits)), None)

    def everything(self) -> Iterator[Stored]:
        for commit, _ in self.notes.all():
            yield from self.on(commit)

    def skim(self) -> Iterator[Receipt]:
        """Every receipt, several times faster, because digests are not verified."""
        for commit, lines in self.notes.all():
            try:
                found = [_DECODER.decode(line) for line in lines]
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                found = []
            is_plain = found and all(receipt.v == 1 and receipt.commit == commit for receipt in found)
            yield from found if is_plain else (stored.receipt for stored in self.on(commit))
