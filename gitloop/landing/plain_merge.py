"""Gate a plain `git merge` into the target after the fact."""

from gitloop.checks.checker import Checker
from gitloop.checks.gate import Gate
from gitloop.checks.result import CheckRun
from gitloop.errors import LoopError, command, enter
from gitloop.escapes import notes
from gitloop.execution import site
from gitloop.git import refs, trees
from gitloop.git.repo import Repo
from gitloop.landing import faults, guards, journal, land, learned, revert, whole
from gitloop.landing.journal import PLAIN_MERGE, Move, PlainMerge
from gitloop.landing.judge import describe
from gitloop.landing.result import Refused, Result, from_error
from gitloop.landing.ticket import Ticket
from gitloop.policy import load
from gitloop.policy.load import Policy
from gitloop.receipts.fingerprint import fingerprints
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts
from gitloop.tasks import lineage
from gitloop.tasks import record as tasks

UNDONE = "refs/gitloop/undone/"


def gate_merge(gate: Gate, merge: PlainMerge) -> Result:
    """The caller holds the queue, and has put `merge` in the journal."""
    task = tasks.of_ref(gate.repo, merge.ref)
    try:
        result = _judge(gate.at(site.choose(gate.repo, None, task.least_isolation if task else None)), merge)
    except (Refused, LoopError, OSError) as error:
        result = from_error(error)
        result.message += f". The merge stays on {merge.target}, not gated"
    result.name, result.target = merge.name, merge.target
    _tell_the_task(gate.repo, merge, result)
    PLAIN_MERGE.delete(gate.repo, "plain-merge")
    return result


def _tell_the_task(repo: Repo, merge: PlainMerge, result: Result) -> None:
    task, head = tasks.of_ref(repo, merge.ref), repo.ref(merge.ref)
    if not head:
        return
    ticket = _ticket(repo, merge, head)
    land.conclude(repo, ticket, result, [])
    if result.outcome == "rolled-back" and task and (worktree := tasks.worktree_of(repo, task)):
        result.next = [f"{command('cd', worktree.path)} && {command('git', 'merge', merge.target)}"]
    elif result.outcome == "landed" and lineage.trace(repo, ticket.ref, head, merge.new, task).reverts:
        result.warnings.append("some of its work was reverted earlier, and a plain merge doesn't bring that back")
        result.next = [ticket.land_command(repo)]


def _judge(gate: Gate, merge: PlainMerge) -> Result:
    repo, target = gate.repo, merge.target
    policy = load.require(repo, target, merge.old)
    checker = Checker(gate, target, policy.config)
    runs = []
    for name, check in policy.config.staged("commit", "land", "post-merge").items():
        runs.append(run := checker.run(merge.new, name, check, f"{target} after the merge"))
        if run.passed:
            continue
        fault = faults.fault(checker, run, merge.old, f"{target} before the merge")
        if fault == "change":
            tip = repo.branch(target) or merge.new
            if tip != merge.new and repo.contains(tip, merge.new) and checker.run(tip, name, check, target).passed:
                message = f"{faults.failed(run, f'{target} after the merge')}, but {target} has been repaired since"
                raise faults.about(run, "deferred", "target-red", message)
            return _undo(gate, merge, _receipt(repo, merge, policy, runs), run)
        if fault == "environment":
            raise faults.could_not_run(run)
        if check.stage != "post-merge":
            raise faults.about(run, "deferred", "target-red", f"{faults.failed(run, target)}, as it did before")
    changes = trees.changes(repo, merge.old, merge.new)
    protected = guards.protected_path(repo, merge.old, merge.new, policy.config, changes)
    tests = guards.tests_changed(checker, merge.old, merge.new, changes, runs, target)
    receipt = _receipt(repo, merge, policy, runs)
    receipt.test_edits = tests.paths if tests else []
    receipt.unapproved = protected.paths if protected else []
    objections = _apply_ledger(checker, merge, receipt, changes, runs)
    if nested := whole.bare_gitlinks(repo, merge.old, receipt.tree, changes):
        objections.append(whole.nested_repository(repo, _ticket(repo, merge, receipt.head), nested).result.message)
    notes.record_move(repo, receipt)
    Receipts(repo).write(receipt)
    result = describe(receipt, "landed", f"the merge passed the checks of {target}")
    result.warnings += [f"`git loop land` would have refused this: {each}" for each in objections]
    result.warnings += [f"`git loop land` would have held this: {hold.reason}" for hold in (protected, tests) if hold]
    result.warnings += [f'post-merge check "{r.result.name}" fails, as it did before' for r in runs if not r.passed]
    return result


