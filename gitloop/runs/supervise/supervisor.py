"""The one process that owns a run: it starts turns, stops those that are no longer wanted, and keeps the clock."""

import math
import os
import select
import signal
import time
from collections.abc import Callable

from msgspec import Struct

from gitloop import files
from gitloop.errors import Blocked
from gitloop.landing import recovery
from gitloop.policy import load
from gitloop.policy.values import matcher
from gitloop.process import forks, locks, signals
from gitloop.process.identity import Identity
from gitloop.publish.journal import MOVED_BATCH
from gitloop.runs.plan.schema import PlanTask
from gitloop.runs.state import events as e
from gitloop.runs.state import landed, live, schedule
from gitloop.runs.state.eventlog import EventLog
from gitloop.runs.state.run_task import budget_halt
from gitloop.runs.supervise import users_hooks
from gitloop.runs.supervise.turn import Turn

_POLL = 0.2
_CLOCK_EVERY = 10.0
_STOP_TIMEOUT = 20.0


class _Running(Struct):
    child: forks.Child
    task: PlanTask
    turn: str
    cancelled_at: float | None = None


def owned(log: EventLog) -> Blocked:
    return Blocked("run-owned", f"Run {log.id} already has a supervisor.", log.command("tail", "-f"))


def supervise(log: EventLog, observe: Callable[[], None], *, jobs: int | None, resume: bool) -> None:
    """Take the run as far as it goes. `observe` is called on every round."""
    with locks.reclaim(log.lease_lock) as free:
        run = log.refresh()
        if not free or log.supervisor:
            raise owned(log)
        log.append(e.Supervised(generation=run.generation + 1, process=Identity.own(), jobs=jobs or run.jobs))
        if resume:
            log.append(e.Resumed())
        _Supervisor(log, observe).run()


class _Supervisor:
    def __init__(self, log: EventLog, observe: Callable[[], None]) -> None:
        self.log = log
        self.repo = log.repo
        self.state = log.state
        self.observe = observe
        self.generation = log.state.generation
        self.running: dict[int, _Running] = {}  # by the pipe that shows its end
        self.recoveries: dict[int, forks.Child] = {}
        self.wake_at: dict[tuple[str, int], float] = {}
        self.active = log.state.active_ms / 1000
        self.closing = False
        self.seen: object = None
        self.decided: object = None

    def run(self) -> None:
        try:
            for name, task in self.state.tasks.items():
                if task.attempts and task.state != "done":
                    live.end_worker(self.repo, self.log.id, name)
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

    def _loop(self) -> None:
        while True:
            self.log.refresh()
            if self.state.generation != self.generation:
                raise Blocked("run-owned", f"Another supervisor has taken run {self.log.id}.", "git loop status")
            self._watch_target()
            self._stop_unwanted()
            backing_off = self._backing_off()
            situation = (self.log.tip, len(self.running), len(self.recoveries), backing_off)
            if situation != self.decided:  # or a large plan would be scheduled anew at every poll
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
        now = (tip, repo.ref(MOVED_BATCH.prefix + "watch"), self.state.revision)
        if tip and now != self.seen:
            self.seen = now
            current = load.current_hash(repo, self.state.target)
            if current != self.state.policy:
                self.log.append(e.PolicyChanged(policy=current))
            landed.reconcile(self.log)

    def _backing_off(self) -> list[str]:
        now = time.monotonic()
        earlier, self.wake_at = self.wake_at, {}
        for name, task in self.state.tasks.items():
            if task.state == "pending" and task.retries:
                delay = max(2 ** (task.retries - 1), (task.retry_at or 0) - time.time())
                self.wake_at[name, task.retries] = earlier.get((name, task.retries), now + delay)
        return [name for (name, _), moment in self.wake_at.items() if moment > now]

    def _spend(self, elapsed: float) -> None:
        self.active += elapsed
        allowed = self.state.plan.budget.amounts().get("time", math.inf)
        if self.active >= allowed:
            self.log.offer(budget_halt("time", self.state.plan))
        elif self.active - self.state.active_ms / 1000 >= min(_CLOCK_EVERY, allowed / 10):
            self.log.offer(e.Clocked(generation=self.generation, active_ms=round(self.active * 1000)))

    def _watch_spending(self) -> None:
        """Each worker may use all that was left when it began, so together they must be watched."""
        if not self.state.budget_left():
            return
        self.log.refresh()  # first, or what has just moved from a snapshot to the log could count twice
        turns = (live.of_turn(self.repo, self.log.id, each.task, each.turn) for each in self.running.values())
        under_way = [snapshot.usage for snapshots in turns for snapshot in snapshots if snapshot.usage]
        if not under_way:
            return
        for key, left in self.state.budget_left(*under_way).items():
            if left < 0:
                self.log.offer(budget_halt(key, self.state.plan))

    def _dispatch(self, name: str) -> None:
        self._spend(0)  # it may have been resumed with no time left
        event = e.Dispatched(task=name, generation=self.generation)
        with signals.uninterrupted():
            if self.log.offer(event) and name in self.state.tasks:
                child = self._fork(name, lambda: Turn(self.log, name, event.id).take())
                self.running[child.ended] = _Running(child, self.state.graph.tasks[name], event.id)

    def _fork(self, name: str, body: Callable[[], object]) -> forks.Child:
        def in_child() -> None:
            # Whoever reads the run's output must see its end when the supervisor dies.
            forks.redirect_output(live.make_folder(self.repo, self.log.id) / f"{name}.crash.log")
            self.repo.forget_handles()
            body()

        return forks.fork_dependent(in_child)

    def _stop_unwanted(self) -> None:
        for each in self.running.values():
            if each.cancelled_at:
                if time.monotonic() - each.cancelled_at > _STOP_TIMEOUT:
                    os.kill(each.child.pid, signal.SIGKILL)
            elif self.closing or not self.state.is_current(each.task.id, each.turn):
                each.child.cancel()
                each.cancelled_at = time.monotonic()

    def _wait(self) -> None:
        for pipe in select.select([*self.running, *self.recoveries], [], [], _POLL)[0]:
            if pipe in self.recoveries:
                self.recoveries.pop(pipe).wait()
                continue
            with signals.uninterrupted():
                each = self.running.pop(pipe)
                status = each.child.wait()
            if status:
                live.end_worker(self.repo, self.log.id, each.task.id)
            if status and not self.closing and MOVED_BATCH.get(self.repo, "watch"):
                # The turn may have left post-merge checks to run.
                child = self._fork("_recovery", lambda: recovery.recover(self.repo))
                self.recoveries[child.ended] = child
            if not each.cancelled_at:  # refused if the turn has reported for itself
                log = f"gitloop/runs/{self.log.id}/{each.task.id}.crash.log in the git folder"
                outcome = e.TurnEnd(
                    kind="deferred", code="crashed", reason=f"its turn ended with status {status}; see {log}"
                )
                self.log.offer(e.Finished(task=each.task.id, turn=each.turn, outcome=outcome))

    def _stop_all(self) -> None:
        self.closing = True
        for child in self.recoveries.values():
            child.cancel()
        while self.running or self.recoveries:
            self._stop_unwanted()
            self._wait()
