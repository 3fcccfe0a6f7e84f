"""One task of a run, for those who work on it."""

from gitloop.policy.config import Config
from gitloop.policy.values import Command
from gitloop.receipts.record import Usage
from gitloop.runs.plan.schema import Plan
from gitloop.runs.state.eventlog import EventLog
from gitloop.runs.state.events import Halted, Spent
from gitloop.workers import consult
from gitloop.workers.limits import amount


class RunTask(consult.Meter):
    """What the plan and the events say of it. As a meter, it counts its reviewers and judges into the run's totals."""

    def __init__(self, log: EventLog, name: str) -> None:
        self.log = log
        self.repo = log.repo
        self.run = log.state
        self.name = name
        self.full_name = self.run.name(name)
        self.spec = self.run.graph.tasks[name]
        self.state = self.run.tasks[name]

    def checks(self, config: Config) -> list[Command]:
        return [*(check.from_root() for check in config.checks.values()), *self.spec.checks]

    def left(self) -> dict[str, float]:
        return self.log.refresh().budget_left()

    def add(self, usage: Usage | None) -> None:
        if usage:
            self.log.offer(Spent(task=self.name, usage=usage))


def budget_halt(key: str, plan: Plan) -> Halted:
    """The event that stops a run which has used up `budget.KEY`."""
    reason = f"the run used up its budget of {amount(key, plan.budget.amounts()[key])}; replan to give it more"
    return Halted(code="budget", reason=reason)
