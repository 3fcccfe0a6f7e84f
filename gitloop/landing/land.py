"""A landing, from start to end."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gitloop.errors import LoopError, command
from gitloop.gate import receipt as receipts
from gitloop.gate.change import Change
from gitloop.gate.result import Result
from gitloop.git.repo import Repo
from gitloop.landing import admission, recovery
from gitloop.landing.check import check_and_review
from gitloop.landing.finish import finish
from gitloop.publish import upstream
from gitloop.publish.move import move_target
from gitloop.queue import call as queue
from gitloop.receipts.store import Receipts
from gitloop.tasks import record as tasks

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
                    watch = move_target(repo, batch.passed())  # 5. move the target, write the receipts
                    results = finish(batch.gate, watch) if watch else []  # 6. post-merge checks, or a rollback
                except (LoopError, OSError) as error:
                    batch.could_not_land(error)
                else:
                    batch.settle(results)
            for change, result in call.answers():
                if not run:
                    _tidy_up(repo, change, result)  # 7. remove the task, or hand it back
                deliver(change, result)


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
    if result.outcome == "passed":
        return replace(change, review=result.review, use_cache=True), None
    if result.is_a_judgement:
        result.receipt = receipts.write_judgement(repo, change, result)
    return change, result


def _tidy_up(repo: Repo, change: Change, result: Result) -> None:
    if result.outcome == "landed" and not change.keep:
        _remove_task(repo, change, result)
    elif result.outcome == "rolled-back":
        _hand_back(repo, change, result)
    elif (
        result.outcome == "unchanged"
        and change.remote
        and (way := upstream.push_by_hand(repo, change.remote, change.target))
    ):
        result.warnings.append(f"{change.remote} lacks some of {change.target}, and nothing was pushed")
        result.next = [way]


def _remove_task(repo: Repo, change: Change, result: Result) -> None:
    task = tasks.find(repo, change.name)
    if not task or not change.task or task.id != change.task.id:
        return
    from gitloop.tasks import markers, remove

    try:
        cause = remove.reason_to_stay(repo, task, change.head, is_named=change.is_named)
        if cause:
            is_for_gc = tasks.may_remove_unasked(repo, task) and markers.worktree_of(repo, task)
            later = "; `git loop gc` removes it once all of it has landed" if is_for_gc else ""
            result.warnings.append(f"the task stays, because {cause}{later}")
            return
        folder = remove.remove(repo, task, "landed").folder
        result.saved = str(folder) if folder else None
    except (LoopError, OSError) as error:
        result.warnings.append(f"the task stays: {error}")


def _hand_back(repo: Repo, change: Change, result: Result) -> None:
    from gitloop.landing import rollback
    from gitloop.receipts import naming

    with suppress(LoopError):
        landed = naming.find(repo, change.target, result.commit or "").receipt
        rollback.reopen(repo, landed, result)
        if result.next and result.rollback and any(repo.contains(change.head, each) for each in landed.restores):
            # The branch had merged an earlier rollback, so the failing work is not in its worktree.
            result.next[0] += f" && {command('git', 'loop', 'update', '--target', change.target)}"
    result.next.append(change.land_command(repo))
