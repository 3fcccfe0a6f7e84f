"""Tell whether a change fixes a bug, by running its tests on the target's code, and make the record if so."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from gitloop.checks.checker import Checker
from gitloop.escapes.ledger import evidence
from gitloop.escapes.ledger.past import Span
from gitloop.escapes.ledger.record import MOST_PATHS, Escape
from gitloop.escapes.origin import fix as fixes
from gitloop.escapes.origin import locate, messages
from gitloop.escapes.origin.fix_tests import FixTests, NoFailingTest, Shows
from gitloop.escapes.origin.limits import Budget, OutOfBudget
from gitloop.escapes.origin.suspects import ranked_clues
from gitloop.escapes.proofs import catching
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.receipts.store import Receipts
from gitloop.records import digest, readable
from gitloop.source import code_lines, file_kinds
from gitloop.source.ids import TestId

_RUNS, _SECONDS = 8, 15  # for the origin, while the queue waits
_DEPTH = 50  # commits


class Description(NamedTuple):
    """What its author says of a change."""

    commits: Sequence[str]  # its own, oldest first
    intent: str = ""
    is_fix: bool = False  # by `start --fix`


class Recogniser:
    def __init__(self, checker: Checker, change: Span, description: Description) -> None:
        """`change` is from the target to a commit with the change merged in."""
        self._checker = checker
        self._repo = repo = checker.repo
        self._change = change
        self._description = description
        self._diff = [file for file in trees.changes(repo, *change) if not file_kinds.is_gitloops(file.path)]
        # A message speaks of the code in its commit, and "Fix the tests" of none.
        self._with_code = [each for each in description.commits if _changes_code(repo, trees.before(repo, each), each)]
        self._said_to_fix = _said_to_fix(repo, self._with_code)
        self._is_all_a_fix = description.is_fix or messages.says_fix(description.intent)

    def failing_tests(self, recorded: Collection[str] = ()) -> FixTests | None:
        """Of the first check that has any, but for those that are `recorded` already."""
        if not (self._said_to_fix or self._is_all_a_fix) and self._is_plainly_a_feature():
            return None
        for name in self._checks():
            with suppress(NoFailingTest):
                tests = FixTests(self._checker, name, self._change, self._usual_seconds(name))
                functions = {written.partition("[")[0] for written in recorded}
                if functions:
                    tests.keep_only(
                        [t for t, each in tests.every_written.items() if each.partition("[")[0] not in functions]
                    )
                return tests
        return None

    def with_proof(self, tests: FixTests, earlier: Escape | None = None) -> Escape | None:
        """None unless the change repairs behaviour. `earlier` is the record that it got on another tip."""
        budget = Budget(_RUNS, max(_SECONDS, (self._usual_seconds(tests.name) or 0) / 4), _DEPTH)
        tests.limit_to(budget)
        repaired = self._said_to_be_repaired(tests)
        if repaired:
            tests.keep_only(repaired)
            try:
                tests.keep_those_that_can_pass_alone()  # a fix that doesn't work needs no search
            except NoFailingTest:
                return None
        if earlier and earlier.tests == tests.written:
            return self.as_proof_of(earlier, tests)
        record = with_origin(self._repo, self._record(), tests, self._description.commits)
        if record.of and len(self._said_to_fix) > 1 and not tests.all_begin_to_fail_at(record.of):
            record = self._record().with_suspects([record.of])  # it is the origin of only one of several bugs
        # The search for the origin is also the search for a commit at which they passed.
        return self.as_proof_of(record, tests) if repaired or tests.has_passed_before else None

    def as_proof_of(self, record: Escape, tests: FixTests) -> Escape | None:
        """The record with these tests, unless they are flaky or fail with the fix too."""
        try:
            tests.keep_those_that_fail_again()
            tests.keep_those_that_can_pass_alone()
        except NoFailingTest:
            return None
        # Where an id begins with its file, there is no need to list that.
        unnamed = [path for path in tests.files if not any(each.startswith(f"{path}::") for each in tests.written)]
        return record.with_proof(tests.name, tests.written, unnamed)

    def without_proof(self) -> Escape | None:
        """If it is said to fix a bug. A fix that follows other code of the same change may only repair that."""
        first = [self._repo.message(each) for each in self._with_code[:1]]
        is_said = self._description.is_fix or any(map(messages.says_bug_fix, [self._description.intent, *first]))
        source = (file for file in self._diff if file_kinds.is_source(file.path) and file_kinds.is_product(file.path))
        return self._record() if is_said and any(code_lines.differs(self._repo, file) for file in source) else None

    def _is_plainly_a_feature(self) -> bool:
        """It says so, and may bring old behaviour back on purpose; or it only adds code that nothing old can call."""
        said = [self._description.intent, *map(self._repo.message, self._with_code)]
        code = (file for file in self._diff if file_kinds.is_product(file.path))
        return any(map(messages.says_feature, said)) or all(_only_adds_definitions(self._repo, file) for file in code)

    def _checks(self) -> list[str]:
        """Not a post-merge check, which may need what has landed."""
        config = self._checker.config
        names = catching.checks_for(config, [file.path for file in self._diff if file.after != trees.ABSENT])
        return [name for name in names if config.checks[name].stage != "post-merge"]

    def _usual_seconds(self, name: str) -> float | None:
        """How long the check took in the target's last landing."""
        last = Receipts(self._repo).moves_at(self._change.old)
        return max((run.duration_ms / 1000 for each in last for run in each.checks if run.name == name), default=None)

    def _said_to_be_repaired(self, tests: FixTests) -> list[TestId]:
        """Those that begin to pass with the commits that are said to be fixes. The others may be a feature's."""
        said, with_code = self._said_to_fix, self._with_code
        if self._is_all_a_fix:
            return list(tests.at(self._change.old))
        if not said:
            return []
        try:
            before = tests.at(self._change.old if said[0] == with_code[0] else trees.before(self._repo, said[0]))
            failing = [test for test, shown in before.items() if shown is Shows.BUG]
            return [test for test in failing if said[-1] == with_code[-1] or tests.at(said[-1])[test] is Shows.PASS]
        except OutOfBudget:
            return []

    def _record(self) -> Escape:
        """The same each time, so that a landing has the tree that `check` has passed."""
        repo = self._repo
        commits = self._said_to_fix or self._with_code or self._description.commits or [self._change.old]
        titles = [messages.title(repo.message(commit)) for commit in self._said_to_fix or commits[:1]]
        is_in_intent = self._description.intent and not self._said_to_fix
        return Escape(
            id=digest([(file.path, file.before.oid, file.after.oid) for file in self._diff])[:16],
            at=evidence.time_of(repo, commits[0]),
            origin="unknown",
            source="landing",
            summary=evidence.brief(self._description.intent if is_in_intent else "; ".join(titles)),
            paths=list(map(readable, evidence.relevant([file.path for file in self._diff])[:MOST_PATHS])),
        )


