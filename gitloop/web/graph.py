"""Where to draw a plan's tasks: in columns, each to the right of what it needs. Pure."""

from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

from gitloop.runs.graph import Graph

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
    levels = defaultdict(list)
    for name in graph.tasks:
        levels[depths[name]].append(name)
    places: dict[str, tuple[int, int]] = {}
    column = 0
    for _, names in sorted(levels.items()):
        names.sort(key=lambda name: fmean([places[need][1] for need in graph.tasks[name].needs] or [0]))
        for index, name in enumerate(names):
            places[name] = (column + index // _TALLEST) * _ACROSS + 3, index % _TALLEST * _DOWN + 3
        column += -(-len(names) // _TALLEST)
    edges = [(need, _curve(places[need], places[name])) for name in graph.tasks for need in graph.tasks[name].needs]
    width, height = (max(place[axis] for place in places.values()) + 3 for axis in (0, 1))
    return Drawing(places, edges, width + WIDTH, height + HEIGHT)


def _curve(start: tuple[int, int], end: tuple[int, int]) -> str:
    (x, y), (to_x, to_y) = (start[0] + WIDTH, start[1] + HEIGHT // 2), (end[0], end[1] + HEIGHT // 2)
    return f"M{x} {y}C{x + 24} {y} {to_x - 24} {to_y} {to_x} {to_y}"
