"""Whether what an old test asserts is still asserted: by the test that it has become, or by any other."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial

from gitloop.source.implied import PURE, Stronger
from gitloop.source.shape import NOTHING, Kind, Search, Shape, within
from gitloop.source.suite import Role, Test
from gitloop.source.walked import RUNS, Assertion

_MOST_TRIED = 100  # of the assertions that look alike


def is_unchanged(old: Test, new: Test) -> bool:
    """Whether the new one takes the same steps, with at most more assertions or more rows."""

    def exactly(test: Test) -> set[Assertion]:
        return {each._replace(written=NOTHING) for each in test.walked.assertions}

    if old.role is Role.HELPER:
        return old.scope.shape_of(old.name) == new.scope.shape_of(new.name)
    if old.role is Role.SETUP and old.walked.steps != new.walked.steps:
        return False
    return old.setup == new.setup and exactly(old) <= exactly(new)


class Anywhere:
    """The assertions of many tests. One counts for another if it says the same, after the same steps."""

    def __init__(self, tests: Iterable[Test]) -> None:
        self._found: dict[object, list[tuple[Test, Assertion]]] = defaultdict(list)
        for test in tests:
            for each in test.walked.assertions:
                for key in dict.fromkeys([_key(test, each), (each.meant, each.repeats)]):
                    self._found[key].append((test, each))

    def holder(self, old: Test, assertion: Assertion, runs: Callable[[Test], bool]) -> Test | None:
        for key in (_key(old, assertion), (assertion.meant, assertion.repeats)):
            for test, each in self._found.get(key, ())[:_MOST_TRIED]:
                has_the_steps = assertion.earlier_steps in (NOTHING, each.earlier_steps) and old.setup <= test.setup
                is_alike = has_the_steps and assertion.unused <= each.unused and _runs_as_often(assertion, each)
                if is_alike and runs(test) and not _is_faked(old, test)(assertion):
                    return test
        return None


def _key(test: Test, assertion: Assertion) -> object:
    return assertion.meant, assertion.repeats, assertion.earlier_steps, assertion.unused, test.setup


class InPlace:
    """A test, and the one that it has become. Its steps may change, since the old copy is run too."""

    def __init__(self, old: Test, new: Test) -> None:
        self._old = old
        self._new = new
        self._unmatched = dict(enumerate(new.walked.assertions))
        self._is_faked = _is_faked(old, new)

    def without_the_same(self, assertions: Sequence[Assertion]) -> list[Assertion]:
        """All but those that it has too, or has stronger ones for."""
        places: dict[object, list[int]] = defaultdict(list)
        for place, each in self._unmatched.items():
            places[each.meant, each.unused].append(place)
            places[each.meant, None].append(place)
        rest = []
        for old in assertions:
            alike = places[old.meant, old.unused] or ([] if old.unused else places[old.meant, None])
            if self._is_faked(old) or not self._take(alike, partial(_runs_as_often, old)):
                rest.append(old)
        return [old for old in rest if self._is_faked(old) or not self._is_implied(old)]

    def without_the_reworded(self, assertions: Sequence[Assertion]) -> list[Assertion]:
        """All but those that read as they did, for the same row, and only get their values in another way."""
        places = defaultdict(list)
        for place, each in self._unmatched.items():
            for value in (None, *_values_of(each.rows)):
                places[each.written, value].append(place)
        rest = []
        for old in assertions:
            alike = min((places[old.written, value] for value in (None, *_values_of(old.rows))), key=len)
            inputs = [old.meant, *(each.meant for each in old.conditions)]
            is_sound = (
                old.written != RUNS and not self._is_faked(old) and not any(map(self._lost_inputs.finds_in, inputs))
            )
            if not (is_sound and self._take(alike, partial(self._stands_for, old))):
                rest.append(old)
        return rest

    def _take(self, places: list[int], fits: Callable[[Assertion], bool]) -> bool:
        """Each assertion stands for one old one at most."""
        while places and places[-1] not in self._unmatched:
            places.pop()
        for place in places[: -_MOST_TRIED - 1 : -1]:
            if place in self._unmatched and fits(self._unmatched[place]):
                del self._unmatched[place]
                return True
        return False

    def _stands_for(self, old: Assertion, new: Assertion) -> bool:
        """A row may have got more columns."""
        is_tautology = len(new.meant.parts) == 2 and len(set(new.meant.parts)) == 1
        has_left_the_code = self._code.finds_in(old.meant) and not self._code.finds_in(new.meant)
        has_the_row = _values_of(old.rows) <= _values_of(new.rows)
        is_weaker = is_tautology or has_left_the_code or _works_on_the_values_of(old, new)
        return has_the_row and _runs_as_often(old, new) and not is_weaker

    @cached_property
    def _code(self) -> Search:
        """For what may come from the code under test: a package that the old test used, or a name of unknown origin."""
        packages = {each.text for each in _all_of(self._old) if each.kind is Kind.MODULE}
        packages -= {"unittest", "mock", "pytest"}

        def may_be_code(shape: Shape) -> bool:
            is_used = shape.kind is Kind.MODULE and shape.text in packages
            return is_used or (shape.kind is Kind.NAME and shape.text not in PURE)

        return Search(may_be_code, is_closed=lambda shape: shape.kind is Kind.FUNCTION)

    def _is_implied(self, old: Assertion) -> bool:
        if old.written == RUNS:  # a test that asserts nothing must still make its calls
            has_the_row = not old.rows or old.rows in self._rows
            return (
                self._new.does_something
                and has_the_row
                and self._makes_the_calls
                and not self._lost_inputs.finds_in(old.meant)
            )
        return any(
            self._stronger[each].imply(old.meant) for each in {old.conditions, frozenset()} & self._stronger.keys()
        )

    @cached_property
    def _makes_the_calls(self) -> bool:
        before, after = (
            {each.last_word for each in _all_of(test) if each.kind is Kind.CALL} for test in (self._old, self._new)
        )
        return before <= after | {"print", "log", "Log", "Logf"}

    @cached_property
    def _rows(self) -> set[tuple[Shape, ...]]:
        return {each.rows for each in self._new.walked.assertions}

    @cached_property
    def _stronger(self) -> dict[frozenset[object], Stronger]:
        """By their conditions. One that the old test had too is no reason to drop another."""
        known = {each.meant for each in self._old.walked.assertions}
        said = defaultdict(list)
        for each in self._new.walked.assertions:
            if each.meant not in known:
                said[each.conditions].append(each.meant)
        return {conditions: Stronger(each) for conditions, each in said.items()}

    @cached_property
    def _lost_inputs(self) -> Search:
        present = set(_all_of(self._new))

        def is_lost(shape: Shape) -> bool:
            if shape.kind is Kind.EACH:  # the rows of its tables
                lists = (each for each in within([shape]) if each.kind is Kind.LIST)
                return any(row not in present for each in lists for row in each.parts)
            if shape.kind is Kind.LIST:  # it may be a table that some function goes through
                return any(row not in present for row in shape.parts if row.kind in (Kind.LIST, "object", "dictionary"))
            if shape.kind is Kind.PAIR and shape.parts[0].kind is Kind.WORD:  # an option
                return shape.parts[0] not in present
            return shape.kind in (Kind.STRING, Kind.CONSTANT) and shape not in present

        return Search(is_lost, is_closed=lambda shape: shape.kind is Kind.FUNCTION)


def does_all_of(old: Test, new: Test) -> bool:
    """Whether a test of another name uses every name and value that the old one does."""
    present = set(_all_of(new)).union(within(new.setup - old.setup))
    wanted = (each for each in (*_all_of(old), *within(old.setup - new.setup)) if not each.parts)
    return all(each in present for each in wanted if each.kind in (Kind.WORD, Kind.STRING, Kind.CONSTANT, Kind.NAME))


def _all_of(test: Test) -> Iterator[Shape]:
    said = test.walked.assertions
    conditions = {each.meant for one in said for each in one.conditions}
    return within([*test.walked.steps, *(each.meant for each in said), *conditions])


def _values_of(rows: Sequence[Shape]) -> Counter[Shape]:
    return Counter(value for row in rows for value in (row.parts if row.kind in (Kind.LIST, "object") else [row]))


def _works_on_the_values_of(old: Assertion, new: Assertion) -> bool:
    """As `max(fee(), 5)`, `approx(5)` and `rows()[:1]` do. The old value itself is then no longer asserted."""
    before, after = (
        {*each.meant.parts, *(part for said in each.conditions for part in said.meant.parts)} for each in (old, new)
    )
    changed = (each for each in after - before if each.kind is not Kind.AFTER)
    return not (before - after).isdisjoint(within(changed, closed=[Kind.AFTER, Kind.FUNCTION]))


def _runs_as_often(old: Assertion, new: Assertion) -> bool:
    if new.conditions <= old.conditions:
        return True
    known = {form for each in old.conditions for form in each}
    return all(each.written in known or each.meant in known for each in new.conditions)


def _is_faked(old: Test, new: Test) -> Callable[[Assertion], bool]:
    """Whether an assertion used a function or a member of which the new test has its own version."""
    faked = new.replaced - old.replaced
    search = Search(lambda shape: shape.kind is not Kind.NAME and (shape.last_word or _module(shape)) in faked)
    return lambda assertion: bool(faked) and any(map(search.finds_in, (assertion.meant, assertion.written)))


def _module(shape: Shape) -> str:
    return shape.text if shape.kind is Kind.MODULE else ""
