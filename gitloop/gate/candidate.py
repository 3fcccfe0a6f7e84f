"""From a change to a candidate: merge it, add the ledger's records, and apply all that needs no check."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gitloop import progress
from gitloop.checks.checker import Checker, needs_of
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import LoopError
from gitloop.execution import needs
from gitloop.gate import approvals, assigned, codes, recording, submodule_pointers, wording
from gitloop.gate.change import Change, Purpose
from gitloop.gate.guards import fixes, lists
from gitloop.gate.guards.interface import MergedChange
from gitloop.gate.hold import Hold
from gitloop.gate.merge import changed_parent, stale, unfinished
from gitloop.gate.merge.combine import Combined, Conflict, combine, restored
from gitloop.gate.merge.commits import Commits
from gitloop.gate.merge.own import Own, Why
from gitloop.gate.recorded import Recording
from gitloop.gate.refusals import Conflicts, Held, Refused, Rejected, Unapproved, Unchanged
from gitloop.git import trees
from gitloop.git.cli import Git
from gitloop.git.merge import Merged
from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.policy import first_config, load
from gitloop.policy.config import Config
from gitloop.policy.load import CONFIG, Policy
from gitloop.receipts.record import Approval
from gitloop.records import new_id
from gitloop.tasks import verdicts
from gitloop.tasks.lineage import Lineage

if TYPE_CHECKING:
    from gitloop.escapes.ledger.record import Escape
    from gitloop.escapes.proofs.guarded import GuardedFix
    from gitloop.gate.ledger_rules import Findings, LedgerRules


class Base(NamedTuple):
    """What a change is merged into: the target's tip, or in a batch the candidate before it."""

    commit: str
    own: Own  # of the change's branch, on the target
    merging: Callable[[], Git]  # git with the target's merge attributes. It costs a checkout, so it is asked for late

    @property
    def history(self) -> Lineage:
        return self.own.history


class Candidate(Struct, frozen=True, kw_only=True):
    """The commit that the target would become."""

    id: str  # of the receipt that it would get
    change: Change
    purpose: Purpose
    base: str
    commit: str
    tree: str
    diff: list[FileDiff]
    own: Own
    combined: Combined  # before the gate added records
    commits: list[str]  # the branch's, newest first; under the `merge` strategy, all that the merge brings
    rebased: list[str]  # their copies, under the `rebase` strategy
    policy: Policy  # that judges it
    approved: Sequence[Approval]
    unapproved: Sequence[Unapproved]  # with any, it can be checked but can't land
    ledger: "Findings | None"
    fixes: Sequence["GuardedFix"]  # landed ones whose files it touches
    recording: Recording


def build(gate: GateWorktree, change: Change, base: Base, purpose: Purpose) -> Candidate:
    """Raises `Refused` if there is nothing worth checking."""
    repo = gate.repo
    _refuse_if_stale(repo, change, base)
    _refuse_if_parent_changed(repo, change, base)
    combined = _merge(gate, change, base)
    diff = trees.changes(repo, base.commit, combined.tree)
    if not diff:
        raise Refused(_unchanged(gate, change, base))
    waiting = recording.waiting(repo, change.target, base.commit)
    merged = _for_guards(repo, change, base, combined.tree, diff, waiting.records if waiting else ())
    submodule_pointers.require_pushed(merged, purpose)
    tree, rules = _with_records(merged, base, combined)
    approved, unapproved = approvals.decide(repo, change, _holds(merged), base.commit, merged.tree, purpose)
    try:
        policy = load.require(repo, change.target, base.commit) if unapproved else _policy(merged, purpose)
        needs.prepare(repo, change.site, needs_of(policy.config, change.site))  # a post-merge check's too
        commits = Commits(repo, base.merging, change, base.commit, base.own, combined)
        checker = Checker(gate, change.target, policy.config)
        own = recording.own_record(checker, merged._replace(tree=tree), commits.work, _returning(repo, base, combined))
        if rules and not own.proofs:
            rules.require_origin(base.history.landings)
        ledger = rules.judge(policy.config) if rules else None
    except (Refused, LoopError):
        if unapproved:  # it can't be checked yet; the target's policy may be what it repairs
            raise Refused(Held(unapproved)) from None
        raise
    receipt_id = new_id()
    added = recording.with_others(own, merged._replace(tree=tree), policy, waiting)
    tree = trees.with_entries(repo, tree, dict(added.files))
    if purpose is Purpose.LAND and not unapproved:
        made = commits.for_landing(tree, policy.config.strategy, receipt_id)
    else:
        made = commits.for_checking(tree, policy.config.strategy)
    gate.move_for(made.commit)
    warnings = [*base.own.warnings(), *unfinished.warnings(repo, [old for old, _ in made.rewritten])]
    return Candidate(
        id=receipt_id,
        change=replace(change, rewritten=made.rewritten, warnings=warnings),
        purpose=purpose,
        base=base.commit,
        commit=made.commit,
        tree=tree,
        diff=trees.changes(repo, base.commit, tree),
        own=base.own,
        combined=combined,
        commits=made.commits,
        rebased=list(made.rebased),
        policy=policy,
        approved=[*approved, *approvals.of_whole_change(repo, change)],
        unapproved=unapproved,
        ledger=ledger,
        fixes=merged.fixes,
        recording=added,
    )


