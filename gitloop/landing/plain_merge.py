"""Gate a plain `git merge` into the target after the fact."""

import os

from msgspec.structs import replace

from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import LoopError, enter, listing
from gitloop.escapes.ledger import notes
from gitloop.execution import site
from gitloop.gate import checking, codes, recording, wording
from gitloop.gate.change import Change
from gitloop.gate.checking import Subject
from gitloop.gate.codes import Outcome
from gitloop.gate.conclusion import conclude
from gitloop.gate.guards import conflict_markers, fixes, lists, protected_paths
from gitloop.gate.guards.interface import CheckedChange, MergedChange
from gitloop.gate.guards.test_edits import guard as test_edits
from gitloop.gate.hold import Hold, paths_held_by
from gitloop.gate.ledger_rules import LedgerRules
from gitloop.gate.recorded import Recording
from gitloop.gate.refusals import (
    CheckError,
    OfACheck,
    Refused,
    Rejected,
    TargetRed,
)
from gitloop.gate.result import Result, from_receipt
from gitloop.gate.wording import from_error
from gitloop.git import refs, trees
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.landing import red
from gitloop.landing.merges import Caller
from gitloop.policy import load
from gitloop.policy.config import ALL_STAGES
from gitloop.policy.load import Policy
from gitloop.publish import journal, once_more
from gitloop.publish.journal import PLAIN_MERGE, Move, PlainMerge
from gitloop.publish.revert import Reason, Undo, revert
from gitloop.receipts import index
from gitloop.receipts.fingerprint import fingerprints
from gitloop.receipts.record import Proof, Receipt
from gitloop.receipts.store import Receipts
from gitloop.tasks import lineage, lookup, markers
from gitloop.tasks import record as tasks


def gate_merge(gate: GateWorktree, merge: PlainMerge, caller: Caller) -> Result | None:
    """The caller holds the queue, and has put `merge` in the journal. None if it is put off, and stays there."""
    repo = gate.repo
    task = tasks.of_ref(repo, merge.ref)
    try:
        placed = gate.at(site.choose(repo, None, task.least_isolation if task else None))
        result = _judge(placed, merge, caller)
    except (Refused, LoopError, OSError) as error:
        result = _not_gated(merge, from_error(error))
    if not result:
        PLAIN_MERGE.put(repo, "plain-merge", replace(merge, environment="unknown"), keeps=merge.new)
        return None
    result = replace(result, name=merge.name, target=merge.target)
    if result.outcome is Outcome.ROLLBACK_FAILED:
        found = red.from_result(result, merge.new)
        red.keep(repo, merge.target, found, merge.new)
        result = replace(result, next=result.next or [red.next_command(repo, merge.target, found)])
    result = _tell_the_branch(repo, merge, result)
    PLAIN_MERGE.delete(repo, "plain-merge")
    return result


def _judge(gate: GateWorktree, merge: PlainMerge, caller: Caller) -> Result | None:
    repo = gate.repo
    target = merge.target
    policy = load.require(repo, target, merge.old)
    # A later command may lack what the checks need. Against a cached pass, that would look like the merge's fault.
    checker = Checker(gate, target, policy.config, use_cache=caller is Caller.HOOK)
    subject = Subject(merge.new, f"{target} after the merge", merge.old, f"{target} before the merge")
    marked = _with_markers(repo, merge, policy)
    if marked:
        return _undo(gate, merge, _receipt(repo, merge, policy, []), marked, "merge has conflict markers", caller)
    runs, refusal = once_more.run_checks(checker, subject, ALL_STAGES, _unless_it_failed_before)
    receipt = _receipt(repo, merge, policy, runs)
    if not refusal:
        return _accept(checker, merge, receipt, runs)
    run = refusal.run
    if caller is Caller.PASSING and any(name not in os.environ for name in policy.config.checks[run.result.name].env):
        return None  # whoever merged may have had it
    if isinstance(refusal, CheckError):
        raise Refused(refusal)
    if isinstance(refusal, TargetRed):
        message = f"{wording.failed(run, target)}, as it did before"
    elif _is_repaired(checker, merge, run):
        message = f"{wording.failed(run, subject.name)}, but {target} has been repaired since"
    else:
        cause = wording.failed(run, subject.name)
        failed = wording.about(run, Outcome.ROLLED_BACK, codes.CHECK_FAILED, cause)
        return _undo(gate, merge, receipt, failed, cause, caller)
    return _not_gated(merge, wording.about(run, Outcome.DEFERRED, codes.TARGET_RED, message))


