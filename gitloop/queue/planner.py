"""Which candidates to check next, and what their results allow. Pure.

A trial is a sequence of changes stacked on the target. The planner relies on one thing: a later change doesn't hide an
earlier one's break. So a trial that passes vouches for each of its beginnings, and a change is only ever rejected for a
failure of the very trial that landing one by one would have run. Hints and estimates choose what to try, and no more.

That failure may be of a few tests alone (see `search`), if a whole run has failed with the change, and passed without.
"""

import heapq
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

Trial = tuple[str, ...]
# Once something has failed, and until more is known, expect one failure in about this many changes.
_PRIOR = 14
_SMALL = 16  # up to so many changes, bisecting is cheap: one recent failure is no reason for a smaller batch
_MOST_EXPLORED = 60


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
    """Land `trial`, and reject each of the `guilty` for the failure of its own."""

    trial: Trial  # of what is pending
    guilty: Trial = ()


def next_step(state: State) -> Evaluate | Settle:
    if state.in_doubt and state.result(state.in_doubt) is Seen.FAILED:
        return Evaluate(state.landed + state.in_doubt, retry=True)
    return _without_culprits(state) or _by_whole_runs(state)


def _without_culprits(state: State) -> Evaluate | Settle | None:
    """None if the rest fails too. Then the search was wrong, or there is more to find than it can."""
    guilty = tuple(each for each in state.pending if each in state.culprits)
    if not guilty:
        return None
    rest = state.without_culprits
    seen = state.result(rest) if rest else Seen.EMPTY
    if not seen:
        return Evaluate(state.landed + rest, chance=0.9)
    return Settle(rest, guilty) if seen in (Seen.PASSED, Seen.EMPTY) else None


def _by_whole_runs(state: State) -> Evaluate | Settle:
    pending = state.pending[: state.batch]  # a longer trial vouches for nothing yet, whatever speculation has found
    results = [state.result(pending[:size]) for size in range(1, len(pending) + 1)]
    # The length of the shortest beginning that has failed.
    failing = next((size for size, seen in enumerate(results, 1) if seen in (Seen.FAILED, Seen.CONFIRMED)), None)
    before_failing = results if failing is None else results[: failing - 1]
    green = max((size for size, seen in enumerate(before_failing, 1) if seen), default=0)
    if green:
        return Settle(pending[:green])
    if failing is None:
        size = batch_size(state, len(pending))
        return Evaluate(state.landed + pending[:size], chance=_chance(state, size) if state.bad else 0.9)
    if failing == 1 or (pending[failing - 1] in state.suspects and state.batch > 1):
        return _accuse(state, failing)
    return Evaluate(state.landed + pending[: _split(state, failing)])


def _accuse(state: State, failing: int) -> Evaluate | Settle:
    """The first `failing` changes fail, and the last of them is the likely cause."""
    before = state.pending[: failing - 1]
    accused = state.pending[failing - 1]
    later = state.pending[failing : state.batch + 1]
    others = next((place for place, each in enumerate(later) if each in state.suspects), len(later))
    without = before + later[: batch_size(replace(state, bad=state.bad + 1), others)]
    # If the rest passes, so does all before the accused: one run both clears that and lands the rest.
    passes = (before + later[:size] for size in range(len(later), -1, -1))
    cleared = next((trial for trial in passes if trial and state.batch > 1 and state.result(trial) is Seen.PASSED), ())
    if not cleared and (before or (state.batch > 1 and not state.target_is_green)):
        if without and not state.result(without):  # the run that would clear them has not been tried
            return Evaluate(state.landed + without, chance=0.7)
        if before:  # it failed too, so the first fault may be an earlier one
            return Evaluate(
                state.landed + before[: _split(state, failing) if before[-1] in state.suspects else failing - 1]
            )
    if state.result(state.pending[:failing]) is Seen.FAILED:  # nothing is rejected without its retries
        return Evaluate(state.landed + state.pending[:failing], retry=True, chance=0.1)
    return Settle(cleared, (accused,))


def _split(state: State, failing: int) -> int:
    """How many changes to try, when the first `failing` fail."""
    free = [size for size in range(1, failing) if state.landed + state.pending[:size] in state.cached]
    if free:
        return free[-1]
    hinted = [size for size in range(1, failing) if state.pending[size - 1] in state.suspects]
    if hinted:
        return hinted[0] if len(hinted) <= 3 else hinted[(len(hinted) - 1) // 2]
    # Halving has the best worst case for one fault. But the first of several comes early, so then lean that way.
    half = 1 << ((failing - 1).bit_length() - 1)
    sizes = range(1, failing) if state.bad or failing > _SMALL else range(failing - half, half + 1)
    return min(sizes, key=lambda size: abs(1 + _chance(state, failing) - 2 * _chance(state, size)))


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
    gone = {*step.trial, *step.guilty}
    return replace(
        state,
        pending=tuple(each for each in state.pending if each not in gone),
        landed=state.landed + step.trial,
        target_is_green=state.target_is_green or state.result(step.trial) is Seen.PASSED,
        good=state.good + len(step.trial),
        bad=state.bad + len(set(step.guilty) - state.culprits),  # those are cheap to find, however large the batch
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
