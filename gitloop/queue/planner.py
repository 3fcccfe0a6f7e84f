"""Which candidates to check next, and what their results allow. Pure.

A trial is a sequence of changes stacked on the target. The planner relies on one thing: a later change doesn't hide an
earlier one's break. So a trial that passes vouches for each of its beginnings, and a change is only ever rejected for a
failure of the very trial that landing one by one would have run. Hints and estimates choose what to try, and no more.

That failure may be of a few tests alone (see `search`), if a whole run has failed with the change, and passed without.
"""

import heapq
import math
from collections.abc import Mapping
from enum import Enum, auto
from itertools import takewhile
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gitloop.checks import bisect

Trial = tuple[str, ...]
# Once something has failed, and until more is known, expect one failure in about this many changes.
_PRIOR = 14
_SMALL = 16  # up to so many changes, bisecting is cheap: one recent failure is no reason for a smaller batch
_MOST_EXPLORED = 60


def beginnings(trial: Trial) -> list[Trial]:
    """Shortest first, up to the trial itself."""
    return [trial[:size] for size in range(1, len(trial) + 1)]


class Seen(Enum):
    PASSED = auto()
    EMPTY = auto()  # each change in it was refused without a check, so it vouches for nothing
    FAILED = auto()
    CONFIRMED = auto()  # it failed its retries too


class State(Struct, frozen=True):
    pending: Trial
    batch: int
    landed: Trial = ()
    seen: Mapping[Trial, Seen] = {}  # by the whole sequence, `landed` included
    suspects: frozenset[str] = frozenset()  # that the last failure points to
    cached: frozenset[Trial] = frozenset()  # that would pass without a run
    searched: Trial = ()  # a beginning of `pending` that failed,
    culprits: frozenset[str] = frozenset()  # and those in it whose own trial fails some of the same tests
    in_doubt: Trial = ()  # its failure looks like a flake, so it is retried before any search
    target_is_green: bool = False
    good: int = 0  # recent changes, by how they fared
    bad: int = 0

    def result(self, trial: Trial) -> Seen | None:
        return self.seen.get(self.landed + trial)

    def has_failed(self, trial: Trial) -> bool:
        return self.result(trial) in (Seen.FAILED, Seen.CONFIRMED)

    @property
    def without_culprits(self) -> Trial:
        return tuple(each for each in self.searched if each in self.pending and each not in self.culprits)

    def after(self, trial: Trial, seen: Seen) -> "State":
        """`trial` is a whole sequence. A pass on a retry casts doubt on the failures of all that contain it."""
        is_flake = seen is Seen.PASSED and self.seen.get(trial) is Seen.FAILED
        kept = {each: was for each, was in self.seen.items() if not (is_flake and each[: len(trial)] == trial)}
        return replace(self, seen=kept | {trial: seen})


class Evaluate(NamedTuple):
    trial: Trial  # a whole sequence
    retry: bool = False
    chance: float = 0.5  # of a pass


class Settle(NamedTuple):
    """Land `trial`, and reject each of the `rejected` for the failure of its own trial."""

    trial: Trial  # of what is pending
    rejected: Trial = ()


def next_step(state: State) -> Evaluate | Settle:
    if state.in_doubt and state.result(state.in_doubt) is Seen.FAILED:
        return Evaluate(state.landed + state.in_doubt, retry=True)
    return _without_culprits(state) or _by_whole_runs(state)


def _without_culprits(state: State) -> Evaluate | Settle | None:
    """None if the rest fails too. Then the search was wrong, or there is more to find than it can."""
    rejected = tuple(each for each in state.pending if each in state.culprits)
    if not rejected:
        return None
    rest = state.without_culprits
    seen = state.result(rest) if rest else Seen.EMPTY
    if not seen:
        return Evaluate(state.landed + rest, chance=0.9)
    return Settle(rest, rejected) if seen in (Seen.PASSED, Seen.EMPTY) else None


def _by_whole_runs(state: State) -> Evaluate | Settle:
    pending = state.pending[: state.batch]  # a longer trial vouches for nothing yet, whatever speculation has found
    green: Trial = ()
    for trial in beginnings(pending):
        if state.has_failed(trial):
            return Settle(green) if green else _narrow_down(state, trial)
        if state.result(trial):
            green = trial
    if green:
        return Settle(green)
    size = batch_size(state, len(pending))
    return Evaluate(state.landed + pending[:size], chance=_chance(state, size) if state.bad else 0.9)


def _narrow_down(state: State, failed: Trial) -> Evaluate | Settle:
    """`failed` is the shortest beginning of what is pending that has failed."""
    if len(failed) == 1 or failed[-1] in state.suspects:
        return _suspect_the_last(state, failed)
    return Evaluate(state.landed + _shorter(state, failed))