def _with_markers(repo: Repo, merge: PlainMerge, policy: Policy) -> Result | None:
    """The other guards only warn here. But nobody means to commit a conflict, and few checks would notice one."""
    tip = repo.branch(merge.target) or merge.new
    change = _change(repo, merge, merge.new)
    for commit in dict.fromkeys([tip, merge.new]):  # it may have been repaired since
        diff = trees.changes(repo, merge.old, commit)
        found = conflict_markers.guard(MergedChange(repo, change, merge.old, repo.tree(commit), diff, policy.config))
        refusal = next((each for each in found if isinstance(each, Rejected)), None)
        if not refusal:
            return None
    assert refusal
    message = f"the merge was committed with conflict markers in {listing(refusal.files)}"
    return Result(outcome=Outcome.ROLLED_BACK, code=refusal.code, message=message, files=refusal.files)


def _unless_it_failed_before(checker: Checker, subject: Subject, run: CheckRun) -> OfACheck | None:
    """As after a landing, a post-merge check that was failing already stops nothing."""
    refusal = checking.against_the_base(checker, subject, run)
    return None if isinstance(refusal, TargetRed) and run.result.stage == "post-merge" else refusal


def _not_gated(merge: PlainMerge, result: Result) -> Result:
    return replace(result, message=f"{result.message}. The merge stays on {merge.target}, not gated")


def _is_repaired(checker: Checker, merge: PlainMerge, failure: CheckRun) -> bool:
    """If its hook was skipped or killed, the merge is gated long after it was made."""
    tip = checker.repo.branch(merge.target) or merge.new
    if tip == merge.new or not checker.repo.contains(tip, merge.new):
        return False
    name = failure.result.name
    return checker.run(tip, name, checker.config.checks[name], merge.target).passed


def _accept(checker: Checker, merge: PlainMerge, receipt: Receipt, runs: list[CheckRun]) -> Result:
    """Guards, rules and proofs only warn here. What they find goes into the receipt."""
    repo = checker.repo
    change = _change(repo, merge, receipt.head)
    diff = trees.changes(repo, merge.old, merge.new)
    waiting = recording.waiting(repo, merge.target, merge.old)
    touched = fixes.touched_by(repo, merge.target, merge.old, checker.config, diff, waiting.records if waiting else ())
    merged = MergedChange(repo, change, merge.old, receipt.tree, diff, checker.config, touched)
    checked = CheckedChange(checker, change, merge.old, merge.new, diff, runs, touched)
    own, refused = _own_record(merged, checked, receipt)
    receipt, objections = _with_ledger(merged, checked, receipt, is_recognised=bool(own.proofs))
    found: list[Hold | Rejected | Proof] = [*lists.objections_to(merged)]
    found += [each for guard in lists.OF_THE_RESULTS for each in guard(checked)]
    holds = [each for each in found if isinstance(each, Hold)]
    objections += refused
    objections += [each.message for each in found if isinstance(each, Rejected)]
    compared = [repo.tree(merge.old), receipt.tree]
    receipt = replace(
        receipt,
        test_edits=paths_held_by(test_edits.CODE, holds),
        unapproved=paths_held_by(protected_paths.CODE, holds),
        holds=[hold.record(compared) for hold in holds if hold.code not in (test_edits.CODE, protected_paths.CODE)],
        proofs=[*receipt.proofs, *(each for each in found if isinstance(each, Proof)), *own.proofs],
        recorded=own.for_receipt(),
    )
    notes.record_move(repo, receipt)
    Receipts(repo).write(receipt)
    return from_receipt(receipt, Outcome.LANDED, f"the merge passed the checks of {merge.target}").with_warnings(
        *(f"`git loop land` would have refused this: {each}" for each in objections),
        *(f"`git loop land` would have held this: {hold.reason}" for hold in holds if hold.needs_approval),
        *(f'post-merge check "{run.result.name}" fails, as it did before' for run in runs if not run.passed),
    )


