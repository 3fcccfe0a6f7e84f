"""What a batch makes of a failure before it spends more whole runs. It tells the planner through its state."""

from msgspec.structs import replace

from gitloop.gate import flaky_tests, reruns
from gitloop.queue import search
from gitloop.queue.planner import Evaluate, State, Trial, beginnings
from gitloop.queue.rerunner import Rerunner
from gitloop.queue.stack import Stack
from gitloop.queue.trials import Stacked, Trials

_MOST_READ = 2  # logs in one search, so that a misleading one costs little


class Hints:
    def __init__(self, stack: Stack, trials: Trials) -> None:
        self._stack = stack
        self._trials = trials
        self._read: list[str] = []  # the commits whose logs have given a hint
        self._searched: set[str] = set()  # commits
        self._runners: dict[tuple[Trial, str], Rerunner] = {}  # by what has landed, and the check
        self._useless: set[str] = set()  # tests with which a search has found nothing
        self._culprits: search.Culprits = {}
        self._searched_check = ""  # whose tests those break

    def begin_next_search(self) -> None:
        self._read = []

    def added_to(self, state: State) -> State:
        if state.culprits:
            rest = state.without_culprits
            return self._from_reruns(state, state.searched, rest) if state.has_failed(rest) else state
        self._culprits = {}
        red = list(filter(state.has_failed, beginnings(state.pending)))
        # The shortest stack of several changes that has failed.
        ran = (trial for trial in red if self._has_run_several(self._stacked(state, trial)))
        failed = next(ran, None)
        if not failed:
            return state
        if not state.suspects.intersection(red[0]):
            state = self._from_log(state, self._stacked(state, failed))
        return self._from_reruns(state, failed, failed)

    def _stacked(self, state: State, trial: Trial) -> Stacked:
        whole = state.landed + trial
        return Stacked(Evaluate(whole), self._stack.candidates(whole, state.landed))

    def _has_run_several(self, stacked: Stacked) -> bool:
        return len(stacked.candidates) > 1 and self._trials.has_run(stacked.commit)

    def _from_log(self, state: State, failed: Stacked) -> State:
        if failed.commit in self._read or len(self._read) == _MOST_READ:
            return state
        self._read.append(failed.commit)
        return replace(
            state,
            suspects=frozenset(each.change.id for each in self._trials.suspects(failed.candidates)),
            cached=frozenset(map(failed.up_to, self._trials.passing_for_free(failed.candidates))),
        )

    def _from_reruns(self, state: State, stack: Trial, failed: Trial) -> State:
        """`failed` is `stack` without the culprits that are known."""
        stacked = self._stacked(state, failed)
        run = self._trials.failure_of(stacked.commit)
        if not run or stacked.commit in self._searched:
            return state
        self._searched.add(stacked.commit)
        name = run.result.name
        checker = self._trials.checker_for(stacked.candidates[-1])
        if not reruns.is_possible(checker.config.checks[name], run):
            return state
        if run.failures.keys() <= flaky_tests.known(checker, name):
            return replace(state, in_doubt=failed)
        runner = self._runners.setdefault(
            (state.landed, name),
            Rerunner(checker, name, stacked.candidates[0].base, lambda trial: self._stacked(state, trial).candidates),
        )
        tests = [test for test in runner.tests_to_search_with(run) if test not in self._useless]
        if not tests:
            return state
        if self._culprits and name != self._searched_check:
            return state
        found = search.culprits(runner, stack, tests, run.result.tests or 0, state.suspects, self._culprits)
        if not found:  # a flake, or a test that fails only beside the others
            self._useless.update(tests)
            return replace(state, in_doubt=failed)
        self._culprits = found
        self._searched_check = name
        for culprit in found:
            trial = search.trial_of(culprit, stack, found)
            self._trials.note_partial_failure(self._stacked(state, trial).commit, runner.last_failures[trial])
        return replace(state, searched=tuple(found) if runner.has_red_target else stack, culprits=frozenset(found))
