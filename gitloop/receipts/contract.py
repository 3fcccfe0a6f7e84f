"""A task's contract: what its worker declared, tied by a hash to the files that it changed."""

from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.receipts.record import Claimed, Contract
from gitloop.receipts.store import Stored
from gitloop.records import digest, readable


def make(claimed: Claimed | None, changes: list[trees.FileDiff]) -> Contract:
    files = {readable(each.path): None if each.after == trees.ABSENT else each.after.oid for each in changes}
    return Contract(files, digest({"declared": claimed.contract if claimed else {}, "files": files}))


def is_sound(repo: Repo, stored: Stored) -> bool:
    """Whether the receipt and its contract match their digests, and the files are those that really landed."""
    receipt = stored.receipt
    if not stored.intact or not receipt.contract:
        return False
    landed = trees.changes(repo, receipt.base, receipt.commit) if receipt.kind == "landing" else []
    return receipt.contract == make(receipt.claimed, landed)
