"""The tests that a fix brings, and what they say of other commits."""

import time
from enum import Enum, auto
from functools import cache

from msgspec.structs import replace

from gitloop.checks import known_failures
from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.checks.selection import Selection, narrowed
from gitloop.escapes.ledger import evidence
from gitloop.escapes.ledger.past import Span
from gitloop.escapes.origin import limits
from gitloop.escapes.origin.limits import Budget
from gitloop.escapes.origin.old_code import OldCode
from gitloop.escapes.proofs import failures
from gitloop.escapes.proofs.failures import NewNames, without_numbers
from gitloop.escapes.proofs.observing import WHOLE_CHECK, CaseResult, Observed
from gitloop.git import trees
from gitloop.policy.config import Check
from gitloop.source import file_kinds
from gitloop.source.ids import TestId
from gitloop.toolchains import missing_names, runner_of
from gitloop.toolchains.runners.base import Runner
from gitloop.toolchains.runners.outputs import count_skipped

_MOST_WRITTEN = 3
_SLOWER = 4  # times as long as it should take, before a run is stopped
_SHORTEST_TIMEOUT = 10  # seconds


class Shows(Enum):
    """What one of those tests shows at a commit."""

    BUG = auto()  # it fails as it does just before the fix, but for the numbers that it prints
    FAILURE = auto()  # it runs, and fails in another way
    PASS = auto()
    ABSENT = auto()  # it can't run, or what it uses is not there yet
    UNCLEAR = auto()  # the check can't start, or doesn't tell


FAILS = (Shows.BUG, Shows.FAILURE)


class NoFailingTest(Exception):
    """Its text says what happens instead."""


