"""Follow the target's tests through a change: which were only renamed, moved or renumbered, and which are lost."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from functools import cache, cached_property

from gitloop import toolchains
from gitloop.checks.result import CheckRun
from gitloop.gate.guards import parts
from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.policy.config import Check
from gitloop.policy.values import matcher
from gitloop.receipts.record import HeldPart
from gitloop.source.code_lines import content_of
from gitloop.source.ids import TestId
from gitloop.source.suite import Suite, Test

_ALIKE = 0.6  # to be shown as what a test has become
_MOST_SHOWN = 20
_HARMLESS_NAMES = {"AssertionError", "Exception", "BaseException", "print", "Log", "Logf", "assertTrue", "ok", "e"}


class Followed:
    def __init__(self, repo: Repo, check: Check, files: list[FileDiff]) -> None:
        """`files` are those of the change that hold tests."""
        self.repo = repo
        self.check = check
        self.files = {file.path: file for file in files}
        self.old = Suite()
        self.new = Suite()
        for file in files:
            read = Suite.read if matcher(check.tests)(file.path) else Suite.read_source
            read(self.old, file.path, content_of(repo, file.before))
            read(self.new, file.path, content_of(repo, file.after))
        self._old_at = _by_place(self.old)
        self._new_at = _by_place(self.new)
        self._is_kept = cache(lambda old, new: old.whole.is_kept_by(new.whole))

    # By the runner's report

    def lost(self, before: CheckRun, after: CheckRun) -> list[TestId]:
        """The tests that passed, and that no new id stands for. One id stands for one test at most."""
        gone = Counter(before.passed_tests) - Counter(after.passed_tests)
        gained = Counter(after.passed_tests) - Counter(before.passed_tests) if gone else Counter[TestId]()
        skips_more = len(after.skipped_tests) > len(before.skipped_tests)
        unclaimed: dict[Test, list[str]] = {}
        elsewhere = Counter[str]()  # the ids of tests in files that have not changed
        for test_id in gained.elements():
            if test := self.new.locate(test_id):
                unclaimed.setdefault(test, []).append(test.case_in(test_id) or "")
            elif not skips_more and self._data_has_only_grown:
                elsewhere[_without_case_numbers(test_id)] += 1
        lost = set()
        for test_id in gone.elements():
            if elsewhere[_without_case_numbers(test_id)]:
                elsewhere[_without_case_numbers(test_id)] -= 1
            elif not self._claim(test_id, unclaimed, skips_more):
                lost.add(test_id)
        return sorted(lost)

    def _claim(self, test_id: TestId, unclaimed: dict[Test, list[str]], skips_more: bool) -> bool:
        old = self.old.locate(test_id)
        if not old:
            return False
        case = old.case_in(test_id) or ""
        for new, cases in unclaimed.items():
            if not self._is_kept(old, new):
                continue
            if case in cases:
                cases.remove(case)
                return True
            other = next((each for each in cases if self._is_same_case(old, case, new, each)), None)
            if other is not None and not skips_more:
                cases.remove(other)
                return True
        return False

    def _is_same_case(self, old: Test, case: str, new: Test, other: str) -> bool:
        """Though their ids differ. Something in the tests themselves must explain that."""
        if old.is_class or new.is_class:
            return False
        if old.whole.rows == new.whole.rows and old.whole.labels != new.whole.labels:
            return True
        has_more_rows = old.whole.rows != new.whole.rows or self._data_has_only_grown
        return has_more_rows and _without_numbers(case) == _without_numbers(other)

    @cached_property
    def _data_has_only_grown(self) -> bool:
        """The files without a test, from which cases may be read."""
        with_tests = {test.path for suite in (self.old, self.new) for test in suite.tests}
        data = [file for path, file in self.files.items() if path not in with_tests]
        sides = ([_lines(content_of(self.repo, entry)) for entry in (file.before, file.after)] for file in data)
        return bool(data) and all(before <= after for before, after in sides)

    # By the text

    def weakened(self) -> list[Test]:
        """Those that have lost a row or can no longer fail. Where no report tells, also those switched off or gone."""
        rows = sum((test.whole.rows for test in self.new.tests), Counter[tuple[str, ...]]())
        has_report = toolchains.names_passing_tests(self.check)
        found = []
        for old in (test for test in self.old.tests if not test.is_class):
            successors = self._new_at.get(old.place, [])
            is_shorter = successors and all(len(new.whole.rows) < len(old.whole.rows) for new in successors)
            has_lost_a_row = is_shorter and not old.whole.rows.keys() <= rows.keys()
            cannot_fail = successors and all(_can_no_longer_fail(old, new) for new in successors)
            if has_lost_a_row or cannot_fail or not (has_report or self._still_runs(old)):
                found.append(old)
        return found

    def _still_runs(self, old: Test) -> bool:
        successors = self._new_at.get(old.place) or [new for new in self._arrived() if self._replaces(old, new)]
        return any(new.skips <= old.skips for new in successors) if successors else bool(old.skips)

    def _arrived(self) -> Iterator[Test]:
        return (test for test in self.new.tests if test.place not in self._old_at and not test.is_class)

    def _replaces(self, old: Test, new: Test) -> bool:
        """It does the same, in a file that the runner finds by the same patterns."""
        patterns = (matcher([pattern]) for pattern in self.check.tests)
        is_found = all(matches(new.path) for matches in patterns if matches(old.path))
        return is_found and old.own.is_kept_by(new.own) and old.whole.rows <= new.whole.rows

    def changed(self) -> list[tuple[Test, Test]]:
        """Those that are where they were, and do something else now."""
        pairs = ((old, self._new_at.get(old.place)) for old in self.old.tests if not old.is_class)
        return [(old, news[0]) for old, news in pairs if news and not any(self._is_kept(old, new) for new in news)]

    def edited(self) -> list[Test]:
        """Those that have changed, or whose text differs however slightly."""
        reworded = (old for old in self.old.tests for new in self._new_at.get(old.place, []) if old.text != new.text)
        return [*reworded, *(old for old, _ in self.changed())]

    def has_moved_something(self) -> bool:
        """Into a new file, beside which the target's copy would define it a second time."""
        added = {path for path, file in self.files.items() if file.added}
        return bool(self.new.names_in(added) & self.old.names_in(set(self.files)))

    # For the person who decides

    def parts_for(self, test_ids: Iterable[TestId]) -> list[HeldPart]:
        located: dict[Test | TestId, TestId] = {}
        for test_id in test_ids:
            located.setdefault(self.old.locate(test_id) or test_id, test_id)
        return [
            self.part_for(test, test_id) if isinstance(test, Test) else _by_id_alone(test_id)
            for test, test_id in list(located.items())[:_MOST_SHOWN]
        ]

    def part_for(self, old: Test, test_id: str = "") -> HeldPart:
        what = str(test_id) if old.is_class else " > ".join(old.place[1:])
        namesakes = self._new_at.get(old.place) or [new for new in self._arrived() if new.place[1:] == old.place[1:]]
        new = max(namesakes or self._arrived(), key=lambda new: _similarity(old, new), default=None)
        if not new or (not namesakes and _similarity(old, new) < _ALIKE):
            return parts.of_text(old.path, f"{what} is gone", old.text, "")
        if old.own.is_kept_by(new.own) or old.is_class:  # so the cause is around it: a table, a helper or its file
            moved = f", now in {new.path}" if new.path != old.path else ""
            around = FileDiff(old.path, self.files[old.path].before, self.files[new.path].after)
            return parts.of_file(self.repo, around, what + moved)
        return parts.of_text(old.path, what, old.text, new.text)


