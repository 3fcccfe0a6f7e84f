"""A landing, from start to end."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gitloop.errors import LoopError
from gitloop.gate import receipt as receipts
from gitloop.gate.change import Change
from gitloop.gate.codes import Outcome
from gitloop.gate.result import Result
from gitloop.git.repo import Repo
from gitloop.landing import admission, recovery
from gitloop.landing.check import check_and_review
from gitloop.landing.finish import finish
from gitloop.landing.tidying import tidy_up
from gitloop.publish.move import move_target
from gitloop.queue import call as queue
from gitloop.receipts.store import Receipts

if TYPE_CHECKING:
    from gitloop.workers.consult import Meter


def land(
    repo: Repo, changes: Sequence[Change], deliver: Callable[[Change, Result], None], run: "Meter | None" = None
) -> None:
    """The seven steps of docs/guarantees.md. Each result goes to `deliver` as it comes, in the order of `changes`.

    Whichever process holds the queue does steps 2 to 6 for all who wait. A `run` has other tasks waiting, so it stops
    as soon as it has its own answers, and it tidies up for itself.
    """
    admitted = [_admit(repo, change, run) for change in changes]
    with queue.join(repo, admitted, serves_others=not run) as call:  # 1. queue the pinned changes
        while call.goes_on():
            batch = call.next_batch(on_taking_queue=recovery.resume_journal)
            if batch:
                while trials := batch.build_candidates():  # 2. merge with the target; 3. guards and rules
                    batch.evaluate(trials)  # 4. checks
                try:
                    moved = move_target(repo, batch.passed())  # 5. move the target, write the receipts
                    results = finish(batch.gate, moved) if moved else []  # 6. post-merge checks, or a rollback
                except (LoopError, OSError) as error:
                    batch.could_not_land(error)
                else:
                    batch.settle(results)
            for change, result in call.answers():
                deliver(change, result if run else tidy_up(repo, change, result))  # 7. remove the task, or hand it back


def _admit(repo: Repo, change: Change, run: "Meter | None") -> tuple[Change, Result | None]:
    """The change for the queue, and its result if it doesn't get that far."""
    refusal = admission.uncommitted(repo, change)
    if refusal:
        return change, refusal
    reviewer = (change.assignment and change.assignment.reviewer) or change.reviewer
    if not reviewer:
        last = Receipts(repo).newest_review(change.head)  # a person may land against it, but on the record
        return replace(change, review=last.review if last else None), None
    result = check_and_review(repo, change, reviewer, run)  # here, since a review would hold the queue up for minutes
    if result.outcome is Outcome.PASSED:
        return replace(change, review=result.review, use_cache=True), None
    return change, receipts.with_judgement(repo, change, result) if result.is_a_judgement else result
