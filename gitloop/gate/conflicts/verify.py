"""Check a joined file against the files that the two sides really have."""

import re
from collections import Counter
from collections.abc import Iterator

from gitloop.syntax.units.span import Kind
from gitloop.syntax.units.unit import Unit

_IDENTIFIES = re.compile(r"(?i).*(?:id|code|number|errno|status|port|version|revision|tag|priority|order)")
_SERIAL = re.compile(r"(?:[\w-]*?[-_])??\d+(?=[-_])")  # 0007_add_users, migrate_7_users

Place = tuple[str, ...]  # the units that a unit is inside


def is_faithful(result: Unit, base: Unit, ours: Unit, theirs: Unit) -> bool:
    """What a side added is there unchanged and in the same place, and the two sides claim no name or number twice."""
    known = {(place, _label(unit)) for place, unit in _walk(base, ())}
    kept = _placed(result)
    for side in (ours, theirs):
        added = ((place, unit) for place, unit in _walk(side, ()) if unit.kind and (place, _label(unit)) not in known)
        if Counter((place, _wording(unit)) for place, unit in added) - kept:
            return False
    return _claims(result) <= _claims(ours) | _claims(theirs)


def outline(unit: Unit) -> list[tuple[int, str]]:
    """How the text is cut into units."""
    return [(len(place), part.head) for place, part in _walk(unit, ())]


def _walk(unit: Unit, place: Place) -> Iterator[tuple[Place, Unit]]:
    """An entry's place includes the paragraph above its list, which may say "Unreleased" or "Removed:"."""
    introduction = ""
    for part in unit.parts or ():
        yield ((*place, introduction) if part.kind is Kind.ENTRY else place), part
        yield from _walk(part, (*place, _label(part)))
        introduction = introduction if part.kind is Kind.ENTRY else part.head


def _label(unit: Unit) -> str:
    """The names of a list of imports change with its parts."""
    is_named = unit.span.names and not set(unit.span.names) <= {n for part in unit.parts or () for n in part.span.names}
    return unit.span.names[0] if is_named else unit.head


def _placed(file: Unit) -> Counter[tuple[Place, str]]:
    return Counter((place, _wording(unit)) for place, unit in _walk(file, ()))


def _wording(unit: Unit) -> str:
    """A heading that both sides added keeps the target's markup."""
    return _label(unit) if unit.span.heading else unit.head


def _claims(file: Unit) -> Counter[tuple[Place, str]]:
    claims: Counter[tuple[Place, str]] = Counter()
    shared = set()
    for place, unit in _walk(file, ()):
        claims.update((place, name) for name in (*unit.span.names, *_numbers(unit)))
        if unit.kind is Kind.ENTRY:
            claims[place, unit.head] += 1
        shared |= {(place, name) for name in unit.span.shared_names}
    return claims + Counter(shared)


def _numbers(unit: Unit) -> Iterator[str]:
    """Its value, a serial number in its name, and one that identifies it, such as an error's `code = 7`."""
    if unit.span.number:
        yield f"= {unit.span.number}"
    if unit.kind is not Kind.IMPORT:
        yield from (f"{serial[0]}..." for serial in map(_SERIAL.match, unit.span.names) if serial)
    for part in unit.span.parts or ():
        if part.number and part.names and _IDENTIFIES.fullmatch(part.names[0]):
            yield f"{part.names[0]} = {part.number}"
