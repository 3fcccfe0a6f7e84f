"""Check a joined file against the files that the two sides really have."""

from collections import Counter

from gitloop.gate.merge.conflicts import claims
from gitloop.source.units.span import Kind
from gitloop.source.units.unit import Place, Unit, walk


def is_faithful(result: Unit, base: Unit, ours: Unit, theirs: Unit) -> bool:
    """What a side added is there unchanged and in the same place, and the two sides claim no name or number twice."""
    known = {(place, unit.label) for place, unit in walk(base)}
    kept = _placed(result)
    for side in (ours, theirs):
        added = ((place, unit) for place, unit in walk(side) if unit.kind and (place, unit.label) not in known)
        if Counter((place, _wording(unit)) for place, unit in added) - kept:
            return False
    return _names(result) <= _names(ours) | _names(theirs) and not claims.collide(base, ours, theirs)


def outline(unit: Unit) -> list[tuple[int, str]]:
    """How the text is cut into units."""
    return [(len(place), part.head) for place, part in walk(unit)]


def _placed(file: Unit) -> Counter[tuple[Place, str]]:
    return Counter((place, _wording(unit)) for place, unit in walk(file))


def _wording(unit: Unit) -> str:
    """A heading that both sides added keeps the target's markup."""
    return unit.label if unit.span.heading else unit.head


def _names(file: Unit) -> Counter[tuple[Place, str]]:
    names: Counter[tuple[Place, str]] = Counter()
    shared = set()
    for place, unit in walk(file):
        names.update((place, name) for name in unit.span.names)
        if unit.kind is Kind.ENTRY:
            names[place, unit.head] += 1
        shared |= {(place, name) for name in unit.span.shared_names}
    return names + Counter(shared)
