"""Follow the tests that a runner reported on the target to those that it reports with the change."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

from gitloop.checks.result import CheckRun
from gitloop.gate.guards.test_edits.follow import Followed
from gitloop.source import plain_lines
from gitloop.source.ids import TestId
from gitloop.source.suite import Role, Suite, Test, is_followed

Ids = dict[Test | None, list[TestId]]  # None has those of tests in files that the change leaves alone


class Reported:
    def __init__(self, followed: Followed, before: CheckRun, after: CheckRun) -> None:
        self._followed = followed
        was, now = Counter(before.passed_tests), Counter(after.passed_tests)
        self._gone = _located(followed.old, (was - now).elements())
        self._gained = _located(followed.new, (now - was).elements())
        self._skipped = _located(followed.new, set(after.skipped_tests) - set(before.skipped_tests))
        self._skips_more = len(after.skipped_tests) > len(before.skipped_tests)

    def runs(self, old: Test, new: Test) -> bool:
        followed = self._followed
        if new.may_fail_unnoticed and not old.may_fail_unnoticed:
            return False
        if new in self._gained or new in followed.in_place(old):  # if that one no longer passes, its id is lost
            return True
        has_kept_its_id = followed.earlier_versions(new) or (old.name == new.name and old not in self._gone)
        return bool(has_kept_its_id) and followed.runs_by_its_text(old, new)

    def lost(self) -> list[TestId]:
        """The tests that passed, and that no new id stands for. One id stands for one test at most."""
        followed = self._followed
        unclaimed = {new: Counter(_case(new, each) for each in ids) for new, ids in self._gained.items()}
        readable = {None, *followed.edited, *followed.untouched}
        lost = set()
        for old, ids in self._gone.items():
            fate = followed.fate(old, self.runs) if old and old in readable else None
            if old and (not fate or fate.lost):
                lost |= set(ids)
            elif not (old and fate and self._is_all_there(old, fate.kept_in)):
                kept_in = list(fate.kept_in) if fate else [None]
                lost |= {each for each in ids if not any(self._claim(old, each, new, unclaimed) for new in kept_in)}
        return sorted(lost)

    def _is_all_there(self, old: Test, kept_in: set[Test]) -> bool:
        """Whether its cases are written out, and the tests that now have them ran all the cases that their text has."""
        if old in self._followed.untouched or old.role is Role.CLASS:
            return False
        if not kept_in:
            return self._followed.tests_removed_code(old) or not old.walked.assertions
        is_written_out = not old.walked.unwritten_tables and len(self._gone[old]) <= old.walked.cases
        return is_written_out and all(map(self._ran_its_cases, kept_in))

    def _ran_its_cases(self, new: Test) -> bool:
        earlier = self._followed.earlier_versions(new)[:1]
        more_ids = len(self._gained.get(new, ())) - sum(len(self._gone.get(each, ())) for each in earlier)
        more_cases = new.walked.cases - sum(each.walked.cases for each in earlier)
        return new not in self._skipped and new.walked.cases > 0 and more_ids >= more_cases

    def _claim(
        self, old: Test | None, test_id: TestId, new: Test | None, unclaimed: dict[Test | None, Counter[str]]
    ) -> bool:
        """Take an id that is the same case of the new test. It may have another number if rows were added."""
        cases = unclaimed.get(new, Counter())
        case = _case(old, test_id)
        may_be_renumbered = self._data_has_only_grown or (
            old and old.role is Role.TEST and old not in self._followed.untouched
        )
        if not cases[case] and may_be_renumbered and not self._skips_more:
            alike = self._by_words[new][_without_numbers(case)]
            while alike and not cases[alike[-1]]:
                alike.pop()
            case = alike[-1] if alike else case
        cases[case] -= 1
        is_there = cases[case] >= 0
        cases[case] = max(cases[case], 0)
        return is_there

    @cached_property
    def _by_words(self) -> dict[Test | None, dict[str, list[str]]]:
        found: dict[Test | None, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for new, ids in self._gained.items():
            for case in (_case(new, each) for each in ids):
                found[new][_without_numbers(case)].append(case)
        return found

    @cached_property
    def _data_has_only_grown(self) -> bool:
        """The files without a test, from which cases may be read."""
        followed = self._followed
        with_tests = {test.path for suite in (followed.old, followed.new) for test in suite.tests}
        data = [followed.versions(file) for path, file in followed.files.items() if path not in with_tests]
        as_data = [each._replace(path=f"{each.path}.txt") if is_followed(each.path) else each for each in data]
        return bool(data) and not plain_lines.lost(as_data, {})


def _located(suite: Suite, ids: Iterable[TestId]) -> Ids:
    found: Ids = defaultdict(list)
    for test_id in ids:
        found[suite.locate(test_id)].append(test_id)
    return dict(found)


def _case(test: Test | None, test_id: TestId) -> str:
    """Without a test, the whole id; with a mark after the test's own name, whose digits are no case's number."""
    if test:
        return test.case_in(test_id) or ""
    own_name = re.match(r"\w*", test_id.name)
    return f"{test_id.owner} {own_name[0]}\0{test_id.name[own_name.end() :]}" if own_name and test_id.name else test_id


def _without_numbers(case: str) -> str:
    name, mark, rest = case.rpartition("\0")
    return name + mark + re.sub(r"[\d_#]", "", rest)
