"""From a change to a candidate: merge it, and apply all the guards and rules that need no check."""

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
from gitloop.gate import assigned, nested, wording
from gitloop.gate.approvals import ASKED_BY_PLAN, Approvals
from gitloop.gate.change import Change
from gitloop.gate.guards import protected_paths
from gitloop.gate.guards.hold import Hold
from gitloop.gate.merge import changed_parent, stale, unfinished
from gitloop.gate.merge.combine import Combined, Conflict, combine
from gitloop.gate.merge.commits import Commits
from gitloop.gate.merge.own import Own, Why
from gitloop.gate.result import Refused, Result, refuse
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
from gitloop.tasks.lineage import Lineage, Revert

if TYPE_CHECKING:
    from gitloop.gate.guards.fixes import FixGuard
    from gitloop.gate.ledger_rules import LedgerRules


class Base(NamedTuple):
    """What a change is merged into: the target's tip, or in a batch the candidate before it."""

    commit: str
    own: Own  # of the change's branch, on the target
    merging: Callable[[], Git]  # git with the target's merge attributes. It costs a checkout, so it is asked for late

    @property
    def history(self) -> Lineage:
        return self.own.history


class Candidate(Struct, kw_only=True):
    """The commit that the target would become."""

    id: str  # of the receipt that it would get
    change: Change
    base: str
    commit: str
    tree: str
    diff: list[FileDiff]
    own: Own
    combined: Combined  # before the gate's edits
    commits: list[str]  # the branch's, newest first; under the `merge` strategy, all that the merge brings
    rebased: list[str]  # their copies, under the `rebase` strategy
    resolved: Sequence[str]  # files that conflicted
    restores: list[Revert]  # reverts of the branch's work, which it undoes
    policy: Policy  # that judges it
    approvals: Approvals
    approved: list[Approval]  # of its protected paths, or of the change as a whole
    ledger: "LedgerRules | None"
    fixes: "FixGuard | None"  # if it touches the files of a landed fix


class Held(Refused):
    """A change that a guard holds before any check. Its candidate can't land, but can be checked: `verdict.of_held`."""

    def __init__(self, result: Result, candidate: Candidate) -> None:
        super().__init__(result)
        self.candidate = candidate


def build(gate: GateWorktree, approvals: Approvals, base: Base, *, to_land: bool) -> Candidate:
    """Raises `Refused` if the change can't land, whatever the checks would say."""
    repo = gate.repo
    change = approvals.change
    _refuse_if_stale(repo, change, base)
    _refuse_if_parent_changed(repo, change, base)
    combined = _merge(gate, change, base)
    diff = trees.changes(repo, base.commit, combined.tree)
    if not diff:
        raise _unchanged(gate, change, base)
    nested.refuse_bare_gitlinks(repo, change, base.commit, combined.tree, diff)
    nested.warn_of_rewinds(repo, change, base.commit, diff)
    assigned.refuse_outside_writes(change.assignment, diff)
    ledger = _ledger_rules(repo, _alone(repo, change, base, combined), base.commit, combined.tree, diff)
    fixes = _fix_guard(repo, change, base.commit, diff)
    try:
        approved = _guard(repo, approvals, base.commit, combined.tree, diff, fixes)
        approved += approvals.require_all(_other_target(base, diff), base.commit, combined.tree)
    except Refused as hold:
        try:
            policy = load.require(repo, change.target, base.commit)
            unapproved = _candidate(repo, approvals, base, combined, policy, ledger, fixes, [], to_land=False)
        except (Refused, LoopError):  # it can't be checked yet; the target's policy may be what it repairs
            raise hold from None
        raise Held(hold.result, unapproved) from None
    policy = _policy(repo, change, base.commit, combined.tree, diff)
    # Nobody has approved its config yet.
    if approvals.for_review and not first_config.is_copied(repo, change.target, base.commit, diff):
        policy = load.require(repo, change.target, base.commit)
    approved += [each for each in change.granted if each.code == ASKED_BY_PLAN]
    return _candidate(repo, approvals, base, combined, policy, ledger, fixes, approved, to_land=to_land)


