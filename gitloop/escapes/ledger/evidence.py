"""What the fix and the escaped landing's receipt say about a bug, whatever anyone declares."""

import json
from datetime import UTC, datetime

from msgspec.structs import replace

from gitloop.checks.run.redact import storable
from gitloop.escapes.ledger.link import Linked
from gitloop.escapes.ledger.record import LONGEST_TEXT, MOST_PATHS, Declared, Escape, Label, Sighting
from gitloop.git import diffs, private, trees
from gitloop.git.repo import Repo
from gitloop.receipts.record import Receipt, Spot
from gitloop.receipts.store import Receipts
from gitloop.records import readable
from gitloop.source import file_kinds

_MOST_RISKS = 20


def sighting(path: str, existed: bool, receipt: Receipt) -> Sighting:
    """What became of a file in the landing's audit. Pure."""
    if any(change.path == path for change in receipt.files):
        return "included"
    if not existed:
        return "absent"
    places = receipt.surface.places if receipt.surface else []
    state = next((place.state for place in places if place.path == path), None)
    match state:
        case "excluded":
            return "excluded"
        case "included" | "changed":
            return "included"
        case "open":
            return "hit"
    return "unseen"


def label(declared: Declared | None, seen: set[Sighting], confirmed: bool) -> Label | None:
    """The declared label, unless a confirmed audit shows that the place was excluded or never seen. Pure."""
    if not confirmed or declared == "requirement":
        return declared
    if "excluded" in seen:
        return "surface-excluded"
    if "unseen" in seen:
        return "surface-unseen"
    return declared


def relevant(paths: list[str]) -> list[str]:
    """The product's files. A fix of nothing but documents is about those."""
    own = [path for path in paths if not file_kinds.is_gitloops(path)]
    return [path for path in own if file_kinds.is_product(path)] or [
        path for path in own if not file_kinds.is_test(path)
    ]


def guarded(paths: list[str]) -> list[str]:
    """Of a fix's files, those that hold the fix or its tests."""
    tests = [path for path in paths if file_kinds.is_test(path) and not file_kinds.is_gitloops(path)]
    return list(map(readable, [*relevant(paths), *tests][:MOST_PATHS]))


def provisional_summary(record: Escape) -> str:
    """For a fix that has neither a commit nor an intent yet."""
    return f"Fix a bug from {record.of[:7]}" if record.of else f"Fix a bug that is {record.origin}"


def with_summary(record: Escape, subject: str) -> Escape:
    """In place of the provisional one."""
    if record.summary != provisional_summary(record):
        return record
    lesson = brief(subject) if record.lesson == record.summary else record.lesson
    return replace(record, summary=brief(subject), lesson=lesson)


def worker_of(repo: Repo, landing: Receipt) -> str:
    """Who did the work, and not who landed it or merged the target in."""
    commit = next(iter(repo.without_merges(landing.commits)), landing.commit)
    return landing.worker.name or (repo.author(commit)[0] if repo.is_commit(commit) else "unknown")


def names_at(repo: Repo, then: str, now: str, paths: list[str]) -> dict[str, str]:
    """Those of today's paths that existed at an earlier commit, each with the name that it had there."""
    there = trees.entries(repo, then, *paths) if paths else {}
    found = {path: path for path in paths if path in there}
    if any("\ufffd" in path for path in paths):  # as a record stores a name that isn't UTF-8
        found |= {readable(name): name for name in trees.entries(repo, then) if readable(name) in paths}
    newer = [path for path in paths if path not in found and trees.entries(repo, now, path)]
    if newer:
        former = trees.renames(repo, then, now)
        found |= {path: former[path] for path in newer if path in former}
    return found


def escaped_commit(repo: Repo, record: Escape) -> str | None:
    """A squash leaves the branch's own commits out of other clones, but not the landing."""
    choices = (record.of, record.link.commit if record.link else None)
    return next((each for each in choices if each and repo.is_commit(each)), None)


def linked_receipt(repo: Repo, record: Escape) -> Receipt | None:
    link = record.link
    return Receipts(repo).by_id(link.commit, link.receipt) if link else None


