"""Take a landing back with a new commit. The revert is a candidate too: it is checked, though not guarded."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gitloop.checks.cache import Fit
from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckResult
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import command, enter, listing
from gitloop.gate import checking, codes, wording
from gitloop.gate.checking import Subject
from gitloop.gate.codes import Code
from gitloop.gate.refusals import (
    MOST_TRIES,
    CannotRevert,
    Refused,
    TargetRed,
    Unchanged,
    keeps_moving,
)
from gitloop.git import revert_message, trees
from gitloop.git import target as targets
from gitloop.git.merge import merge_trees
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.policy.config import BEFORE_LANDING
from gitloop.publish import journal, upstream
from gitloop.receipts import history
from gitloop.receipts.fingerprint import fingerprints
from gitloop.receipts.located import Form, Located
from gitloop.receipts.record import TRAILER, Receipt
from gitloop.records import new_id


class Reason(NamedTuple):
    text: str
    by: str | None = None  # unless it is the revert's author
    code: Code | None = None


class Undo(NamedTuple):
    """A landing to revert."""

    landing: Receipt
    author: tuple[str, str]
    reason: Reason
    noted_on: str | None = None  # the commit that carries the landing's receipt, if the target has a copy of that


class RedTarget(Refused):
    """A check fails with the landing as it does without, so that says nothing about the revert."""


def in_the_way_of(name: str) -> Reason:
    return Reason(f"{name} had to be rolled back, and could not be without it.", "gitloop", codes.IN_THE_WAY)


def nothing_left(target: str) -> Unchanged:
    return Unchanged(f"nothing of it is left on {target}")


def tip_of(repo: Repo, target: str, remote: str | None) -> str:
    return upstream.tip_for_rollback(repo, remote, target) if remote else targets.tip(repo, target)


def revert(gate: GateWorktree, undos: Sequence[Undo], target: str, remote: str | None = None) -> list[Receipt]:
    """Move the target once, past all these reverts. Raises `Refused`, or `Blocked`, with the target unchanged."""
    for _ in range(MOST_TRIES):
        made = candidates(gate, undos, target, tip_of(gate.repo, target, remote))
        receipts = [replace(each, pushed=bool(remote)) for each in made]
        if journal.publish(gate.repo, *receipts, remote=remote):
            return receipts
    raise keeps_moving(target)


def candidates(gate: GateWorktree, undos: Sequence[Undo], target: str, tip: str) -> list[Receipt]:
    """One revert on another, for each landing of which something is left. As in a batch, the last is checked."""
    repo = gate.repo
    receipts: list[Receipt] = []
    reverted: list[Receipt] = []
    top = tip
    for undo in undos:
        landing = undo.landing if repo.contains(tip, undo.landing.commit) else _copy(gate, undo.landing, tip, target)
        receipt = _candidate(gate, landing, target, top, undo)
        if receipt:
            receipts.append(receipt)
            reverted.append(landing)
            top = receipt.commit
    if not receipts:
        raise Refused(nothing_left(target))
    policy = load.usable(repo, top)
    policy = policy if policy and policy.config.checks else load.require(repo, target, tip)
    subject = Subject(top, f"{target} without {listing(each.name for each in reverted)}", tip, target)
    # A tree that has passed before may come back, whatever a check would make of the revert's own diff.
    checks = _check(Checker(gate, target, policy.config, fit=Fit.INPUTS), subject, reverted[-1])
    return [
        replace(
            each,
            checked_commit=top,
            checked_tree=repo.tree(top),
            policy=policy.hash,
            policy_source=policy.source,
            checks=checks,
        )
        for each in receipts
    ]


def locate(gate: GateWorktree, found: Located, tip: str, target: str) -> Receipt:
    """The landing as `tip` has it. Raises `Refused` unless a revert of that would undo just the landing."""
    if not gate.repo.contains(tip, found.commit):
        return _copy(gate, found.written, tip, target)
    if found.form in (Form.ORIGINAL, Form.COPY) or _differs_by_a_rebase(gate, found):
        return found.receipt
    message = f"{found.commit[:7]} is no longer just the change that landed, so a revert might undo other work too"
    raise Refused(CannotRevert(message, [in_a_task(gate.repo, found.receipt, target)]))


def _copy(gate: GateWorktree, landing: Receipt, tip: str, target: str) -> Receipt:
    """The target has been rewritten since the landing was chosen."""
    found = history.where(gate.repo, tip, landing, target)
    if found:
        return locate(gate, found, tip, target)
    message = f"{target} was rewritten, and its change is not found at {tip[:7]}"
    raise Refused(CannotRevert(message, [command("git", "log", "--oneline", "-20", tip[:12])]))


def _differs_by_a_rebase(gate: GateWorktree, found: Located) -> bool:
    """Whether the copy is what git makes of the landing, but for conflicts that somebody resolved."""
    repo = gate.repo
    original, copy = found.written, found.receipt
    has_others_between = repo.commits("--first-parent", copy.commit, f"^{copy.base}") != found.commits
    is_mixed = found.form is Form.SHARED or (has_others_between and copy.base == found.below)
    if is_mixed or not all(map(repo.is_commit, (original.base, original.commit))):
        return False
    merged = merge_trees(repo, gate.checkout(found.below), original.base, copy.base, original.commit)
    return set(trees.changed_paths(repo, merged.tree, copy.commit)) <= set(merged.conflicts)


def _candidate(gate: GateWorktree, landing: Receipt, target: str, tip: str, undo: Undo) -> Receipt | None:
    """Not checked yet. None if nothing of the landing is left."""
    repo = gate.repo
    reason = undo.reason
    receipt_id = new_id()
    # What the landing recorded about bugs stays true without it.
    ledger = [path for path in trees.changed_paths(repo, landing.base, landing.commit) if path.startswith(load.LEDGER)]
    before = trees.splice(repo, landing.base, landing.commit, ledger)
    merged = merge_trees(repo, gate.checkout(tip), landing.commit, tip, before)
    if not merged.clean:
        message = f"reverting it conflicts with later changes to {listing(merged.conflicts) or 'a renamed folder'}"
        raise Refused(CannotRevert(message, [in_a_task(repo, landing, target)], merged.conflicts))
    if merged.tree == repo.tree(tip):
        return None
    others = landing.rebased[1:]
    also = (
        f"It also reverts the rest of {landing.name}: {listing((each[:12] for each in others), 20)}.\n"
        if others
        else ""
    )
    body = f"{revert_message.WORDS} {landing.commit}.\n{also}{reason.text}"
    subject = f'Revert "{repo.subject(landing.commit)}"' + (f" and {len(others)} more" if others else "")
    message = f"{subject}\n\n{body}\n\n{TRAILER}: {receipt_id}\n"
    commit = repo.commit(merged.tree, [tip], message, undo.author)
    return Receipt(
        kind="rollback",
        id=receipt_id,
        name=landing.name,
        target=target,
        commit=commit,
        tree=merged.tree,
        base=tip,
        head=commit,
        commits=[commit],
        files=fingerprints(repo, tip, commit),
        task=landing.task,
        by=reason.by or repo.author(commit)[0],
        landing=landing.id,
        reverts=undo.noted_on or undo.landing.commit,
        reason=reason.text,
        code=reason.code,
    )


def _check(checker: Checker, subject: Subject, landing: Receipt) -> list[CheckResult]:
    target = checker.target
    runs, refusal = checking.run_checks(checker, subject, BEFORE_LANDING, checking.against_the_base)
    if not refusal:
        return [run.result for run in runs]
    if refusal.run.has_no_verdict:
        raise Refused(refusal)
    message = wording.failed(refusal.run, subject.name)
    cannot = CannotRevert(message, [in_a_task(checker.repo, landing, target)], run=refusal.run)
    if isinstance(refusal, TargetRed):
        message += f". It fails on {target} as it is, too, so that needs a repair first"
        raise RedTarget(replace(cannot, message=message))
    raise Refused(cannot)


def in_a_task(repo: Repo, landing: Receipt, target: str) -> str:
    """The command that begins a revert by hand."""
    commit = landing.commit
    # Others' commits may lie between its copies.
    commits = landing.rebased or repo.commits("--first-parent", commit, f"^{landing.base}")
    has_merge = any(repo.parents(each)[1:] for each in commits)
    undo = command("git", "revert", "--no-edit", *(["-m1"] if has_merge else []), *(each[:12] for each in commits))
    return f"{enter('start', f'revert-{commit[:7]}', '--target', target)} && {undo}"
