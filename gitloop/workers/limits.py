"""Watch a worker's processes: what they use, and whether they must be stopped."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil

from gitloop.errors import UsageError
from gitloop.git.worktrees import Worktree
from gitloop.policy.config import Limited
from gitloop.policy.values import seconds, size_in_bytes
from gitloop.process.identity import Identity

DEFAULT_TIMEOUT = "2h"
_SAMPLE_EVERY = 1.0


class Limits(NamedTuple):
    timeout: float  # for one attempt
    stall: float | None
    memory: int | None
    time: float | None  # for all attempts together


class Sample(NamedTuple):
    cpu: float  # percent of one core
    memory: int
    processes: list[Identity]


def resolve(task: Limited, worker: Limited) -> Limits:
    """The task's own, or else its worker's."""
    for key in ("tool_calls", "tokens", "cost"):
        if getattr(task.budget, key) or getattr(worker.budget, key):
            raise UsageError("bad-plan", f"budget.{key} can't be enforced on a command; only time and memory can")
    stall = task.stall or worker.stall
    memory, total = task.budget.memory or worker.budget.memory, task.budget.time or worker.budget.time
    return Limits(
        seconds(task.timeout or worker.timeout or DEFAULT_TIMEOUT),
        seconds(stall) if stall else None,
        size_in_bytes(memory) if memory else None,
        seconds(total) if total else None,
    )


class Watcher:
    """A monitor for `execution.local.run`."""

    def __init__(self, limits: Limits, worktree: Worktree, report: Callable[[Sample], None]) -> None:
        self.limits, self.worktree, self.report = limits, worktree, report
        self.sampled = self.began = self.wrote = time.monotonic()
        self.cpu_seconds = 0.0

    def __call__(self, pid: int, silent: float) -> str:
        now = time.monotonic()
        # Often at first, so that the worker's pid is on record before anything can go wrong.
        if self.limits.memory or now - self.began < _SAMPLE_EVERY or now - self.sampled >= _SAMPLE_EVERY:
            sample = self._sample(pid, now)
            self.report(sample)
            if self.limits.memory and sample.memory > self.limits.memory:
                return "memory"
        if self.limits.stall and min(silent, now - self.wrote) > self.limits.stall:
            self.wrote = now - self._since_last_edit()
            if now - self.wrote > self.limits.stall:
                return "stalled"
        return ""

    def _sample(self, pid: int, now: float) -> Sample:
        cpu_seconds, memory, processes = 0.0, 0, []
        with suppress(psutil.Error):
            for process in psutil.Process(pid).children(recursive=True):
                with suppress(psutil.Error), process.oneshot():
                    cpu_seconds += sum(process.cpu_times()[:4])  # with its children that have ended
                    memory += process.memory_info().rss
                    processes.append(Identity.of(process))
        cpu = 100 * max(cpu_seconds - self.cpu_seconds, 0) / max(now - self.sampled, 0.1)
        self.sampled, self.cpu_seconds = now, cpu_seconds
        return Sample(round(cpu, 1), memory, processes)

    def _since_last_edit(self) -> float:
        """A silent worker that is changing files has not stalled."""
        newest = 0.0
        for name in self.worktree.git.fields("ls-files", "-z", "-c", "-o", "--exclude-standard", check=False):
            with suppress(OSError):
                newest = max(newest, os.lstat(self.worktree.path / name).st_ctime)
        return max(time.time() - newest, 0)
