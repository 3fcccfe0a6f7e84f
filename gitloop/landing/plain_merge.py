"""Gate a plain `git merge` into the target after the fact."""

import os

from msgspec.structs import replace

from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import LoopError, enter
from gitloop.escapes.ledger import notes
from gitloop.execution import site
from gitloop.gate import nested, wording
from gitloop.gate.change import Change
from gitloop.gate.conclusion import conclude
from gitloop.gate.evaluate import AFTER_PLAIN_MERGE, Cause, Evaluation, Subject, evaluate
from gitloop.gate.guards import protected_paths
from gitloop.gate.guards.fixes import FixGuard
from gitloop.gate.ledger_rules import LedgerRules
from gitloop.gate.result import Refused, Result, from_error, from_receipt
from gitloop.git import refs, trees
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.landing import red
from gitloop.policy import load
from gitloop.policy.load import Policy
from gitloop.publish import journal
from gitloop.publish.journal import PLAIN_MERGE, Move, PlainMerge
from gitloop.publish.revert import revert
from gitloop.receipts import index, kinds
from gitloop.receipts.fingerprint import fingerprints
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts
from gitloop.tasks import lineage, lookup, markers
from gitloop.tasks import record as tasks

UNDONE = "refs/gitloop/undone/"


def gate_merge(gate: GateWorktree, merge: PlainMerge, *, is_late: bool, may_put_off: bool) -> Result | None:
    """The caller holds the queue, and has put `merge` in the journal. None if it is put off, and stays there."""
    repo = gate.repo
    task = tasks.of_ref(repo, merge.ref)
    try:
        placed = gate.at(site.choose(repo, None, task.least_isolation if task else None))
        result = _judge(placed, merge, is_late, may_put_off)
    except (Refused, LoopError, OSError) as error:
        result = from_error(error)
        result.message += f". The merge stays on {merge.target}, not gated"
    if not result:
        PLAIN_MERGE.put(repo, "plain-merge", replace(merge, environment="unknown"), keeps=merge.new)
        return None
    result.name = merge.name
    result.target = merge.target
    if result.outcome == "rollback-failed":
        found = red.from_result(result, merge.new)
        red.keep(repo, merge.target, found, merge.new)
        result.next = result.next or [red.next_command(repo, merge.target, found)]
    _tell_the_branch(repo, merge, result)
    PLAIN_MERGE.delete(repo, "plain-merge")
    return result


def _judge(gate: GateWorktree, merge: PlainMerge, is_late: bool, may_put_off: bool) -> Result | None:
    repo = gate.repo
    target = merge.target
    policy = load.require(repo, target, merge.old)
    # A later command may lack what the checks need. Against a cached pass, that would look like the merge's fault.
    checker = Checker(gate, target, policy.config, use_cache=not is_late)
    subject = Subject(merge.new, f"{target} after the merge", merge.old, f"{target} before the merge")
    evaluation = evaluate(checker, subject, AFTER_PLAIN_MERGE)
    receipt = _receipt(repo, merge, policy, evaluation.runs)
    run = evaluation.failure
    if not run:
        return _accept(checker, merge, receipt, evaluation)
    if may_put_off and any(name not in os.environ for name in policy.config.checks[run.result.name].env):
        return None  # whoever merged may have had it
    if evaluation.cause is Cause.CHECK_ERROR:
        raise Refused(wording.could_not_run(run))
    if evaluation.cause is Cause.TARGET_RED:
        message = f"{wording.failed(run, target)}, as it did before"
    elif _is_repaired(checker, merge, run):
        message = f"{wording.failed(run, subject.name)}, but {target} has been repaired since"
    else:
        return _undo(gate, merge, receipt, run, is_late)
    raise Refused(wording.about(run, "deferred", "target-red", message))


def _is_repaired(checker: Checker, merge: PlainMerge, failure: CheckRun) -> bool:
    """If its hook was skipped or killed, the merge is gated long after it was made."""
    tip = checker.repo.branch(merge.target) or merge.new
    if tip == merge.new or not checker.repo.contains(tip, merge.new):
        return False
    name = failure.result.name
    return checker.run(tip, name, checker.config.checks[name], merge.target).passed


def _accept(checker: Checker, merge: PlainMerge, receipt: Receipt, evaluation: Evaluation) -> Result:
    """Guards, rules and proofs only warn here. What they find goes into the receipt."""
    repo = checker.repo
    diff = trees.changes(repo, merge.old, merge.new)
    protected = protected_paths.protected_path(repo, merge.old, merge.new, checker.config, diff)
    receipt.test_edits = evaluation.hold.paths if evaluation.hold else []
    receipt.unapproved = protected.paths if protected else []
    objections = _apply_ledger(checker, merge, receipt, diff, evaluation.runs)
    fixes = FixGuard(repo, merge.target, merge.old, checker.config, diff)
    reproved = fixes.reprove(checker, merge.new)
    receipt.proofs = [*receipt.proofs, *reproved.proofs]
    gitlinks = nested.bare_gitlinks(repo, merge.old, receipt.tree, diff)
    if gitlinks:
        objections.append(nested.describe(gitlinks))
    notes.record_move(repo, receipt)
    Receipts(repo).write(receipt)
    result = from_receipt(receipt, "landed", f"the merge passed the checks of {merge.target}")
    result.warnings += [f"`git loop land` would have refused this: {each}" for each in objections]
    for hold in filter(None, (protected, evaluation.hold, fixes.undone(), reproved.hold)):
        result.warnings.append(f"`git loop land` would have held this: {hold.reason}")
    for run, _ in evaluation.tolerated:
        result.warnings.append(f'post-merge check "{run.result.name}" fails, as it did before')
    return result


