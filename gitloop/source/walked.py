"""What a test does, as `walk` finds it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from gitloop.source.shape import Shape

RUNS = Shape("runs")  # all that a test without an assertion says


class Said(NamedTuple):
    """An assertion or a condition."""

    written: Shape
    meant: Shape  # with what its names stand for


class Assertion(NamedTuple):
    written: Shape
    meant: Shape
    repeats: int  # how often the test has asserted the same before, for this row
    conditions: frozenset[Said]  # on which it depends whether it runs, or whether its failure counts
    rows: tuple[Shape, ...]  # one of each table that it runs for
    unused: frozenset[Shape]  # values of those rows that the test doesn't name, as when only a fixture takes them
    earlier_steps: Shape  # those that may have changed something other than a variable of the test


@dataclass
class Walked:
    assertions: list[Assertion] = field(default_factory=list)
    steps: list[Shape] = field(default_factory=list)
    cases: int = 0  # that a runner would report
    unwritten_tables: list[Shape] = field(default_factory=list)  # from which it takes further cases
    replaced: set[str] = field(default_factory=set)  # functions and members that it patches, or has its own version of
    effects: list[Shape] = field(default_factory=list)  # steps whose result other tests may see
