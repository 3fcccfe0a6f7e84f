"""Escapes as notes, on the commits that let them in."""

from collections.abc import Iterable
from functools import lru_cache

import msgspec

from gitloop import progress
from gitloop.escapes.ledger import evidence, store
from gitloop.escapes.ledger.derived import Derived
from gitloop.escapes.ledger.link import Linked, Linker
from gitloop.escapes.ledger.past import Past, Span
from gitloop.escapes.ledger.record import MOST_PATHS, Escape, Link
from gitloop.git import trees
from gitloop.git.notes import Notes
from gitloop.git.repo import Repo
from gitloop.policy.load import ESCAPES
from gitloop.receipts import history
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts
from gitloop.records import encode


def record_move(repo: Repo, receipt: Receipt) -> None:
    """Note what a landing recorded, or what a rollback took back. Safe to repeat."""
    noted = lines_for(repo, receipt)
    if noted:
        Notes(repo, "escapes").extend(noted)


def write(repo: Repo, records: Iterable[Escape]) -> None:
    """Of those that have an origin."""
    Notes(repo, "escapes").extend([(record.of, encode(record)) for record in records if record.of])


def lines_for(repo: Repo, receipt: Receipt) -> list[tuple[str, bytes]]:
    """A record whose origin is unknown goes on the receipt's own commit."""
    records: list[Escape | None] = []
    if receipt.kind == "rollback":
        records = [from_rollback(repo, receipt)]
    elif receipt.kind == "landing" and any(change.path.startswith(ESCAPES) for change in receipt.files):
        written = store.written_by(repo, trees.changes(repo, receipt.base, receipt.commit, ESCAPES)).escapes.values()
        derived = Derived(Past(repo, receipt.target, receipt.base), Span(receipt.base, receipt.commit))
        records += map(derived.shown, written)
    if receipt.recorded and not receipt.recorded.is_tracked:
        record = msgspec.convert(receipt.recorded.record, Escape)
        records.append(record if record.fix else msgspec.structs.replace(record, base=receipt.base, fix=receipt.commit))
    return [(record.of or receipt.commit, encode(record)) for record in records if record and not record.is_exempt]


def from_rollback(repo: Repo, rollback: Receipt) -> Escape | None:
    """The same record each time, under the rollback's id."""
    receipts = Receipts(repo)
    landing = receipts.by_id(rollback.reverts, rollback.landing)
    if not landing or rollback.code:  # it was only in the way
        return None
    failure = receipts.failure_after(landing)
    # A person may have any reason, and declares the escape if it was one. A code says that it was not to blame.
    if not failure or failure.code:
        return None
    record = Escape(
        id=rollback.id,
        at=rollback.at,
        source="rollback",
        summary=evidence.brief(f"Roll back {landing.name}"),
        reason=evidence.brief(rollback.reason or ""),
        of=landing.commit,
        base=rollback.base,
        fix=rollback.commit,
        fixed_at=rollback.at,
        label="verify",  # a check that runs only afterwards caught it, so those that gate a landing had missed it
        paths=evidence.relevant([change.path for change in landing.files])[:MOST_PATHS],
    )
    link = Link("gated", None, landing.id, "commit", landing.commit)
    return evidence.with_origin(repo, record, Linked(link, landing))


def read(repo: Repo) -> list[Escape]:
    """A record is there once for each form that it has had."""
    return [record for _, record in _read(repo, Notes(repo, "escapes").tip)]


def with_later_tests(repo: Repo, tip: str) -> list[Escape]:
    """Those of history's fixes that a landing of this history has given a test."""
    noted = _read(repo, Notes(repo, "escapes").tip)
    tested = [(commit, each) for commit, each in noted if each.source == "inferred" and each.check and not each.of]
    commits = {commit for commit, _ in tested if repo.is_commit(commit)}
    here = commits.difference(repo.ahead(commits, tip)) if commits else set()
    return [record for commit, record in tested if commit in here]


@lru_cache(2)
def _read(repo: Repo, tip: str | None) -> list[tuple[str, Escape]]:
    found = []
    for commit, lines in Notes(repo, "escapes").at(tip).all():
        for line in lines:
            try:
                record = msgspec.json.decode(line, type=Escape)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                progress.warn(f"An escape noted on {commit[:7]} is damaged, or in a newer format: {error}")
                continue
            if record.of in (commit, None):
                found.append((commit, record))
    return found


def rollbacks(repo: Repo) -> list[Escape]:
    """The escapes that rollbacks noted."""
    return list({each.id: each for each in read(repo) if each.source == "rollback" and each.label}.values())


def pending(repo: Repo, known: dict[str, Escape], tip: str) -> list[Escape]:
    """Those of this history that no record in the ledger tells of yet."""
    noted = [record for record in rollbacks(repo) if record.id not in known]
    told = Linker(repo, tip).receipts_of(known.values()) if noted else set()
    fresh = [record for record in noted if record.link and record.link.receipt not in told]
    here = {each.receipt.id for each in history.rollbacks(repo, None, tip)} if fresh else set()
    return [record for record in fresh if record.id in here]
