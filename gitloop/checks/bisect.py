"""Find which of many changes a failure comes from, in few runs. Pure: the caller does the running."""

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from itertools import combinations, count
from math import comb
from typing import TypeVar

Item = TypeVar("Item")
Test = TypeVar("Test")
_TRIED_IN_TURN = 3  # suspects. More are bisected themselves
_MOST_AT_ONCE = 35


def next_try(items: Sequence[Item], suspects: Container[Item] = ()) -> int:
    """All the items together fail. Up to which place to try them next: to a suspect, or else to the middle."""
    hinted = [place for place, item in enumerate(items) if item in suspects]
    if not hinted:
        return len(items) // 2 - 1
    place = hinted[0] if len(hinted) <= _TRIED_IN_TURN else hinted[(len(hinted) - 1) // 2]
    return min(place, len(items) - 2)  # if it is the last, all but that


def first_failures(
    items: Sequence[Item],
    tests: Sequence[Test],
    failing: Callable[[Item, tuple[Test, ...]], Collection[Test]],
    suspects: Container[Item] = (),
) -> dict[Item, tuple[Test, ...]]:
    """Each item at which some of the tests begin to fail, with those tests. They all fail at the last item.

    `failing` says which of some tests fail at an item, which stands for all up to it. Suspects only choose the order.
    """
    if not tests:
        return {}
    if len(items) == 1:
        return {items[0]: tuple(tests)}
    place = next_try(items, suspects)
    failed = failing(items[place], tuple(tests))
    early = first_failures(items[: place + 1], [test for test in tests if test in failed], failing, suspects)
    late = first_failures(items[place + 1 :], [test for test in tests if test not in failed], failing, suspects)
    return early | late


def first_failing(items: Sequence[Item], fails: Callable[[Item], bool]) -> Item:
    """The same for a single test."""
    (found,) = first_failures(items, ["it"], lambda item, tests: tests if fails(item) else ())
    return found


def sift(
    items: Sequence[Item],
    passes: Callable[[list[Item]], bool],
    apart: Callable[[list[Item]], Iterable[list[Item]]] = lambda group: [group],
    *,
    may_mask: bool = True,
    mostly_fail: bool = False,
) -> Iterator[tuple[Item, bool]]:
    """Each item as soon as it is known whether it passes. Many are tried at once, and split only if they fail.

    One fails only if it fails alone. If one `may_mask` another's failure, each must pass at least once without each
    other one. `apart` divides a group into those that can be tried together.
    """
    # Of each undecided item, the others that were in all of its passes. None before the first.
    always_with: dict[Item, set[Item] | None] = dict.fromkeys(items)
    have_passed: set[Item] = set()
    failures = 1 if mostly_fail else -1  # the first is no reason yet to expect more

    def learns_from(item: Item, group: list[Item]) -> bool:
        return item in always_with and ((others := always_with[item]) is None or not others <= set(group))

    def note_pass(group: list[Item]) -> Iterator[tuple[Item, bool]]:
        have_passed.update(group)
        for item in group:
            others = (always_with[item] or set(group)) & set(group) - {item}
            always_with[item] = others
            if not (others and may_mask):
                del always_with[item]
                yield item, True

    while always_with:
        at_once = min(max(len(have_passed) // failures, 1), _MOST_AT_ONCE) if failures > 0 else _MOST_AT_ONCE
        waiting = list(always_with)[:at_once]
        for planned in (part for each in (_separating(waiting) if may_mask else [waiting]) for part in apart(each)):
            group = [item for item in planned if learns_from(item, planned)]
            if not group:
                continue
            if passes(group):
                yield from note_pass(group)
                continue
            is_known_to_fail = True
            while len(group) > 1:
                half, rest = group[: len(group) // 2], group[len(group) // 2 :]
                is_known_to_fail = not passes(half)
                yield from () if is_known_to_fail else note_pass(half)
                group = half if is_known_to_fail else rest
            if is_known_to_fail or not passes(group):
                del always_with[group[0]]
                yield group[0], False
            else:  # they fail only together
                yield from note_pass(group)
            failures += 1
            break


def _separating(items: list[Item]) -> list[list[Item]]:
    """The fewest groups such that each item is in one without each other item: 5 for 10 items, and 7 for 35.

    Each item gets its own half of the groups, so no item's groups are all among another's (Sperner's theorem).
    """
    groups = next(number for number in count(2) if comb(number, number // 2) >= len(items))
    if groups >= len(items):
        return [[item] for item in items]
    places = list(zip(items, combinations(range(groups), groups // 2), strict=False))
    return [[item for item, own in places if group in own] for group in range(groups)]