def _refuse_if_stale(repo: Repo, change: Change, base: Base) -> None:
    found = stale.find(repo, change.head, base.commit, base.own)
    if found:
        paths = sorted({path for each in found for path in each.paths})
        refusal = refuse("rejected", "undoes-landings", wording.stale(change.target, found[0].commit, paths), paths)
        refusal.result.next = [change.repair_command(repo)]
        raise refusal


def _refuse_if_parent_changed(repo: Repo, change: Change, base: Base) -> None:
    """With the parent's old commits it would bring back what was taken out, and without them it may not work."""
    parent = base.own.source(Why.PARENT_CHANGED)
    if parent and changed_parent.waiting(repo, base.merging(), parent, change.target, base.commit):
        refusal = refuse("rejected", "parent-changed", wording.parent_changed(parent.name))
        refusal.result.next = [change.repair_command(repo)]
        raise refusal


def _alone(repo: Repo, change: Change, base: Base, combined: Combined) -> Change:
    """For the ledger, which compares a change's head with where it left the target."""
    if not base.own.foreign:
        return change
    work = Commits(repo, base.merging, change, base.commit, base.own, combined).work
    subject = repo.subject(work[0]) if work else change.name
    return replace(change, head=repo.scratch_commit(combined.tree, base.commit, message=subject))


def _other_target(base: Base, diff: list[FileDiff]) -> list[Hold]:
    other = base.own.merged_target
    reason = f"it began by merging {other}, so all of {other} would land with its own commits"
    return [Hold("merges-branch", reason, diff, [])] if other else []


def _candidate(
    repo: Repo,
    approvals: Approvals,
    base: Base,
    combined: Combined,
    policy: Policy,
    ledger: "LedgerRules | None",
    fixes: "FixGuard | None",
    approved: list[Approval],
    *,
    to_land: bool,
) -> Candidate:
    change = approvals.change
    needs.prepare(repo, change.site, needs_of(policy.config, change.site))  # a post-merge check's too
    tree = ledger.apply(policy.config, base.history.landings) if ledger else combined.tree
    tree = fixes.with_moves_followed(tree) if fixes else tree
    receipt_id = new_id()
    commits = Commits(repo, base.merging, change, base.commit, base.own, combined)
    strategy = policy.config.strategy
    made = commits.for_landing(tree, strategy, receipt_id) if to_land else commits.for_checking(tree, strategy)
    approvals.note_candidate()
    warnings = [*base.own.warnings(), *unfinished.warnings(repo, [old for old, _ in made.rewritten])]
    return Candidate(
        id=receipt_id,
        change=replace(change, rewritten=made.rewritten, warnings=warnings),
        base=base.commit,
        commit=made.commit,
        tree=tree,
        diff=trees.changes(repo, base.commit, tree),
        own=base.own,
        combined=combined,
        commits=made.commits,
        rebased=list(made.rebased),
        resolved=combined.resolved,
        restores=combined.restores,
        policy=policy,
        approvals=approvals,
        approved=approved,
        ledger=ledger,
        fixes=fixes,
    )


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
        what = f"its work that {conflict.revert[:7]} reverted" if conflict.revert else "it"
        message = wording.conflict(change.target, conflict.files, what)
        raise refuse("rejected", "conflict", message, conflict.files) from None
    for revert in combined.restores:
        progress.say(f"{change.name}: bringing back the work that {revert.commit[:7]} reverted")
    if combined.restores and combined.tree != repo.tree(base.commit):
        from gitloop.gate import ledger_rules

        return combined._replace(tree=ledger_rules.with_rollback_records(repo, combined.tree, combined.restores))
    return combined


def _resolve(gate: GateWorktree, git: Git, change: Change, base: Base, merged: Merged) -> str | None:
    from gitloop.gate.merge.conflicts import regenerate, resolver  # most merges are clean

    try:
        return resolver.resolve(gate, git, change.target, base.commit, merged)
    except regenerate.RegenerateFailed as failure:
        message = f"{wording.conflict(change.target, failure.conflicts)}: {failure.cause}"
        result = Result(outcome="rejected", code="conflict", message=message, files=failure.conflicts)
        raise Refused(replace(result, output=failure.output, log=failure.log)) from None