def _own_record(merged: MergedChange, checked: CheckedChange, receipt: Receipt) -> tuple[Recording, list[str]]:
    """It goes into a note, since the merge is made already. Or else why a task's test proves nothing."""
    commits = merged.repo.without_merges(reversed(receipt.commits))
    try:
        own = recording.own_record(checked.checker, merged, commits)
        if not recording.has_proof_that_ran(checked.checker, own, checked.runs):
            recording.drop_proof(merged.repo, merged.change, own, merged.base)
            own = recording.own_record(checked.checker, merged, commits)
    except (Refused, LoopError) as error:
        return Recording(), [from_error(error).message]
    return own._replace(files={}), []


def _with_ledger(
    merged: MergedChange, checked: CheckedChange, receipt: Receipt, *, is_recognised: bool
) -> tuple[Receipt, list[str]]:
    """The receipt with what the ledger found before it objected, and its objection."""
    try:
        rules = LedgerRules(merged, receipt.head)
        surface = rules.audit(merged.config)
        if surface:
            receipt = replace(receipt, surface=surface.audit, rules=surface.fires)
        if not is_recognised:
            rules.require_origin([])
        passes = [run for run in checked.runs if run.passed]
        proofs = rules.prove_by_checks(rules.prove_without_checks(), checked.checker, checked.commit, passes)
    except (Refused, LoopError) as error:
        return receipt, [from_error(error).message]
    return replace(receipt, proofs=proofs), []


def _change(repo: Repo, merge: PlainMerge, head: str) -> Change:
    name = lookup.name_of(repo, merge.ref) if repo.ref(merge.ref) else merge.name
    return Change(name=name, ref=merge.ref, head=head, target=merge.target, task=tasks.of_ref(repo, merge.ref))


def _receipt(repo: Repo, merge: PlainMerge, policy: Policy, runs: list[CheckRun]) -> Receipt:
    parents = repo.parents(merge.new)
    is_true_merge = len(parents) > 1 and parents[0] == merge.old
    change = _change(repo, merge, parents[1] if is_true_merge else merge.new)
    return Receipt(
        kind="landing",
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
    )


def _undo(
    gate: GateWorktree, merge: PlainMerge, landing: Receipt, failed: Result, cause: str, caller: Caller
) -> Result:
    repo = gate.repo
    saved = refs.UNDONE + merge.new[:12]
    if any(repo.contains(tip, merge.new) for tip in targets.upstreams(repo, merge.target)):
        message = f"{failed.message}. It has been pushed, so the merge stays"
        return replace(failed, outcome=Outcome.ROLLBACK_FAILED, message=message)
    refs.write(repo, saved, merge.new)
    try:
        step = Move(target=merge.target, old=merge.new, new=merge.old, receipt=None)
        is_built_on = caller is not Caller.HOOK and _is_built_on(repo, merge)
        if not is_built_on and journal.move(repo, step, f"gitloop: undo the merge of {merge.name}"):
            message = f"{failed.message}. {merge.target} is back at {merge.old[:7]}, and the merge is saved as {saved}"
            return replace(failed, message=message, next=[enter("start", f"fix-{merge.new[:7]}", "--from", saved)])
        # Something has been built on it, which going back would lose or leave without its base.
        undo = Undo(landing, repo.identity(), Reason(f"The {cause}.", by="gitloop"))
        commit = revert(gate, [undo], merge.target)[0].commit
        message = f"{failed.message}, so {commit[:7]} reverted the merge"
        return replace(failed, message=message, rollback=commit, next=["git loop log"])
    except (Refused, LoopError) as error:
        why = from_error(error)
        message = (
            f"{failed.message}, but the merge is still on {merge.target} (it was at {merge.old[:7]}): {why.message}"
        )
        return replace(failed, outcome=Outcome.ROLLBACK_FAILED, code=why.code, message=message, next=why.next)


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


def _tell_the_branch(repo: Repo, merge: PlainMerge, result: Result) -> Result:
    head = repo.ref(merge.ref)
    if not head:
        return result
    change = _change(repo, merge, head)
    result = conclude(repo, change, result)
    if result.outcome is Outcome.ROLLED_BACK and change.task and markers.worktree_of(repo, change.task):
        return replace(result, next=[change.update_command(repo)])
    if result.outcome is Outcome.LANDED and lineage.trace(repo, change.ref, head, merge.new, change.task).reverts:
        warning = "some of its work was reverted earlier, and a plain merge doesn't bring that back"
        return result.with_warnings(warning).with_next(change.land_command(repo))
    return result
