"""Find which of many changes a failure comes from, in few runs. Pure: the caller does the running."""

from collections import deque
from collections.abc import Callable, Collection, Container, Sequence
from typing import Generic, NamedTuple, TypeVar

Item = TypeVar("Item")
Test = TypeVar("Test")
_TRIED_IN_TURN = 3  # suspects. More are bisected themselves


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


class Sifted(NamedTuple, Generic[Item]):
    passing: list[Item]
    untried: list[Item]
    runs: int


def sift(items: Sequence[Item], blame: Callable[[list[Item]], Collection[Item] | None], most_runs: int) -> Sifted[Item]:
    """Which items pass, where each has its effect whatever the others do. Many are tried at once.

    `blame` tries a group. It returns None if that passes, and otherwise the items that it knows to fail, if any.
    """
    passing: list[Item] = []
    waiting = deque([list(items)] if items else [])
    runs = 0
    while waiting and runs < most_runs:
        group = waiting.popleft()
        blamed = blame(group)
        runs += 1
        if blamed is None:
            passing += group
        elif blamed:
            others = [item for item in group if item not in blamed]
            waiting += [others] if others else []
        elif len(group) > 1:
            half = next_try(group) + 1
            waiting += [group[:half], group[half:]]
    return Sifted(passing, [item for group in waiting for item in group], runs)
