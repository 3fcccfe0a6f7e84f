"""Record who made an attempt and what it cost: in the run's log, and in the task's record for its receipt."""

from collections.abc import Iterator

from msgspec.structs import replace

from gitloop.policy import commands
from gitloop.receipts.quoting import quotes
from gitloop.receipts.record import Claimed
from gitloop.runs.state.events import Contested, Finished, Noted, Spent
from gitloop.runs.supervise import workspace
from gitloop.runs.supervise.attempt import Attempt
from gitloop.workers import results
from gitloop.workers.limits import Sample
from gitloop.workers.order import Report


def record(attempt: Attempt, report: Report) -> None:
    task, usage = attempt.task, report.worker.usage
    spent = Spent(
        task=attempt.name,
        usage=usage,
        contender=attempt.contender,
        worker=attempt.terms.name,
        conversation=report.conversation,
        duration_ms=report.duration_ms,
        cancelled=report.code == "cancelled",
    )
    attempt.reporter.sample(Sample(0, 0, []))  # from here on the log counts it
    if usage or attempt.contender:
        attempt.log.offer(spent)
    assert task.assignment
    total = usage.after(attempt.earlier.spent) if usage else None
    worker = replace(report.worker, total=total)
    claimed = _claimed(attempt, report) or task.assignment.claimed
    assignment = replace(task.assignment, attempt=attempt.number, worker=worker, claimed=claimed)
    attempt.task = workspace.assign(attempt.repo, task, assignment)


def _claimed(attempt: Attempt, report: Report) -> Claimed | None:
    claimed = results.claimed(report.result, report.message)
    if claimed:
        claimed.quotes = quotes([claimed.summary, claimed.contract, claimed.risks], private_text(attempt))
    return claimed


def private_text(attempt: Attempt) -> Iterator[str]:
    """All that this task's briefs have held, and that may not leave the clone."""
    plan, task = attempt.run.plan, attempt.spec
    yield plan.goal.strip().removeprefix(plan.intent)
    yield task.prompt.strip().removeprefix(task.intent)
    yield from map(commands.text, task.checks)
    for event in attempt.log.events:
        match event:
            case Finished(task=attempt.name):
                yield event.outcome.output
            case Contested(task=attempt.name):
                yield from (each.output for each in event.failures.values())
            case Noted(task=attempt.name):
                yield event.note
