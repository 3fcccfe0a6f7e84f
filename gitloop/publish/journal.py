"""Steps that a crash must not leave half done. Each is recorded first, and only the queue's holder touches them."""

from msgspec import Struct, field

from gitloop import progress
from gitloop.errors import LoopError, listing
from gitloop.gate.change import Change
from gitloop.git import checkout
from gitloop.git.checkout import CheckoutBusy
from gitloop.git.notes import Additions, Notes
from gitloop.git.refs import Store
from gitloop.git.remote import PushFailed
from gitloop.git.repo import Repo
from gitloop.policy.load import ESCAPES
from gitloop.process import signals
from gitloop.publish import unpushed
from gitloop.receipts.record import Receipt
from gitloop.receipts.sharing import Exchange
from gitloop.receipts.store import Receipts, lines_of, sign
from gitloop.records import Record


class Move(Record, kw_only=True):
    """The target is about to move."""

    kind: str = "move"
    target: str
    old: str
    new: str
    receipt: Receipt | None
    earlier: list[Receipt] = []  # the rest of its batch
    remote: str | None = None  # that it is pushed to first. Then the push is the commit point


class Landing(Struct, kw_only=True):
    change: Change = field(name="ticket")
    receipt: Receipt


class MovedBatch(Record, kw_only=True):
    """A landing is not over until its post-merge checks have run and its caller has the result."""

    kind: str = "watch"
    change: Change = field(name="ticket")
    receipt: Receipt
    earlier: list[Landing] = []  # the rest of its batch

    @property
    def landings(self) -> list[Landing]:
        return [*self.earlier, Landing(change=self.change, receipt=self.receipt)]


class PlainMerge(Record, kw_only=True):
    """A `git merge` into the target is being gated after the fact."""

    kind: str = "plain-merge"
    target: str
    old: str
    new: str
    name: str  # a local branch's short name, another ref's full name, or the start of a commit id
    environment: str

    @property
    def ref(self) -> str:
        return self.name if self.name.startswith("refs/") else f"refs/heads/{self.name}"


FOLDER = "journal"
MOVE = Store(FOLDER, Move)
MOVED_BATCH = Store(FOLDER, MovedBatch)
PLAIN_MERGE = Store(FOLDER, PlainMerge)


def unfinished_landings(repo: Repo) -> list[Landing]:
    moved = MOVED_BATCH.get(repo, "watch")
    return moved.landings if moved else []


def is_half_done(repo: Repo) -> bool:
    """Whether a landing has begun that only recovery can tell the end of."""
    return bool(MOVE.get(repo, "move") or unfinished_landings(repo))


def publish(repo: Repo, *receipts: Receipt, remote: str | None = None) -> bool:
    """Move the target to the last receipt's commit and write them all. False if it is no longer at the first's base."""
    for receipt in receipts:
        sign(repo, receipt)  # now, so that recovery writes the same line and needs no key
    *earlier, last = receipts
    step = Move(target=last.target, old=receipts[0].base, new=last.commit, receipt=last, earlier=earlier, remote=remote)
    reason = f"gitloop: {last.kind} {listing(receipt.name for receipt in receipts)}"
    return _push(repo, step, remote, reason) if remote else move(repo, step, reason)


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


def _push(repo: Repo, step: Move, remote: str, reason: str) -> bool:
    """If it is unknown whether the push arrived, the step stays recorded for `settle`."""
    exchange = Exchange(repo, remote, step.target)
    exchange.fetch()
    if exchange.tip and unpushed.purged(repo, remote, step.target, step.old, exchange.tip):  # while the checks ran
        return False
    MOVE.put(repo, "move", step, keeps=step.new)
    try:
        is_urgent = step.receipt and step.receipt.kind == "rollback"  # so nothing here may hold it up
        is_free = is_urgent or checkout.can_move(repo, step.target, step.old, step.new)
        pushed = is_free and exchange.push(step.new, _notes(repo, step))
    except (CheckoutBusy, PushFailed):
        _close(repo, step, moved=False)
        raise
    with signals.uninterrupted():
        if pushed:
            _follow(repo, step, reason)
        _close(repo, step, pushed)
    return pushed


def _follow(repo: Repo, step: Move, reason: str) -> None:
    """The remote has moved, and nothing here can undo that."""
    try:
        cause = "" if checkout.move(repo, step.target, step.old, step.new, reason) else "it has commits of its own"
    except LoopError as error:
        cause = error.message
    if cause and not unpushed.warn_if_purged(repo, step.target):
        progress.warn(f"{step.new[:7]} is on {step.remote}, but {step.target} here needs a `git pull`: {cause}.")


def settle(repo: Repo, *, crashed: bool) -> bool:
    """Finish or undo the recorded move, if there is one; return whether the target had moved."""
    step = MOVE.get(repo, "move")
    if not step:
        return False
    moved = checkout.settle(repo, step.target, step.old, step.new, crashed=crashed)
    if step.remote and not moved and Exchange(repo, step.remote, step.target).has_arrived(step.new):
        moved = True
        _follow(repo, step, f"gitloop: follow {step.remote}")
    _close(repo, step, moved)
    return moved


def _notes(repo: Repo, step: Move) -> dict[str, Additions]:
    receipts = [*step.earlier, *filter(None, [step.receipt])]
    escapes = []
    for receipt in receipts:
        if (
            receipt.kind == "rollback"
            or receipt.recorded
            or any(file.path.startswith(ESCAPES) for file in receipt.files)
        ):
            from gitloop.escapes.ledger import notes

            escapes += notes.lines_for(repo, receipt)
    # By id, since the line may have been written by an older gitloop.
    known = {each.receipt.id for receipt in receipts for each in Receipts(repo).examine(receipt.commit)[0]}
    return {"receipts": lines_of(repo, [each for each in receipts if each.id not in known]), "escapes": escapes}


def _close(repo: Repo, step: Move, moved: bool) -> None:
    for name, additions in _notes(repo, step).items() if moved else ():
        if additions:
            Notes(repo, name).extend(additions)
    MOVE.delete(repo, "move")
