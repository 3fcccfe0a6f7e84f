"""Take a landing back with a new commit. The revert is a candidate too: it is checked, though not guarded."""

from typing import NamedTuple

from msgspec.structs import replace

from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckResult
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import command, enter, listing
from gitloop.gate import checking, wording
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


def revert(
    gate: GateWorktree,
    landing: Receipt,
    target: str,
    author: tuple[str, str],
    reason: Reason,
    *,
    remote: str | None = None,
    noted_on: str | None = None,
) -> Receipt:
    """Raises `Refused`, or `Blocked`, with the target unchanged.

    `noted_on` is the commit that carries the landing's receipt, if the target has a copy of that.
    """
    for _ in range(MOST_TRIES):
        tip = upstream.tip_for_rollback(gate.repo, remote, target) if remote else targets.tip(gate.repo, target)
        present = landing if gate.repo.contains(tip, landing.commit) else _copy(gate, landing, tip, target)
        receipt = _candidate(gate, present, target, tip, author, reason.text)
        receipt = replace(
            receipt,
            reverts=noted_on or landing.commit,
            by=reason.by or receipt.by,
            pushed=bool(remote),
            code=reason.code,
        )
        if journal.publish(gate.repo, receipt, remote=remote):
            return receipt
    raise keeps_moving(target)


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


def _candidate(
    gate: GateWorktree, landing: Receipt, target: str, tip: str, author: tuple[str, str], reason: str
) -> Receipt:
    repo = gate.repo
    receipt_id = new_id()
    # What the landing recorded about bugs stays true without it.
    ledger = [path for path in trees.changed_paths(repo, landing.base, landing.commit) if path.startswith(load.LEDGER)]
    before = trees.splice(repo, landing.base, landing.commit, ledger)
    merged = merge_trees(repo, gate.checkout(tip), landing.commit, tip, before)
    if not merged.clean:
        message = f"reverting it conflicts with later changes to {listing(merged.conflicts) or 'a renamed folder'}"
        raise Refused(CannotRevert(message, [in_a_task(repo, landing, target)], merged.conflicts))
    if merged.tree == repo.tree(tip):
        raise Refused(Unchanged(f"nothing of it is left on {target}"))
    others = landing.rebased[1:]
    also = (
        f"It also reverts the rest of {landing.name}: {listing((each[:12] for each in others), 20)}.\n"
        if others
        else ""
    )
    body = f"{revert_message.WORDS} {landing.commit}.\n{also}{reason}"
    subject = f'Revert "{repo.subject(landing.commit)}"' + (f" and {len(others)} more" if others else "")
    message = f"{subject}\n\n{body}\n\n{TRAILER}: {receipt_id}\n"
    commit = repo.commit(merged.tree, [tip], message, author)
    policy = load.usable(repo, commit)
    policy = policy if policy and policy.config.checks else load.require(repo, target, tip)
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
        checked_commit=commit,
        checked_tree=merged.tree,
        policy=policy.hash,
        policy_source=policy.source,
        checks=_check(Checker(gate, target, policy.config), commit, landing, target),
        task=landing.task,
        by=repo.author(commit)[0],
        landing=landing.id,
        reverts=landing.commit,
        reason=reason,
    )


def _check(checker: Checker, commit: str, landing: Receipt, target: str) -> list[CheckResult]:
    subject = Subject(commit, f"{target} without {landing.name}", checker.repo.parents(commit)[0], target)
    runs, refusal = checking.run_checks(checker, subject, BEFORE_LANDING, checking.against_the_base)
    if not refusal:
        return [run.result for run in runs]
    if refusal.run.has_no_verdict:
        raise Refused(refusal)
    message = wording.failed(refusal.run, subject.name)
    if isinstance(refusal, TargetRed):
        message += f". It fails on {target} as it is, too, so that needs a repair first"
    raise Refused(CannotRevert(message, [in_a_task(checker.repo, landing, target)], run=refusal.run))


def in_a_task(repo: Repo, landing: Receipt, target: str) -> str:
    """The command that begins a revert by hand."""
    commit = landing.commit
    # Others' commits may lie between its copies.
    commits = landing.rebased or repo.commits("--first-parent", commit, f"^{landing.base}")
    has_merge = any(repo.parents(each)[1:] for each in commits)
    undo = command("git", "revert", "--no-edit", *(["-m1"] if has_merge else []), *(each[:12] for each in commits))
    return f"{enter('start', f'revert-{commit[:7]}', '--target', target)} && {undo}"