def with_origin(repo: Repo, record: Escape, linked: Linked) -> Escape:
    receipt = linked.receipt
    record = replace(record, link=linked.link)
    assert record.of
    if repo.is_commit(record.of):
        subject, author = brief(repo.subject(record.of)), brief(repo.author(record.of)[0])
        record = replace(record, of_subject=subject, worker=author, introduced_at=time_of(repo, record.of))
    if not receipt:
        return record
    risks = private.public(receipt).risks[:_MOST_RISKS]
    told = [brief(risk if isinstance(risk, str) else json.dumps(risk)) for risk in risks]
    return replace(record, worker=brief(worker_of(repo, receipt)), risks=told)


def assess(repo: Repo, record: Escape, receipt: Receipt | None, old: str, new: str) -> Escape:
    """The record, with all that follows from the fix `old..new`."""
    changed = trees.changed_paths(repo, old, new)
    paths = relevant(changed)
    record = replace(record, paths=list(map(readable, paths[:MOST_PATHS])), guarded=guarded(changed))
    escaped = escaped_commit(repo, record)
    if not escaped:
        return record
    touched = set(trees.changed_paths(repo, trees.before(repo, escaped), escaped))
    names = names_at(repo, escaped, old, [path for path in paths if path not in touched])
    missed = [readable(path) for path in paths if names.get(path, path) not in touched]
    seen = sightings(repo, receipt, escaped, old, paths) if receipt else {}
    confirmed = bool(receipt and receipt.surface and receipt.surface.confirmed)
    return replace(
        record,
        from_untested_hunk=is_from_untested_hunk(repo, receipt, old, new) if receipt else None,
        missed_paths=missed[:MOST_PATHS],
        evidence=dict(list(seen.items())[:MOST_PATHS]),
        label=label(_label_before_evidence(record), set(seen.values()), confirmed),
    )


def sightings(repo: Repo, receipt: Receipt, escaped: str, now: str, paths: list[str]) -> dict[str, Sighting]:
    """What became of a fix's files in the audit of the landing that let the bug in. They have these names `now`."""
    product = [path for path in paths if file_kinds.is_product(path)]
    names = names_at(repo, receipt.commit if repo.has(receipt.commit) else escaped, now, product)
    return {readable(path): sighting(readable(names.get(path, path)), path in names, receipt) for path in product}


def is_from_untested_hunk(repo: Repo, landing: Receipt, old: str, new: str) -> bool | None:
    """Whether the fix edits lines, or adds between lines, whose loss no check noticed when they landed."""
    if not landing.probe or not repo.has(landing.commit):
        return None
    places = set()
    for hunk in diffs.hunks(repo.plain, old, new, "--"):
        text = trees.text_lines(repo, old, hunk.path)
        places |= {(hunk.path, line.strip()) for line in hunk.removed or text[max(hunk.start - 1, 0) : hunk.start + 1]}

    def is_hit(spot: Spot) -> bool:
        text = trees.text_lines(repo, landing.commit, spot.path)
        first = (spot.line or 1) - 1
        own = text[first : first + spot.lines] if spot.lines else text[max(first - 1, 0) : first + 1]
        return any((spot.path, line.strip()) in places for line in own if file_kinds.is_code(line))

    if any(map(is_hit, landing.probe.blind)):
        return True
    return None if any(map(is_hit, landing.probe.untried)) else False


def _label_before_evidence(record: Escape) -> Declared | None:
    if record.label == "surface-excluded" or record.label == "surface-unseen":
        return record.declared_label or "surface"
    return record.label


def guess(repo: Repo, record: Escape, old: str, new: str) -> Declared | None:
    """A label from the shape of the fix alone, for an assessed record."""
    if record.of and names_at(repo, record.of, old, record.missed_paths):
        return "surface"
    return "criteria" if any(map(file_kinds.is_test, trees.changed_paths(repo, old, new))) else None


def brief(text: str) -> str:
    return storable(text)[:LONGEST_TEXT]


def time_of(repo: Repo, commit: str) -> str:
    seconds = min(max(repo.time(commit), 0), 2**37)  # a commit may claim a year that datetime can't hold
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
