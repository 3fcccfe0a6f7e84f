"""The queue's planner against landing one by one, in a world where a check is a set lookup."""

from itertools import combinations
from random import Random
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from gitloop.queue.planner import Seen, Settle, State, next_step, settled, worth_checking
from gitloop.queue.search import culprits
from gitloop.source import ids


class World(NamedTuple):
    names: tuple
    broken: frozenset = frozenset()
    clashes: tuple = ()  # pairs that fail together
    conflicts: tuple = ()  # pairs that don't merge
    flakiness: float = 0
    moves: tuple = ()  # what others commit: each once that many changes are settled

    def merged(self, target, changes):
        for each in changes:
            if not any({each, other} == pair for other in target for pair in self.conflicts):
                target = (*target, each)
        return target

    def passes(self, tree):
        return self.broken.isdisjoint(tree) and not any(pair <= set(tree) for pair in self.clashes)


class Suite:
    """Each broken change and each clash fails a test of its own. `lies` says what some of them do when run alone."""

    def __init__(self, world, lies=()):
        self.world, self.lies, self.tests_run = world, dict(lies), 0
        self.causes = {f"{each}::test": {each} for each in sorted(world.broken)}
        self.causes |= {f"{'+'.join(sorted(pair))}::test": pair for pair in world.clashes}
        self.target, self.found, self.searched = (), {}, set()

    def whole(self, trial):
        tree = set(self.world.merged(self.target, trial))
        return [ids.TestId(test) for test, cause in self.causes.items() if cause <= tree]

    def failing(self, trial, tests):
        self.tests_run += len(tests)
        failed = self.whole(trial)
        return tuple(test for test in tests if self.lies.get(test, test in failed))

    def keep_failing(self, trial, tests):
        return trial[-1] in self.world.merged(self.target, trial) and bool(self.failing(trial, tests))

    def fail_in_whole_run_of_target(self, tests):
        return ()

    def search(self, state, target, trial):
        is_rest = state.culprits and trial == state.without_culprits
        is_first = not state.culprits and trial == state.pending[: min(len(trial), state.batch)] and len(trial) > 1
        if not (is_rest or is_first) or (target, trial) in self.searched:
            return state
        self.searched.add((target, trial))
        self.target, stack = target, state.searched if is_rest else trial
        found = culprits(self, stack, self.whole(trial), 200, state.suspects, self.found if is_rest else {})
        self.found = found or self.found
        return replace(state, searched=stack, culprits=frozenset(found)) if found else replace(state, in_doubt=trial)


def batched(world, batch=32, jobs=1, hints=lambda trial: (), random=None, suite=None):
    """The target, the order in which things were settled, and the number of runs."""
    random, state = random or Random(0), State(world.names, batch)
    target, order, runs, moves = (), [], 0, list(world.moves)
    base, compared = target, []
    while state.pending:
        if moves and len(order) >= moves[0][0]:  # all that was learned is void
            order.append(("moved", moves.pop(0)[1]))
            base = target = (*target, order[-1][1])
            state = State(state.pending, batch)
        if isinstance(step := next_step(state), Settle):
            assert step.trial or step.rejected
            assert len(step.trial) <= batch
            target = world.merged(target, step.trial)
            assert world.passes(target)
            order += [("change", each) for each in state.pending if each in (*step.trial, *step.rejected)]
            if step.rejected and not step.trial and not state.target_is_green and target not in compared:
                compared.append(target)  # is the target itself red?
            state = settled(state, step)
            continue
        wanted = worth_checking(state, jobs)
        assert wanted[0] == step
        assert len(wanted) <= jobs
        check = random.choice(wanted)
        tree = world.merged(base, check.trial)
        runs += tree != target
        assert runs < 20 * len(world.names) * jobs + 20
        if tree == target:
            seen = Seen.EMPTY
        elif world.passes(tree) and (check.retry or random.random() >= world.flakiness):
            seen = Seen.PASSED
        else:
            seen = Seen.CONFIRMED if check.retry or not world.flakiness else Seen.FAILED
            state = replace(state, suspects=state.suspects or frozenset(hints(check.trial)))
        state = state.after(check.trial, seen)
        if suite and seen in (Seen.FAILED, Seen.CONFIRMED):
            state = suite.search(state, target, check.trial[len(state.landed) :])
    return target, order, runs + len(compared)


@st.composite
def worlds(draw):
    names = tuple(map(str, range(draw(st.integers(2, 14)))))
    pairs = st.lists(st.sampled_from([frozenset(pair) for pair in combinations(names, 2)]), max_size=3)
    moves = sorted(draw(st.lists(st.tuples(st.integers(0, len(names)), st.sampled_from("xyz")), max_size=2)))
    # Another's commit may conflict with a change. One that broke the target would be no matter for the planner.
    outside = [frozenset((draw(st.sampled_from(names)), name)) for _, name in moves]
    broken = draw(st.frozensets(st.sampled_from(names), max_size=4))
    return World(
        names, broken, tuple(draw(pairs)), (*draw(pairs), *outside), draw(st.sampled_from([0, 0.01, 0.4])), moves
    )


