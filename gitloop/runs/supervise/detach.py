"""Keep a run going in the background, through crashes of its supervisor."""

import time
from collections.abc import Callable
from functools import partial

from gitloop.checks.run import log as logs
from gitloop.errors import Blocked, LoopError, command
from gitloop.process import forks
from gitloop.runs.state.eventlog import EventLog
from gitloop.runs.state.events import Halted
from gitloop.runs.supervise import supervisor

_MOST_CRASHES = 3
_WITHIN = 300.0  # seconds


def detach(log: EventLog, *, jobs: int | None, resume: bool, afterwards: Callable[[EventLog], object]) -> None:
    """Returns once a supervisor holds the lease. `afterwards` is called in the background, when that has ended."""
    generation = log.state.generation
    output = logs.new_path(log.repo, f"run-{log.id}")

    def keep_going() -> int:
        forks.redirect_output(output)
        status = _watch(log, jobs, resume)
        afterwards(_reopened(log))
        return status

    watchdog = forks.fork(keep_going)
    while log.refresh().generation == generation or (resume and log.state.stopped and log.supervisor):
        if watchdog.ends_within(0.02):
            if log.refresh().generation == generation:
                raise Blocked("detach-failed", f"The supervisor of {log.id} did not start.", command("cat", output))
            return


def _watch(log: EventLog, jobs: int | None, resume: bool) -> int:
    crashes: list[float] = []
    while True:
        # Only a person's resume gives failed tasks another go; a restart carries on where the run was.
        child = forks.fork(partial(_supervise, log, jobs, resume and not crashes))
        try:
            status = child.wait()
        except KeyboardInterrupt:
            child.cancel()
            raise
        if status in (0, 3, 130):
            return status
        crashes = [moment for moment in (*crashes, time.monotonic()) if time.monotonic() - moment < _WITHIN]
        if len(crashes) >= _MOST_CRASHES:
            _reopened(log).offer(Halted(code="crash-loop", reason="its supervisor crashed three times in five minutes"))
            return 1


def _reopened(log: EventLog) -> EventLog:
    log.repo.forget_handles()
    return EventLog(log.repo, log.id)


def _supervise(log: EventLog, jobs: int | None, resume: bool) -> int:
    try:
        supervisor.supervise(_reopened(log), lambda: None, jobs=jobs, resume=resume)
    except LoopError as error:
        if error.code == "run-owned":
            return 3
        raise
    return 0
