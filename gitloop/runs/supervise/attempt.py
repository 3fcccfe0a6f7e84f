"""One attempt at a task: who works, where, and within which limits."""

from copy import copy

from gitloop.checks.run import log as logs
from gitloop.errors import LoopError
from gitloop.policy.config import Config, WorkerConfig
from gitloop.runs.state import live
from gitloop.runs.state.eventlog import EventLog
from gitloop.runs.state.events import TurnEnd
from gitloop.runs.state.meter import RunMeter
from gitloop.runs.state.run_state import WorkerState
from gitloop.runs.supervise import workspace
from gitloop.workers import budget, roster
from gitloop.workers.limits import Limits
from gitloop.workers.order import Report
from gitloop.workers.tally import Conversation


class Attempt:
    """`contender` is a contender's number, or "" for the task's own worker. No `worker` is the task's own command."""

    def __init__(
        self, log: EventLog, name: str, contender: str, worker: str | None, config: Config, reporter: live.ProgressFile
    ) -> None:
        self.log = log
        self.repo = log.repo
        self.run = log.state
        self.name = name
        self.contender = contender
        self.config = config
        self.reporter = reporter
        self.spec = self.run.graph.tasks[name]
        self.state = self.run.tasks[name]
        self.number = self.state.attempts + 1
        # A copy, because the log adds this attempt's spending to the original.
        self.earlier = copy(self.state.seats.get(contender, WorkerState()))
        self.worker_name = worker or "command"
        self.site = self.spec.site(workspace.site_of(self.repo, self.run))
        self.worker = roster.find(config, worker, self.site) if worker else WorkerConfig(run=self.spec.run)
        for_repairs = self.spec.repair_budget if self.state.failure else None
        self.allowed = budget.envelope(config, self.worker, self.spec.budget, for_repairs)
        self.limits = self._limits()
        self.log_path = logs.new_path(self.repo, self.run.name(name, contender))

    def _limits(self) -> Limits:
        worked_ms = self.earlier.worked_ms if self.contender else self.state.worked_ms
        own = budget.limits(self.spec, self.worker, self.allowed, self.earlier.spent, worked_ms / 1000)
        key = own.used_up()
        if key:
            code = "timeout" if key == "time" else "over-budget"
            raise LoopError(code, f"its budget.{key} is used up; rework gives it a new one")
        if not self.worker.agent:
            return own
        shared = own.within(RunMeter(self.log, self.name).left())
        key = shared.used_up()
        if key:
            raise LoopError("over-budget", f"the run's budget.{key} is used up; replan to give it more")
        return shared

    @property
    def last_failure(self) -> TurnEnd | None:
        return self.earlier.failure if self.contender else self.state.failure

    @property
    def conversation(self) -> Conversation | None:
        """The one to resume. It is of no use to another worker than the one who began it."""
        return self.earlier.conversation if self.earlier.worker == self.worker_name else None

    def repair_has_more_budget(self, report: Report) -> bool:
        """Whether the budget that stopped the worker is higher for repairs."""
        key = report.limit
        ceilings = self.spec.repair_budget.amounts()
        return key in ceilings and key in self.allowed and ceilings[key] > (self.allowed[key].applied or 0)