class FixTests:
    """Those of one check's tests that fail while running on the code before a fix."""

    def __init__(self, checker: Checker, name: str, fix: Span, usual_seconds: float | None = None) -> None:
        """Runs the fix's test files on that code. Raises `NoFailingTest`. `usual_seconds` is the check's time."""
        self._checker = self._for_older_commits = checker
        self._repo = repo = checker.repo
        self.name = name
        self.fix = fix
        self.budget: Budget | None = None
        self._check = checker.config.checks[name]
        self._old = old = OldCode(repo, checker.config, name, fix)
        self.code = [file.path for file in old.code]
        self.files = [file.path for file in old.tests if file.after != trees.ABSENT]
        self._only = Selection(files=tuple(filter(file_kinds.may_be_given_to_a_runner, self.files)))
        self._known: dict[tuple[str, bool], dict[TestId, Shows]] = {}
        self._by_tree: dict[str, dict[TestId, Shows]] = {}
        self._last_seconds = 0.0
        self._runner: Runner | None = None  # that names them
        self._failures: dict[TestId, str] = {}
        self._run_with_fix: CheckRun | None = None
        self._may_fail_for_running_alone = True

        # The bug may be an endless loop, and nobody should wait half an hour to learn that.
        usual = self._with_fix().result.duration_ms / 1000 if usual_seconds is None else usual_seconds
        self._checker = limits.with_timeout(checker, name, max(_SHORTEST_TIMEOUT, _SLOWER * usual))
        self._failures = self._failing_on_old_code()
        self.keep_only(list(self._failures))
        if self._run_with_fix:  # it costs nothing, and may spare the search for an origin
            self.keep_those_that_pass_with_the_fix()
        root = checker.gate.path / self._check.folder
        self._written: dict[TestId, str] = (
            {test: self._runner.as_written(test, root) for test in self._failures} if self._runner else {}
        )

    @classmethod
    def proven(cls, checker: Checker, name: str, fix: Span) -> "FixTests":
        """Only those that fail again, and pass with the fix."""
        tests = cls(checker, name, fix)
        tests.keep_those_that_fail_again()
        tests.keep_those_that_pass_with_the_fix()
        return tests

    @property
    def written(self) -> list[str]:
        """A few of them, for a record: each with one of its cases, as the runner writes it."""
        by_function = {written.partition("[")[0]: written for written in reversed(self.every_written.values())}
        return list(map(evidence.brief, sorted(by_function.values())[:_MOST_WRITTEN]))

    @property
    def every_written(self) -> dict[TestId, str]:
        return {test: written for test, written in self._written.items() if test in self._failures}

    def limit_to(self, budget: Budget) -> None:
        """An older commit may have a bug that makes them hang, so each run gets little more time than the last took."""
        self.budget = budget
        self._for_older_commits = limits.with_timeout(self._checker, self.name, _SLOWER * self._last_seconds + 1)

    def keep_only(self, tests: list[TestId], otherwise: str = "") -> None:
        if not tests:
            raise NoFailingTest(otherwise)
        self._failures = {test: self._failures[test] for test in tests}
        self._known[self.fix.old, True] = dict.fromkeys(tests, Shows.BUG)
        if self._run_with_fix and count_skipped(self._run_with_fix.result.tail):
            self._run_with_fix = None  # its count is of more tests than later runs have
        if self._check.names_its_tests:
            self._only = self._only._replace(tests=tuple(tests))

    def keep_those_that_fail_again(self) -> None:
        """A flaky test shows nothing. A failure at an older commit spares the run."""
        older = [shown for (commit, _), shown in self._known.items() if commit != self.fix.old]
        if self._check.retries and not any(each[test] in FAILS for each in older for test in self._failures):
            again = [test for test, shown in self._once_more(self.fix.old).items() if shown in FAILS]
            self.keep_only(again, "fails on the old code only now and then")

    def is_steady_at(self, commit: str) -> bool:
        """Whether they show the same there a second time."""
        return not self._check.retries or self._once_more(commit) == self.at(commit)

    def _once_more(self, commit: str) -> dict[TestId, Shows]:
        tried = self._old.with_tests(commit)
        run = self._run(self._for_older_commits, tried, f"{commit[:7]} with the fix's tests", turn=1)
        return self._shown_by(run)

    def keep_those_that_pass_with_the_fix(self) -> None:
        passing = [test for test, shown in self._shown_by(self._with_fix()).items() if shown is Shows.PASS]
        self.keep_only(passing, "could not run" if self._with_fix().has_no_verdict else "fails even with the fix")
        self._may_fail_for_running_alone = False

    def keep_those_that_can_pass_alone(self) -> None:
        """One may need another test to run first. If they failed in the whole check, the gate's own run is enough."""
        if self._may_fail_for_running_alone:
            self.keep_those_that_pass_with_the_fix()

    def _run_on_old_code(self) -> CheckRun:
        run = self._run(self._checker, self._old.with_tests(self.fix.old), "the code before the change")
        was_narrowed = self._narrowed(self._checker) != self._checker.config.checks[self.name]
        self._may_fail_for_running_alone = run.is_partial or was_narrowed
        run, self._runner = failures.named(self._check, run)
        return run

    def _failing_on_old_code(self) -> dict[TestId, str]:
        """The tests that fail there while running, each with its message."""
        new_names = NewNames(self._repo, self._old.code, self._old.tests)
        run = self._run_on_old_code()
        if run.failed and not run.asserted:  # one import of a new name keeps all the tests of a file from running
            self._old.added_names = new_names.names
            if self._old.with_added_names(self.fix.old):
                run = self._run_on_old_code()
                # Those definitions may need further ones.
                new_names.names = new_names.names | missing_names.told_in(
                    "\n".join([*run.failures.values(), run.result.tail])
                )
        if run.has_no_verdict or run.not_found:
            raise NoFailingTest("could not run on the old code, which shows nothing")
        if run.passed:
            raise NoFailingTest("passes on the old code with the fix's tests, so it would not catch the bug")
        failed = {test: run.failures.get(test, "") for test in run.asserted}
        if not self._runner and run.is_plain_exit:
            failed = {WHOLE_CHECK: run.result.tail}
        excused = known_failures.listed(self._check)
        found = {test: text for test, text in failed.items() if test not in excused and not new_names.explain(text)}
        if not found:
            message = (
                "fails on the old code only with an error, such as a missing name; its test must run there, and fail"
            )
            raise NoFailingTest(message)
        return found

    def _with_fix(self) -> CheckRun:
        if not self._run_with_fix:
            self._run_with_fix = self._run(self._checker, self._repo.scratch_commit(self.fix.new), "the change")
        return self._run_with_fix

    def _run(self, checker: Checker, commit: str, subject: str, turn: int = 0) -> CheckRun:
        started = time.monotonic()
        if self._check.rerun and (self._only.tests or self._only.files):
            run = checker.rerun(commit, self.name, checker.config.checks[self.name], subject, self._only, turn)
        else:
            check = self._narrowed(checker)
            run = checker.reusing_bytecode({self.name: check}).experiment(commit, self.name, subject)
        self._last_seconds = time.monotonic() - started
        return run

    def _narrowed(self, checker: Checker) -> Check:
        runner = self._runner or runner_of(self._check)
        names = [runner.names_in(test)[-1] for test in self._failures if test != WHOLE_CHECK]
        names = names or limits.edited_tests(self._repo, self._old.tests)
        return narrowed(checker.config.checks[self.name], runner, names)

    def at(self, commit: str, *, with_todays_setup: bool = True) -> dict[TestId, Shows]:
        """By test."""
        key = commit, with_todays_setup
        if key not in self._known:
            self._known[key] = self._try(commit, with_todays_setup)
        return {test: self._known[key][test] for test in self._failures}

    def _try(self, commit: str, with_todays_setup: bool) -> dict[TestId, Shows]:
        tried = self._old.with_tests(commit, with_todays_setup=with_todays_setup)
        tree = self._repo.tree(tried)
        if tree in self._by_tree:  # as a merge often has the files of the commit that it brought
            return self._by_tree[tree]
        if self.budget:
            if self._old.needs_other_setup(tried):
                return dict.fromkeys(self._failures, Shows.UNCLEAR)
            self.budget.spend(self._last_seconds)
        run = self._run(self._for_older_commits, tried, f"{commit[:7]} with the fix's tests")
        seen = self._shown_by(run)
        is_telling = any(each in (*FAILS, Shows.PASS) for each in seen.values()) or bool(run.asserted)
        has_own_setup_left = with_todays_setup and not self.budget and self._old.todays_setup(commit)
        if self.budget and Shows.PASS in seen.values():
            self.budget.allow_to_finish()
        if is_telling:
            self._by_tree[tree] = seen
        return self.at(commit, with_todays_setup=False) if has_own_setup_left and not is_telling else seen

    def fails_at(self, commit: str) -> bool:
        return any(each in FAILS for each in self.at(commit).values())

    def all_begin_to_fail_at(self, origin: str) -> bool:
        before = (shown for parent in self._repo.parents(origin)[:1] for shown in self.at(parent).values())
        return all(shown in FAILS for shown in self.at(origin).values()) and not any(each in FAILS for each in before)

    @property
    def has_passed_before(self) -> bool:
        """At any of the older commits that have been tried."""
        older = (shown for (commit, _), shown in self._known.items() if self._repo.contains(self.fix.old, commit))
        return any(shown[test] is Shows.PASS for shown in older for test in self._failures)

    def is_part_of_setup(self, path: str) -> bool:
        return self._old.is_part_of_setup(path)

    def _shown_by(self, run: CheckRun) -> dict[TestId, Shows]:
        if run.has_no_verdict or (run.failed and not run.is_plain_exit and not run.failures):  # as after a timeout
            return dict.fromkeys(self._failures, Shows.UNCLEAR)
        observed = Observed.of_run(self._check, run)
        has_run_all_tests = cache(lambda: self._has_run_all_tests(observed.run))

        def shown(test: TestId) -> Shows:
            match observed.of(test):
                case CaseResult.FAILED:
                    otherwise = Shows.UNCLEAR if test == WHOLE_CHECK else Shows.FAILURE  # it may be any other test's
                    return self._kind_of_failure(test, observed.failure(test), otherwise)
                case CaseResult.PASSED:
                    is_sure = test == WHOLE_CHECK or test in observed.run.passed_tests or has_run_all_tests()
                    return Shows.PASS if is_sure else Shows.UNCLEAR
            return Shows.ABSENT if observed.names_tests else Shows.UNCLEAR

        return {test: shown(test) for test in self._failures}

    def _kind_of_failure(self, test: TestId, message: str, otherwise: Shows) -> Shows:
        before_fix = self._failures[test]
        if missing_names.told_in(message) - missing_names.told_in(before_fix):
            return Shows.ABSENT
        return Shows.BUG if without_numbers(message) == without_numbers(before_fix) else otherwise

    def _has_run_all_tests(self, run: CheckRun) -> bool:
        """For a runner that names only failures: a test that it skipped, or never got to, has not passed."""
        skipped = count_skipped(run.result.tail)
        if skipped and skipped > count_skipped(self._with_fix().result.tail):
            return False
        if not run.failures:  # it may yet fall short of a minimum of coverage
            return True
        assert self._runner
        check = replace(self._check, runner=self._runner.name)
        has_no_other_reason = self._runner.has_only_failed_tests(run.result.exit_code or 0, run.result.tail.split("\n"))
        return has_no_other_reason and not known_failures.obstacle_in_command(self._repo, self.fix.old, check)
