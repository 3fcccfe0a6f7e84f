"""The one process that owns a run: it starts turns, stops those that are no longer wanted, and keeps the clock."""

import os
import select
import signal
import time
from collections.abc import Callable
from typing import NamedTuple

from gitloop import files, progress
from gitloop.errors import Blocked
from gitloop.landing import recovery
from gitloop.policy import load
from gitloop.policy.values import matcher, seconds
from gitloop.process import forks, identity, locks, signals
from gitloop.process.identity import Identity
from gitloop.publish.journal import WATCH
from gitloop.runs.plan.schema import PlanTask
from gitloop.runs.state import events as e
from gitloop.runs.state import landed, live, schedule
from gitloop.runs.state.eventlog import EventLog
from gitloop.runs.state.meter import budget_halt
from gitloop.runs.supervise import users_hooks
from gitloop.runs.supervise.turn import Turn
from gitloop.workers import budget

_POLL = 0.2
_CLOCK_EVERY = 10.0
_STOP_TIMEOUT = 20.0


class _Running(NamedTuple):
    child: forks.Child
    task: PlanTask
    turn: str


def refuse_if_owned(log: EventLog, *, locked: bool = False) -> None:
    if locked or log.supervisor:
        raise Blocked("run-owned", f"Run {log.id} already has a supervisor.", log.command("tail", "-f"))


def supervise(log: EventLog, observe: Callable[[], None], *, jobs: int | None = None, resume: bool = False) -> None:
    """Take the run as far as it goes. `observe` is called on every round."""
    with locks.reclaim(log.lease_lock) as free:
        run = log.refresh()
        refuse_if_owned(log, locked=not free)
        log.append(e.Supervised(generation=run.generation + 1, process=Identity.own(), jobs=jobs or run.jobs))
        _Supervisor(log, observe).run(resume)


