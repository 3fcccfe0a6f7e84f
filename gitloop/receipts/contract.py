"""A task's contract: what its worker declared, tied by a hash to the files that it changed."""

from typing import Any

from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.receipts.record import Claimed, Contract
from gitloop.receipts.store import Stored
from gitloop.records import digest, readable


def make(claimed: Claimed | None, changes: list[trees.FileDiff]) -> Contract:
    files = _files(changes)
    return Contract(files, digest(_covered(claimed, files)))


def is_sound(repo: Repo, stored: Stored) -> bool:
    """Whether the receipt and its contract match their digests, and the files are those that really landed."""
    receipt = stored.receipt
    if not stored.intact or not receipt.contract:
        return False
    landed = trees.changes(repo, receipt.base, receipt.commit) if receipt.kind == "landing" else []
    return receipt.contract == make(receipt.claimed, landed)


def _files(changes: list[trees.FileDiff]) -> dict[str, str | None]:
    return {readable(c.path): None if c.after == trees.ABSENT else c.after.oid for c in changes}


def _covered(claimed: Claimed | None, files: dict[str, str | None]) -> dict[str, Any]:
    return {"declared": claimed.contract if claimed else {}, "files": files}
