"""Which receipt a user means by a commit, an id or a name."""

from gitloop import progress
from gitloop.errors import LoopError, UsageError, did_you_mean
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.receipts import history, index
from gitloop.receipts.located import Form, Located
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts, Stored


def find(repo: Repo, target: str, rev: str) -> Stored:
    """The receipt that a user means: by any commit that it covers, by its id, or by the name that it landed under."""
    receipts = Receipts(repo)
    tip = targets.followed(repo, target)
    name = rev.removeprefix("refs/heads/").removeprefix("loop/")
    is_a_name = _is_a_name(repo, target, rev)
    commit = None if is_a_name and _means_a_task(repo, rev) else repo.resolve(rev)
    if is_a_name:
        for _, found in history.entries(repo, target):
            if found and found.receipt.kind != "rollback" and is_named(repo, found.receipt, rev):
                return receipts.whole(found.written)
    found = history.holding(repo, tip, commit, target) if commit else None
    if found:
        return _stored(repo, found)
    matching = [stored for stored in receipts.everything() if _matches(stored.receipt, rev, name, commit)]
    if matching:
        return max(
            matching, key=lambda each: (each.receipt.moves_target, each.receipt.kind == "landing", each.receipt.at)
        )
    upstreams = targets.upstreams(repo, target)
    if not commit:
        recent = history.recent(repo, tip, target=target) if upstreams else ()
        if any(index.names_missing_receipt(repo, each.commit) for each in recent):
            message = f"{name} has no receipt here, and some have not been fetched."
            raise LoopError("no-receipt", message, "git loop sync")
        if repo.branch(f"loop/{name}"):
            raise LoopError("no-receipt", f"{name} has no receipt: it has not landed.", "git loop status")
        near = did_you_mean(name, {stored.receipt.name for stored in receipts.everything()})
        message = f'"{rev}" is not a commit, a receipt id or the name of a landing{near}.'
        raise UsageError("unknown-revision", message, "git loop log")
    found = history.at(repo, commit, target)
    if found:
        return _stored(repo, found)
    if repo.is_shallow and commit in repo.cut_off():
        raise history.shallow_clone()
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


def _is_a_name(repo: Repo, target: str, rev: str) -> bool:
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