def _apply_ledger(
    checker: Checker, merge: PlainMerge, receipt: Receipt, diff: list[FileDiff], runs: list[CheckRun]
) -> list[str]:
    """Returns its objections."""
    repo = checker.repo
    try:
        rules = LedgerRules(repo, _change(repo, merge, receipt.head), merge.old, receipt.tree, diff)
        surface = rules.audit(checker.config)
        if surface:
            receipt.surface = surface.audit
            receipt.rules = surface.fires
        rules.require_origin([])
        rules.prove_without_checks()
        receipt.proofs = rules.proofs + rules.prove_by_checks(checker, merge.new, [run for run in runs if run.passed])
    except (Refused, LoopError) as error:
        return [from_error(error).message]
    return []


def _change(repo: Repo, merge: PlainMerge, head: str) -> Change:
    name = lookup.name_of(repo, merge.ref) if repo.ref(merge.ref) else merge.name
    return Change(name=name, ref=merge.ref, head=head, target=merge.target, task=tasks.of_ref(repo, merge.ref))


def _receipt(repo: Repo, merge: PlainMerge, policy: Policy, runs: list[CheckRun]) -> Receipt:
    parents = repo.parents(merge.new)
    is_true_merge = len(parents) > 1 and parents[0] == merge.old
    change = _change(repo, merge, parents[1] if is_true_merge else merge.new)
    return kinds.Landing(
        name=change.name,
        target=merge.target,
        commit=merge.new,
        tree=repo.tree(merge.new),
        base=merge.old,
        head=change.head,
        commits=repo.ahead([merge.new], merge.old),
        authorships=index.authorships(repo, repo.ahead([merge.new], merge.old)),
        files=fingerprints(repo, merge.old, merge.new),
        checked_commit=merge.new,
        checked_tree=repo.tree(merge.new),
        policy=policy.hash,
        policy_source=policy.source,
        checks=[run.result for run in runs],
        strategy="git-merge",
        by=change.author[0] or None,
        task=change.task.id if change.task else None,
    ).receipt()


def _undo(gate: GateWorktree, merge: PlainMerge, landing: Receipt, run: CheckRun, is_late: bool) -> Result:
    repo = gate.repo
    saved = UNDONE + merge.new[:12]
    cause = wording.failed(run, f"{merge.target} after the merge")
    result = wording.about(run, "rolled-back", "check-failed", cause)
    if any(repo.contains(tip, merge.new) for tip in targets.upstreams(repo, merge.target)):
        result.outcome = "rollback-failed"
        result.message += ". It has been pushed, so the merge stays"
        return result
    refs.write(repo, saved, merge.new)
    result.next = [enter("start", f"fix-{merge.new[:7]}", "--from", saved)]
    try:
        step = Move(target=merge.target, old=merge.new, new=merge.old, receipt=None)
        is_built_on = is_late and _is_built_on(repo, merge)
        if not is_built_on and journal.move(repo, step, f"gitloop: undo the merge of {merge.name}"):
            result.message += f". {merge.target} is back at {merge.old[:7]}, and the merge is saved as {saved}"
            return result
        # Something has been built on it, which going back would lose or leave without its base.
        result.rollback = revert(gate, landing, merge.target, repo.identity(), f"The {cause}.", automatic=True).commit
        result.message += f", so {result.rollback[:7]} reverted the merge"
        result.next = ["git loop log"]
    except (Refused, LoopError) as error:
        failure = from_error(error)
        result.outcome = "rollback-failed"
        result.code = failure.code
        result.next = failure.next
        result.message += f", but the merge is still on {merge.target} (it was at {merge.old[:7]}): {failure.message}"
    return result


def _is_built_on(repo: Repo, merge: PlainMerge) -> bool:
    """Whether a branch here or on a remote holds it, besides the target and the one that was merged."""
    holding = repo.git.words(
        "for-each-ref", "--format=%(refname)", "--contains", merge.new, "refs/heads", "refs/remotes", "refs/tags"
    )
    merged = {
        merge.ref,
        *(ref for ref in holding if ref.startswith("refs/remotes/") and ref.endswith(f"/{merge.name}")),
    }
    return bool(set(holding) - merged - {f"refs/heads/{merge.target}"})


def _tell_the_branch(repo: Repo, merge: PlainMerge, result: Result) -> None:
    head = repo.ref(merge.ref)
    if not head:
        return
    change = _change(repo, merge, head)
    conclude(repo, change, result, [])
    worktree = markers.worktree_of(repo, change.task) if change.task else None
    if result.outcome == "rolled-back" and worktree:
        result.next = [change.update_command(repo)]
    elif result.outcome == "landed" and lineage.trace(repo, change.ref, head, merge.new, change.task).reverts:
        result.warnings.append("some of its work was reverted earlier, and a plain merge doesn't bring that back")
        result.next = [change.land_command(repo)]
