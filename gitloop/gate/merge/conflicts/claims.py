"""Whether two sides, each right by itself, want one name or number for different things."""

import re
from collections import Counter
from collections.abc import Container, Iterator
from typing import NamedTuple

from gitloop.source import file_kinds
from gitloop.source.units import mentions
from gitloop.source.units.span import Kind
from gitloop.source.units.unit import Place, Unit, walk

_DEPENDENCIES = re.compile(r"(?i)(?:.*\.)?[a-z-]*dependenc(?:ies|y-groups)(?:\..*)?|require(?:-dev)?")
_TEST_NAME = re.compile(r"[Tt]est(?![a-z])|tests$|.*[a-z]Tests?$")
_APART = re.compile(r"(?:^|[-_ ])[vV]?$|[a-z]V$")  # what stands before the number in migrate_7 and upgradeV2


class _Claim(NamedTuple):
    place: Place
    label: str  # the key that has the number, or what stands before it in a name
    number: str
    owner: str


def collide(base: Unit, ours: Unit, theirs: Unit) -> bool:
    return _share_a_number(base, ours, theirs) or _rebinds(base, ours, theirs) or _rebinds(base, theirs, ours)


def _share_a_number(base: Unit, ours: Unit, theirs: Unit) -> bool:
    old = {(place, unit.content) for place, unit in walk(base)}
    series = {name[: found.start()] for _, unit in walk(base) for name, found in _numbered(unit)}
    our, their = (set(_new_claims(side, old, series)) for side in (ours, theirs))
    places = {claim.place for claim in our - their} & {claim.place for claim in their - our}
    if {claim[:3] for claim in our - their}.isdisjoint(claim[:3] for claim in their - our):
        return False
    had = {claim for place, unit in walk(base) if place in places for claim in _claims(place, unit, series)}
    contested = {claim[:3] for claim in our - their - had} & {claim[:3] for claim in their - our - had}
    owners = Counter(claim[:3] for claim in had if claim.label)
    return any(owners[each] < 2 for each in contested)  # a number that units share already identifies none


def _new_claims(side: Unit, old: set[tuple[Place, str]], series: set[str]) -> Iterator[_Claim]:
    """Those of the units that it has changed, but for what the base has inside them too."""
    changed, unchanged = [], set[int]()
    for place, unit in walk(side):
        if (place, unit.content) in old:
            unchanged.update(node.id for node in unit.span.nodes)
        else:
            changed.append((place, unit))
    return (claim for place, unit in changed for claim in _claims(place, unit, series, unchanged))


def _claims(place: Place, unit: Unit, series: set[str], left_out: Container[int] = ()) -> Iterator[_Claim]:
    span = unit.span
    if span.number:
        yield _Claim(place, "", span.number, unit.head)
    if not span.names or any(map(_DEPENDENCIES.fullmatch, (*place, unit.label))):
        return
    is_test = unit.kind in (Kind.DEFINITION, None) and bool(
        _TEST_NAME.match(unit.label) or file_kinds.has_test_mark(unit.head)
    )
    if not (is_test and unit.label.startswith("test ")):  # `it(...)`, whose arguments are no data
        yield from (_Claim(place, *each, unit.label) for each in mentions.numbers(span, is_test, left_out))
    for name, found in [] if is_test else _numbered(unit):
        stem, digits = name[: found.start()], found[0]
        if len(digits) > 2 and digits[0] == "0":
            yield _Claim(place, "", f"#{digits}", name)
        elif _APART.search(stem) or stem in series:
            yield _Claim(place, "", f"{stem.lower()}#{digits}", name)


def _numbered(unit: Unit) -> Iterator[tuple[str, re.Match[str]]]:
    """Its names that have digits, with the first of those. An import's include those of its modules."""
    names = [] if unit.span.heading or unit.kind is Kind.LINK else unit.span.names
    if unit.kind is Kind.IMPORT:
        module = re.sub(r"^[01] ", "", unit.span.sort_key or "")
        names = re.findall(r"[\w-]+", " ".join([*names, module]))
    return ((name, found) for name in names if (found := re.search(r"\d+", name)))


def _rebinds(base: Unit, side: Unit, other: Unit) -> bool:
    """Whether `side` binds a name that means something else in what `other` wrote, such as a builtin."""
    new = _bound(side) - _bound(base) - _bound(other)
    old = {(place, unit.head) for place, unit in walk(base)}
    for place, unit in walk(other) if new else ():
        if (place, unit.head) in old or unit.kind is Kind.IMPORT:
            continue
        for name in set(mentions.used_names(unit.span, unit.span.inside if unit.parts else range(0))):
            depths = range(name.startswith("."), len(place) + 1)  # a member is not bound at the top
            if any((place[:depth], name.removeprefix(".")) in new for depth in depths):
                return True
    return False


def _bound(file: Unit) -> set[tuple[Place, str]]:
    units = ((place, unit.span) for place, unit in walk(file) if unit.kind is not Kind.KEY)
    return {(place, name) for place, span in units for name in (*span.names, *span.shared_names)}
