"""`rollback`: take a landing back, here and where it was pushed."""

from collections.abc import Iterator

from msgspec.structs import replace

from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import LoopError, command
from gitloop.gate.codes import Outcome
from gitloop.gate.refusals import (
    Refused,
)
from gitloop.gate.result import Result, from_receipt
from gitloop.gate.wording import from_error
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.landing import recovery, tidying, which_landing
from gitloop.publish import revert, unpushed, upstream
from gitloop.receipts.located import Located
from gitloop.receipts.record import Receipt
from gitloop.tasks import lineage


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
    with recovery.holding_queue(repo, cluster) as gate:
        try:
            tip = upstream.tip_for_rollback(repo, remote, target) if remote else targets.tip(repo, target)
            landed = revert.locate(gate, found, tip, target)
            result = _revert(gate, found, landed, tip, target, author, remote)
        except (Refused, LoopError, OSError) as error:
            result = _with_another_way(repo, from_error(error), landed, target)
    if result.outcome is Outcome.ROLLED_BACK:
        result = tidying.reopen(repo, landed).added_to(result)
    if holder and not remote:
        result = result.with_warnings(*_not_pushed(repo, holder, target, result.outcome))
    return replace(result, name=landed.name, target=target)


def _revert(
    gate: GateWorktree,
    found: Located,
    landed: Receipt,
    tip: str,
    target: str,
    author: tuple[str, str],
    remote: str | None,
) -> Result:
    undone = lineage.reverted_by(gate.repo, landed, tip)
    if undone:
        return Result(outcome=Outcome.UNCHANGED, message=f"already rolled back by {undone[:7]}", next=["git loop log"])
    reason = revert.Reason("Rolled back on request.")
    receipt = revert.revert(gate, landed, target, author, reason, remote=remote, noted_on=found.noted_on)
    pushed = f", on {remote} too" if receipt.pushed else ""
    message = f"{receipt.commit[:7]} reverted {landed.commit[:7]} on {target}{pushed}"
    return replace(from_receipt(receipt, Outcome.ROLLED_BACK, message), rollback=receipt.commit)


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
