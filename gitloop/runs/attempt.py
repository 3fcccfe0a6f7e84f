"""One go of one worker in one worktree: its budget, its brief, its work, and what it leaves to commit."""

import time
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from typing import NamedTuple

from msgspec.structs import replace

from gitloop import files
from gitloop.checks import log as logs
from gitloop.checks.copies import Copies
from gitloop.checks.redact import without_paths
from gitloop.errors import LoopError, listing
from gitloop.execution import needs
from gitloop.execution.job import whereabouts
from gitloop.files import Manifest
from gitloop.gate import receipt as receipts
from gitloop.gate.change import Options, pin
from gitloop.gate.result import Result
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.policy import commands
from gitloop.policy.config import Config, WorkerConfig
from gitloop.process import signals
from gitloop.receipts.record import Usage, Worker
from gitloop.records import readable
from gitloop.runs import brief, live, requested, workspace
from gitloop.runs.eventlog import EventLog
from gitloop.runs.events import Halted, Outcome, Spent
from gitloop.runs.plan import Plan
from gitloop.runs.state import Seat
from gitloop.tasks.record import Task
from gitloop.workers import budget, consult, placed, results, roster
from gitloop.workers.limits import Limits, Sample, amount
from gitloop.workers.order import Order, Report

# What an agent may run besides the checks. gitloop commits for it.
_ALWAYS = ("git status", "git diff", "git log", "git show", "git loop check", "git loop surface", "git loop escape")


class RunMeter(consult.Meter):
    """Counts reviewers and judges into the run's totals."""

    def __init__(self, log: EventLog, task: str) -> None:
        self.log, self.task = log, task

    def left(self) -> dict[str, float]:
        run = self.log.refresh()
        return budget.left(run.plan.budget.amounts(), run.spent)

    def add(self, usage: Usage | None) -> None:
        if usage:
            self.log.offer(Spent(task=self.task, usage=usage))


class Done(NamedTuple):
    report: Report
    changed: bool
    failure: Result | None  # of the worker itself
    unresolved: list[str]


