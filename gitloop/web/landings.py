"""The list of the target's landings, and the page of one."""

import json
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from gitloop.display import receipts
from gitloop.display.text import one_line
from gitloop.errors import LoopError, UsageError
from gitloop.git import target as targets
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.receipts import history, naming
from gitloop.receipts.located import HistoryItem
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts
from gitloop.status import landings
from gitloop.web import diffs

T = TypeVar("T")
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


def _until_more_lands(read: Callable[..., T]) -> Callable[..., T]:
    """Cache a function of a repository and its target, for as long as the target and the receipts stay the same."""
    cached = lru_cache(16)(lambda _, *args: read(*args))

    def current(repo: Repo, target: str, *args: str) -> T:
        return cached((targets.followed(repo, target), Receipts(repo).notes.tip), repo, target, *args)

    return current


@_until_more_lands
def listing(repo: Repo, target: str, first: str = "", search: str = "") -> Listing:
    """One page, from the commit `first` on."""
    every = landings.entries(repo, target, words=search.split())
    passed: deque[str] = deque(maxlen=_PAGE)
    found: list[HistoryItem] = []
    for item in every:
        if item.commit.startswith(first):
            found = [item, *islice(every, _PAGE)]
            break
        passed.append(item.commit)
    if first and not found:
        raise UsageError("unknown-revision", f"No landing on {target} ends at that commit.", "git loop log")
    since = history.rollbacks(repo, target, targets.followed(repo, target), f"^{found[-1].commit}") if found else []
    undone = {each.receipt.landing for each in since}
    rows = [_row(repo, item, undone) for item in found[:_PAGE]]
    return Listing(rows, next(iter(passed), None), found[_PAGE].commit if found[_PAGE:] else None)


def _row(repo: Repo, item: HistoryItem, undone: set[str | None]) -> Row:
    found = item.found
    if not found:
        at = datetime.fromtimestamp(repo.time(item.commit), UTC).isoformat()
        badge = ("waiting" if history.had_a_policy(repo, item.commit) else "pending", "no receipt")
        return Row(item.commit, at, repo.subject(item.commit) or "(no message)", "", [badge])
    receipt = found.receipt
    kinds = receipts.labels(found)
    badges = [("failed" if kind == "rollback" else "waiting", kind) for kind in kinds if kind != "landing"]
    is_broken = receipt.id not in undone and bool(Receipts(repo).failure_after(found.written))
    marks = [
        (receipt.id in undone, "failed", "rolled back"),
        (is_broken, "failed", "post-merge check failed"),
        (not Receipts(repo).whole(found.written).intact, "failed", "altered"),
        (receipt.resolved, "pending", "conflict resolved"),
        (receipt.probe and receipt.probe.blind, "pending", "untested hunks"),
    ]
    badges += [(state, text) for applies, state, text in marks if applies]
    summary = one_line(landings.summary(repo, receipt), 60)
    return Row(item.commit, receipt.at, receipt.name, summary, badges, receipt.kind, is_broken)


@_until_more_lands
def page(repo: Repo, target: str, rev: str, file: str) -> dict[str, Any]:
    """`rev` is whatever `show` takes."""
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


@_until_more_lands
def last_named(repo: Repo, target: str, name: str) -> Receipt | None:
    """The newest landing of a task or a branch."""
    past = (item.receipt for item in islice(landings.entries(repo, target), 10 * history.RECENT))
    return next((each for each in past if each and each.kind == "landing" and each.name == name), None)
