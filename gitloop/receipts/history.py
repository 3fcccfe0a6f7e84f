"""The target's history, read through its receipts."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from gitloop.errors import Blocked
from gitloop.git import revert_message, trees
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.policy.load import CONFIG
from gitloop.receipts import walk
from gitloop.receipts.copies import Copies
from gitloop.receipts.located import Form, HistoryItem, Located
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts, Stored

RECENT = 100
_RECENT_COMMITS = f"-{10 * RECENT}"  # with those inside the landings


def entries(repo: Repo, target: str, tip: str | None = None) -> Iterator[HistoryItem]:
    """All of its past, newest first. A landing that it has twice, as after a cherry-pick, is listed once."""
    seen = set()
    for entry in walk.along(repo, tip or targets.followed(repo, target), target=target):
        if not entry.receipt or entry.receipt.id not in seen:
            yield entry
        seen.add(entry.receipt and entry.receipt.id)


def recent(repo: Repo, tip: str, *limits: str, target: str | None = None) -> Iterator[HistoryItem]:
    return islice(walk.along(repo, tip, _RECENT_COMMITS, *limits, target=target), RECENT)


def where(repo: Repo, tip: str, receipt: Receipt, target: str) -> Located | None:
    """The newest place at which this history has a receipt's change."""
    since = [f"^{receipt.base}"] if repo.is_commit(receipt.base) else []
    return next((each for each in walk.moves(repo, tip, *since, target=target) if each.receipt.id == receipt.id), None)


def holding(repo: Repo, tip: str, commit: str, target: str | None) -> Located | None:
    """The landing or rollback that first brought `commit` to this history, or a copy of it."""
    if Receipts(repo).moves_at(commit) and repo.contains(tip, commit):
        return at(repo, commit, target)
    since = [f"^{parent}" for parent in repo.parents(commit) if repo.is_commit(parent)]
    found = None
    for each in walk.moves(repo, tip, *since, target=target):
        if commit in (each.noted_on, each.commit):
            return each
        found = each if commit in each.receipt.covers else found
    return found


def at(repo: Repo, commit: str, target: str | None = None) -> Located | None:
    """The landing or rollback that ends at `commit`, on whichever branch."""
    stored = Receipts(repo).move_at(commit, target)
    return Located.original(stored.receipt) if stored else next(iter(Copies(repo, target).ending_at(commit)), None)


def copies(repo: Repo, tip: str, *limits: str, target: str | None = None) -> list[Located]:
    """All that this history has in other commits than those which carry the receipts, newest first."""
    notes = Receipts(repo).notes.tip
    return _copies(repo, tip, limits, target or targets.default(repo), notes) if notes else []


@lru_cache(8)
def _copies(repo: Repo, tip: str, limits: tuple[str, ...], target: str | None, notes: str) -> list[Located]:
    """`notes` only keys the cache."""
    return [each for each in walk.moves(repo, tip, *limits, target=target) if each.form is not Form.ORIGINAL]


def rollbacks(repo: Repo, target: str | None, tip: str, *limits: str) -> list[Located]:
    reverts = (at(repo, each, target) for each in repo.commits(revert_message.GREP, tip, *limits))
    return [each for each in reverts if each and each.receipt.kind == "rollback"]


def ungated(repo: Repo, target: str) -> list[str]:
    """Recent commits that reached the target without a receipt though it had a config, but for the upstream's."""
    upstream = targets.upstreams(repo, target)
    past = recent(repo, targets.tip(repo, target), *(f"^{each}" for each in upstream), target=target)
    return [
        commit
        for commit, found in past
        if not found and had_a_policy(repo, commit) and not is_upstream_merge(repo, repo.parents(commit)[1:], upstream)
    ]


def had_a_policy(repo: Repo, commit: str) -> bool:
    """Whether there was a gate for it to pass."""
    return any(repo.is_commit(parent) and trees.oid_at(repo, parent, CONFIG) for parent in repo.parents(commit)[:1])


def is_upstream_merge(repo: Repo, merged: list[str], upstream: list[str]) -> bool:
    return bool(merged) and all(any(repo.contains(tip, commit) for tip in upstream) for commit in merged)


def shallow_clone() -> Blocked:
    return Blocked("shallow-clone", "This clone is shallow, so that history is missing.", "git fetch --unshallow")


def about(repo: Repo, landing: Receipt, target: str) -> list[Stored]:
    """The post-merge runs and rollbacks of a landing, which is as it was written."""
    since = [f"^{landing.commit}"] if repo.is_commit(landing.commit) else []
    undoing = rollbacks(repo, target, targets.followed(repo, target), *since)
    receipts = Receipts(repo)
    every = [*receipts.on(landing.commit), *(receipts.whole(each.written) for each in undoing)]
    return [stored for stored in every if stored.receipt.landing == landing.id]
