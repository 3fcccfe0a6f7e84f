"""One attempt at a task: who works, where, and within which limits."""

from copy import copy

from msgspec.structs import replace

from gitloop.checks.run import log as logs
from gitloop.checks.run.copies import Copies
from gitloop.errors import LoopError
from gitloop.files import Manifest
from gitloop.git import target as targets
from gitloop.policy import commands
from gitloop.policy.config import Config
from gitloop.records import readable
from gitloop.runs.plan import planfile
from gitloop.runs.state import live
from gitloop.runs.state.events import TurnEnd
from gitloop.runs.state.run_state import WorkerState
from gitloop.runs.state.run_task import RunTask
from gitloop.runs.supervise import brief, workspace
from gitloop.workers import budget
from gitloop.workers.limits import Limits
from gitloop.workers.order import Order, Report

# What an agent may run besides the checks. gitloop commits for it.
_ALWAYS = ("git status", "git diff", "git log", "git show", "git loop check", "git loop surface", "git loop escape")


class Attempt(RunTask):
    """`contender` is a contender's number, or "" for the task's own worker. No `worker` is the task's own command."""

    def __init__(
        self,
        of: RunTask,
        contender: str,
        worker: str | None,
        config: Config,
        reporter: live.ProgressFile,
        space: workspace.Workspace,
    ) -> None:
        super().__init__(of.log, of.name)
        self.contender = contender
        self.config = config
        self.reporter = reporter
        self.number = self.state.attempts + 1
        # A copy, because the log adds this attempt's spending to the original.
        self.earlier = copy(self.state.workers.get(contender, WorkerState()))
        self.last_failure = self.earlier.failure if contender else self.state.failure
        for_repairs = self.spec.repair_budget if self.state.failure else None
        self.terms = planfile.terms_of(self.spec, config, worker, self.log.site, for_repairs)
        # A conversation is of no use to another worker than the one who began it.
        self.conversation = self.earlier.conversation if self.earlier.worker == self.terms.name else None
        self.limits = self._limits()
        self.log_path = logs.new_path(self.repo, space.task.name)
        self.space = space
        self.task, self.worktree = space.task, space.worktree
        self.conflicts: Manifest = {}

    def _limits(self) -> Limits:
        worked_ms = self.earlier.worked_ms if self.contender else self.state.worked_ms
        own = budget.limits(self.spec, self.terms.worker, self.terms.allowed, self.earlier.spent, worked_ms / 1000)
        key = own.used_up()
        if key:
            code = "timeout" if key == "time" else "over-budget"
            raise LoopError(code, f"its budget.{key} is used up; rework gives it a new one")
        if not self.terms.worker.agent:
            return own
        shared = own.within(self.left())
        key = shared.used_up()
        if key:
            raise LoopError("over-budget", f"the run's budget.{key} is used up; replan to give it more")
        return shared

    def order(self) -> Order:
        """Also writes the brief's file."""
        repo, run, config, task = self.repo, self.run, self.config, self.task
        text = brief.write(self, config, self.number, list(self.conflicts), self.terms, self.last_failure)
        copies = Copies.of(repo, run.target, config.worktree.copy)
        return Order(
            terms=self.terms,
            worktree=self.worktree,
            variables={
                "GITLOOP_RUN": run.id,
                "GITLOOP_TASK": self.name,
                "GITLOOP_ATTEMPT": str(self.number),
                "GITLOOP_PORT": str(task.port),
                "GITLOOP_ROLE": "worker",
            },
            brief=live.write_brief(repo, run.id, task.name.removeprefix(f"{run.id}-"), readable(text)),
            log=self.log_path,
            limits=self.limits,
            secret_files=[*copies.paths.values(), *(self.worktree.path / each for each in copies.paths)],
            on_sample=self.reporter.sample,
            commands=(*(part for check in self.checks(config) for part in commands.parts(check)), *_ALWAYS),
            conversation=self.conversation,
            base=repo.merge_base(targets.tip(repo, run.target), self.head) or task.base,
            conflicts=tuple(self.conflicts),
            services=config.services_of(*config.checks.values()),
        )

    @property
    def head(self) -> str:
        return self.repo.branch(self.task.branch) or self.task.start

    def with_retry(self, report: Report, outcome: TurnEnd) -> TurnEnd:
        """A worker that failed goes again if its trouble may pass, or if its budget is higher for repairs."""
        if report.may_retry:
            return replace(outcome, kind="deferred")
        key, allowed, ceilings = report.limit, self.terms.allowed, self.spec.repair_budget.amounts()
        if key in ceilings and key in allowed and ceilings[key] > (allowed[key].applied or 0):
            return replace(outcome, kind="rejected")
        return outcome
