"""Watch a worker's processes: what they use, and whether they must be stopped."""

import math
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil
from msgspec import Struct

from gitloop.git.worktrees import Worktree
from gitloop.process.identity import Identity
from gitloop.receipts.record import Usage
from gitloop.workers.tally import Conversation

DEFAULT_TIMEOUT = "2h"
METERED = ("tool_calls", "tokens", "cost")
_SAMPLE_EVERY = 1.0


class Limits(NamedTuple):
    timeout: float  # for one attempt
    stall: float | None
    memory: int | None
    time: float | None  # what is left of the budget for all attempts
    left: dict[str, float]  # the same, of what is metered
    shared: tuple[str, ...] = ()  # keys for which the run has less left than the task

    @property
    def seconds(self) -> float:
        return min(self.timeout, self.time or self.timeout)

    def within(self, outer: dict[str, float]) -> "Limits":
        tighter = {key: left for key, left in outer.items() if left < self.left.get(key, math.inf)}
        return self._replace(left=self.left | tighter, shared=tuple(tighter))

    def after(self, spent: Usage | None) -> "Limits":
        return self._replace(left=left_of(self.left, spent))

    def budget_behind(self, code: str) -> str | None:
        """The key of the budget for which a `Watcher` or the clock has stopped a worker, if it was one."""
        return "time" if code == "timeout" and self.seconds < self.timeout else None

    def why_stopped(self, code: str) -> str:
        key = "budget.time" if self.budget_behind(code) else "timeout"
        return {
            "timeout": f"the worker reached its {key} after {self.seconds:.4g} s",
            "stalled": f"the worker printed and changed nothing for {self.stall or 0:.3g} s",
            "memory": f"the worker used more than {(self.memory or 0) / 1e6:.0f} MB of memory",
        }[code]

    def used_up(self) -> str | None:
        """The key of a budget that has nothing left."""
        if self.time is not None and self.time <= 0:
            return "time"
        return next((key for key, left in self.left.items() if left <= 0), None)


class Sample(Struct):
    cpu: float | None = None  # percent of one core
    memory: int | None = None
    processes: list[Identity] = []
    usage: Usage | None = None
    model: str | None = None
    conversation: Conversation | None = None


def left_of(amounts: dict[str, float], spent: Usage | None) -> dict[str, float]:
    return {key: amounts[key] - (getattr(spent, key, None) or 0) for key in METERED if key in amounts}


def amount(key: str, value: float) -> str:
    if key == "cost":
        return f"${value:,.2f}" if value >= 0.1 else f"${value:.4f}"
    if key == "time":
        return f"{value:.4g} s"
    if key == "memory":
        return f"{value / 1e6:,.0f} MB"
    unit = key.replace("_", " ")
    if value == 1:
        unit = unit.removesuffix("s")
    return f"{value:,.0f} {unit}"


class Watcher:
    """A monitor for a worker's job."""

    def __init__(self, limits: Limits, worktree: Worktree, report: Callable[[Sample], None]) -> None:
        self.limits = limits
        self.worktree = worktree
        self.report = report
        self.sampled = self.began = self.wrote = time.monotonic()
        self.cpu_seconds = 0.0

    def __call__(self, pid: int, silent: float) -> str:
        now = time.monotonic()
        # Often at first, so that the worker's pid is on record before anything can go wrong.
        if self.limits.memory or now - self.began < _SAMPLE_EVERY or now - self.sampled >= _SAMPLE_EVERY:
            sample = self._sample(pid, now)
            self.report(sample)
            if self.limits.memory and (sample.memory or 0) > self.limits.memory:
                return "memory"
        if self.limits.stall and min(silent, now - self.wrote) > self.limits.stall:
            self.wrote = now - self._since_last_edit()
            if now - self.wrote > self.limits.stall:
                return "stalled"
        return ""

    def _sample(self, pid: int, now: float) -> Sample:
        cpu_seconds = 0.0
        memory = 0
        processes = []
        with suppress(psutil.Error):
            for process in psutil.Process(pid).children(recursive=True):
                with suppress(psutil.Error), process.oneshot():
                    cpu_seconds += sum(process.cpu_times()[:4])  # with its children that have ended
                    memory += process.memory_info().rss
                    processes.append(Identity.of(process))
        cpu = 100 * max(cpu_seconds - self.cpu_seconds, 0) / max(now - self.sampled, 0.1)
        self.sampled = now
        self.cpu_seconds = cpu_seconds
        return Sample(round(cpu, 1), memory, processes)

    def _since_last_edit(self) -> float:
        """A silent worker that is changing files has not stalled."""
        newest = 0.0
        for name in self.worktree.git.fields("ls-files", "-z", "-c", "-o", "--exclude-standard", check=False):
            with suppress(OSError):
                newest = max(newest, os.lstat(self.worktree.path / name).st_ctime)
        return max(time.time() - newest, 0)