def _said_to_fix(repo: Repo, commits: list[str]) -> list[str]:
    """But for those that follow a feature in its files. They repair what has never been on the target."""
    found = []
    of_features: set[str] = set()
    for commit in commits:
        paths = set(filter(file_kinds.is_product, trees.changed_paths(repo, trees.before(repo, commit), commit)))
        if messages.says_fix(repo.message(commit)):
            found += [commit] if paths.isdisjoint(of_features) else []
        elif messages.may_be_feature(repo.message(commit)):
            of_features |= paths
    return found


def _only_adds_definitions(repo: Repo, file: trees.FileDiff) -> bool:
    from gitloop.source.new_definitions import added_to_old  # it loads the parsers

    old, new = (code_lines.content_of(repo, entry) for entry in (file.before, file.after))
    extended = added_to_old(file.path, old, new, set(file_kinds.words(new.decode(errors="replace"))))
    return extended != old and sorted(extended.split()) == sorted(new.split())


def _changes_code(repo: Repo, old: str, new: str) -> bool:
    return any(map(file_kinds.is_product, trees.changed_paths(repo, old, new)))


def with_origin(repo: Repo, record: Escape, tests: FixTests, commits: Sequence[str] = ()) -> Escape:
    """The record with the origin that its tests show within their budget, or else with the suspects as a hint."""
    fix = fixes.between(repo, *tests.fix, [repo.message(commit) for commit in commits])
    named = [commit for commit, _ in fixes.named_commits(repo, fix)]
    suspects = list(dict.fromkeys([*named, *ranked_clues(repo, fix)[1]]))
    origin = locate.tested_origin(repo, tests, suspects)
    return (
        record.with_tested_origin(origin, evidence.brief(repo.subject(origin)))
        if origin
        else record.with_suspects(suspects)
    )
