"""Step 5 of a landing: move the target for the changes that have passed."""

from gitloop.errors import LoopError
from gitloop.git.repo import Repo
from gitloop.publish import journal
from gitloop.publish.journal import WATCH, Landing, Watch


def move_target(repo: Repo, landings: list[Landing]) -> Watch | None:
    """The caller holds the queue. None if there is nothing to land, or someone else has moved the target."""
    if not landings:
        return None
    *earlier, last = landings
    for landing in landings:
        landing.receipt.pushed = bool(landing.change.remote)
    watch = Watch(change=last.change, receipt=last.receipt, earlier=earlier)
    WATCH.put(repo, "watch", watch, keeps=last.receipt.commit)
    try:
        moved = journal.publish(repo, *(landing.receipt for landing in landings), remote=last.change.remote)
    except (LoopError, OSError):
        if not journal.MOVE.get(repo, "move"):
            WATCH.delete(repo, "watch")
        raise
    if not moved:
        WATCH.delete(repo, "watch")
        return None
    return watch
