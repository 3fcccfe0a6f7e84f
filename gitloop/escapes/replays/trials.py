"""Run the checks that run tests on today's code with bugs put in, many at once, and tell which bugs they notice."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks import bisect
from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.checks.selection import Selection, narrowed
from gitloop.escapes.kept import Kept
from gitloop.escapes.proofs import catching, edits
from gitloop.escapes.proofs.edits import Edit
from gitloop.escapes.replays import trial_runs
from gitloop.escapes.replays.trial_runs import TrialRun
from gitloop.git import trees
from gitloop.policy.config import ALL_STAGES, Check
from gitloop.policy.values import seconds
from gitloop.records import digest
from gitloop.source import file_kinds
from gitloop.source.ids import TestId
from gitloop.toolchains import known_runners, runner_of, testing

# A bug may be an endless loop, which would use up every budget. So a check gets this much of its usual time.
_TIMES_AS_LONG = 10
_SHORTEST_LIMIT = 15  # seconds
_MOST_RERUN = 5  # tests, to see whether they fail again


class Effect(Enum):
    """What a bug does to a check."""

    NONE = auto()
    FAILS = auto()  # a test fails while running, or a check that names no tests fails
    HANGS = auto()
    BREAKS = auto()  # the code doesn't load, or lacks a name. That says nothing of the bug
    NO_VERDICT = auto()


class Finding(NamedTuple):
    effect: Effect
    check: str = ""
    tests: tuple[str, ...] = ()  # that fail


class Clues(NamedTuple):
    """What is known of a bug, besides its edit."""

    is_own_test: Callable[[str], bool] = lambda test: False  # that it fails is no accident
    is_beside_the_bug: Callable[[str], bool] = lambda name: False  # that this name is missing


class RedTarget(Exception):
    """A check fails without any bug put in."""

    def __init__(self, run: CheckRun) -> None:
        super().__init__()
        self.run = run


class OutOfRuns(Exception):
    pass


class Trials:
    def __init__(self, checker: Checker, commit: str, *, most_runs: int | None = None) -> None:
        """`most_runs` limits the runs of each check with bugs put in. Failures are then not tried again."""
        self.repo = checker.repo
        self.commit = commit
        self._checker = checker.reusing_bytecode()
        every = checker.config.staged(*ALL_STAGES)
        running = testing.running_the_code(self.repo, commit, every)
        self.names = list(running)
        self._checks = every | running
        self._most_runs = most_runs
        self.runs = Counter[str]()
        self._kept = Kept(self.repo, "runs", TrialRun)
        self._seen: dict[str, TrialRun] = {}
        self._conditions: dict[str, str] = {}
        self._flaky: set[str] = set()

    def sift(
        self, bugs: list[Edit], clues: Callable[[Edit], Clues], *, mostly_fail: bool = False
    ) -> Iterator[tuple[Edit, Finding]]:
        """Each as soon as it is known. If the runs are used up, the others are left out."""
        if not self.names:
            yield from ((bug, Finding(Effect.NONE)) for bug in bugs)
        for name in self.names:
            waiting, bugs = bugs, []
            with suppress(OutOfRuns):
                for bug, finding in self._sift(name, waiting, clues, mostly_fail and name == self.names[0]):
                    if finding.effect is Effect.NONE and name != self.names[-1]:
                        bugs.append(bug)
                    else:
                        yield bug, finding

    def _sift(
        self, name: str, bugs: list[Edit], clues: Callable[[Edit], Clues], mostly_fail: bool
    ) -> Iterator[tuple[Edit, Finding]]:
        findings = {}

        def passes(group: list[Edit]) -> bool:
            tree = edits.tree_with(self.repo, self.commit, group)
            if len(group) == 1:
                finding = findings[group[0]] = self.alone(name, tree, clues(group[0]))
            else:
                finding = self._effect(self._run(name, tree, f"{len(group)} bugs"), self.on_target(name), Clues())
            return finding.effect is Effect.NONE

        # If an earlier check ran the same tests, whatever masks a failure has shown there.
        suite = self.on_target(name).suite if bugs else ""
        is_repeat = suite and any(self.on_target(each).suite == suite for each in self.names[: self.names.index(name)])
        for bug, has_passed in bisect.sift(bugs, passes, edits.apart, may_mask=not is_repeat, mostly_fail=mostly_fail):
            yield bug, Finding(Effect.NONE, name) if has_passed else findings[bug]

    def part(self, name: str, tests: Sequence[str]) -> Selection | None:
        """Only the tests of these names or ids, of a check without `rerun`. None if its runner can't be told that."""
        only = Selection(tuple(map(TestId, tests)))
        return only if self._narrowed(name, only) != self._checks[name] else None

    def _narrowed(self, name: str, only: Selection) -> Check:
        check = self._checks[name]
        runner = known_runners().get(self.on_target(name).runner) or runner_of(check)
        return narrowed(check, runner, [runner.names_in(test)[-1] for test in only.tests])

    def alone(self, name: str, tree: str, clues: Clues, only: Selection | None = None, fixed: str = "") -> Finding:
        """Of one bug. `fixed` is the tree without it, if that is not today's."""
        check = self._checks[name]
        usual = self.on_target(name)
        run = self._run(name, tree, "one bug", only)
        # Without `rerun`, all the check's other steps run too, and may object to so few tests.
        has_other_reason = only and not check.rerun and not (run.failed or run.unloaded or run.hung)
        if run.passed or has_other_reason:
            return Finding(Effect.NONE, name)
        is_plainly_its_own = (
            check.rerun and len(run.failed) < (run.tests or 0) and any(map(clues.is_own_test, run.failed))
        )
        if fixed or (only and not is_plainly_its_own):  # some tests fail if they run without the others
            usual = self._run(name, fixed or self.repo.tree(self.commit), "the fix", only)
        finding = self._effect(run, usual, clues)._replace(check=name)
        if finding.effect is Effect.BREAKS and not (only or fixed or run.tests) and check.rerun:
            # A step before the tests may have objected to the text.
            every = tuple(filter(file_kinds.is_test_program, trees.entries(self.repo, tree)))
            return self.alone(name, tree, clues, Selection(files=every)) if every else finding
        if finding.effect is not Effect.FAILS or self._most_runs or any(map(clues.is_own_test, finding.tests)):
            return finding
        return self._if_it_repeats(finding, tree, only)

    def _if_it_repeats(self, finding: Finding, tree: str, only: Selection | None) -> Finding:
        """A flaky test catches nothing."""
        check = self._checks[finding.check]
        tests = finding.tests
        for turn in range(1, max(check.retries, 1) + 1):
            chosen = only
            if not check.rerun:
                chosen = self.part(finding.check, tests) or only
            elif check.names_its_tests and len(tests) <= _MOST_RERUN:
                chosen = Selection(tuple(map(TestId, tests)))
            again = self._run(finding.check, tree, "one bug, again", chosen, turn)
            if chosen != only and not again.failed:  # it may fail only after other tests
                again = self._run(finding.check, tree, "one bug, again", only, turn)
            if again.has_no_verdict:
                return Finding(Effect.NO_VERDICT, finding.check)
            self._flaky.update(test for test in tests if test not in again.failed)
            tests = tuple(test for test in tests if test in again.failed)
            if again.passed or (finding.tests and not tests):
                return Finding(Effect.NONE, finding.check)
        return finding._replace(tests=tests)

    def _effect(self, run: TrialRun, usual: TrialRun, clues: Clues) -> Finding:
        """`usual` is the same run without the bug."""
        if run.passed:
            return Finding(Effect.NONE)
        if run.has_no_verdict or usual.has_no_verdict:
            return Finding(Effect.NO_VERDICT)
        if run.hung:
            return Finding(Effect.BREAKS if usual.hung else Effect.HANGS)
        failed = [test for test in run.failed if test not in usual.failed and test not in self._flaky]
        telling = [test for test in failed if not any(map(clues.is_beside_the_bug, run.failed[test]))]
        if telling and (usual.passed or (usual.tests and not set(usual.unloaded) - set(run.unloaded))):
            return Finding(Effect.FAILS, tests=tuple(telling))
        if not usual.tests:
            is_telling = usual.passed and not any(map(clues.is_beside_the_bug, run.missing))
            return Finding(Effect.FAILS if is_telling else Effect.BREAKS)
        # If all its tests ran and none failed, it objects to something else, such as the coverage.
        have_all_run = usual.passed and (run.tests or 0) >= usual.tests and not run.unloaded
        return Finding(Effect.NONE if have_all_run and not failed else Effect.BREAKS)

    def on_target(self, name: str) -> TrialRun:
        """The whole check without any bug, which must pass."""
        check = self._checks[name]
        key = self._key(name, self.repo.tree(self.commit), None, 0)
        if not self._look_up(key):
            progress.tick()
            checker, subject = self._checker, "the code as it is"
            # An earlier pass has no output to tell whether a runner names its tests there.
            is_known = checker.use_cache and check.names_its_tests and check == checker.config.checks[name]
            run = checker.experiment(self.commit, name, subject) if is_known else None
            run = checker.retry(
                self.commit, name, check, subject, run or checker.once(self.commit, name, check, subject)
            )
            catching.require_verdict(run)
            if not run.passed:
                raise RedTarget(run)
            self._flaky.update(run.result.flaky_tests)
            self._remember(key, trial_runs.summary(check, run, seconds(check.timeout)))
        return self._seen[key]

    def _run(self, name: str, tree: str, subject: str, only: Selection | None = None, turn: int = 0) -> TrialRun:
        key = self._key(name, tree, only, turn)
        if not self._look_up(key):
            if self.runs[name] == self._most_runs:
                raise OutOfRuns
            commit = self.repo.scratch_commit(tree, self.commit)
            run = self._within(self.on_target(name).seconds, commit, name, subject, only)
            if run.hung:
                # The time may have gone into a build or to other programs. Then today's code is slow too.
                usual = self._within(math.inf, self.commit, name, "the code as it is", only).seconds
                if _limit(usual) > 2 * run.seconds:
                    run = self._within(usual, commit, name, subject, only)
            self.runs[name] += 1
            self._remember(key, run)
        return self._seen[key]

    def _within(self, usual: float, commit: str, name: str, subject: str, only: Selection | None) -> TrialRun:
        progress.tick()
        check = self._checks[name]
        if only and not check.rerun:
            check, only = self._narrowed(name, only), None
        limit = min(_limit(usual), seconds(check.timeout))
        run = self._checker.once(commit, name, replace(check, timeout=limit), subject, only)
        return trial_runs.summary(check, run, limit)

    def _key(self, name: str, tree: str, only: Selection | None, turn: int) -> str:
        """By the edit and not the tree, since a change outside the check's inputs decides nothing."""
        if name not in self._conditions:
            self._conditions[name] = self._checker.conditions(self.commit, self._checks[name])
        edit = [[ascii(file.path), *file.after] for file in trees.changes(self.repo, self.commit, tree)]
        return digest([self._conditions[name], edit, only and ascii([only.tests, only.files]), turn])

    def _look_up(self, key: str) -> bool:
        if key not in self._seen and self._checker.use_cache and key in self._kept.values:
            self._seen[key] = self._kept.values[key]
        return key in self._seen

    def _remember(self, key: str, run: TrialRun) -> None:
        self._seen[key] = run
        if not run.has_no_verdict:
            self._kept.add(key, run)


def _limit(usual: float) -> float:
    return max(usual * _TIMES_AS_LONG, _SHORTEST_LIMIT)