class _Supervisor:
    def __init__(self, log: EventLog, observe: Callable[[], None]) -> None:
        self.log = log
        self.repo = log.repo
        self.state = log.state
        self.observe = observe
        self.generation = log.state.generation
        self.running: dict[int, _Running] = {}  # by the pipe that shows its end
        self.stopping: dict[int, float] = {}
        self.recoveries: dict[int, forks.Child] = {}
        self.wake_at: dict[tuple[str, int], float] = {}
        self.lifeline = os.pipe()
        self.active = log.state.active_ms / 1000
        self.closing = False
        self.seen: object = None
        self.decided: object = None

    def run(self, resume: bool) -> None:
        try:
            if resume:
                self.log.append(e.Resumed())
            self._end_old_workers()
            live.make_folder(self.repo, self.log.id)
            users_hooks.note(self.repo, self.log.id)
            matcher(["*"])  # imports pathspec here, once, and not in every turn
            self._loop()
            recovery.recover(self.repo)  # a cancelled turn may have left a task half made
            landed.reconcile(self.log)
        except KeyboardInterrupt:
            self.log.offer(e.Halted(code="interrupted", reason="the run was interrupted"))
            raise
        finally:
            with signals.uninterrupted():
                self._stop_all()
                active_ms = round(self.active * 1000)
                complete = self.log.refresh().complete
                self.log.offer(e.Released(generation=self.generation, active_ms=active_ms, complete=complete))
                if complete:
                    files.remove(live.folder(self.repo, self.log.id), within=self.repo.live)
            self.observe()

    def _end_old_workers(self) -> None:
        """They stop by themselves when their supervisor dies, unless their reaper was killed too."""
        for name, task in self.state.tasks.items():
            if task.attempts and task.state != "done":
                self._end_processes_of(name)

    def _end_processes_of(self, name: str) -> None:
        snapshot = live.read(self.repo, self.log.id, name)
        if snapshot:
            identity.end(snapshot.processes)

    def _loop(self) -> None:
        while True:
            self.log.refresh()
            if self.state.generation != self.generation:
                raise Blocked("run-owned", f"Another supervisor has taken run {self.log.id}.", "git loop status")
            self._watch_target()
            self._stop_unwanted()
            backing_off = self._backing_off()
            situation = (self.log.tip, len(self.running), len(self.recoveries), backing_off)
            if situation != self.decided:
                self.decided = situation
                for name in schedule.next_tasks(self.state, [each.task for each in self.running.values()], backing_off):
                    self._dispatch(name)
                if not self.running and not self.recoveries and schedule.is_over(self.state):
                    return
            self.observe()
            counts = bool(self.running or backing_off) and not self.state.paused
            began = time.monotonic()
            self._wait()
            if counts:
                self._spend(time.monotonic() - began)
                self._watch_spending()

    def _watch_target(self) -> None:
        repo = self.repo
        tip = repo.branch(self.state.target)
        now = (tip, repo.ref(WATCH.prefix + "watch"), self.state.revision)
        if tip and now != self.seen:
            self.seen = now
            current = load.current_hash(repo, self.state.target)
            if current != self.state.policy:
                self.log.append(e.PolicyChanged(policy=current))
            landed.reconcile(self.log)

    def _backing_off(self) -> list[str]:
        now = time.monotonic()
        waits = [
            (name, task.retries) for name, task in self.state.tasks.items() if task.state == "pending" and task.retries
        ]
        self.wake_at = {
            (name, retries): self.wake_at.get((name, retries)) or now + self._delay(name, retries)
            for name, retries in waits
        }
        return [name for (name, _), moment in self.wake_at.items() if moment > now]

    def _delay(self, name: str, retries: int) -> float:
        return max(schedule.back_off(retries), (self.state.tasks[name].retry_at or 0) - time.time())

    def _spend(self, elapsed: float) -> None:
        self.active += elapsed
        allowed = self.state.plan.budget.time
        if allowed and self.active >= seconds(allowed):
            self.log.offer(budget_halt("time", self.state.plan))
        elif self.active - self.state.active_ms / 1000 >= min(_CLOCK_EVERY, seconds(allowed or "1d") / 10):
            self.log.offer(e.Clocked(generation=self.generation, active_ms=round(self.active * 1000)))

    def _watch_spending(self) -> None:
        """Each worker may use all that was left when it began, so together they must be watched."""
        amounts = self.state.plan.budget.amounts()
        if amounts.keys() <= {"time"}:
            return
        under_way = [snapshot.usage for snapshot in self._snapshots() if snapshot.usage]
        if not under_way:
            return
        spent = self.state.spent
        for usage in under_way:
            spent = usage.after(spent)
        for key, left in budget.left(amounts, spent).items():
            if left < 0:
                self.log.offer(budget_halt(key, self.state.plan))

    def _snapshots(self) -> list[live.Snapshot]:
        self.log.refresh()  # first, or what has just moved from a snapshot to the log could count twice
        turns = ((each.task, each.turn) for each in self.running.values())
        return [snapshot for task, turn in turns for snapshot in live.of_turn(self.repo, self.log.id, task, turn)]

    def _dispatch(self, name: str) -> None:
        allowed = self.state.plan.budget.time
        if allowed and self.active >= seconds(allowed):
            self._spend(0)
        event = e.Dispatched(task=name, generation=self.generation)
        with signals.uninterrupted():
            if self.log.offer(event) and name in self.state.tasks:
                child = forks.fork(lambda: self._take_turn(name, event.id))
                self.running[child.ended] = _Running(child, self.state.graph.tasks[name], event.id)

    def _take_turn(self, name: str, turn: str) -> int:
        self._become_child(name)
        return Turn(self.log, name, turn).take()

    def _recover(self) -> int:
        self._become_child("_recovery")
        recovery.recover(self.log.repo)
        return 0

    def _become_child(self, name: str) -> None:
        forks.die_with_parent(self.lifeline)
        progress.listen(progress.Listener())
        # Whoever reads the run's output must see its end when the supervisor dies.
        crashes = live.make_folder(self.repo, self.log.id) / f"{name}.crash.log"
        forks.redirect_output(crashes)
        self.repo.forget_handles()

    def _is_current(self, each: _Running) -> bool:
        task = self.state.tasks.get(each.task.id)
        return task is not None and task.turn == each.turn

    def _stop_unwanted(self, *, every: bool = False) -> None:
        for pipe, each in self.running.items():
            if pipe in self.stopping:
                if time.monotonic() - self.stopping[pipe] > _STOP_TIMEOUT:
                    os.kill(each.child.pid, signal.SIGKILL)
            elif every or not self._is_current(each):
                os.kill(each.child.pid, signal.SIGTERM)
                self.stopping[pipe] = time.monotonic()

    def _wait(self) -> None:
        for pipe in select.select([*self.running, *self.recoveries], [], [], _POLL)[0]:
            if pipe in self.recoveries:
                self.recoveries.pop(pipe).reap()
                continue
            with signals.uninterrupted():
                each = self.running.pop(pipe)
                status = each.child.reap()
                asked = self.stopping.pop(pipe, None)
            if status:
                self._end_processes_of(each.task.id)
            if status and not self.closing and WATCH.get(self.repo, "watch"):
                child = forks.fork(self._recover)  # the turn may have left post-merge checks to run
                self.recoveries[child.ended] = child
            if not asked:  # refused if the turn has reported for itself
                log = f"gitloop/runs/{self.log.id}/{each.task.id}.crash.log in the git folder"
                outcome = e.TurnEnd(
                    kind="deferred", code="crashed", reason=f"its turn ended with status {status}; see {log}"
                )
                self.log.offer(e.Finished(task=each.task.id, turn=each.turn, outcome=outcome))

    def _stop_all(self) -> None:
        self.closing = True
        for child in self.recoveries.values():
            os.kill(child.pid, signal.SIGTERM)
        while self.running or self.recoveries:
            self._stop_unwanted(every=True)
            self._wait()
        for end in self.lifeline:
            os.close(end)
