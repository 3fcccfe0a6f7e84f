"""`rollback`: which landing is meant, and where it is taken back."""

from msgspec.structs import replace

from gitloop.errors import LoopError, UsageError, command
from gitloop.gate.result import Refused, Result, from_error, from_receipt
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.landing import recovery
from gitloop.publish import revert, upstream
from gitloop.receipts import history, merged
from gitloop.receipts.record import TRAILER, Receipt
from gitloop.receipts.store import Receipts
from gitloop.tasks import lineage, restore


def rollback(
    repo: Repo, rev: str | None, asked: str | None, *, may_push: bool = True, cluster: str | None = None
) -> Result:
    recovery.refuse_from_inside(repo)
    target = targets.choose(repo, asked)
    author = repo.identity()
    # Chosen before the wait for the queue: what lands meanwhile is not what the caller meant.
    landed = _newest(repo, target) if rev is None else _landing_at(repo, rev, target)
    holder = upstream.holding(repo, landed, target)
    remote = holder if holder and may_push and upstream.was_pushed(repo, landed, target) else None
    with recovery.holding_queue(repo, cluster) as gate:
        try:
            tip = upstream.tip_for_rollback(repo, remote, target) if remote else targets.tip(repo, target)
            undone = lineage.reverted_by(repo, landed, tip)
            if undone:
                result = Result(
                    outcome="unchanged", message=f"already rolled back by {undone[:7]}", next=["git loop log"]
                )
            else:
                receipt = revert.revert(gate, landed, target, author, "Rolled back on request.", remote=remote)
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
        by_hand = revert.in_a_task(repo, landed.base, landed.commit, target)
        result.warnings.append(f"if {target} is protected, open a pull request from a revert: {by_hand}")
    result.name = landed.name
    result.target = target
    if result.outcome == "rolled-back":
        reopen(repo, landed, result)
    if (
        holder
        and not remote
        and result.outcome in ("rolled-back", "unchanged")
        and upstream.is_ahead(repo, holder, target)
    ):
        result.warnings.append(
            f"{holder} has the landing too. To push the rollback: {upstream.by_hand(holder, target)}"
        )
    return result


def _newest(repo: Repo, target: str) -> Receipt:
    upstreams = targets.upstreams(repo, target)
    for commit, stored in Receipts(repo).along(targets.tip(repo, target), target=target):
        if stored and stored.receipt.kind == "landing":
            return stored.receipt
        if not stored and any(repo.contains(tip, commit) for tip in upstreams):
            _refuse_if_merged_by_forge(repo, commit, target)
            if f"\n{TRAILER}: " in repo.message(commit):
                message = f"{commit[:7]} looks like the newest landing, but its receipt is not here. Sync, or name one."
                raise UsageError("no-receipt", message, "git loop sync")
    raise UsageError("no-receipt", f"Nothing has landed on {target}, so there is nothing to roll back.", "git loop log")


def _refuse_if_merged_by_forge(repo: Repo, commit: str, target: str) -> None:
    proposed = merged.holding(repo, targets.tip(repo, target), commit)
    if proposed:
        message = f"{commit[:7]} was merged as a pull request. Revert it in a task, and propose that."
        raise UsageError("not-a-landing", message, revert.in_a_task(repo, proposed.base, proposed.commit, target))
    chain = history.merged_by_forge(repo, commit)
    if chain:
        message = f"{commit[:7]} was squashed or merged from {chain[0].receipt.target}. Revert it in a task."
        raise UsageError("not-a-landing", message, revert.in_a_task(repo, repo.parents(commit)[0], commit, target))


def _landing_at(repo: Repo, rev: str, target: str) -> Receipt:
    try:
        receipt = history.find(repo, target, rev).receipt
    except LoopError as error:
        raise UsageError(error.code, f"{error.message} Only a landing can be rolled back.", *error.next) from None
    tip = targets.followed(repo, target)
    proposed = merged.holding(repo, tip, receipt.head) if receipt.kind == "proposal" else None
    if proposed:
        message = f"{rev} was merged as a pull request. Revert it in a task, and propose that."
        raise UsageError("not-a-landing", message, revert.in_a_task(repo, proposed.base, proposed.commit, target))
    commit = repo.resolve(rev) if receipt.target != target else None
    if commit and commit not in receipt.covers:
        _refuse_if_merged_by_forge(repo, commit, target)
    if receipt.kind == "rollback":
        message = f"{rev} is itself a rollback. To bring the work back, land it again."
        raise UsageError("not-a-landing", message, command("git", "loop", "land", receipt.name))
    if receipt.kind != "landing" or not repo.contains(targets.tip(repo, target), receipt.commit):
        if receipt.kind == "landing" and receipt.target != target:
            there = command("git", "loop", "rollback", rev, "--target", receipt.target)
            raise UsageError("not-a-landing", f"{rev} landed on {receipt.target}, not on {target}.", there)
        raise UsageError("not-a-landing", f"{rev} has not landed on {target}.", "git loop log")
    return receipt


def reopen(repo: Repo, landed: Receipt, result: Result) -> None:
    from gitloop.escapes import surface, work

    try:
        worktree = restore.reopen(repo, landed)
        if worktree:
            result.next = [command("cd", worktree.path)]
            if landed.surface and (task := work.task_of(repo, worktree.branch)):
                surface.recall(repo, task, landed.surface)
    except (LoopError, OSError) as error:
        result.warnings.append(f"the task could not be made again: {error}")
