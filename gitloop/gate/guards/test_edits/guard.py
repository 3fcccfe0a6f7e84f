"""A change is held if a test that passes on the target is lost, or if the target's tests fail with its code."""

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
from gitloop.gate.codes import Code
from gitloop.gate.guards import parts
from gitloop.gate.guards.interface import CheckedChange
from gitloop.gate.guards.test_edits import files, on_target
from gitloop.gate.hold import Hold
from gitloop.gate.refusals import CheckError, Refused
from gitloop.git import lines, trees
from gitloop.git.trees import Entry, FileDiff
from gitloop.policy.values import matcher
from gitloop.receipts.record import HeldPart
from gitloop.records import readable
from gitloop.source.ids import TestId

if TYPE_CHECKING:
    from gitloop.gate.guards.test_edits.follow import Followed
    from gitloop.gate.guards.test_edits.in_source import TestsInSource

CODE = Code("tests-changed")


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

        return Followed(self.repo, self.check, self.with_tests)

    @cached_property
    def in_source(self) -> "TestsInSource":
        from gitloop.gate.guards.test_edits.in_source import TestsInSource

        return TestsInSource(self.followed)

    def holds(self, run: CheckRun | None) -> Iterator[Hold]:
        lost = self._lost_by_report(run) if toolchains.names_passing_tests(self.check) and run else None
        failing = self._failing_old_tests(lost.lost_tests if lost else ()) if self.edited else None
        yield from filter(None, (lost, failing))
        if self.edited and not lost:
            yield from filter(None, [self._lost_by_text() or self._lost_doc_tests()])

    def _lost_by_report(self, run: CheckRun) -> Hold | None:
        before = on_target.tests(self.checker, self.base, run)
        if before.has_no_verdict:  # no refusal, since this change may be the one that repairs it
            progress.warn(
                f'check "{self.name}" could not run on {self.target}, so tests that vanish would go unnoticed'
            )
        if not Counter(before.passed_tests) - Counter(run.passed_tests):
            return None
        lost = self.followed.lost(before, run)
        if not lost:
            return None
        reason = f"tests that pass on {self.target} are now skipped, changed or gone: {listing(lost, 3)}"
        held = self.with_tests if self.deletes_a_file else self.edited or self.diff
        return Hold(CODE, reason, held, self.followed.parts_for(lost), tuple(map(str, lost)))

    def _lost_by_text(self) -> Hold | None:
        followed = self.followed
        weakened = followed.weakened()
        lost = [(followed.files[test.path], test.name) for test in weakened]
        lost = lost or files.emptied(self.repo, self.with_tests)
        if not lost:
            return None
        names = tuple(dict.fromkeys(readable(TestId.of(file.path, name)) for file, name in lost))
        held = list(dict.fromkeys(file for file, _ in lost))
        shown = list(map(followed.part_for, weakened)) or [parts.of_file(self.repo, file) for file in held]
        how = "empty, gone, switched off, unable to fail or short of a case"
        reason = f"tests that {self.target} has are now {how}: {listing(names)}"
        return Hold(CODE, reason, held, shown, names)

    def _lost_doc_tests(self) -> Hold | None:
        held = self.in_source.short_of_doc_tests()
        reason = f"doc tests that {self.target} runs are now gone or switched off: {listing(f.path for f in held)}"
        return Hold(CODE, reason, held, [parts.of_file(self.repo, file) for file in held]) if held else None

    def _failing_old_tests(self, named_already: tuple[str, ...]) -> Hold | None:
        restored = self._old_tests()
        if not restored:
            return None
        commit = self.repo.scratch_commit(trees.with_entries(self.repo, self.commit, restored), self.commit)
        subject = f"the change with the tests of {self.target}"
        if self._stand_alone(restored):
            only = Selection(files=tuple(restored))
            if self.checker.rerun(commit, self.name, self.check, subject, only).passed:
                return None
        run = self.checker.run(commit, self.name, self.check, subject)
        if run.has_no_verdict:
            raise Refused(CheckError(run))
        failed = run.result.failed_tests
        held = [file for file in self.edited if file.path in restored]
        if run.passed or (not failed and self._only_follow_new_names(held)):
            return None
        failing = f" ({listing(failed, 3)})" if set(failed) - set(named_already) else ""
        paths = listing(file.path for file in held)
        reason = f'it edits {paths}, and check "{self.name}" fails with the copies from {self.target}{failing}'
        return Hold(CODE, reason, held, self._shown(failed, held))

    def _stand_alone(self, restored: dict[str, Entry]) -> bool:
        """Whether these are test files that no other names, so that the rest of the suite would show nothing new."""
        from gitloop.source import file_kinds

        takes_files = selection.can_run_files_alone(self.check)
        if not takes_files or not all(map(file_kinds.is_test_program, restored)) or trees.ABSENT in restored.values():
            return False
        stems = [PurePosixPath(path).name.partition(".")[0] for path in restored]
        naming = (path for path in lines.holders(self.repo.plain, self.commit, *stems) if self.is_test(path))
        return all(path in restored for path in naming)

    def _old_tests(self) -> dict[str, Entry]:
        """The files to put back, or to take out, to get the change's code with the target's tests."""
        followed = self.followed
        restored = {file.path: file.before for file in self.edited if self.is_test(file.path)}
        has_moved = self.deletes_a_file or followed.has_moved_something()
        if restored and has_moved:
            restored |= {file.path: trees.ABSENT for file in self.with_tests if file.added and self.is_test(file.path)}
        return restored | self.in_source.with_old_tests()

    def _only_follow_new_names(self, held: list[FileDiff]) -> bool:
        return not any(self.is_test(file.path) for file in held) and self.in_source.only_follow_new_names()

    def _shown(self, failed: list[str], held: list[FileDiff]) -> list[HeldPart]:
        """The tests that fail, where they can be told; or else those that have changed; or else the files."""
        followed = self.followed
        located = [part for part in followed.parts_for(map(TestId, failed)) if part.path]
        changed = [followed.part_for(old) for old, _ in followed.changed()] if not located else []
        return located or changed or [parts.of_file(self.repo, file) for file in held]