def _unchanged(gate: GateWorktree, change: Change, base: Base) -> Refused:
    """For a plan's task this may be a success, which the result shows by having a `commit`.

    That takes a task that may be empty or was merged by hand, and whose acceptance checks pass on the target.
    """
    refusal = refuse("unchanged", None, f"nothing to land: {change.target} has all of it")
    if base.own.foreign:
        refusal.result.message = f"nothing to land: it has nothing of its own that {change.target} lacks"
        refusal.result.warnings = base.own.warnings()
    if not change.assignment:
        return refusal
    if change.assignment.allow_empty or (base.history.has_arrived and not base.history.reverts):
        config = load.require(gate.repo, change.target, base.commit).config
        checker = Checker(gate, change.target, config, use_cache=change.use_cache)
        runs = assigned.accept(checker, change.assignment, base.commit, change.name, [])
        refusal.result.checks = [run.result for run in runs]
        refusal.result.commit = base.commit
    else:
        refusal.result.message += ", but its plan expects a change"
    return refusal


def _ledger_rules(repo: Repo, change: Change, base: str, tree: str, diff: list[FileDiff]) -> "LedgerRules | None":
    """Most landings have nothing to do with the ledger, whose code takes a while to load."""
    policy = load.usable(repo, base)
    if (
        any(file.path.startswith(".gitloop/") for file in diff)
        or (change.task and change.task.needs_origin)
        or (policy and policy.config.surface == "require")
        or trees.entries(repo, base, load.RULES)
        or repo.ref(verdicts.AUDITS + verdicts.verdict_key(change.branch))
    ):
        from gitloop.gate.ledger_rules import LedgerRules

        return LedgerRules(repo, change, base, tree, diff)
    return None


def _fix_guard(repo: Repo, change: Change, base: str, diff: list[FileDiff]) -> "FixGuard | None":
    policy = load.usable(repo, base)
    if not policy or not trees.oid_at(repo, base, load.ESCAPES.rstrip("/")):
        return None
    from gitloop.gate.guards.fixes import FixGuard

    guard = FixGuard(repo, change.target, base, policy.config, diff)
    return guard if guard.fixes else None


def _edits_config(diff: list[FileDiff]) -> bool:
    return any(file.path == CONFIG for file in diff)


def _guard(
    repo: Repo, approvals: Approvals, base: str, tree: str, diff: list[FileDiff], fixes: "FixGuard | None"
) -> list[Approval]:
    """The guards that need no check. `evaluate` applies those that do."""
    change = approvals.change
    if first_config.is_copied(repo, change.target, base, diff):
        return []
    # A change to the config may be the one that repairs it.
    policy = load.usable(repo, base) if _edits_config(diff) else load.require(repo, change.target, base)
    config = policy.config if policy else Config()
    acceptance = change.assignment.checks if change.assignment else []
    holds = [
        protected_paths.protected_path(repo, base, tree, config, diff, acceptance),
        fixes.undone() if fixes else None,
    ]
    return approvals.require_all([hold for hold in holds if hold], base, tree)


def _policy(repo: Repo, change: Change, base: str, tree: str, diff: list[FileDiff]) -> Policy:
    """The target's; or the change's own, which a person has approved by now."""
    if not _edits_config(diff) or not trees.oid_at(repo, tree, CONFIG):  # it may be the last, which deletes the config
        return load.require(repo, change.target, base)
    try:
        proposed = load.read(repo, tree, "in this change")
        if proposed and proposed.config.checks:
            return proposed
        message = f"it leaves {CONFIG} without a check"
    except load.BadConfig as error:
        message = error.message
    refusal = refuse("rejected", "bad-config", message, [CONFIG])
    refusal.result.next = [f"{change.cd_command(repo)} && {load.EDIT_CONFIG}"]
    raise refusal