class Attempt:
    """`seat` is "" for the task's own worktree, or a contender's number."""

    def __init__(
        self, log: EventLog, name: str, seat: str, worker: str | None, config: Config, beacon: live.Beacon
    ) -> None:
        self.log, self.repo, self.run = log, log.repo, log.state
        self.name, self.config, self.beacon = name, config, beacon
        self.spec, self.state = self.run.graph.tasks[name], self.run.tasks[name]
        self.key, self.seat, self.number = seat, copy(self.state.seats.get(seat, Seat())), self.state.attempts + 1
        self.worker_name = worker or "command"
        self.site = self.spec.site(workspace.site_of(self.repo, self.run))
        self.worker = roster.find(config, worker, self.site) if worker else WorkerConfig(run=self.spec.run)
        for_repairs = self.spec.repair_budget if self.state.failure else None
        self.allowed = budget.envelope(config, self.worker, self.spec.budget, for_repairs)
        self.limits = self._limits()
        self.log_path = logs.new_path(self.repo, self.run.name(name) + f".{seat}" * bool(seat))

    def _limits(self) -> Limits:
        worked = self.seat.worked_ms if self.key else self.state.worked_ms
        own = budget.limits(self.spec, self.worker, self.allowed, self.seat.spent, worked / 1000)
        if key := own.used_up():
            raise LoopError(
                "timeout" if key == "time" else "over-budget", f"its budget.{key} is used up; rework gives it a new one"
            )
        if not self.worker.agent:
            return own
        shared = own.within(RunMeter(self.log, self.name).left())
        if key := shared.used_up():
            raise LoopError("over-budget", f"the run's budget.{key} is used up; replan to give it more")
        return shared

    def make(
        self, task: Task, worktree: Worktree, conflicts: Manifest, begin: Callable[[], None] = lambda: None
    ) -> Done:
        repo = self.repo
        before = repo.tree(repo.branch(task.branch) or task.start)
        order = self._order(task, worktree, conflicts)
        need = placed.need_of(self.config, self.worker, self.site, self.allowed, self.spec.resources)
        needs.prepare(repo, self.site, [need])
        begin()
        began = time.monotonic()
        try:
            report = placed.perform(
                repo, self.worker, order, placed.Placement(self.config, self.run.target, self.site, need)
            )
        except KeyboardInterrupt:
            with signals.uninterrupted(), suppress(LoopError, OSError):
                self._cancelled(task, worktree, conflicts, round((time.monotonic() - began) * 1000))
            raise
        task = self._account(task, report)
        if not worktree.exists:
            return Done(
                report, False, Result(outcome="failed", code="worker-failed", message="it deleted its worktree"), []
            )
        if not (unresolved := workspace.unresolved(worktree, conflicts)):
            repair = f"Repair {self.name} (attempt {self.number})" if self.state.failure else ""
            workspace.commit(task, worktree, repair or task.intent or f"Do {self.name}")
            if not report.code and requested.carry_out(repo, task, report.result):
                workspace.commit(task, worktree, "Record where the bug came from")
        changed = repo.tree(repo.branch(task.branch) or task.start) != before
        code, reason = report.code, report.reason
        if code == "worker-failed":
            reason += whereabouts(report.worker.isolation, report.worker.image, report.worker.node)
        if not code and report.denied and not changed:
            code, reason = "edits-denied", f"it changed nothing, and its edits were refused: {listing(report.denied)}"
        failure = Result(outcome="failed", code=code, message=reason, output=report.tail) if code else None
        return Done(report, changed, failure, unresolved)

    def _order(self, task: Task, worktree: Worktree, conflicts: Manifest) -> Order:
        repo, run = self.repo, self.run
        failure = self.seat.failure if self.key else self.state.failure
        text = brief.write(repo, run, self.name, self.config, self.number, list(conflicts), self.worker, failure)
        path = live.brief_path(repo, run.id, task.name.removeprefix(f"{run.id}-"))
        files.write_atomically(path, readable(text).encode())
        copies = Copies.of(repo, run.target, self.config.worktree.copy)
        checks = [*(check.run for check in self.config.checks.values()), *self.spec.checks]
        variables = {"RUN": run.id, "TASK": self.name, "ATTEMPT": self.number, "PORT": task.port, "ROLE": "worker"}
        base = repo.merge_base(targets.tip(repo, run.target), repo.branch(task.branch) or task.start) or task.base
        return Order(
            self.worker_name,
            worktree,
            {f"GITLOOP_{key}": str(value) for key, value in variables.items()},
            path,
            self.log_path,
            self.limits,
            [*copies.paths.values(), *(worktree.path / each for each in copies.paths)],
            self.beacon.sample,
            (*(part for check in checks for part in commands.parts(check)), *_ALWAYS),
            conversation=self.seat.conversation if self.seat.worker == self.worker_name else None,
            base=base,
            conflicts=tuple(conflicts),
        )

    def _account(self, task: Task, report: Report) -> Task:
        usage = report.worker.usage
        spent = Spent(
            task=self.name,
            usage=usage,
            seat=self.key,
            worker=self.worker_name,
            conversation=report.conversation,
            duration_ms=report.duration_ms,
            cancelled=report.code == "cancelled",
        )
        self.beacon.sample(Sample(0, 0, []))  # from here on the log counts it
        if usage or self.key:
            self.log.offer(spent)
        assert task.assignment
        worker = replace(report.worker, total=usage.after(self.seat.spent) if usage else None, budget=self.allowed)
        claimed = results.claimed(report.result, report.message) or task.assignment.claimed
        return workspace.assign(
            self.repo, task, replace(task.assignment, attempt=self.number, worker=worker, claimed=claimed)
        )

    def _cancelled(self, task: Task, worktree: Worktree, conflicts: Manifest, duration_ms: int) -> None:
        earlier = self.seat.conversation if self.seat.worker == self.worker_name else None
        worker = Worker(self.worker_name, self.worker.model, None, self.beacon.pulse.usage, agent=self.worker.agent)
        task = self._account(
            task,
            Report(
                "cancelled", "", "", duration_ms, worker, {}, conversation=self.beacon.pulse.conversation or earlier
            ),
        )
        if not workspace.unresolved(worktree, conflicts):
            workspace.commit(task, worktree, f"Unfinished work on {self.name}")
        judged(self.repo, task.name, Result(outcome="cancelled", code="cancelled", message="the worker was cancelled"))

    def may_go_on(self, done: Done) -> bool:
        """Whether a budget stopped it that is higher for repairs."""
        key, ceilings = done.report.limit, self.spec.repair_budget.amounts()
        return key in ceilings and key in self.allowed and ceilings[key] > (self.allowed[key].applied or 0)


def judged(repo: Repo, name: str, result: Result) -> Result:
    """Write the attempt's receipt, which otherwise the queue does."""
    change = pin(repo, name, Options())
    result.head = result.head or change.head
    result.receipt = receipts.write_judgement(repo, replace(change, head=result.head), result)
    return result


def failure_of(result: Result) -> Outcome:
    return Outcome(
        kind="failed",
        code=result.code,
        reason=without_paths(result.message),
        output=result.output,
        files=result.files if result.outcome in ("rejected", "held") else [],
        others=[f"{each.name} ({each.commit[:7]}): {listing(each.files)}" for each in result.landed_since],
        head=result.head,
        receipt=result.receipt,
        noted_on=result.commit if result.outcome == "landed" else result.head,
    )


def out_of(key: str, plan: Plan) -> Halted:
    reason = f"the run used up its budget of {amount(key, plan.budget.amounts()[key])}; replan to give it more"
    return Halted(code="budget", reason=reason)
