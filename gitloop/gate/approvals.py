"""Which holds on a change are approved.

An approval is kept in the branch's verdict until a landing uses it, whether it came from `approve`, `land --approve`,
the dashboard or a run. So it outlasts a failed check.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from gitloop.gate.change import Change, Purpose
from gitloop.gate.codes import Code, Outcome
from gitloop.gate.hold import Hold, one_for_each_code
from gitloop.gate.refusals import Unapproved
from gitloop.git.repo import Repo
from gitloop.policy.values import matcher
from gitloop.process import locks
from gitloop.receipts.record import Approval
from gitloop.tasks import verdicts
from gitloop.tasks.verdicts import VERDICTS, Verdict

OF_WHOLE_CHANGE = Code("approval")  # no guard asked for it, but a plan's `approval = "always"`


class Decided(NamedTuple):
    approved: Sequence[Approval]
    unapproved: Sequence[Unapproved]


def given(repo: Repo, change: Change) -> list[Approval]:
    """A hold's approval names the files that it covers. That of a whole change covers one commit."""
    last = verdicts.of_branch(repo, change.branch)
    if not last:
        return []
    lasting = [each for each in last.approvals if each.code != OF_WHOLE_CHANGE or last.head == change.head]
    return verdicts.newest([*lasting, *last.provisional.get(change.id, ())])


def of_whole_change(repo: Repo, change: Change) -> list[Approval]:
    return [each for each in given(repo, change) if each.code == OF_WHOLE_CHANGE] if change.assignment else []


def give(repo: Repo, change: Change, approvals: list[Approval]) -> None:
    """For holds that a person has seen."""
    with _editing(repo, change, approvals[0].code) as verdict:
        verdict.approvals = verdicts.newest([*verdict.approvals, *approvals])


def _give_provisionally(repo: Repo, change: Change, approval: Approval) -> None:
    with _editing(repo, change, approval.code) as verdict:
        verdict.provisional = {change.id: [*verdict.provisional.get(change.id, ()), approval]}


@contextmanager
def _editing(repo: Repo, change: Change, code: str) -> Iterator[Verdict]:
    """The verdict on the change's commit, which is a hold if it has none yet."""
    with locks.hold(repo.lock("refs")):
        verdict = verdicts.of_branch(repo, change.branch)
        if not verdict or verdict.head != change.head:
            verdict = Verdict(
                head=change.head,
                base=repo.branch(change.target) or change.head,
                outcome=Outcome.HELD,
                code=code,
                approvals=given(repo, change),
                name=change.name,
                target=change.target,
            )
        yield verdict
        VERDICTS.put(repo, verdicts.verdict_key(change.branch), verdict, keeps=change.head)


def approved_before(repo: Repo, change: Change, code: Code, base: str, commit: str) -> Approval | None:
    """A hold of this very candidate that is approved now. Its guard need not run any check again."""
    last = verdicts.of_branch(repo, change.branch)
    if not last:
        return None
    known = [*given(repo, change), *(last.holds if change.approver else ())]
    trees = [repo.tree(base), repo.tree(commit)]
    return next((each for each in known if each.code == code and each.trees == trees), None)


def decide(repo: Repo, change: Change, holds: Iterable[Hold], base: str, tree: str, purpose: Purpose) -> Decided:
    """What `--approve` covers is stored, so that the change's later candidates have it too."""
    approved = []
    unapproved = []
    for hold in one_for_each_code(hold for hold in holds if hold.needs_approval):
        record = hold.record([repo.tree(base), tree])
        earlier = next((each for each in given(repo, change) if hold.is_covered_by(each)), None)
        if earlier:
            approved.append(earlier)
        elif _is_approved_by_plan(change, hold):
            approved.append(replace(record, by="the plan", via="neither"))
        elif purpose is Purpose.PROPOSE:
            approved.append(record)  # by nobody: it goes on the receipt as a hold
        elif change.approver:
            approved.append(replace(record, by="{} <{}>".format(*change.approver), via=change.via))
            _give_provisionally(repo, change, approved[-1])
        else:
            unapproved.append(Unapproved(hold, record, base))
    return Decided(approved, unapproved)


def _is_approved_by_plan(change: Change, hold: Hold) -> bool:
    return bool(change.assignment and hold.paths and all(map(matcher(change.assignment.approved), hold.paths)))
