"""Build a candidate, and decide whether it may land."""

from gitloop import progress
from gitloop.checks.checker import Checker
from gitloop.checks.gate import Gate
from gitloop.checks.result import CheckRun
from gitloop.errors import command, listing
from gitloop.git import trees
from gitloop.git.trees import Change
from gitloop.landing import assigned, candidate, guards, learned, suspects, verdicts
from gitloop.landing.combine import Combined, Conflict, combine
from gitloop.landing.guards import Hold
from gitloop.landing.result import Refused, Result, refuse
from gitloop.landing.ticket import Ticket
from gitloop.policy import load
from gitloop.policy.config import Config
from gitloop.policy.load import CONFIG, Policy
from gitloop.policy.values import matcher
from gitloop.receipts.fingerprint import fingerprints
from gitloop.receipts.record import Approval, Receipt
from gitloop.records import new_id
from gitloop.tasks import lineage
from gitloop.tasks import record as tasks
from gitloop.tasks.lineage import Lineage, Revert


class Judge:
    """Judges one ticket, again each time that the target moves."""

    def __init__(self, gate: Gate, ticket: Ticket, *, to_land: bool) -> None:
        self.repo, self.gate, self.ticket, self.to_land = gate.repo, gate, ticket, to_land
        last = tasks.VERDICTS.get(self.repo, tasks.verdict_key(ticket.branch))
        self.approvals = [*(last.approvals if last else ()), *ticket.granted]
        self._may_approve = ticket.approver is not None
        self._assignment = ticket.assignment

    def judge(self, tip: str) -> Receipt:
        """The receipt that the landing would get. Raises `Refused` if it may not land."""
        repo, ticket, receipt_id = self.repo, self.ticket, new_id()
        history = lineage.trace(repo, ticket.ref, ticket.head, tip, ticket.task)
        combined = self._combine(tip, history)
        changes = trees.changes(repo, tip, combined.tree)
        if not changes:
            raise self._unchanged(tip, history)
        assigned.refuse_outside_writes(self._assignment, changes)
        lessons = learned.Lessons(repo, ticket, tip, combined.tree, changes)
        policy, approvals = self._policy(tip, combined.tree, changes)
        config = policy.config
        lessons.require_origin(history.landings)
        surface = lessons.audit(config)
        lessons.prove_on_paper()
        if (tree := learned.with_rules_moved(repo, tip, ticket.head, combined.tree, changes)) != combined.tree:
            combined, changes = combined._replace(tree=tree), trees.changes(repo, tip, tree)
        built = candidate.build(repo, ticket, tip, combined, config.strategy, receipt_id if self.to_land else None)
        checker = Checker(self.gate, ticket.target, config, use_cache=ticket.use_cache)
        runs = checker.run_all(built.commit, config.staged("commit", "land"), f"{ticket.target} + {ticket.name}")
        if runs and not runs[-1].passed:
            raise self._failure(checker, runs, tip, changes, combined.restores)
        runs += assigned.accept(checker, self._assignment, built.commit, ticket.name, runs)
        lessons.prove_by_checks(checker, built.commit, runs)
        hold = guards.tests_changed(checker, tip, built.commit, changes, runs, ticket.target)
        if hold and config.test_edits == "hold":
            approvals.append(self._approval(hold, tip, combined.tree))
        self._may_approve = False  # if the target moves, the approval covers the same blobs and no others
        receipt = Receipt(
            id=receipt_id,
            kind="landing",
            name=ticket.name,
            target=ticket.target,
            commit=built.commit,
            tree=combined.tree,
            base=tip,
            head=ticket.head,
            commits=built.commits,
            files=fingerprints(repo, tip, combined.tree),
            checked_commit=built.commit,
            checked_tree=combined.tree,
            policy=policy.hash,
            checks=[run.result for run in runs],
            approvals=approvals,
            test_edits=hold.paths if hold else [],
            strategy=config.strategy,
            task=ticket.task.id if ticket.task else None,
            intent=ticket.task.intent if ticket.task else None,
            review=ticket.review,
            surface=surface.audit if surface else None,
            rules=surface.fires if surface else [],
            proofs=lessons.proofs,
            restores=[revert.commit for revert in combined.restores],
        )
        return assigned.stamped(receipt, self._assignment, changes)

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

    def _combine(self, tip: str, history: Lineage) -> Combined:
        ticket = self.ticket
        if not history.reverts and self.repo.contains(tip, ticket.head):
            return Combined(self.repo.tree(tip), [], [])
        try:
            combined = combine(self.repo, self.gate.checkout(tip), tip, ticket.head, history)
        except Conflict as conflict:
            what = f"its work that {conflict.revert[:7]} reverted" if conflict.revert else "it"
            where = listing(conflict.files) or "a renamed folder"
            refusal = refuse(
                "rejected", "conflict", f"{what} conflicts with {ticket.target} in {where}", conflict.files
            )
            raise self._explained(refusal, tip, history.reverts) from None
        for revert in combined.restores:
            progress.say(f"{ticket.name}: bringing back the work that {revert.commit[:7]} reverted")
        if combined.restores and combined.tree != self.repo.tree(tip):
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
        if not self._may_approve:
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

    def _failure(
        self, checker: Checker, runs: list[CheckRun], tip: str, changes: list[Change], restores: list[Revert]
    ) -> Refused:
        ticket, run = self.ticket, runs[-1]
        match verdicts.fault(checker, run, tip, ticket.target):
            case "environment":
                refusal = verdicts.could_not_run(run)
            case "target":
                message = f"{verdicts.failed(run, ticket.target)} by itself, so that needs a repair first"
                refusal = verdicts.about(run, "deferred", "target-red", message)
                refusal.result.next = [command("git", "loop", "start", f"repair-{tip[:7]}", "--target", ticket.target)]
            case "change":
                message = verdicts.failed(run, f"{ticket.target} + {ticket.name}")
                if checker.has_passed(ticket.head, checker.config.checks[run.result.name]):
                    message += f" (it passes on {ticket.name} alone)"
                refusal = verdicts.about(run, "rejected", "check-failed", message)
                refusal.result.files = [change.path for change in changes]
                self._explained(refusal, tip, restores)
        refusal.result.checks = [each.result for each in runs]
        return refusal

    def _explained(self, refusal: Refused, tip: str, reverts: list[Revert]) -> Refused:
        result, ticket = refusal.result, self.ticket
        result.landed_since = suspects.landed_since(self.repo, ticket, tip, result)
        steps = [] if self.repo.contains(ticket.head, tip) else [command("git", "merge", ticket.target)]
        steps += [command("git", "revert", "--no-edit", revert.commit[:12]) for revert in reverts]
        result.next = [" && ".join([self.ticket.go_there(self.repo), *steps])]
        return refusal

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
                f"escape {p.escape} is {p.state}: {p.reason}"
                for p in receipt.proofs
                if p.state in ("waived", "unproven")
            ),
        ],
    )
