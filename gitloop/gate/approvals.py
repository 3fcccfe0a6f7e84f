"""Which holds on a change a person has approved."""

from functools import reduce

from msgspec.structs import replace

from gitloop.errors import command
from gitloop.gate.change import Change
from gitloop.gate.guards.hold import Hold
from gitloop.gate.result import Refused, Result, joined
from gitloop.git.repo import Repo
from gitloop.policy.values import matcher
from gitloop.receipts.record import Approval
from gitloop.tasks import verdicts

ASKED_BY_PLAN = "approval"  # the code of an approval that no guard asked for, but a plan's `approval = "always"`
_MOST_SHOWN = 10


class Approvals:
    """They outlast a failed check: `given` goes into the change's verdict, and is read from there the next time."""

    def __init__(self, repo: Repo, change: Change, *, for_review: bool = False) -> None:
        """`for_review` leaves each hold to whoever reviews the pull request: it goes through, approved by nobody."""
        self.for_review = for_review
        self.repo = repo
        self.change = change
        last = verdicts.of_branch(repo, change.branch)
        granted = [each for each in change.granted if each.code != ASKED_BY_PLAN]
        self.given = [*(last.approvals if last else ()), *granted]
        self._shown = last.holds if last else []
        self._approver = change.approver
        self._has_been_built = False

    def note_candidate(self) -> None:
        self._has_been_built = True

    def note_that_target_moved(self) -> None:
        """`--approve` covers the files as the first candidate had them, and not what a new merge makes of them."""
        if self._has_been_built:
            self._approver = None

    def approved_before(self, code: str, base: str, tree: str) -> Approval | None:
        """A hold of this very candidate that is approved now. Its guard need not run any check again."""
        known = [*self.given, *(self._shown if self._approver else ())]
        return next((each for each in known if (each.code, each.trees) == (code, self._trees(base, tree))), None)

    def _trees(self, base: str, tree: str) -> list[str]:
        return [self.repo.tree(base), tree]

    def require_all(self, holds: list[Hold], base: str, tree: str) -> list[Approval]:
        """The refusal shows all that are not approved, so that one decision covers them."""
        approved = []
        refusals = []
        for hold in holds:
            try:
                approved.append(self.require(hold, base, tree))
            except Refused as refusal:
                refusals.append(refusal.result)
        if refusals:
            raise Refused(reduce(joined, refusals))
        return approved

    def require(self, hold: Hold, base: str, tree: str) -> Approval:
        """Raises `Refused` if nobody has approved it."""
        for approval in self.given:
            if hold.is_covered_by(approval):
                return approval
        record = hold.record(self._trees(base, tree))
        assignment = self.change.assignment
        if assignment and hold.paths and all(map(matcher(assignment.approved), hold.paths)):
            return replace(record, by="the plan", via="neither")
        if self.for_review:
            return replace(record, by="")
        if not self._approver:
            can_list = len(hold.paths) <= _MOST_SHOWN and all(path.isprintable() for path in hold.paths)
            shown = [f":/{path}" for path in hold.paths] if can_list else []
            result = Result(outcome="held", code=hold.code, message=hold.reason, files=hold.paths)
            diff = command("git", "diff", base[:12], tree[:12], "--", *shown)
            raise Refused(replace(result, hold=record, holds=[record], next=[diff]))
        approval = replace(record, by="{} <{}>".format(*self._approver), via=self.change.via)
        self.given = [*(other for other in self.given if other.code != hold.code), approval]
        return approval
