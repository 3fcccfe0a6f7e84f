"""Record who made an attempt and what it cost: in the run's log, and in the task's record for its receipt."""

from msgspec.structs import replace

from gitloop.receipts.record import Worker
from gitloop.runs import workspace
from gitloop.runs.attempt import Attempt
from gitloop.runs.events import Spent
from gitloop.tasks.record import Task
from gitloop.workers import results
from gitloop.workers.limits import Sample
from gitloop.workers.order import Report


def record(attempt: Attempt, task: Task, report: Report) -> Task:
    usage = report.worker.usage
    spent = Spent(
        task=attempt.name,
        usage=usage,
        seat=attempt.contender,
        worker=attempt.worker_name,
        conversation=report.conversation,
        duration_ms=report.duration_ms,
        cancelled=report.code == "cancelled",
    )
    attempt.reporter.sample(Sample(0, 0, []))  # from here on the log counts it
    if usage or attempt.contender:
        attempt.log.offer(spent)
    assert task.assignment
    total = usage.after(attempt.earlier.spent) if usage else None
    worker = replace(report.worker, total=total, budget=attempt.allowed)
    claimed = results.claimed(report.result, report.message) or task.assignment.claimed
    assignment = replace(task.assignment, attempt=attempt.number, worker=worker, claimed=claimed)
    return workspace.assign(attempt.repo, task, assignment)


def record_cancelled(attempt: Attempt, task: Task, duration_ms: int) -> Task:
    """A cancelled worker gives no report, so its last sample stands in."""
    last = attempt.reporter.snapshot
    report = Report(
        code="cancelled",
        reason="",
        tail="",
        duration_ms=duration_ms,
        worker=Worker(attempt.worker_name, attempt.worker.model, None, last.usage, agent=attempt.worker.agent),
        result={},
        conversation=last.conversation or attempt.conversation,
    )
    return record(attempt, task, report)
