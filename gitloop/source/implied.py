"""Whether an assertion follows from stronger ones. That it holds for the new code is shown by running its old copy."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from gitloop.source.assertions import AT_MOST, EQUAL, LESS, NULL, RAISES, SAME, TRUE, is_loose, raising
from gitloop.source.shape import Kind, Search, Shape

# What these give depends on nothing but their arguments.
PURE = {"len", "isinstance", "type", "str", "repr", "int", "float", "bool", "abs", "any", "all", "sorted", "pytest"}
PURE |= {"list", "tuple", "set", "dict", "bytes", "Array", "Object", "Math"}


class Stronger:
    def __init__(self, said: Iterable[Shape]) -> None:
        self._exact: set[Shape] = set()  # values that are equal to a constant
        self._present: set[Shape] = set()  # values that are equal to another, or true
        self._instances: set[tuple[Shape, ...]] = set()  # values that are equal to a new one of that class
        self._messages: dict[Shape, str] = {}  # of errors, by what raises them
        self._typed: set[Shape] = set()
        self._limits: dict[tuple[Shape, int], list[tuple[float, bool]]] = defaultdict(list)
        for each in said:
            if each.kind == EQUAL:
                for value, expected in (each.parts, each.parts[::-1]):
                    self._exact |= {value} if expected.is_constant and not value.is_constant else set()
                    self._present |= set() if is_loose(expected) or expected in (NULL, value) else {value}
                    self._instances |= (
                        {(value, expected.parts[0])} if expected.kind is Kind.CALL and expected.parts else set()
                    )
                    if expected.kind is Kind.STRING and (body := raising(value)):
                        self._messages[body] = expected.text
            elif each.kind == TRUE and len(each.parts) == 1:
                (value,) = each.parts
                self._present.add(value)
                self._typed |= set(value.parts[1:2]) if value.last_word == "isinstance" else set()
            for subject, limit in _limit_in(each):
                self._limits[subject].append(limit)
        self._unknown = Search(self._is_unknown, is_closed=self._exact.__contains__)
        self._pinned = Search(self._exact.__contains__)

    def imply(self, said: Shape) -> bool:
        subjects = [each for each in said.parts if each != NULL]
        if said.kind == TRUE and len(said.parts) == 1 and said.parts[0] in self._present:
            return True
        if said.kind == TRUE and said.parts[0].last_word == "isinstance" and said.parts[0].parts[1:] in self._instances:
            return True
        if said.kind == RAISES and said.parts[-1].kind is Kind.STRING and said.parts[0] in self._messages:
            return True
        if said.kind == "!=" and NULL in said.parts and any(x in self._present or x in self._typed for x in subjects):
            return True
        if any(max(self._limits[subject], default=(-math.inf,)) >= limit for subject, limit in _limit_in(said)):
            return True
        if said.kind in (EQUAL, SAME) and not self._exact.isdisjoint(subjects) and not any(map(is_loose, subjects)):
            return False  # it is now equal to something else, or less strictly
        return self._pinned.finds_in(said) and not self._unknown.finds_in(said)

    def _is_unknown(self, shape: Shape) -> bool:
        """All else follows from values that are known exactly."""
        return shape not in self._exact and shape.kind in (Kind.NAME, Kind.MODULE) and shape.text not in PURE


def _limit_in(said: Shape) -> Iterator[tuple[tuple[Shape, int], tuple[float, bool]]]:
    """A value with the side on which it is limited, and a limit that is greater the stricter it is."""
    if said.kind in (LESS, AT_MOST):
        for sign, (number, value) in ((1, said.parts), (-1, said.parts[::-1])):
            try:
                if number.kind is Kind.CONSTANT:
                    yield (value, sign), (sign * float(number.text), said.kind == LESS)
            except ValueError:
                continue
