"""`rollback`: take a landing back, here and where it was pushed."""

from msgspec.structs import replace

from gitloop.errors import LoopError, command
from gitloop.gate.merge import own
from gitloop.gate.result import Refused, Result, from_error, from_receipt
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.landing import recovery, which_landing
from gitloop.publish import revert, unpushed, upstream
from gitloop.receipts.record import Receipt
from gitloop.tasks import lineage, restore
from gitloop.tasks.record import Task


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
            undone = lineage.reverted_by(repo, landed, tip)
            if undone:
                result = Result(
                    outcome="unchanged", message=f"already rolled back by {undone[:7]}", next=["git loop log"]
                )
            else:
                receipt = revert.revert(
                    gate, landed, target, author, "Rolled back on request.", remote=remote, noted_on=found.noted_on
                )
                message = f"{receipt.commit[:7]} reverted {landed.commit[:7]} on {target}"
                if receipt.pushed:
                    message += f", on {remote} too"
                result = replace(from_receipt(receipt, "rolled-back", message), rollback=receipt.commit)
        except (Refused, LoopError, OSError) as error:
            result = from_error(error)
    if result.code in ("push-refused", "remote-failed"):
        result.message += ". With --no-push it is rolled back here alone"
        result.next = [command("git", "loop", "rollback", landed.commit[:12], "--no-push", "--target", target)]
    if result.code == "push-refused":
        by_hand = revert.in_a_task(repo, landed, target)
        result.warnings.append(f"if {target} is protected, open a pull request from a revert: {by_hand}")
    result.name = landed.name
    result.target = target
    if result.outcome == "rolled-back":
        reopen(repo, landed, result)
    if holder and not remote and result.outcome in ("rolled-back", "unchanged"):
        way = upstream.push_by_hand(repo, holder, target)
        if way:
            result.warnings.append(f"{holder} has the landing too. To push the rollback: {way}")
        elif not unpushed.warn_if_purged(repo, target) and result.outcome == "rolled-back":
            result.warnings.append(f"{holder} has the landing too, and has moved on. Pull, and then push the rollback")
    return result


def _holds_purged(repo: Repo, task: Task) -> bool:
    head, tip = repo.ref(task.ref), repo.branch(task.target)
    return bool(head and tip and own.trace(repo, task.ref, head, tip, task.target, task).source(own.Why.PURGED))


def reopen(repo: Repo, landed: Receipt, result: Result) -> None:
    from gitloop.escapes.ledger import work
    from gitloop.escapes.rules import surface

    try:
        worktree = restore.reopen(repo, landed)
        if worktree:
            result.next = [command("cd", worktree.path)]
            task = work.task_of(repo, worktree.branch)
            if task and landed.surface:
                surface.recall(repo, task, landed.surface)
            if task and _holds_purged(repo, task):
                result.warnings.append("its task still holds commits that a force-push took off the remote")
                result.next[0] += " && git loop update"
    except (LoopError, OSError) as error:
        result.warnings.append(f"the task could not be made again: {error}")