def _can_no_longer_fail(old: Test, new: Test) -> bool:
    """A name that it didn't use before may be a helper in another file, which asserts in its place."""
    return old.whole.can_fail and not new.whole.can_fail and new.own.words <= old.own.words | _HARMLESS_NAMES


def _by_id_alone(test_id: TestId) -> HeldPart:
    """For a test whose text is not in the change, as when a setting deselects it."""
    return parts.of_text("", f"{test_id} no longer passes", "", "")


def _by_place(suite: Suite) -> dict[tuple[str, ...], list[Test]]:
    found: dict[tuple[str, ...], list[Test]] = {}
    for test in suite.tests:
        found.setdefault(test.place, []).append(test)
    return found


def _without_numbers(case: str) -> str:
    return re.sub(r"[\d_#]", "", case)


def _without_case_numbers(test_id: TestId) -> str:
    """Digits in the name of the test itself, as in `test_404`, stay."""
    own_name = re.match(r"\w+", test_id.name)
    if not own_name:
        return _without_numbers(test_id)
    return TestId.of(test_id.owner, own_name[0] + _without_numbers(test_id.name[own_name.end() :]))


def _lines(content: bytes) -> Counter[bytes]:
    return Counter(line.strip().removesuffix(b",") for line in content.splitlines())


def _similarity(old: Test, new: Test) -> float:
    return SequenceMatcher(None, old.text.split(), new.text.split()).quick_ratio()