def _suspect_the_last(state: State, failed: Trial) -> Evaluate | Settle:
    """If the others pass without it, so does all before it: one run both clears those and lands the rest."""
    before = failed[:-1]
    later = state.pending[len(failed) : state.batch + 1] if state.batch > 1 else ()
    cleared = _longest_pass(state, before, later)
    if not cleared and (before or not state.target_is_green):
        without = before + _unsuspected(state, later)
        if without and not state.result(without):
            return Evaluate(state.landed + without, chance=0.7)
        if before:  # they fail without it too, so the first fault may be an earlier one
            return Evaluate(state.landed + (_shorter(state, failed) if before[-1] in state.suspects else before))
    if state.result(failed) is Seen.FAILED:  # nothing is rejected without its retries
        return Evaluate(state.landed + failed, retry=True, chance=0.1)
    return Settle(cleared, rejected=failed[-1:])


def _longest_pass(state: State, before: Trial, later: Trial) -> Trial:
    """Of `before` with any beginning of `later`. Empty if none has passed."""
    trials = [before, *(before + beginning for beginning in beginnings(later))]
    passed = [trial for trial in trials if state.result(trial) is Seen.PASSED]
    return max(passed, key=len, default=())


def _unsuspected(state: State, later: Trial) -> Trial:
    """Those before the next suspect, as far as they make a good batch after one more failure."""
    innocent = tuple(takewhile(lambda each: each not in state.suspects, later))
    return innocent[: batch_size(replace(state, bad=state.bad + 1), len(innocent))]


def _shorter(state: State, failed: Trial) -> Trial:
    """Which beginning of a failed trial to try next."""
    free = [trial for trial in beginnings(failed[:-1]) if state.landed + trial in state.cached]
    if free:
        return free[-1]
    suspects = state.suspects.intersection(failed[:-1])
    if suspects:
        return failed[: bisect.next_try(failed, suspects) + 1]
    return failed[: _even_odds(state, len(failed))]


def _even_odds(state: State, count: int) -> int:
    """Of so many changes that fail together, how many are as likely to pass as not.

    That is fewer than half, since the first of several faults comes early.
    """
    sizes = range(1, count)
    if not state.bad and count <= _SMALL:  # one fault is likeliest, so keep to the worst case of halving
        power_of_two = 2 ** (math.ceil(math.log2(count)) - 1)
        sizes = range(count - power_of_two, power_of_two + 1)
    all_good = _chance(state, count)

    def chance_of_a_pass(size: int) -> float:
        return (_chance(state, size) - all_good) / (1 - all_good)

    return min(sizes, key=lambda size: abs(chance_of_a_pass(size) - 0.5))


def batch_size(state: State, waiting: int) -> int:
    """All that fits; but when failures are frequent, as many as are as likely to pass as not."""
    most = min(waiting, state.batch)
    if not most or state.bad <= (1 if most <= _SMALL else 0) or _chance(state, most) >= 0.4:
        return most
    return min(range(1, most + 1), key=lambda size: abs(_chance(state, size) - 0.5))


def _chance(state: State, size: int) -> float:
    """That so many changes are all good, by the rule of succession."""
    good = state.good + _PRIOR
    bad = state.bad + 1
    chance = 1.0
    for number in range(size):
        chance *= (good + number) / (good + bad + number)
    return chance


def settled(state: State, step: Settle) -> State:
    gone = {*step.trial, *step.rejected}
    return replace(
        state,
        pending=tuple(each for each in state.pending if each not in gone),
        landed=state.landed + step.trial,
        target_is_green=state.target_is_green or state.result(step.trial) is Seen.PASSED,
        good=state.good + len(step.trial),
        bad=state.bad + len(set(step.rejected) - state.culprits),  # those are cheap to find, however large the batch
        searched=(),
        culprits=frozenset(),
        in_doubt=(),
    )


def worth_checking(state: State, jobs: int) -> list[Evaluate]:
    """The next check, and those likeliest to be needed after it."""
    chosen: dict[tuple[Trial, bool], Evaluate] = {}
    futures = [(-1.0, 0, state)]
    for turn in range(1, _MOST_EXPLORED):
        if not futures or len(chosen) == jobs:
            break
        likelihood, _, future = heapq.heappop(futures)
        while future.pending and isinstance(step := next_step(future), Settle):
            future = settled(future, step)
        if not future.pending or not isinstance(step, Evaluate):
            continue
        chosen.setdefault(step[:2], step)
        heapq.heappush(futures, (likelihood * step.chance, 2 * turn, future.after(step.trial, Seen.PASSED)))
        has_failure = any(seen is not Seen.PASSED for seen in state.seen.values())
        if step.chance <= 0.5 or has_failure:  # no search before a failure
            failed = future.after(step.trial, Seen.CONFIRMED if step.retry else Seen.FAILED)
            heapq.heappush(futures, (likelihood * (1 - step.chance), 2 * turn + 1, failed))
    return list(chosen.values())
