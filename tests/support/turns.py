"""`@pytest.mark.turns("strategy")`: each case of a test runs once, and the values of the named parameters take turns.

Each of those values still runs at least once. scripts/soak runs every combination.
"""

from collections import defaultdict


def spare(items):
    """The combinations that are left out."""
    by_test = defaultdict(list)
    for item in items:
        if item.get_closest_marker("turns") and hasattr(item, "callspec"):
            by_test[item.function].append(item)
    return [item for combinations in by_test.values() for item in _spare_of_test(combinations)]


def _spare_of_test(items):
    values = {name: _distinct(item.callspec.params[name] for item in items) for name in items[0].callspec.params}
    rotating = {name: values.pop(name) for name in items[0].get_closest_marker("turns").args if name in values}
    last = sum(len(each) - 1 for each in values.values())
    longest = max(map(len, rotating.values()), default=0)
    for item in items:
        params = item.callspec.params
        # With a sum, a step along any one parameter is also a step to the next turn.
        turn = sum(each.index(params[name]) for name, each in values.items())
        # The last case also takes the turns that too few cases would leave.
        turns = [turn, *range(turn + 1, longest)] if turn == last else [turn]
        if not any(all(params[name] == each[at % len(each)] for name, each in rotating.items()) for at in turns):
            yield item


def _distinct(values):
    found = []
    for value in values:
        if value not in found:
            found.append(value)
    return found
