"""The list of the target's landings, and the page of one."""

import json
from collections import deque
from datetime import UTC, datetime
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from gitloop.display import receipts
from gitloop.errors import LoopError, UsageError
from gitloop.git import target as targets
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy.load import CONFIG
from gitloop.receipts import history, naming
from gitloop.receipts.located import HistoryItem
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts
from gitloop.status import landings
from gitloop.web import diffs

_PAGE = 50


class Row(NamedTuple):
    commit: str
    at: str
    name: str
    summary: str
    badges: list[tuple[str, str]]  # each a state, which gives its colour, and a text
    kind: str | None = None  # of its receipt
    is_broken: bool = False


class Listing(NamedTuple):
    rows: list[Row]
    newer: str | None  # the commit that the page before begins with
    older: str | None


def listing(repo: Repo, target: str, first: str = "", search: str = "") -> Listing:
    """One page, from the commit `first` on."""
    return _listing(repo, target, first, search, targets.followed(repo, target), Receipts(repo).notes.tip)


@lru_cache(16)
def _listing(repo: Repo, target: str, first: str, search: str, tip: str, notes: str | None) -> Listing:
    """`notes` only keys the cache."""
    every = landings.entries(repo, target, words=search.split())
    passed: deque[str] = deque(maxlen=_PAGE)
    found: list[HistoryItem] = []
    for entry in every:
        if entry.commit.startswith(first):
            found = [entry, *islice(every, _PAGE)]
            break
        passed.append(entry.commit)
    if first and not found:
        raise UsageError("unknown-revision", f"No landing on {target} ends at that commit.", "git loop log")
    since = history.rollbacks(repo, target, tip, f"^{found[-1].commit}") if found else []
    undone = {each.receipt.landing for each in since}
    rows = [_row(repo, entry, undone) for entry in found[:_PAGE]]
    return Listing(rows, next(iter(passed), None), found[_PAGE].commit if found[_PAGE:] else None)


def _row(repo: Repo, entry: HistoryItem, undone: set[str | None]) -> Row:
    found = entry.found
    if not found:
        at = datetime.fromtimestamp(repo.time(entry.commit), UTC).isoformat()
        had_a_policy = trees.oid_at(repo, trees.before(repo, entry.commit), CONFIG)
        badge = ("waiting" if had_a_policy else "pending", "no receipt")
        return Row(entry.commit, at, repo.subject(entry.commit) or "(no message)", "", [badge])
    receipt = found.receipt
    _, _, kinds, name, summary = receipts.row(found, landings.summary(repo, receipt))
    badges = [("failed" if kind == "rollback" else "waiting", kind) for kind in kinds.split(", ") if kind != "landing"]
    is_broken = receipt.id not in undone and bool(landings.failed_after_merge(repo, found.written))
    marks = [
        (receipt.id in undone, "failed", "rolled back"),
        (is_broken, "failed", "post-merge check failed"),
        (not Receipts(repo).whole(found.written).intact, "failed", "altered"),
        (receipt.resolved, "pending", "conflict resolved"),
        (receipt.probe and receipt.probe.blind, "pending", "untested hunks"),
    ]
    badges += [(state, text) for applies, state, text in marks if applies]
    return Row(entry.commit, receipt.at, name, summary, badges, receipt.kind, is_broken)


def page(repo: Repo, target: str, rev: str, file: str) -> dict[str, Any]:
    """`rev` is whatever `show` takes."""
    return _page(repo, target, rev, file, targets.followed(repo, target), Receipts(repo).notes.tip)


@lru_cache(16)
def _page(repo: Repo, target: str, rev: str, file: str, tip: str, notes: str | None) -> dict[str, Any]:
    try:
        stored = naming.find(repo, target, rev)
    except LoopError as error:
        commit = repo.resolve(rev) if error.code == "no-receipt" else None
        if not commit:
            raise
        diff = diffs.of_page(repo, trees.before(repo, commit), commit, file)
        return _of_commit(repo, commit) | {"receipt": None, "reason": error.message, "diff": diff}
    receipt = stored.receipt
    related = history.about(repo, receipt, target)
    details = landings.details(repo, target, receipt)
    after = [each.receipt for each in related if not each.receipt.moves_target]
    copy = landings.copy_of(repo, target, receipt)
    shown = copy.receipt if copy and not copy.is_pull_request else receipt
    return _of_commit(repo, shown.commit) | {
        "receipt": receipt,
        "details": details,
        "copy": copy,
        "whereabouts": copy and receipts.whereabouts(copy),
        "facts": receipts.facts(stored, related, details),
        "checks": [check for each in (receipt, *after) for check in each.checks],
        "raw": json.dumps(stored.raw, indent=2, ensure_ascii=False),
        "diff": diffs.of_page(repo, _base(repo, shown), shown.commit, file),
    }


def _of_commit(repo: Repo, commit: str) -> dict[str, Any]:
    is_here = repo.is_commit(commit)
    return {
        "commit": commit,
        "message": repo.message(commit) if is_here else "",
        "author": repo.author(commit)[0] if is_here else "",
    }


def _base(repo: Repo, receipt: Receipt) -> str:
    """A receipt that is no landing's sits on the branch, which may be behind the target."""
    if receipt.moves_target or not all(map(repo.is_commit, (receipt.base, receipt.commit))):
        return receipt.base
    return repo.merge_base(receipt.base, receipt.commit) or receipt.base


def last_named(repo: Repo, target: str, name: str) -> Receipt | None:
    """The newest landing of a task or a branch."""
    return _last_named(repo, target, name, targets.followed(repo, target), Receipts(repo).notes.tip)


@lru_cache(16)
def _last_named(repo: Repo, target: str, name: str, tip: str, notes: str | None) -> Receipt | None:
    past = (entry.receipt for entry in islice(landings.entries(repo, target), 10 * history.RECENT))
    return next((each for each in past if each and each.kind == "landing" and each.name == name), None)
