"""A change is held if it loses a test or an assertion of the target, or if the target's tests fail with its code."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, reduce
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from gitloop import progress, toolchains
from gitloop.checks import selection
from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.checks.selection import Selection
from gitloop.errors import listing
from gitloop.gate import approvals
from gitloop.gate.guards import parts
from gitloop.gate.guards.interface import CheckedChange
from gitloop.gate.guards.test_edits import files, on_target
from gitloop.gate.hold import Hold
from gitloop.gate.refusals import CheckError, Refused
from gitloop.git import lines, trees
from gitloop.git.trees import Entry, FileDiff
from gitloop.policy.values import matcher
from gitloop.source.ids import TestId

if TYPE_CHECKING:
    from gitloop.gate.guards.test_edits.follow import Followed

CODE = files.CODE
_SHORT_OF_COVERAGE = r"(?i)\bcoverage\b.*\b(not (been )?(reached|met|meet)|less than|below)\b"


def guard(checked: CheckedChange) -> Iterator[Hold]:
    checker = checked.checker
    shown = approvals.approved_before(checker.repo, checked.change, CODE, checked.base, checked.commit)
    if shown:
        hold: Hold | None = Hold.from_record(shown, checked.diff)
    else:
        hold = tests_changed(checker, checked.base, checked.commit, checked.diff, checked.runs)
    if hold:
        yield hold._replace(needs_approval=checker.config.test_edits == "hold")


def tests_changed(checker: Checker, base: str, commit: str, diff: list[FileDiff], runs: list[CheckRun]) -> Hold | None:
    """`runs` are the passes of `commit`."""
    passes = {run.result.name: run for run in runs}
    guards = (_Guard(checker, base, commit, diff, name) for name in checker.config.checks)
    holds = [hold for guard in guards for hold in guard.holds(passes.get(guard.name))]
    if not holds:
        return None
    joined = reduce(Hold.joined_with, holds)
    return joined._replace(diff=sorted(joined.diff), parts=parts.without_repeats(joined.parts))


def _beyond(failing: Hold, holds: list[Hold]) -> Iterator[Hold]:
    """An edit that makes the target's tests fail is shown with those, and not a second time."""
    shown = [(part.path, part.before, part.after) for part in failing.parts]
    for hold in holds:
        others = [part for part in hold.parts if (part.path, part.before, part.after) not in shown or not part.path]
        if others or not set(hold.diff) <= set(failing.diff):
            yield hold._replace(parts=others)


