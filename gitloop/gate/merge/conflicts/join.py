"""Join the units that two sides have added to one unit."""

import heapq
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from gitloop.source.units.span import Kind
from gitloop.source.units.unit import Unit

Units = Sequence[Unit]
T = TypeVar("T")


class Unjoinable(Exception):
    """It stays a conflict."""


def changed(base: T, ours: T, theirs: T) -> T:
    return theirs if ours == base else ours


def join(base: Unit, ours: Unit, theirs: Unit) -> Unit:
    """Raises `Unjoinable`, unless each side has only added whole units whose order carries no meaning."""
    if base.content == ours.content == theirs.content and base.layout == ours.layout == theirs.layout:
        return ours
    if base.parts is None or ours.parts is None or theirs.parts is None:
        if not base.content == ours.content == theirs.content:
            raise Unjoinable
        return ours
    if not base.tail.strip() == ours.tail.strip() == theirs.tail.strip():
        raise Unjoinable
    parts = _parts(base.parts, ours.parts, theirs.parts)
    versions = (base.parts, ours.parts, theirs.parts)
    parts = _with_commas(_with_gaps(parts, versions), versions)
    return replace(ours, parts=tuple(parts), tail=changed(base.tail, ours.tail, theirs.tail))


def _parts(base: Units, ours: Units, theirs: Units) -> list[Unit]:
    joined: list[Unit] = []
    our_start = their_start = 0
    for unit, our_place, their_place in zip(base, _places(base, ours), _places(base, theirs), strict=True):
        joined += _added(joined[-1:], ours[our_start:our_place], theirs[their_start:their_place], [unit])
        joined.append(join(unit, ours[our_place], theirs[their_place]))
        our_start, their_start = our_place + 1, their_place + 1
    return [*joined, *_added(joined[-1:], ours[our_start:], theirs[their_start:], [])]


def _places(base: Units, side: Units) -> list[int]:
    """Where the side has each of the base's units."""
    remaining = iter(enumerate(side))
    places = [next((place for place, each in remaining if each.head == unit.head), -1) for unit in base]
    if -1 in places:  # it was edited, moved or removed
        raise Unjoinable
    taken = {name for unit in base for name in unit.span.names}
    added = (side[place] for place in set(range(len(side))).difference(places))
    if any(taken.intersection(unit.span.names) for unit in added if not unit.span.heading):
        raise Unjoinable  # a name gets a second meaning, so it matters what stands above and below that
    return places


def _added(above: Units, ours: Units, theirs: Units, below: Units) -> list[Unit]:
    """What both sides added at one place. A unit that both have is there once."""
    if not ours and not theirs:
        return []
    their_places: defaultdict[object, deque[int]] = defaultdict(deque)
    for place, unit in enumerate(theirs):
        their_places[_identity(unit)].append(place)
    joined: list[Unit] = []
    our_start = their_start = 0
    for place, unit in enumerate(ours):
        same = their_places[_identity(unit)]
        while same and same[0] < their_start:
            same.popleft()
        if same and unit.kind:
            both = _shared(unit, theirs[same[0]])
            joined += [*_interleaved(above, ours[our_start:place], theirs[their_start : same[0]], [both]), both]
            above, our_start, their_start = [both], place + 1, same[0] + 1
    return [*joined, *_interleaved(above, ours[our_start:], theirs[their_start:], below)]


def _identity(unit: Unit) -> object:
    return unit.span.heading if unit.kind is Kind.SECTION else unit.content


def _shared(ours: Unit, theirs: Unit) -> Unit:
    """Under a heading that both sides added, the entries of both."""
    return join(replace(ours, parts=()), ours, theirs) if ours.kind is Kind.SECTION else ours


def _interleaved(above: Units, ours: Units, theirs: Units, below: Units) -> list[Unit]:
    """Each side keeps its own order. The target's units come first, unless that would unsort a sorted list."""
    added = [*ours, *theirs]
    if not ours or not theirs:
        if not all(unit.kind or unit.span.heading for unit in added):
            raise Unjoinable
        return added
    if not all(unit.kind for unit in added) or len({_indentation(unit) for unit in added}) > 1:
        raise Unjoinable
    is_sorted = _is_sorted(above, ours, below) and _is_sorted(above, theirs, below)
    return list(heapq.merge(ours, theirs, key=_sort_key if is_sorted else _rank))


def _indentation(unit: Unit) -> str:
    return unit.head.removesuffix(unit.head.lstrip())


def _rank(unit: Unit) -> tuple[int, str]:
    return (unit.kind.value if unit.kind else 0, "")


def _sort_key(unit: Unit) -> tuple[int, str]:
    return (_rank(unit)[0], (unit.span.sort_key or "").casefold())


def _is_sorted(above: Units, added: Units, below: Units) -> bool:
    """With the units next to them. A blank line begins another list."""
    before = [unit for unit in above if unit.kind is added[0].kind and not added[0].gap]
    after = [unit for unit in below if unit.kind is added[-1].kind and not unit.gap]
    keys = [_sort_key(unit) for unit in (*before, *added, *after)]
    return keys == sorted(keys) and (bool(before or after) or added[0].kind is not Kind.ENTRY)


def _with_gaps(parts: Units, versions: tuple[Units, Units, Units]) -> list[Unit]:
    base, ours, theirs = (list(_neighbours(version)) for version in versions)
    was, in_ours, in_theirs = (
        {(one and one.head, other.head): other.gap for one, other in v} for v in (base, ours, theirs)
    )
    usual = _UsualGaps([*theirs, *ours])
    spaced = []
    for above, unit in _neighbours(parts):
        pair = (above and above.head, unit.head)
        known = [gaps[pair] for gaps in (in_ours, in_theirs) if pair in gaps]
        gap = changed(was.get(pair), known[0], known[-1]) if known else usual.between(above, unit)
        spaced.append(unit if unit.gap == gap else replace(unit, gap=gap or ""))
    return spaced


def _neighbours(parts: Units) -> Iterator[tuple[Unit | None, Unit]]:
    return zip((None, *parts), parts, strict=False)


class _UsualGaps:
    """Between two units that no side has next to each other: as between others of their kinds, best one of them."""

    def __init__(self, neighbours: list[tuple[Unit | None, Unit]]) -> None:
        self._above_unit: dict[object, str] = {}
        self._below_unit: dict[object, str] = {}
        self._between_kinds: dict[object, str] = {}
        for above, unit in reversed(neighbours):  # the first counts
            kinds = above and _rank(above), unit.kind
            self._above_unit[kinds, unit.head] = self._between_kinds[kinds] = unit.gap
            if above:
                self._below_unit[kinds, above.head] = unit.gap

    def between(self, above: Unit | None, unit: Unit) -> str:
        kinds = above and _rank(above), unit.kind
        is_one_list = above and above.kind is unit.kind and unit.span.sort_key
        gap = "" if is_one_list else self._between_kinds.get(kinds, unit.gap)
        gap = self._below_unit.get((kinds, above and above.head), gap)
        return self._above_unit.get((kinds, unit.head), gap)


def _with_commas(parts: list[Unit], versions: tuple[Units, Units, Units]) -> list[Unit]:
    """The last has one if the sides' last has."""
    listed = [unit for unit in parts if unit.span.end_column is not None]
    if not listed:
        return parts
    has_last_comma = changed(*(_has_last_comma(version) for version in versions))
    return [replace(unit, has_comma=unit is not listed[-1] or bool(has_last_comma)) for unit in parts]


def _has_last_comma(parts: Units) -> bool | None:
    return next((unit.has_comma for unit in reversed(parts) if unit.span.end_column is not None), None)
