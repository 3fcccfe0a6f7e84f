"""Build a candidate, and decide whether it may land."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING

from msgspec import Struct

from gitloop import progress
from gitloop.checks.checker import Checker, needs_of
from gitloop.checks.gate import Gate
from gitloop.checks.result import CheckRun
from gitloop.errors import command, listing
from gitloop.execution import site
from gitloop.git import trees
from gitloop.git.cli import Git
from gitloop.git.trees import Change
from gitloop.landing import assigned, candidate, culprits, faults, guards, whole
from gitloop.landing.combine import Combined, Conflict, combine
from gitloop.landing.guards import Hold
from gitloop.landing.result import Refused, Result, refuse
from gitloop.landing.ticket import Ticket
from gitloop.policy import load
from gitloop.policy.config import Config
from gitloop.policy.load import CONFIG, Policy
from gitloop.policy.values import matcher
from gitloop.receipts.fingerprint import fingerprints
from gitloop.receipts.record import Approval, FileChange, Receipt
from gitloop.records import new_id
from gitloop.tasks import lineage
from gitloop.tasks import record as tasks
from gitloop.tasks.lineage import Lineage, Revert

if TYPE_CHECKING:
    from gitloop.landing.learned import Lessons


class Draft(Struct, kw_only=True):
    """A change as it would land on `base`. It has passed all that needs no check."""

    id: str
    base: str
    head: str
    commit: str
    commits: list[str]
    rebased: list[str]
    combined: Combined
    changes: list[Change]
    policy: Policy
    approvals: list[Approval]
    lessons: "Lessons | None"
    may_revert: bool
    own_runs: list[CheckRun] | None = None  # of its acceptance checks, once they and its proofs have passed
    hold: Hold | None = None


class Unexplained(Refused):
    """What else has landed is looked up only when the refusal is final."""

    def __init__(self, refusal: Refused, base: str, reverts: list[Revert]) -> None:
        super().__init__(refusal.result)
        self.base, self.reverts = base, reverts


class Judge:
    """Judges one ticket, on whatever it is stacked on. Each step raises `Refused` if it may not land."""

    def __init__(self, gate: Gate, ticket: Ticket, *, to_land: bool) -> None:
        self.repo, self.gate, self.ticket, self.to_land = gate.repo, gate.at(ticket.site), ticket, to_land
        last = tasks.VERDICTS.get(self.repo, tasks.verdict_key(ticket.branch))
        self.approvals = [*(last.approvals if last else ()), *ticket.granted]
        self.may_approve, self.has_drafted = ticket.approver is not None, False
        self._assignment = ticket.assignment
        self.history = cache(lambda tip: lineage.trace(self.repo, ticket.ref, ticket.head, tip, ticket.task))

    def judge(self, tip: str) -> Receipt:
        """All the steps, for this change alone: the receipt that its landing would get."""
        ticket = self.ticket
        draft = self.draft(tip, self.history(tip), partial(self.gate.checkout, tip))
        config = draft.policy.config
        checker = Checker(self.gate, ticket.target, config, use_cache=ticket.use_cache)
        runs = checker.run_all(draft.commit, config.staged("commit", "land"), f"{ticket.target} + {ticket.name}")
        if runs and not runs[-1].passed:
            raise self.failure(draft, checker, runs)
        self.complete(draft, checker, runs)
        self.guard(draft, checker, runs)
        return self.receipt(draft, runs, draft.commit, fingerprints(self.repo, tip, draft.commit))

    def draft(self, base: str, history: Lineage, merging: Callable[[], Git]) -> Draft:
        repo, ticket, receipt_id = self.repo, self.ticket, new_id()
        combined = self._combine(base, history, merging)
        changes = trees.changes(repo, base, combined.tree)
        if not changes:
            raise self._unchanged(base, history)
        if nested := whole.bare_gitlinks(repo, base, combined.tree, changes):
            raise whole.nested_repository(repo, ticket, nested)
        assigned.refuse_outside_writes(self._assignment, changes)
        lessons = self._lessons(base, combined.tree, changes)
        policy, approvals = self._policy(base, combined.tree, changes)
        site.prepare(repo, ticket.site, needs_of(policy.config, ticket.site))  # a post-merge check's too
        if lessons and (tree := lessons.apply(policy.config, history.landings)) != combined.tree:
            combined, changes = combined._replace(tree=tree), trees.changes(repo, base, tree)
        built = candidate.build(
            repo, merging, ticket, base, combined, policy.config.strategy, receipt_id if self.to_land else None
        )
        self.has_drafted = True
        return Draft(
            id=receipt_id,
            base=base,
            head=ticket.head,
            commit=built.commit,
            commits=built.commits,
            rebased=list(built.rebased),
            combined=combined,
            changes=changes,
            policy=policy,
            approvals=approvals,
            lessons=lessons,
            may_revert=any("This reverts commit" in repo.message(commit) for commit in built.commits),
        )

    def _lessons(self, base: str, tree: str, changes: list[Change]) -> "Lessons | None":
        """Most landings have nothing to do with the ledger, whose code takes a while to load."""
        repo, ticket, policy = self.repo, self.ticket, load.usable(self.repo, base)
        if (
            any(change.path.startswith(".gitloop/") for change in changes)
            or (ticket.task and ticket.task.needs_origin)
            or (policy and policy.config.surface == "require")
            or trees.entries(repo, base, load.RULES)
            or repo.ref(tasks.AUDITS + tasks.verdict_key(ticket.branch))
        ):
            from gitloop.landing.learned import Lessons

            return Lessons(repo, ticket, base, tree, changes)
        return None

    def complete(self, draft: Draft, checker: Checker, runs: list[CheckRun]) -> None:
        """The checks that are this change's own, once the policy's have passed on it or on a batch that holds it."""
        if draft.own_runs is None:
            own = assigned.accept(checker, self._assignment, draft.commit, self.ticket.name, runs)
            if draft.lessons:
                draft.lessons.prove_by_checks(checker, draft.commit, runs)
            draft.own_runs = own

    def guard(self, draft: Draft, checker: Checker, runs: list[CheckRun]) -> None:
        hold = guards.tests_changed(checker, draft.base, draft.commit, draft.changes, runs, self.ticket.target)
        if hold and not draft.hold and draft.policy.config.test_edits == "hold":
            draft.approvals.append(self._approval(hold, draft.base, draft.combined.tree))
        draft.hold = hold

    def receipt(self, draft: Draft, runs: list[CheckRun], checked: str, files: list[FileChange]) -> Receipt:
        ticket, surface = self.ticket, draft.lessons.surface if draft.lessons else None
        receipt = Receipt(
            id=draft.id,
            kind="landing",
            name=ticket.name,
            target=ticket.target,
            commit=draft.commit,
            tree=draft.combined.tree,
            base=draft.base,
            head=ticket.head,
            commits=draft.commits,
            rebased=draft.rebased,
            files=files,
            checked_commit=checked,
            checked_tree=self.repo.tree(checked),
            policy=draft.policy.hash,
            checks=[run.result for run in (*runs, *(draft.own_runs or ()))],
            approvals=draft.approvals,
            test_edits=draft.hold.paths if draft.hold else [],
            strategy=draft.policy.config.strategy,
            task=ticket.task.id if ticket.task else None,
            intent=ticket.task.intent if ticket.task else None,
            review=ticket.review,
            surface=surface.audit if surface else None,
            rules=surface.fires if surface else [],
            proofs=draft.lessons.proofs if draft.lessons else [],
            restores=[revert.commit for revert in draft.combined.restores],
        )
        return assigned.stamped(receipt, self._assignment, draft.changes)

    def _unchanged(self, tip: str, history: Lineage) -> Refused:
        """For a plan's task this is a success, shown by a `commit`, if it may be empty or was merged by hand."""
        refusal = refuse("unchanged", None, f"nothing to land: {self.ticket.target} has all of it")
        if self._assignment and (self._assignment.allow_empty or (history.has_arrived and not history.reverts)):
            config = load.require(self.repo, self.ticket.target, tip).config
            checker = Checker(self.gate, self.ticket.target, config, use_cache=self.ticket.use_cache)
            runs = assigned.accept(checker, self._assignment, tip, self.ticket.name, [])
            refusal.result.checks, refusal.result.commit = [run.result for run in runs], tip
        elif self._assignment:
            refusal.result.message += ", but its plan expects a change"
        return refusal

    def _combine(self, tip: str, history: Lineage, merging: Callable[[], Git]) -> Combined:
        ticket = self.ticket
        if not history.reverts and self.repo.contains(tip, ticket.head):
            return Combined(self.repo.tree(tip), [], [])
        try:
            combined = combine(self.repo, merging(), tip, ticket.head, history)
        except Conflict as conflict:
            what = f"its work that {conflict.revert[:7]} reverted" if conflict.revert else "it"
            where = listing(conflict.files) or "a renamed folder"
            refusal = refuse(
                "rejected", "conflict", f"{what} conflicts with {ticket.target} in {where}", conflict.files
            )
            raise Unexplained(refusal, tip, history.reverts) from None
        for revert in combined.restores:
            progress.say(f"{ticket.name}: bringing back the work that {revert.commit[:7]} reverted")
        if combined.restores and combined.tree != self.repo.tree(tip):
            from gitloop.landing import learned

            return combined._replace(tree=learned.with_rollback_records(self.repo, combined.tree, combined.restores))
        return combined

    def _policy(self, tip: str, tree: str, changes: list[Change]) -> tuple[Policy, list[Approval]]:
        """The target's policy; or the change's own, once a person has approved it."""
        acceptance = self._assignment.checks if self._assignment else []
        if not any(change.path == CONFIG for change in changes):
            policy = load.require(self.repo, self.ticket.target, tip)
            hold = guards.protected_path(self.repo, tip, tree, policy.config, changes, acceptance)
            return policy, [self._approval(hold, tip, tree)] if hold else []
        current = load.usable(self.repo, tip)
        hold = guards.protected_path(self.repo, tip, tree, current.config if current else Config(), changes, acceptance)
        assert hold
        approval = self._approval(hold, tip, tree)
        try:
            proposed = load.read(self.repo, tree, "in this change")
        except load.BadConfig as error:
            raise self._with_edit_hint(refuse("rejected", "bad-config", error.message, [CONFIG])) from None
        if not proposed or not proposed.config.checks:
            raise self._with_edit_hint(
                refuse("rejected", "bad-config", f"it leaves {CONFIG} without a check", [CONFIG])
            )
        return proposed, [approval]

    def _approval(self, hold: Hold, tip: str, tree: str) -> Approval:
        if given := next((approval for approval in self.approvals if hold.is_covered_by(approval)), None):
            return given
        if self._assignment and all(map(matcher(self._assignment.approved), hold.paths)):
            return hold.approval(by="the plan")
        if not self.may_approve:
            ticket = self.ticket
            refusal = refuse("held", hold.code, hold.reason, hold.paths)
            refusal.result.hold = hold.approval(by="")
            shown = hold.paths if len(hold.paths) <= 10 else []
            refusal.result.next = [
                command("git", "diff", tip[:12], tree[:12], "--", *(f":/{path}" for path in shown)),
                ticket.land_command(self.repo, "--approve"),
            ]
            raise refusal
        approval = hold.approval(by="{} <{}>".format(*self.ticket.approver or ()))
        self.approvals = [*(other for other in self.approvals if other.code != hold.code), approval]
        return approval

    def failure(self, draft: Draft, checker: Checker, runs: list[CheckRun], *, base_passes: bool = False) -> Refused:
        ticket, run, tip = self.ticket, runs[-1], draft.base
        match faults.fault(checker, run, tip, ticket.target, base_passes=base_passes):
            case "environment":
                refusal = faults.could_not_run(run)
            case "target":
                message = faults.failed(run, f"{ticket.target} by itself") + ", so that needs a repair first"
                refusal = faults.about(run, "deferred", "target-red", message)
                refusal.result.next = [command("git", "loop", "start", f"repair-{tip[:7]}", "--target", ticket.target)]
            case "change":
                message = faults.failed(run, f"{ticket.target} + {ticket.name}")
                if checker.has_passed(ticket.head, checker.config.checks[run.result.name]):
                    message += f" (it passes on {ticket.name} alone)"
                refusal = faults.about(run, "rejected", "check-failed", message)
                refusal.result.files = [change.path for change in draft.changes]
                refusal = Unexplained(refusal, tip, draft.combined.restores)
        refusal.result.checks = [each.result for each in runs]
        return refusal

    def explain(self, refusal: Unexplained) -> None:
        result, ticket, tip, reverts = refusal.result, self.ticket, refusal.base, refusal.reverts
        result.landed_since = culprits.landed_since(self.repo, ticket, tip, result)
        steps = [] if self.repo.contains(ticket.head, tip) else [command("git", "merge", ticket.target)]
        steps += [command("git", "revert", "--no-edit", revert.commit[:12]) for revert in reverts]
        result.next = [" && ".join([self.ticket.go_there(self.repo), *steps])]

    def _with_edit_hint(self, refusal: Refused) -> Refused:
        refusal.result.next = [f"{self.ticket.go_there(self.repo)} && {load.EDIT_CONFIG}"]
        return refusal


def describe(receipt: Receipt, outcome: str, message: str) -> Result:
    return Result(
        outcome=outcome,
        message=message,
        commit=receipt.commit,
        receipt=None if outcome == "passed" else receipt.id,
        files=[change.path for change in receipt.files],
        checks=receipt.checks,
        review=receipt.review,
        warnings=[
            *(
                f'check "{check.name}" is flaky: it passed only on attempt {check.attempts}'
                for check in receipt.checks
                if check.flaky
            ),
            *(f"the work that {revert[:7]} reverted is back with it" for revert in receipt.restores),
            *(
                f"{each.reviewer} had failed this commit"
                for each in [receipt.review]
                if each and each.verdict == "fail"
            ),
            *(
                f"escape {p.escape} is {p.state}: {p.reason}"
                for p in receipt.proofs
                if p.state in ("waived", "unproven")
            ),
        ],
    )
