"""The tests that a fix brings, and what they say of other commits."""

import re
from enum import Enum, auto

from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.checks.selection import Selection
from gitloop.escapes.ledger import past
from gitloop.escapes.ledger.past import Span
from gitloop.escapes.proofs import catching
from gitloop.escapes.proofs.catching import Outcome, Versions
from gitloop.git import trees
from gitloop.git.trees import ABSENT, Entry
from gitloop.policy.values import matcher
from gitloop.source.ids import TestId

_WHOLE = TestId("")  # stands for a test, if the check names none
_NOT_WRITTEN_YET = re.compile(
    r"AttributeError|ImportError|ModuleNotFoundError|NameError|ReferenceError|unexpected keyword|positional argument"
    r"|is not a (function|constructor)|Cannot find module|does not provide an export|No such file|not found|undefined:"
)
_TELLING = re.compile(r"assert|error|fail|expect|not ok|panic", re.IGNORECASE)


class Shows(Enum):
    """What one of those tests shows at a commit."""

    BUG = auto()  # it fails as it does just before the fix
    PASS = auto()
    ABSENT = auto()  # it can't run, or what it uses is not there yet
    UNCLEAR = auto()  # it fails in another way, or the check can't start


class NoFailingTest(Exception):
    """Its text says what happens instead."""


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
        self._known: dict[tuple[str, bool], dict[TestId, Shows]] = {}
        versions = Versions(self._commit_with(fix.old, self._tests), self._commit_with(fix.new, {}))
        verdict = catching.judge(checker, name, versions, self._tests)
        if verdict.outcome is not Outcome.CAUGHT:
            raise NoFailingTest(verdict.why_not_caught)
        named = {test: verdict.run.failures.get(test, "") for test in verdict.tests}
        self._failures = named or {_WHOLE: verdict.run.result.tail}
        self._known[fix.old, True] = dict.fromkeys(self._failures, Shows.BUG)

    def _commit_with(self, commit: str, files: dict[str, Entry]) -> str:
        return self._repo.scratch_commit(trees.with_entries(self._repo, commit, files))

    def at(self, commit: str, *, with_todays_setup: bool = True) -> dict[TestId, Shows]:
        """By test. Today's lock files and test settings spare a setup for each commit, and mostly work."""
        key = commit, with_todays_setup
        if key not in self._known:
            setup = self._todays_setup(commit) if with_todays_setup else {}
            only = Selection(tests=tuple(self._failures)) if _WHOLE not in self._failures else None
            tried = self._commit_with(commit, setup | self._tests)
            run = self._checker.experiment(tried, self.name, f"{commit[:7]} with the fix's tests", only)
            seen = {test: self._shown(commit, test, run) for test in self._failures}
            is_telling = not {Shows.BUG, Shows.PASS}.isdisjoint(seen.values()) or bool(run.asserted)
            self._known[key] = seen if is_telling or not setup else self.at(commit, with_todays_setup=False)
        return self._known[key]

    def has_bug(self, commit: str) -> bool:
        return Shows.BUG in self.at(commit).values()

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

    def _shown(self, commit: str, test: TestId, run: CheckRun) -> Shows:
        if run.has_no_verdict:
            return Shows.UNCLEAR
        if test == _WHOLE:
            return self._shown_in_output(commit, run)
        if catching.has_passed(test, self._check, run):
            return Shows.PASS
        if test not in run.failures:
            return Shows.ABSENT
        if _without_addresses(run.failures[test]) == _without_addresses(self._failures[test]):
            return Shows.BUG if test in run.asserted else Shows.ABSENT
        return Shows.ABSENT if _NOT_WRITTEN_YET.search(run.failures[test]) else Shows.UNCLEAR

    def _shown_in_output(self, commit: str, run: CheckRun) -> Shows:
        if run.passed:
            return Shows.PASS
        before_fix = self._failures[_WHOLE]
        existing = trees.entries(self._repo, self.fix.old, *self.code) if self.code else {}
        lacks_the_code = bool(existing) and not trees.entries(self._repo, commit, *existing)
        if lacks_the_code or (_NOT_WRITTEN_YET.search(run.result.tail) and not _NOT_WRITTEN_YET.search(before_fix)):
            return Shows.ABSENT
        return Shows.BUG if _telling_lines(before_fix) <= _telling_lines(run.result.tail) else Shows.UNCLEAR


def _without_addresses(message: str) -> str:
    return re.sub(r"0x[0-9a-f]{6,}|/tmp/\S+|\bid='\d+'", "", message)


def _telling_lines(output: str) -> set[str]:
    """Without numbers, which may be lines, times or counts."""
    lines = [re.sub(r"\d+", "", _without_addresses(line)).strip() for line in output.splitlines()]
    return set(filter(_TELLING.search, lines)) or set(lines[-1:])
