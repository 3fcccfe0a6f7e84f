"""Step 5 of a landing: move the target for the changes that have passed."""

from gitloop.errors import LoopError
from gitloop.git.repo import Repo
from gitloop.publish import journal
from gitloop.publish.journal import MOVED_BATCH, Landing, MovedBatch


def move_target(repo: Repo, landings: list[Landing]) -> MovedBatch | None:
    """The caller holds the queue. None if there is nothing to land, or someone else has moved the target."""
    if not landings:
        return None
    *earlier, last = landings
    for landing in landings:
        landing.receipt.pushed = bool(landing.change.remote)
    batch = MovedBatch(change=last.change, receipt=last.receipt, earlier=earlier)
    MOVED_BATCH.put(repo, "watch", batch, keeps=last.receipt.commit)
    try:
        moved = journal.publish(repo, *(landing.receipt for landing in landings), remote=last.change.remote)
    except (LoopError, OSError):
        if not journal.MOVE.get(repo, "move"):
            MOVED_BATCH.delete(repo, "watch")
        raise
    if not moved:
        MOVED_BATCH.delete(repo, "watch")
        return None
    return batch