def _apply_ledger(
    checker: Checker, merge: PlainMerge, receipt: Receipt, changes: list[trees.Change], runs: list[CheckRun]
) -> list[str]:
    """Like the guards, it only warns here. What it finds goes into the receipt."""
    repo = checker.repo
    ticket = _ticket(repo, merge, receipt.head)
    try:
        lessons = learned.Lessons(repo, ticket, merge.old, receipt.tree, changes)
        if found := lessons.audit(checker.config):
            receipt.surface, receipt.rules = found.audit, found.fires
        lessons.require_origin([])
        lessons.prove_on_paper()
        lessons.prove_by_checks(checker, merge.new, [run for run in runs if run.passed])
        receipt.proofs = lessons.proofs
    except (Refused, LoopError) as error:
        return [from_error(error).message]
    return []


def _name(repo: Repo, merge: PlainMerge) -> str:
    return tasks.name_of(repo, merge.ref) if repo.ref(merge.ref) else merge.name


def _ticket(repo: Repo, merge: PlainMerge, head: str) -> Ticket:
    task = tasks.of_ref(repo, merge.ref)
    return Ticket(name=_name(repo, merge), ref=merge.ref, head=head, target=merge.target, task=task)


def _receipt(repo: Repo, merge: PlainMerge, policy: Policy, runs: list[CheckRun]) -> Receipt:
    parents = repo.parents(merge.new)
    task = tasks.of_ref(repo, merge.ref)
    return Receipt(
        kind="landing",
        name=_name(repo, merge),
        target=merge.target,
        commit=merge.new,
        tree=repo.tree(merge.new),
        base=merge.old,
        head=parents[1] if parents[1:] and parents[0] == merge.old else merge.new,
        commits=repo.ahead([merge.new], merge.old),
        files=fingerprints(repo, merge.old, merge.new),
        checked_commit=merge.new,
        checked_tree=repo.tree(merge.new),
        policy=policy.hash,
        checks=[run.result for run in runs],
        strategy="git-merge",
        task=task.id if task else None,
    )


def _undo(gate: Gate, merge: PlainMerge, landing: Receipt, run: CheckRun) -> Result:
    repo, saved = gate.repo, UNDONE + merge.new[:12]
    cause = faults.failed(run, f"{merge.target} after the merge")
    result = faults.about(run, "rolled-back", "check-failed", cause).result
    refs.write(repo, saved, merge.new)
    result.next = [enter("start", f"fix-{merge.new[:7]}", "--from", saved)]
    try:
        step = Move(target=merge.target, old=merge.new, new=merge.old, receipt=None)
        if journal.move(repo, step, f"gitloop: undo the merge of {merge.name}"):
            result.message += f". {merge.target} is back at {merge.old[:7]}, and the merge is saved as {saved}"
            return result
        # Something was added on top meanwhile, which going back would lose.
        result.rollback = revert.revert(gate, landing, merge.target, repo.identity(), f"The {cause}.").commit
        result.message += f", so {result.rollback[:7]} reverted the merge"
        result.next = ["git loop log"]
    except (Refused, LoopError) as error:
        failure = from_error(error)
        result.outcome, result.code, result.next = "rollback-failed", failure.code, failure.next
        result.message += f", but the merge is still on {merge.target} (it was at {merge.old[:7]}): {failure.message}"
    return result
