import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gitloop.checks import bisect


class Line:
    """Items 0, 1, ..., where each test fails from some item on."""

    def __init__(self, **starts):
        self.starts, self.tried = starts, []

    def failing(self, item, tests):
        self.tried.append(item)
        return [test for test in tests if item >= self.starts[test]]


@pytest.mark.parametrize("count", [1, 2, 3, 7, 16, 33])
def test_the_first_failure_is_found_by_halving_and_the_last_item_is_never_run(count):
    for first in range(count):
        line = Line(only=first)
        assert bisect.first_failing(range(count), lambda item, line=line: line.failing(item, ["only"])) == first
        assert len(line.tried) <= math.ceil(math.log2(count))
        assert count - 1 not in line.tried


@pytest.mark.parametrize(("suspect", "tried"), [(0, [0]), (9, [9, 8]), (15, [14])])
def test_a_right_suspect_is_tried_with_and_without(suspect, tried):
    line = Line(a=suspect)
    assert bisect.first_failures(range(16), ["a"], line.failing, {suspect}) == {suspect: ("a",)}
    assert line.tried == tried


@pytest.mark.parametrize(("suspects", "place"), [((), 7), ((2, 9, 12), 2), ((1, 2, 4, 9, 12), 4), ((15,), 14)])
def test_what_is_tried_next(suspects, place):
    assert bisect.next_try(range(16), suspects) == place


@given(st.dictionaries(st.sampled_from("abcd"), st.integers(0, 19)), st.sets(st.integers(0, 19)))
def test_each_test_is_traced_to_its_own_item_whatever_is_suspected(starts, suspects):
    line = Line(**starts)
    found = bisect.first_failures(range(20), list(starts), line.failing, suspects)
    assert {test: item for item, tests in found.items() for test in tests} == starts
    assert len(line.tried) == len(set(line.tried))


@given(st.sets(st.integers(0, 39)), st.booleans(), st.booleans())
def test_sifting_tells_each_item_once_and_rightly(bad, may_mask, mostly_fail):
    found = list(bisect.sift(range(40), bad.isdisjoint, may_mask=may_mask, mostly_fail=mostly_fail))
    assert sorted(found) == [(item, item not in bad) for item in range(40)]


@given(st.permutations(range(14)))
def test_an_item_that_another_masks_is_found(order):
    def passes(group):
        return 0 not in group or 1 in group

    assert [item for item, has_passed in bisect.sift(order, passes) if not has_passed] == [0]


def test_items_that_fail_only_together_pass():
    assert all(dict(bisect.sift(range(12), lambda group: not {2, 3} <= set(group))).values())


def test_sifting_takes_few_runs_if_most_pass_and_few_more_than_the_items_if_all_fail():
    def runs(bad):
        tried = []
        list(bisect.sift(range(30), lambda group: tried.append(group) or bad.isdisjoint(group)))
        return len(tried)

    assert runs(set()) == 7
    assert max(runs({item}) for item in range(30)) <= 18
    assert runs(set(range(30))) <= 40
