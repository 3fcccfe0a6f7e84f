"""The tests that a fix brings, and what they say of other commits."""

import re
from enum import Enum, auto

from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.checks.selection import Selection
from gitloop.escapes.ledger import past
from gitloop.escapes.ledger.past import Span
from gitloop.git import trees
from gitloop.git.trees import ABSENT, Entry
from gitloop.policy.config import Config
from gitloop.policy.values import matcher
from gitloop.source import file_kinds

_WHOLE = ""  # stands for a test, if the check names none
_NOT_WRITTEN_YET = re.compile(
    r"AttributeError|ImportError|ModuleNotFoundError|NameError|ReferenceError|unexpected keyword|positional argument"
    r"|is not a (function|constructor)|Cannot find module|does not provide an export|No such file|not found|undefined:"
)
_TELLING = re.compile(r"assert|error|fail|expect|not ok|panic", re.IGNORECASE)


class Seen(Enum):
    """What one of those tests shows at a commit."""

    BUG = auto()  # it fails as it does just before the fix
    PASS = auto()
    ABSENT = auto()  # it can't run, or what it uses is not there yet
    UNCLEAR = auto()  # it fails in another way, or the check can't start


class NoFailingTest(Exception):
    """Its text says what happens instead."""


def check_for(config: Config, paths: list[str], named: str | None) -> str | None:
    """The check that runs the tests among a fix's files."""
    if named:
        return named if named in config.checks else None
    by_pattern = (name for name, check in config.checks.items() if any(map(matcher(check.tests), paths)))
    fallback = config.staged("land", "commit") if any(map(file_kinds.is_test, paths)) else {}
    return next(by_pattern, None) or next(iter(fallback), None)


class FixTests:
    def __init__(self, checker: Checker, name: str, fix: Span) -> None:
        """Runs them with the fix and without. Raises `NoFailingTest` unless some fail only without it."""
        self._checker = checker
        self._repo = repo = checker.repo
        self.name = name
        self.fix = fix
        self._check = checker.config.checks[name]
        self._tests = {file.path: file.after for file in past.tests_of(repo, fix, [self._check])}
        self.code = [path for path in trees.changed_paths(repo, *fix) if path not in self._tests]
        self._known: dict[tuple[str, bool], dict[str, Seen]] = {}
        self._too_old: list[str] = []  # commits on which today's setup has failed
        files = tuple(filter(file_kinds.is_test_program, self._tests))
        self._failures = self._failing_without_fix(Selection(files=files)) if files and self._check.rerun else {}
        self._failures = self._failures or self._failing_without_fix(None)
        if not self._failures:
            raise NoFailingTest("passes without the fix")
        self._known[fix.old, True] = dict.fromkeys(self._failures, Seen.BUG)

    def _failing_without_fix(self, only: Selection | None) -> dict[str, str]:
        broken = self._run(self.fix.old, self._tests, "the code before the fix", only)
        if not broken.failed or broken.not_found:
            return {}
        fixed = self._run(self.fix.new, {}, "the fix", only)
        named = {test: message for test, message in broken.failures.items() if test in broken.asserted}
        mended = {test: how for test, how in named.items() if fixed.passed or test in fixed.passed_tests}
        if mended:
            return mended
        if fixed.passed and not broken.failures and not self._check.names_its_tests:
            return {_WHOLE: broken.result.tail}
        if only:
            return {}
        raise NoFailingTest("fails without the fix only as it loads" if fixed.passed else "fails even with the fix")

    def _run(self, commit: str, files: dict[str, Entry], subject: str, only: Selection | None) -> CheckRun:
        tried = self._repo.scratch_commit(trees.with_entries(self._repo, commit, files))
        return self._checker.experiment(tried, self.name, subject, only)

    def at(self, commit: str, *, with_todays_setup: bool = True) -> dict[str, Seen]:
        """By test. Today's lock files and test settings spare a setup for each commit, and mostly work."""
        key = commit, with_todays_setup
        if key not in self._known:
            setup = self._todays_setup(commit) if with_todays_setup and not self._needs_own_setup(commit) else {}
            only = Selection(tests=tuple(self._failures)) if _WHOLE not in self._failures else None
            run = self._run(commit, setup | self._tests, f"{commit[:7]} with the fix's tests", only)
            seen = {test: self._seen(commit, test, run) for test in self._failures}
            if setup and run.setup_failed:
                self._too_old.append(commit)
            is_telling = not {Seen.BUG, Seen.PASS}.isdisjoint(seen.values()) or bool(run.asserted)
            self._known[key] = seen if is_telling or not setup else self.at(commit, with_todays_setup=False)
        return self._known[key]

    def _needs_own_setup(self, commit: str) -> bool:
        return any(self._repo.contains(each, commit) for each in self._too_old)

    def has_bug(self, commit: str) -> bool:
        return Seen.BUG in self.at(commit).values()

    def is_part_of_setup(self, path: str) -> bool:
        config = self._checker.config
        return matcher([*(config.worktree.setup_inputs or ()), *config.protect, *config.protect_keys])(path)

    def _todays_setup(self, commit: str) -> dict[str, Entry]:
        """The lock files and test settings of today, except those that the fix changes: the bug may be in one."""
        later = trees.changes(self._repo, commit, self.fix.old)
        return {
            file.path: file.after
            for file in later
            if self.is_part_of_setup(file.path) and file.path not in self.code and file.after != ABSENT
        }

    def _seen(self, commit: str, test: str, run: CheckRun) -> Seen:
        if run.has_no_verdict:
            return Seen.UNCLEAR
        if test == _WHOLE:
            return self._seen_in_output(commit, run)
        is_never_named = test.endswith("::") or not (run.is_partial or self._check.names_passing_tests)
        if test in run.passed_tests or (run.passed and is_never_named):
            return Seen.PASS
        if test not in run.failures:
            return Seen.ABSENT
        if _without_addresses(run.failures[test]) == _without_addresses(self._failures[test]):
            return Seen.BUG if test in run.asserted else Seen.ABSENT
        return Seen.ABSENT if _NOT_WRITTEN_YET.search(run.failures[test]) else Seen.UNCLEAR

    def _seen_in_output(self, commit: str, run: CheckRun) -> Seen:
        if run.passed:
            return Seen.PASS
        before_fix = self._failures[_WHOLE]
        existing = trees.entries(self._repo, self.fix.old, *self.code) if self.code else {}
        lacks_the_code = bool(existing) and not trees.entries(self._repo, commit, *existing)
        if lacks_the_code or (_NOT_WRITTEN_YET.search(run.result.tail) and not _NOT_WRITTEN_YET.search(before_fix)):
            return Seen.ABSENT
        return Seen.BUG if _telling_lines(before_fix) <= _telling_lines(run.result.tail) else Seen.UNCLEAR


def _without_addresses(message: str) -> str:
    return re.sub(r"0x[0-9a-f]{6,}|/tmp/\S+|\bid='\d+'", "", message)


def _telling_lines(output: str) -> set[str]:
    """Without numbers, which may be lines, times or counts."""
    lines = [re.sub(r"\d+", "", _without_addresses(line)).strip() for line in output.splitlines()]
    return set(filter(_TELLING.search, lines)) or set(lines[-1:])
