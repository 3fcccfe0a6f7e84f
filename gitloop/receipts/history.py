"""The target's history, read through its receipts."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from gitloop import progress
from gitloop.errors import Blocked, LoopError, UsageError, did_you_mean
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.policy.load import CONFIG
from gitloop.receipts import index, walk
from gitloop.receipts.copies import Copies
from gitloop.receipts.located import Entry, Form, Located
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts, Stored

RECENT = 100
_RECENT_COMMITS = f"-{10 * RECENT}"  # with those inside the landings


def entries(repo: Repo, target: str, tip: str | None = None) -> Iterator[Entry]:
    """All of its past, newest first. A landing that it has twice, as after a cherry-pick, is listed once."""
    seen = set()
    for entry in walk.along(repo, tip or targets.followed(repo, target), target=target):
        if not entry.receipt or entry.receipt.id not in seen:
            yield entry
        seen.add(entry.receipt and entry.receipt.id)


def recent(repo: Repo, tip: str, *limits: str, target: str | None = None) -> Iterator[Entry]:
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
    reverts = (at(repo, each, target) for each in repo.commits("--grep=This reverts commit", tip, *limits))
    return [each for each in reverts if each and each.receipt.kind == "rollback"]


def ungated(repo: Repo, target: str) -> list[str]:
    """Recent commits that reached the target without a receipt though it had a config, but for the upstream's."""
    upstream = targets.upstreams(repo, target)
    past = recent(repo, targets.tip(repo, target), *(f"^{each}" for each in upstream), target=target)
    bare = [commit for commit, found in past if not found]
    asked = "".join(f"{commit}^:{CONFIG}\n" for commit in bare).encode()
    answers = repo.git.text("cat-file", "--batch-check", input=asked).splitlines() if bare else []
    return [
        commit
        for commit, answer in zip(bare, answers, strict=True)
        if not answer.endswith("missing") and not is_upstream_merge(repo, repo.parents(commit)[1:], upstream)
    ]


def is_upstream_merge(repo: Repo, merged: list[str], upstream: list[str]) -> bool:
    return bool(merged) and all(any(repo.contains(tip, commit) for tip in upstream) for commit in merged)


def shallow_clone() -> Blocked:
    return Blocked("shallow-clone", "This clone is shallow, so that history is missing.", "git fetch --unshallow")


def find(repo: Repo, target: str, rev: str) -> Stored:
    """The receipt that a user means: by any commit that it covers, by its id, or by the name that it landed under."""
    receipts = Receipts(repo)
    tip = targets.followed(repo, target)
    name = rev.removeprefix("refs/heads/").removeprefix("loop/")
    commit = None if is_name(repo, target, rev) and _means_a_task(repo, rev) else repo.resolve(rev)
    if is_name(repo, target, rev):
        for _, found in entries(repo, target):
            if found and found.receipt.kind != "rollback" and is_named(repo, found.receipt, rev):
                return receipts.whole(found.written)
    found = holding(repo, tip, commit, target) if commit else None
    if found:
        return _stored(repo, found)
    matching = [stored for stored in receipts.everything() if _matches(stored.receipt, rev, name, commit)]
    if matching:
        return max(
            matching,
            key=lambda stored: (stored.receipt.moves_target, stored.receipt.kind == "landing", stored.receipt.at),
        )
    upstreams = targets.upstreams(repo, target)
    if not commit:
        if upstreams and any(index.names_missing_receipt(repo, each) for each, _ in recent(repo, tip, target=target)):
            raise LoopError(
                "no-receipt", f"{name} has no receipt here, and some have not been fetched.", "git loop sync"
            )
        if repo.branch(f"loop/{name}"):
            raise LoopError("no-receipt", f"{name} has no receipt: it has not landed.", "git loop status")
        near = did_you_mean(name, {stored.receipt.name for stored in receipts.everything()})
        message = f'"{rev}" is not a commit, a receipt id or the name of a landing{near}.'
        raise UsageError("unknown-revision", message, "git loop log")
    found = at(repo, commit, target)
    if found:
        return _stored(repo, found)
    if repo.is_shallow and commit in repo.cut_off():
        raise shallow_clone()
    if any(repo.contains(theirs, commit) for theirs in upstreams):
        raise LoopError("no-receipt", f"{commit[:7]} has no receipt here, and is on the remote.", "git loop sync")
    how = f"reached {target} without passing the gate" if repo.contains(tip, commit) else f"is not on {target}"
    raise LoopError("no-receipt", f"{commit[:7]} has no receipt: it {how}.", "git loop log")


def _stored(repo: Repo, found: Located) -> Stored:
    if found.form is Form.SHARED:
        receipt = found.written
        progress.warn(
            f"{found.commit[:7]} was squashed or merged from landings on {receipt.target}, such as {receipt.name}."
        )
    return Receipts(repo).whole(found.written)


def _matches(receipt: Receipt, rev: str, name: str, commit: str | None) -> bool:
    if len(rev) >= 7 and any(each.startswith(rev) for each in (receipt.id, receipt.commit, *receipt.commits)):
        return receipt.id.startswith(rev) or receipt.kind not in ("answer", "council")
    if receipt.kind in ("answer", "council"):  # those say nothing of the commit that they sit on
        return False
    return commit in receipt.covers if commit else receipt.name == name


def is_name(repo: Repo, target: str, rev: str) -> bool:
    """Rather than a commit. A branch may stand on someone else's landing, so it is looked up by its name first."""
    if rev.removeprefix("refs/heads/").removeprefix("loop/") == target:
        return not repo.resolve(rev)
    return _means_a_task(repo, rev) or rev.startswith("refs/heads/") or bool(repo.branch(rev)) or not repo.resolve(rev)


def _means_a_task(repo: Repo, rev: str) -> bool:
    """A task and a branch may have the same name. Then the branch goes by its full one."""
    return rev.removeprefix("refs/heads/").startswith("loop/") or bool(repo.branch(f"loop/{rev}"))


def is_named(repo: Repo, landing: Receipt, rev: str) -> bool:
    short = rev.removeprefix("refs/heads/")
    if landing.task:
        return landing.name == short.removeprefix("loop/") and (short == rev or _means_a_task(repo, rev))
    if _means_a_task(repo, rev):
        return landing.name == f"loop/{short.removeprefix('loop/')}"
    return landing.name in (short, f"refs/heads/{short}")


def about(repo: Repo, landing: Receipt, target: str) -> list[Stored]:
    """The post-merge runs and rollbacks of a landing, which is as it was written."""
    since = [f"^{landing.commit}"] if repo.is_commit(landing.commit) else []
    undoing = rollbacks(repo, target, targets.followed(repo, target), *since)
    receipts = Receipts(repo)
    every = [*receipts.on(landing.commit), *(receipts.whole(each.written) for each in undoing)]
    return [stored for stored in every if stored.receipt.landing == landing.id]
