"""The shape of a plan: what goes first, and what can't run side by side. Pure."""

import heapq
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import cache
from graphlib import TopologicalSorter
from itertools import takewhile
from typing import NamedTuple

from gitloop.policy.values import composed, matcher
from gitloop.runs.plan.schema import PlanTask

_MOST_TRIED = 200


@cache
def _prefix(pattern: str) -> str:
    literal, *wild = re.split(r"[*?\[\\]", composed(pattern).removeprefix("./").lstrip("/"), maxsplit=1)
    # Without a wildcard it is a whole name: `src/a` has nothing to do with `src/ab`.
    return literal if wild else literal.rstrip("/") + "/"


def _patterns(task: PlanTask) -> list[str]:
    return [pattern for pattern in task.writes if not pattern.startswith("!")]


def overlap(one: PlanTask, other: PlanTask) -> tuple[str, str] | None:
    """Two of their patterns that may match the same path. A task without `writes` overlaps nothing."""
    for ours in _patterns(one):
        for theirs in _patterns(other):
            if _prefix(ours).startswith(_prefix(theirs)) or _prefix(theirs).startswith(_prefix(ours)):
                return ours, theirs
    return None


class Wait(NamedTuple):
    task: str
    behind: str
    patterns: tuple[str, str]
    file: str | None  # a file that both may write, if the target has one


class Graph:
    def __init__(self, tasks: Iterable[PlanTask]) -> None:
        self.tasks = {task.id: task for task in tasks}
        self.dependents: dict[str, list[str]] = {name: [] for name in self.tasks}
        for task in self.tasks.values():
            for need in dict.fromkeys(task.needs):
                self.dependents[need].append(task.id)
        self.topological = list(
            TopologicalSorter({name: task.needs for name, task in self.tasks.items()}).static_order()
        )
        self.remaining = self.longest_paths(lambda task: task.weight)
        self.by_priority = sorted(self.tasks, key=self._urgency)

    def _urgency(self, name: str) -> tuple[bool, bool, float]:
        return not self.tasks[name].foundation, not self.tasks[name].upstream_sync, -self.remaining[name]

    def longest_paths(self, cost: Callable[[PlanTask], float]) -> dict[str, float]:
        """For each task, the costliest path from its start to the plan's end."""
        longest: dict[str, float] = {}
        for name in reversed(self.topological):
            longest[name] = cost(self.tasks[name]) + max((longest[each] for each in self.dependents[name]), default=0)
        return longest

    def critical_path(self) -> list[str]:
        path = []
        choices = list(self.tasks)
        while choices:
            path.append(max(choices, key=self.remaining.__getitem__))
            choices = self.dependents[path[-1]]
        return path

    def ancestors(self, name: str) -> list[str]:
        """Earliest first."""
        return self._reach(name, lambda each: self.tasks[each].needs)

    def descendants(self, name: str) -> list[str]:
        return self._reach(name, self.dependents.__getitem__)

    def _reach(self, name: str, step: Callable[[str], list[str]]) -> list[str]:
        found: set[str] = set()
        frontier = [name]
        while frontier:
            new = set(step(frontier.pop())) - found
            found |= new
            frontier += new
        return [each for each in self.topological if each in found]

    def waves(self, files: list[str]) -> tuple[list[list[str]], list[Wait]]:
        """A forecast, as if every task took as long and workers were unlimited. `files` are sorted."""
        rank = {name: index for index, name in enumerate(self.by_priority)}
        unmet = {name: len(set(task.needs)) for name, task in self.tasks.items()}
        ready = sorted((0, rank[name], name) for name, count in unmet.items() if not count)
        wave: dict[str, int] = {}
        # The latest task that writes exactly at a prefix, and at or below one: comparing all pairs is too slow.
        at: dict[str, tuple[int, str]] = {}
        below: dict[str, tuple[int, str]] = {}
        waits = []
        while ready:
            earliest, _, name = heapq.heappop(ready)
            prefixes = [_prefix(pattern) for pattern in _patterns(self.tasks[name])]
            shorter = {prefix[:length] for prefix in prefixes for length in range(len(prefix) + 1)}
            rivals = [at[prefix] for prefix in shorter if prefix in at]
            rivals += [below[prefix] for prefix in prefixes if prefix in below]
            latest, rival = max(rivals, default=(-1, ""))
            wave[name] = max(earliest, latest + 1)
            if latest >= earliest:
                waits.append(self._wait(name, rival, files))
            at |= dict.fromkeys(prefixes, (wave[name], name))
            below |= {prefix: max(below.get(prefix, (0, "")), (wave[name], name)) for prefix in shorter}
            for each in self.dependents[name]:
                unmet[each] -= 1
                if not unmet[each]:
                    heapq.heappush(ready, (1 + max(wave[need] for need in self.tasks[each].needs), rank[each], each))
        waves: list[list[str]] = [[] for _ in range(max(wave.values()) + 1)]
        for name in self.by_priority:
            waves[wave[name]].append(name)
        return waves, waits

    def _wait(self, name: str, rival: str, files: list[str]) -> Wait:
        patterns = overlap(self.tasks[name], self.tasks[rival])
        assert patterns
        start = max(map(_prefix, patterns), key=len).rstrip("/")
        first = bisect_left(files, start)
        near = takewhile(lambda path: path.startswith(start), files[first : first + _MOST_TRIED])
        shared = (path for path in near if all(matcher([each])(path) for each in patterns))
        return Wait(name, rival, patterns, next(shared, None))