class _Guard:
    """What the change does to the tests of one check."""

    def __init__(self, checker: Checker, base: str, commit: str, diff: list[FileDiff], name: str) -> None:
        self.checker = checker
        self.repo = checker.repo
        self.target = checker.target
        self.base = base
        self.commit = commit
        self.diff = diff
        self.name = name
        self.check = checker.config.checks[name]
        self.is_test = matcher(self.check.tests)
        self.with_tests = files.with_tests(self.check, diff)
        self.edited = [file for file in self.with_tests if not file.added]
        self.deletes_a_file = any(file.after == trees.ABSENT for file in self.edited)  # or moves one

    @cached_property
    def followed(self) -> "Followed":
        from gitloop.gate.guards.test_edits.follow import Followed  # it loads the parsers

        return Followed(self.repo, self.check, self.base, self.commit, self.diff)

    def holds(self, run: CheckRun | None) -> list[Hold]:
        before = self._on_target(run) if toolchains.names_passing_tests(self.check) and run else None
        has_lost_an_id = before and run and Counter(before.passed_tests) - Counter(run.passed_tests)
        if not (has_lost_an_id or self.with_tests):
            return []
        from gitloop.gate.guards.test_edits import losses

        found = losses.found(self.followed, self.target, (before, run) if before and run else None)
        if not self.followed.unreadable.keys().isdisjoint(file.path for file in self.edited):
            return found
        failing = self._failing_old_tests()
        return [*_beyond(failing, found), failing] if failing else found

    def _on_target(self, run: CheckRun) -> CheckRun:
        before = on_target.tests(self.checker, self.base, run)
        if before.has_no_verdict:  # no refusal, since this change may be the one that repairs it
            progress.warn(
                f'check "{self.name}" could not run on {self.target}, so tests that vanish would go unnoticed'
            )
        return before

    def _failing_old_tests(self) -> Hold | None:
        """Run the change's code with the target's test files."""
        from gitloop.gate.guards.test_edits import old_copies, reach, shown

        followed = self.followed
        restored = old_copies.of_edited_files(followed)
        reaches_others = reach.may_reach_other_tests(followed)
        if reaches_others or (restored and (self.deletes_a_file or followed.has_moved_something())):
            restored |= old_copies.without_new_files(followed)
        run = self._run_with(restored, is_whole=reaches_others) if restored else None
        if not run or not self._shows_a_break(run, restored):
            return None
        failed = run.result.failed_tests
        edited = [file for file in self.edited if file.path in restored]
        added = [file for file in self.with_tests if file.added and file.path in restored and reaches_others]
        failing = f" ({listing(failed, 3)})" if failed else ""
        paths = listing(file.path for file in [*edited, *added])
        what = "edits" if not added else "edits or adds" if edited else "adds"
        how = f"with the copies from {self.target}" if edited else f"with only the tests of {self.target}"
        reason = f'it {what} {paths}, and check "{self.name}" fails {how}{failing}'
        located = [part for part in shown.of_ids(followed, map(TestId, failed)) if part.path]
        changed = [shown.of_test(followed, old) for old in followed.changed()[: shown.MOST]] if not located else []
        excerpts = located or changed or [parts.of_file(self.repo, file) for file in edited]
        return Hold(CODE, reason, [*edited, *added], [*excerpts, *(parts.of_file(self.repo, file) for file in added)])

    def _run_with(self, restored: dict[str, Entry], *, is_whole: bool) -> CheckRun:
        commit = self.repo.scratch_commit(trees.with_entries(self.repo, self.commit, restored), self.commit)
        subject = f"the change with the tests of {self.target}"
        if not is_whole and self._stand_alone(restored):
            run = self.checker.rerun(commit, self.name, self.check, subject, Selection(files=tuple(restored)))
            if run.passed:
                return run
        run = self.checker.run(commit, self.name, self.check, subject)
        if run.has_no_verdict:
            raise Refused(CheckError(run))
        return run

    def _shows_a_break(self, run: CheckRun, restored: dict[str, Entry]) -> bool:
        """Whether the target's tests fail because of the change.

        They may only fall short of a minimum of coverage, or fail on the target too, so that the change repairs them.
        """
        followed = self.followed
        with_tests = {test.path for suite in (followed.old, followed.new) for test in suite.tests}
        if run.passed or not run.passed_tests or not restored.keys() <= with_tests:
            return not run.passed
        if not run.failures and not re.search(_SHORT_OF_COVERAGE, run.result.tail):
            return True  # something that the report leaves out, such as a doc test or a later step of the check
        if not set(map(followed.old.locate, run.failures)) <= set(followed.edited):
            return True
        there = self.checker.baseline(self.base, self.name, self.check, self.target, run.failures)
        missing = map(followed.old.locate, set(there.passed_tests) - set(run.passed_tests))
        is_excused = all(test in followed.edited and test and followed.tests_removed_code(test) for test in missing)
        return not (is_excused and run.failures.keys() <= there.failures.keys())

    def _stand_alone(self, restored: dict[str, Entry]) -> bool:
        """Whether these are test files that no other names, so that the rest of the suite would show nothing new."""
        from gitloop.source import file_kinds

        takes_files = selection.can_run_files_alone(self.check)
        if not takes_files or not all(map(file_kinds.is_test_program, restored)) or trees.ABSENT in restored.values():
            return False
        stems = [PurePosixPath(path).name.partition(".")[0] for path in restored]
        naming = (path for path in lines.holders(self.repo.plain, self.commit, *stems) if self.is_test(path))
        return all(path in restored for path in naming)