@settings(max_examples=600)
@given(worlds(), st.sampled_from([1, 3, 32]), st.integers(1, 3), st.integers(0, 99), st.booleans())
def test_the_result_is_that_of_landing_one_by_one(world, batch, jobs, seed, misleading):
    random = Random(seed)
    hints = (lambda trial: random.sample(trial, min(2, len(trial)))) if misleading else world.broken.intersection
    target, order, _ = batched(world, batch, jobs, hints, random)
    assert_as_one_by_one(world, target, order)


@settings(max_examples=600)
@given(worlds(), st.sampled_from([3, 32]), st.integers(1, 3), st.integers(0, 99), st.sampled_from([0, 0.3, 1]))
def test_so_it_is_with_reruns_that_are_right_wrong_or_missing(world, batch, jobs, seed, share_of_lies):
    """A test may always pass by itself, as a polluted one does, or always fail, as one does that needs the others."""
    random = Random(seed)
    lies = {test: random.random() < 0.5 for test in Suite(world).causes if random.random() < share_of_lies}
    target, order, _ = batched(world, batch, jobs, lambda trial: random.sample(trial, 1), random, Suite(world, lies))
    assert_as_one_by_one(world, target, order)


def assert_as_one_by_one(world, target, order):
    assert [name for kind, name in order if kind == "change"] == list(world.names)
    expected = ()
    for kind, name in order:
        tree = (*expected, name) if kind == "moved" else world.merged(expected, [name])
        expected = tree if world.passes(tree) else expected
    assert target == expected


def sixteen(*broken, count=16):
    return World(tuple(map(str, range(count))), frozenset(map(str, broken)))


@pytest.mark.parametrize("bad", range(16))
def test_one_culprit_costs_three_runs_with_a_hint_and_six_without(bad):
    assert batched(sixteen(bad), hints=lambda trial: [str(bad)])[2] <= 3
    assert batched(sixteen(bad))[2] <= 6


def test_good_changes_cost_one_run_and_many_bad_ones_little_more_than_one_each():
    assert batched(sixteen(count=32))[2] == 1
    assert batched(sixteen(*range(32), count=32))[2] <= 48


@pytest.mark.parametrize(("count", "broken", "most"), [(16, [bad], 2.3) for bad in range(16)] + [(32, [5, 16, 26], 3)])
def test_with_reruns_a_batch_costs_little_more_than_two_suites(count, broken, most):
    world = sixteen(*broken, count=count)
    suite = Suite(world)
    whole_runs = batched(world, suite=suite)[2]
    assert whole_runs == 2
    assert whole_runs + suite.tests_run / 40 <= most


PASSED, FAILED, CONFIRMED = Seen.PASSED, Seen.FAILED, Seen.CONFIRMED


@pytest.mark.parametrize(
    ("seen", "known", "step"),
    [
        pytest.param({}, {}, "try abcd", id="all at once"),
        pytest.param({}, {"bad": 30}, "try a", id="fewer after many failures"),
        pytest.param({"abcd": PASSED}, {}, "land abcd", id="a pass"),
        pytest.param({"abcd": FAILED}, {}, "try ab", id="half"),
        pytest.param({"abcd": FAILED}, {"suspects": frozenset("c")}, "try abc", id="up to a suspect"),
        pytest.param({"abcd": FAILED}, {"cached": frozenset([("a",)])}, "try a", id="what is free"),
        pytest.param({"abcd": FAILED}, {"in_doubt": tuple("abcd")}, "retry abcd", id="a likely flake"),
        pytest.param({"abcd": FAILED, "ab": PASSED}, {}, "land ab", id="the part that passed"),
        pytest.param({"ab": FAILED}, {"suspects": frozenset("b")}, "try acd", id="without the suspect"),
        pytest.param({"ab": FAILED, "acd": PASSED}, {"suspects": frozenset("b")}, "retry ab", id="its retries"),
        pytest.param({"ab": CONFIRMED, "acd": PASSED}, {"suspects": frozenset("b")}, "land acd -b", id="rejected"),
        pytest.param({"ab": FAILED, "acd": FAILED}, {"suspects": frozenset("b")}, "try a", id="a wrong suspect"),
    ],
)
def test_the_next_step(seen, known, step):
    found = next_step(State(tuple("abcd"), 32, seen={tuple(trial): was for trial, was in seen.items()}, **known))
    if isinstance(found, Settle):
        assert " -".join(["land " + "".join(found.trial), *found.rejected]) == step
    else:
        assert ("retry " if found.retry else "try ") + "".join(found.trial) == step
