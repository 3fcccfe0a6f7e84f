"""Find the changes that break a batch's tests, by running only those tests. Pure.

What it finds is a hint. The planner rejects those changes only once a whole run has passed without them.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from gitloop.checks import bisect
from gitloop.checks.selection import spread
from gitloop.queue.planner import Trial
from gitloop.source.ids import TestId

Tests = tuple[TestId, ...]
Culprits = dict[str, Tests]  # each with tests that it breaks
_MOST_BISECTED = 8  # tests at once
_MOST_USELESS_ROUNDS = 2


class Runner(Protocol):
    def failing(self, trial: Trial, tests: Tests) -> Tests:
        """Those of the tests that fail on the target with these changes, when nothing else runs."""

    def keep_failing(self, trial: Trial, tests: Tests) -> bool:
        """Whether one of them fails every retry too."""

    def fail_in_whole_run_of_target(self, tests: Tests) -> Tests: ...


def culprits(
    runner: Runner,
    stack: Trial,
    failed: Sequence[TestId],
    suite_size: int,
    suspects: Collection[str] = (),
    earlier: Mapping[str, Tests] = {},
) -> Culprits:
    """`failed` are the tests that a whole run failed, on `stack` without the `earlier` culprits. Empty if unsure."""
    # A bisection runs its tests five or six times, and the rest of the search twice.
    few = min(max(suite_size // 40, 1), _MOST_BISECTED)
    many = max(suite_size // 8, 4)
    found = dict(earlier)
    usable = list(failed)
    tests = spread(usable, few)
    useless_rounds = 0
    while (rest := tuple(each for each in stack if each not in found)) and tests:
        failing = runner.failing(rest, tests)
        if not failing and tests == spread(usable, many):
            break
        blamed = _bisect(runner, rest, spread(failing, few), suspects)
        on_target = runner.failing((), blamed[rest[0]]) if rest[0] in blamed else ()
        if on_target:
            red = runner.fail_in_whole_run_of_target(on_target)
            if red:
                return _on_a_red_target(runner, stack, red)
            # They need the rest of the suite, so by themselves they show nothing.
            usable = [test for test in usable if test not in on_target]
            useless_rounds += 1
            if useless_rounds == _MOST_USELESS_ROUNDS:
                break
            del blamed[rest[0]]
        found |= blamed
        tests = spread(usable, many)
    is_sure = len(found) > len(earlier) and all(
        runner.keep_failing(trial_of(each, stack, found), found[each]) for each in found
    )
    return found if is_sure else {}


def trial_of(culprit: str, stack: Trial, found: Collection[str]) -> Trial:
    """The one that landing one by one would have run."""
    return (*(each for each in stack[: stack.index(culprit)] if each not in found), culprit)


def _bisect(runner: Runner, stack: Trial, tests: Tests, suspects: Collection[str]) -> Culprits:
    def failing(last: str, some: Tests) -> Tests:
        return runner.failing(stack[: stack.index(last) + 1], some)

    return bisect.first_failures(stack, tests, failing, suspects)


def _on_a_red_target(runner: Runner, stack: Trial, tests: Tests) -> Culprits:
    """Each change fails alone, up to one that may be the repair."""
    found = {}
    for each in stack:
        if not runner.keep_failing((each,), tests[:1]):
            break
        found[each] = tests[:1]
    return found
