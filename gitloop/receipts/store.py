"""Write receipts, and find them again."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from gitloop import progress
from gitloop.errors import Blocked
from gitloop.git import private, signatures
from gitloop.git.cli import GitError
from gitloop.git.notes import Additions, Notes
from gitloop.git.repo import Repo
from gitloop.receipts.record import Receipt, digest_of, public_digest, sealed, signed_text
from gitloop.records import Record, encode

_DECODER = msgspec.json.Decoder(Receipt)


class Stored(NamedTuple):
    receipt: Receipt  # with what this clone has kept out of git
    raw: dict[str, Any]  # as written, with any fields that this version doesn't know
    kept: dict[str, Any] | None = None  # `raw` with what this clone has kept out of git, if there is any

    @property
    def whole(self) -> dict[str, Any]:
        return self.kept or self.raw

    @property
    def intact(self) -> bool:
        digest, signature = self.receipt.digest, self.receipt.signature
        return digest_of(self.raw) == digest and (not signature or signatures.text_of(signature) == signed_text(digest))


class Flaw(NamedTuple):
    code: str
    reason: str
    receipt: str | None = None


def sign(repo: Repo, receipt: Receipt) -> None:
    """If git has a key. One that can't be used just now stops a landing only if `loop.sign` is true."""
    wanted = repo.setting("loop.sign", "--type=bool")
    if wanted == "true" or (not wanted and signatures.has_key(repo)):
        try:
            receipt.signature = signatures.sign(repo, signed_text(public_digest(receipt)))
        except GitError as error:
            cause = f"git can't sign ({' '.join(error.reason.split())})"
            if wanted and receipt.moves_target:
                raise Blocked("git-failed", f"loop.sign is set, and {cause}", "git config user.signingkey") from None
            progress.warn(f"Receipts are not signed, because {cause}.")


def lines_of(repo: Repo, receipts: list[Receipt]) -> Additions:
    """For the notes. What they leave out is kept in this clone from here on."""
    return [(receipt.commit, _line_of(repo, receipt)) for receipt in receipts]


def _line_of(repo: Repo, receipt: Receipt) -> bytes:
    digest = public_digest(receipt)
    if receipt.signature and signatures.text_of(receipt.signature) != signed_text(digest):
        # An older gitloop has signed all of it, and was killed before it wrote the note.
        return encode(replace(receipt, digest=digest_of(msgspec.to_builtins(receipt))))
    line = sealed(receipt)
    private.keep(repo, line, encode(replace(receipt, digest=digest)))
    return line


def _without_copies(found: list[Stored]) -> list[Stored]:
    """An older receipt may be here both whole and as it was sent: see abridged.py."""
    if len({each.receipt.id for each in found}) == len(found):
        return found
    wholes = [each for each in found if each.intact and not each.kept and private.public(each.receipt) != each.receipt]
    copies = list(map(_as_sent, wholes))
    return [each for each in found if each in wholes or _as_sent(each) not in copies]


def _as_sent(stored: Stored) -> Receipt:
    return replace(private.public(stored.receipt), digest="", signature=None)


