"""`rollback`: take a landing back, here and where it was pushed."""

from collections.abc import Iterator

from msgspec.structs import replace

from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import LoopError, command, listing
from gitloop.gate.codes import Outcome
from gitloop.gate.refusals import Refused
from gitloop.gate.result import Result, from_receipt
from gitloop.gate.wording import from_error
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.landing import recovery, tidying, which_landing
from gitloop.publish import companions, revert, unpushed, upstream
from gitloop.publish.revert import Reason, Undo
from gitloop.receipts import history
from gitloop.receipts.located import Form, Located
from gitloop.receipts.record import Receipt
from gitloop.tasks import lineage

_MOST_LATER = 50  # landings among which those in the way are looked for


def rollback(
    repo: Repo, rev: str | None, asked: str | None, *, may_push: bool = True, cluster: str | None = None
) -> Result:
    recovery.refuse_from_inside(repo)
    target = targets.choose(repo, asked)
    author = repo.identity()
    # Chosen before the wait for the queue: what lands meanwhile is not what the caller meant.
    found = which_landing.choose(repo, rev, target)
    landed = found.receipt
    holder = upstream.holding(repo, found, target)
    remote = holder if holder and may_push and upstream.was_pushed(repo, landed, target) else None
    others: list[Receipt] = []
    with recovery.holding_queue(repo, cluster) as gate:
        try:
            tip = revert.tip_of(repo, target, remote)
            landed = revert.locate(gate, found, tip, target)
            undo = Undo(landed, author, Reason("Rolled back on request."), found.noted_on)
            result, others = _revert(gate, found, undo, tip, target, remote, may_push)
        except (Refused, LoopError, OSError) as error:
            result = _with_another_way(repo, from_error(error), landed, target)
    if result.outcome is Outcome.ROLLED_BACK:
        for other in others:
            result = result.with_warnings(*tidying.reopen(repo, other).warnings)
        result = tidying.reopen(repo, landed).added_to(result)
    if holder and not remote:
        result = result.with_warnings(*_not_pushed(repo, holder, target, result.outcome))
    return replace(result, name=landed.name, target=target)


def _revert(
    gate: GateWorktree, found: Located, undo: Undo, tip: str, target: str, remote: str | None, may_push: bool
) -> tuple[Result, list[Receipt]]:
    """The result, and the landings that went along: earlier ones of its batch, whose break it was hiding."""
    undone = lineage.reverted_by(gate.repo, undo.landing, tip)
    if undone:
        message = f"already rolled back by {undone[:7]}"
        return Result(outcome=Outcome.UNCHANGED, message=message, next=["git loop log"]), []
    going = [undo]
    try:
        receipts = revert.revert(gate, going, target, remote)
    except Refused as refused:
        if not companions.may_help(refused):
            raise
        going = companions.fewest(gate, target, tip, _with_neighbours(gate.repo, found, undo, tip, target), [undo])
        if not going:
            raise
        if going[0] != undo:
            return _later_ones_first(from_error(refused), going[: going.index(undo) + 1], target, may_push), []
        receipts = revert.revert(gate, going, target, remote)
    own, others = receipts[0], [each.landing for each in going[1:]]
    pushed = f", on {remote} too" if own.pushed else ""
    message = f"{own.commit[:7]} reverted {undo.landing.commit[:7]} on {target}{pushed}"
    if others:
        names = listing((each.name for each in others), len(others))
        message += f". The checks failed without it, so {names} of its batch went too"
    return replace(from_receipt(own, Outcome.ROLLED_BACK, message), rollback=own.commit), others


def _with_neighbours(repo: Repo, found: Located, undo: Undo, tip: str, target: str) -> list[Undo]:
    """Newest first: the landings that stand after it, itself, and those before it in its batch."""
    later: list[Located] = []
    earlier: list[Located] = []
    side = later
    for each in (located for _, located in history.entries(repo, target, tip) if located):
        if each.receipt.id == found.receipt.id:
            side = earlier
        elif side is earlier and each.written.checked_commit != found.written.checked_commit:
            break
        elif each.written.kind == "landing" and each.form in (Form.ORIGINAL, Form.COPY):
            side.append(each)
    reason = revert.in_the_way_of(undo.landing.name)

    def undos(landings: list[Located]) -> list[Undo]:
        standing = (each for each in landings if not lineage.reverted_by(repo, each.receipt, tip))
        return [Undo(each.receipt, undo.author, reason, each.noted_on) for each in standing]

    return [*undos(later if len(later) <= _MOST_LATER else []), undo, *undos(earlier)]


def _later_ones_first(refusal: Result, going: list[Undo], target: str, may_push: bool) -> Result:
    """They have done no harm, so they go only if somebody asks."""
    options = ["--target", target, *([] if may_push else ["--no-push"])]
    way = " && ".join(command("git", "loop", "rollback", each.landing.commit[:12], *options) for each in going)
    names = listing((each.landing.name for each in going[:-1]), len(going))
    return replace(refusal, message=f"{refusal.message}. It can go after {names}, which landed later", next=[way])


def _with_another_way(repo: Repo, result: Result, landed: Receipt, target: str) -> Result:
    """If it is the remote that is in the way."""
    if result.code not in ("push-refused", "remote-failed"):
        return result
    if result.code == "push-refused":
        by_hand = revert.in_a_task(repo, landed, target)
        result = result.with_warnings(f"if {target} is protected, open a pull request from a revert: {by_hand}")
    here_alone = command("git", "loop", "rollback", landed.commit[:12], "--no-push", "--target", target)
    return replace(result, message=f"{result.message}. With --no-push it is rolled back here alone", next=[here_alone])


def _not_pushed(repo: Repo, remote: str, target: str, outcome: Outcome) -> Iterator[str]:
    """The warning, if the remote keeps the landing."""
    if outcome not in (Outcome.ROLLED_BACK, Outcome.UNCHANGED):
        return
    way = upstream.push_by_hand(repo, remote, target)
    if way:
        yield f"{remote} has the landing too. To push the rollback: {way}"
    elif not unpushed.warn_if_purged(repo, target) and outcome is Outcome.ROLLED_BACK:
        yield f"{remote} has the landing too, and has moved on. Pull, and then push the rollback"
