"""Where to draw a plan's tasks: in columns, each to the right of what it needs. Pure."""

import math
from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

from gitloop.runs.plan.graph import Graph

WIDTH, HEIGHT = 150, 42
_ACROSS, _DOWN = 190, 52
_TALLEST = 10


class Drawing(NamedTuple):
    places: dict[str, tuple[int, int]]
    edges: list[tuple[str, str]]  # the task that is needed, and the path from it
    width: int
    height: int


def draw(graph: Graph) -> Drawing:
    depths: dict[str, int] = {}
    for name in graph.topological:
        depths[name] = max((depths[need] + 1 for need in graph.tasks[name].needs), default=0)
    levels: dict[float, list[str]] = defaultdict(list)
    for name in graph.tasks:
        levels[depths[name] if graph.tasks[name].needs or graph.dependents[name] else math.inf].append(name)
    places: dict[str, tuple[int, int]] = {}
    column = 0
    for depth, names in sorted(levels.items()):
        names.sort(key=lambda name: fmean([places[need][1] for need in graph.tasks[name].needs] or [0]))
        # Only tasks without edges may wrap: an edge that passes behind a task seems to end there.
        tall = len(names) if depth < math.inf else min(math.ceil(len(names) / 4), _TALLEST)
        for index, name in enumerate(names):
            places[name] = (column + index // tall) * _ACROSS + 3, index % tall * _DOWN + 3
        column += math.ceil(len(names) / tall)
    edges = [(need, _curve(places[need], places[name])) for name in graph.tasks for need in graph.tasks[name].needs]
    width, height = (max(place[axis] for place in places.values()) + 3 for axis in (0, 1))
    return Drawing(places, edges, width + WIDTH, height + HEIGHT)


def _curve(start: tuple[int, int], end: tuple[int, int]) -> str:
    x, y = start[0] + WIDTH, start[1] + HEIGHT // 2
    to_x, to_y = end[0], end[1] + HEIGHT // 2
    return f"M{x} {y}C{x + 24} {y} {to_x - 24} {to_y} {to_x} {to_y}"