class Receipts:
    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self.notes = Notes(repo, "receipts")

    def write(self, receipt: Receipt) -> str:
        """Returns its digest."""
        self.write_all([receipt])
        return public_digest(receipt)

    def write_all(self, receipts: list[Receipt]) -> None:
        for receipt in receipts:
            sign(self.repo, receipt)
        self.notes.extend(lines_of(self.repo, receipts))

    def on(self, commit: str) -> list[Stored]:
        found, flaws = self.examine(commit)
        for flaw in flaws:
            progress.warn(f"On {commit[:7]}, {flaw.reason}.")
        return found

    def examine(self, commit: str) -> tuple[list[Stored], list[Flaw]]:
        """An altered receipt is among both."""
        found = []
        flaws = []
        for line in self.notes.lines(commit):
            try:
                raw = json.loads(line)
                if msgspec.convert(raw, Record).v > 1:
                    flaws.append(Flaw("newer", "a receipt is in a newer format. Upgrade gitloop to read it"))
                    continue
                whole = private.whole(self.repo, line)
                kept = None if whole is line else json.loads(whole)
                receipt = msgspec.convert(kept or raw, Receipt)
                stored = Stored(receipt, raw, kept)
                is_intact = stored.intact
            except (ValueError, RecursionError, msgspec.ValidationError) as error:
                flaws.append(Flaw("damaged", f"a receipt is damaged: {error}"))
                continue
            if receipt.commit != commit:  # as notes.rewriteRef does on an amend or a rebase
                reason = f"a receipt was copied from {receipt.commit[:7]}, so it doesn't count"
                flaws.append(Flaw("copied", reason, receipt.id))
                continue
            if not is_intact:
                flaws.append(Flaw("altered", f"receipt {receipt.id} was altered: its digest doesn't match", receipt.id))
            found.append(stored)
        return _without_copies(found), flaws

    def moves_at(self, commit: str) -> list[Receipt]:
        """The landings and rollbacks that were written on `commit`, skimmed."""
        lines = self.notes.lines(commit)
        return [each for each in self.skim_note(commit, lines) if each.moves_target] if lines else []

    def move_at(self, commit: str, target: str | None = None) -> Stored | None:
        """Of several, the one on `target`."""
        moves = [stored for stored in self.on(commit) if stored.receipt.moves_target]
        return max(moves, key=lambda stored: stored.receipt.target == target, default=None)

    def whole(self, receipt: Receipt) -> Stored:
        """Of one that was skimmed. Warns of what is wrong with its note."""
        return next(stored for stored in self.on(receipt.commit) if stored.receipt.id == receipt.id)

    def by_id(self, commit: str | None, receipt_id: str | None) -> Receipt | None:
        beside = (stored.receipt for stored in self.on(commit)) if commit else ()
        return next((each for each in beside if each.id == receipt_id), None)

    def failure_after(self, landing: Receipt) -> Receipt | None:
        """Its last post-merge run, if that failed."""
        beside = (stored.receipt for stored in self.on(landing.commit))
        runs = (each for each in beside if each.kind == "post-merge" and each.landing == landing.id)
        last = max(runs, key=lambda each: each.at, default=None)
        return last if last and last.outcome == "failed" else None

    def pull_at(self, commit: str) -> Stored | None:
        """The last verdict on the tree that a pull made."""
        has_one = any(b'"pull"' in line for line in self.notes.lines(commit))
        found = self.examine(commit)[0] if has_one else []
        pulls = (stored for stored in found if stored.intact and stored.receipt.kind == "pull")
        return max(pulls, key=lambda stored: stored.receipt.at, default=None)

    def newest_review(self, commit: str, reviewer: str | None = None) -> Receipt | None:
        """Of those that gave a verdict."""
        every = (stored.receipt for stored in self.on(commit) if stored.intact and stored.receipt.kind == "review")
        own = [each for each in every if each.review and reviewer in (None, each.review.reviewer)]
        return max((each for each in own if each.outcome != "unreadable"), key=lambda each: each.at, default=None)

    def everything(self) -> Iterator[Stored]:
        for commit, _ in self.notes.all():
            yield from self.on(commit)

    def skim(self) -> Iterator[Receipt]:
        """Every receipt, several times faster, because digests are not verified and private text is not looked up."""
        for commit, lines in self.notes.all():
            yield from _if_sound(commit, lines) or (stored.receipt for stored in self.on(commit))

    def skim_note(self, commit: str, lines: list[bytes]) -> list[Receipt]:
        """Unlike `skim`, it doesn't warn of what is wrong."""
        return _if_sound(commit, lines) or [stored.receipt for stored in self.examine(commit)[0]]


def _if_sound(commit: str, lines: list[bytes]) -> list[Receipt]:
    """The receipts of a note, or none if it needs a closer look."""
    try:
        found = [_DECODER.decode(line) for line in lines]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return []
    are_distinct = len({receipt.id for receipt in found}) == len(found)
    return found if are_distinct and all(receipt.v == 1 and receipt.commit == commit for receipt in found) else []
