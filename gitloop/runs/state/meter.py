"""A run's total budget."""

from gitloop.receipts.record import Usage
from gitloop.runs.plan.schema import Plan
from gitloop.runs.state.eventlog import EventLog
from gitloop.runs.state.events import Halted, Spent
from gitloop.workers import budget, consult
from gitloop.workers.limits import amount


class RunMeter(consult.Meter):
    """Counts reviewers and judges into the run's totals."""

    def __init__(self, log: EventLog, task: str) -> None:
        self.log = log
        self.task = task

    def left(self) -> dict[str, float]:
        run = self.log.refresh()
        return budget.left(run.plan.budget.amounts(), run.spent)

    def add(self, usage: Usage | None) -> None:
        if usage:
            self.log.offer(Spent(task=self.task, usage=usage))


def budget_halt(key: str, plan: Plan) -> Halted:
    """The event that stops a run which has used up `budget.KEY`."""
    reason = f"the run used up its budget of {amount(key, plan.budget.amounts()[key])}; replan to give it more"
    return Halted(code="budget", reason=reason)