def _refuse_if_stale(repo: Repo, change: Change, base: Base) -> None:
    found = stale.find(repo, change.head, base.commit, base.own)
    if found:
        paths = sorted({path for each in found for path in each.paths})
        message = wording.stale(change.target, found[0].commit, paths)
        raise Refused(Rejected(codes.UNDOES_LANDINGS, message, paths, [change.repair_command(repo)]))


def _refuse_if_parent_changed(repo: Repo, change: Change, base: Base) -> None:
    """With the parent's old commits it would bring back what was taken out, and without them it may not work."""
    parent = base.own.source(Why.PARENT_CHANGED)
    if parent and changed_parent.waiting(repo, base.merging(), parent, change.target, base.commit):
        message = wording.parent_changed(parent.name)
        raise Refused(Rejected(codes.PARENT_CHANGED, message, next=[change.repair_command(repo)]))


def _merge(gate: GateWorktree, change: Change, base: Base) -> Combined:
    repo = gate.repo
    if not base.history.reverts and repo.contains(base.commit, change.head):
        return Combined(repo.tree(base.commit), [], [])
    git = base.merging()
    try:
        combined = combine(
            repo, git, base.commit, change.head, base.history, partial(_resolve, gate, git, change, base)
        )
    except Conflict as conflict:
        raise Refused(Conflicts(change.target, conflict.files, conflict.revert)) from None
    for revert in combined.restores:
        progress.say(f"{change.name}: bringing back the work that {revert.commit[:7]} reverted")
    if combined.restores and combined.tree != repo.tree(base.commit):
        from gitloop.gate import ledger_records

        tree = ledger_records.with_rollback_records(repo, change.target, base.commit, combined.tree, combined.restores)
        return combined._replace(tree=tree)
    return combined


def _resolve(gate: GateWorktree, git: Git, change: Change, base: Base, merged: Merged) -> str | None:
    from gitloop.gate.merge.conflicts import regenerate, resolver  # most merges are clean

    try:
        return resolver.resolve(gate, git, change.target, base.commit, merged)
    except regenerate.RegenerateFailed as failure:
        refusal = Conflicts(
            change.target, failure.conflicts, cause=failure.cause, output=failure.output, log=failure.log
        )
        raise Refused(refusal) from None


def _unchanged(gate: GateWorktree, change: Change, base: Base) -> Unchanged:
    """For a plan's task that may be empty, or was merged by hand, this is a success if its acceptance checks pass."""
    if base.own.foreign:
        refusal = Unchanged(
            f"nothing to land: it has nothing of its own that {change.target} lacks", base.own.warnings()
        )
    else:
        refusal = Unchanged(f"nothing to land: {change.target} has all of it")
    if not change.assignment:
        return refusal
    was_merged = base.history.has_arrived and not base.history.reverts
    if not change.assignment.allow_empty and not was_merged:
        return replace(refusal, message=f"{refusal.message}, but its plan expects a change")
    if change.assignment.test_for:
        from gitloop.gate import past_fix

        past_fix.require_proof(gate.repo, change, base.commit, change.assignment.test_for)
    config = load.require(gate.repo, change.target, base.commit).config
    checker = Checker(gate, change.target, config, use_cache=change.use_cache)
    runs = assigned.accept(checker, change.assignment, base.commit, change.name, [])
    return replace(refusal, commit=base.commit, runs=runs)


