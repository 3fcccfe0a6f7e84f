"""Steps that a crash must not leave half done. Each is recorded first, and only the queue's holder touches them."""

from msgspec import Struct

from gitloop.errors import LoopError, listing
from gitloop.git import checkout
from gitloop.git.refs import Store
from gitloop.git.repo import Repo
from gitloop.landing.ticket import Ticket
from gitloop.policy.load import ESCAPES
from gitloop.process import signals
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts
from gitloop.records import Record


class Move(Record, kw_only=True):
    """The target is about to move."""

    kind: str = "move"
    target: str
    old: str
    new: str
    receipt: Receipt | None
    earlier: list[Receipt] = []  # the rest of its batch


class Landing(Struct):
    ticket: Ticket
    receipt: Receipt


class Watch(Record, kw_only=True):
    """A landing is not over until its post-merge checks have run and its caller has the result."""

    kind: str = "watch"
    ticket: Ticket
    receipt: Receipt
    earlier: list[Landing] = []  # the rest of its batch

    @property
    def landings(self) -> list[Landing]:
        return [*self.earlier, Landing(self.ticket, self.receipt)]


class PlainMerge(Record, kw_only=True):
    """A `git merge` into the target is being gated after the fact."""

    kind: str = "plain-merge"
    target: str
    old: str
    new: str
    name: str
    environment: str


FOLDER = "journal"
MOVE = Store(FOLDER, Move)
WATCH = Store(FOLDER, Watch)
PLAIN_MERGE = Store(FOLDER, PlainMerge)


def watched(repo: Repo) -> list[Landing]:
    watch = WATCH.get(repo, "watch")
    return watch.landings if watch else []


def publish(repo: Repo, *receipts: Receipt) -> bool:
    """Move the target to the last receipt's commit and write them all. False if it is no longer at the first's base."""
    *earlier, last = receipts
    step = Move(target=last.target, old=receipts[0].base, new=last.commit, receipt=last, earlier=earlier)
    return move(repo, step, f"gitloop: {last.kind} {listing(receipt.name for receipt in receipts)}")


def move(repo: Repo, step: Move, reason: str) -> bool:
    with signals.uninterrupted():
        MOVE.put(repo, "move", step, keeps=step.new)
        try:
            moved = checkout.move(repo, step.target, step.old, step.new, reason)
        except LoopError:
            if not settle(repo, crashed=False):
                raise
            return True
        _close(repo, step, moved)
    return moved


def settle(repo: Repo, *, crashed: bool) -> bool:
    """Finish or undo the recorded move, if there is one; return whether the target had moved."""
    step = MOVE.get(repo, "move")
    if not step:
        return False
    moved = checkout.settle(repo, step.target, step.old, step.new, crashed=crashed)
    _close(repo, step, moved)
    return moved


def _close(repo: Repo, step: Move, moved: bool) -> None:
    if moved and step.receipt:
        Receipts(repo).write_all(receipts := [*step.earlier, step.receipt])
        for receipt in receipts:
            if receipt.kind == "rollback" or any(file.path.startswith(ESCAPES) for file in receipt.files):
                from gitloop.escapes import notes

                notes.record_move(repo, receipt)
    MOVE.delete(repo, "move")
