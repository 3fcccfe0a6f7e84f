"""Which holds on a change a person has approved."""

from gitloop.errors import command
from gitloop.gate.change import Change
from gitloop.gate.guards import Hold
from gitloop.gate.result import refuse
from gitloop.git.repo import Repo
from gitloop.policy.values import matcher
from gitloop.receipts.record import Approval
from gitloop.tasks import record as tasks

_MOST_SHOWN = 10


class Approvals:
    """They outlast a failed check: `given` goes into the change's verdict, and is read from there the next time."""

    def __init__(self, repo: Repo, change: Change) -> None:
        self.repo = repo
        self.change = change
        last = tasks.VERDICTS.get(repo, tasks.verdict_key(change.branch))
        self.given = [*(last.approvals if last else ()), *change.granted]
        self._approver = change.approver
        self._has_been_built = False

    def note_candidate(self) -> None:
        self._has_been_built = True

    def note_that_target_moved(self) -> None:
        """`--approve` covers the files as the first candidate had them, and not what a new merge makes of them."""
        if self._has_been_built:
            self._approver = None

    def require(self, hold: Hold, base: str, tree: str) -> Approval:
        """Raises `Refused` if nobody has approved it."""
        for approval in self.given:
            if hold.is_covered_by(approval):
                return approval
        assignment = self.change.assignment
        if assignment and all(map(matcher(assignment.approved), hold.paths)):
            return hold.approval(by="the plan")
        if not self._approver:
            shown = [f":/{path}" for path in hold.paths] if len(hold.paths) <= _MOST_SHOWN else []
            refusal = refuse("held", hold.code, hold.reason, hold.paths)
            refusal.result.hold = hold.approval(by="")
            refusal.result.next = [
                command("git", "diff", base[:12], tree[:12], "--", *shown),
                self.change.land_command(self.repo, approve=True),
            ]
            raise refusal
        name, email = self._approver
        approval = hold.approval(by=f"{name} <{email}>")
        self.given = [*(other for other in self.given if other.code != hold.code), approval]
        return approval