def _returning(repo: Repo, base: Base, combined: Combined) -> str | None:
    """If the change brings back work that was rolled back: the target with only that."""
    if not combined.restores:
        return None
    return repo.scratch_commit(
        restored(repo, base.merging(), base.commit, combined.restores) or combined.tree, base.commit
    )


def _for_guards(
    repo: Repo, change: Change, base: Base, tree: str, diff: list[FileDiff], untracked: Sequence["Escape"]
) -> MergedChange:
    # A change to the config may be the one that repairs it.
    policy = load.usable(repo, base.commit) if _edits_config(diff) else load.require(repo, change.target, base.commit)
    config = policy.config if policy else Config()
    touched = fixes.touched_by(repo, change.target, base.commit, config, diff, untracked) if policy else []
    return MergedChange(repo, change, base.commit, tree, diff, config, touched, base.own.merged_target)


def _with_records(merged: MergedChange, base: Base, combined: Combined) -> tuple[str, "LedgerRules | None"]:
    """The tree to land, and the ledger's rules for it."""
    if not _concerns_the_ledger(merged):
        return merged.tree, None
    from gitloop.gate import ledger_records
    from gitloop.gate.ledger_rules import LedgerRules

    head = _own_head(merged.repo, merged.change, base, combined)
    rules = LedgerRules(merged, head)
    return ledger_records.add(merged, head), rules


def _concerns_the_ledger(merged: MergedChange) -> bool:
    """Most landings don't, and its code takes a while to load."""
    change = merged.change
    return bool(
        merged.fixes
        or any(file.path.startswith(".gitloop/") for file in merged.diff)
        or (change.task and change.task.needs_origin)
        or merged.config.surface == "require"
        or trees.entries(merged.repo, merged.base, load.RULES)
        or merged.repo.ref(verdicts.AUDITS + verdicts.verdict_key(change.branch))
    )


def _own_head(repo: Repo, change: Change, base: Base, combined: Combined) -> str:
    """A commit with the change's own work, and none that it has from others."""
    if not base.own.foreign:
        return change.head
    work = Commits(repo, base.merging, change, base.commit, base.own, combined).work
    return repo.scratch_commit(combined.tree, base.commit, message=repo.subject(work[0]) if work else change.name)


def _holds(merged: MergedChange) -> list[Hold]:
    holds = []
    for objection in lists.objections_to(merged):
        if isinstance(objection, Rejected):
            raise Refused(objection)
        holds.append(objection)
    return holds


def _edits_config(diff: list[FileDiff]) -> bool:
    return any(file.path == CONFIG for file in diff)


def _policy(merged: MergedChange, purpose: Purpose) -> Policy:
    """The change's own, once that is approved or needs no approval. Otherwise the target's."""
    repo = merged.repo
    target = merged.change.target
    if _edits_config(merged.diff) and trees.oid_at(repo, merged.tree, CONFIG):  # it may delete the config
        own = _new_policy(merged)
        if purpose is not Purpose.PROPOSE or first_config.is_copied(repo, target, merged.base, merged.diff):
            return own
    return load.require(repo, target, merged.base)


def _new_policy(merged: MergedChange) -> Policy:
    try:
        policy = load.read(merged.repo, merged.tree, "in this change")
        if policy and policy.config.checks:
            return policy
        message = f"it leaves {CONFIG} without a check"
    except load.BadConfig as error:
        message = error.message
    way = f"{merged.change.cd_command(merged.repo)} && {load.EDIT_CONFIG}"
    raise Refused(Rejected(codes.BAD_CONFIG, message, [CONFIG], [way]))
