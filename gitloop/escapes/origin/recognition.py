"""Tell whether a change fixes a bug, by running its tests on the target's code, and make the record if so."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from gitloop import toolchains
from gitloop.checks.checker import Checker
from gitloop.escapes.ledger import evidence
from gitloop.escapes.ledger.past import Span
from gitloop.escapes.ledger.record import MOST_PATHS, Escape
from gitloop.escapes.origin import fix as fixes
from gitloop.escapes.origin import locate, messages
from gitloop.escapes.origin.fix_tests import Budget, FixTests, NoFailingTest, Shows
from gitloop.escapes.origin.suspects import ranked_clues
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy.values import matcher
from gitloop.receipts.store import Receipts
from gitloop.records import digest, readable
from gitloop.source import code_lines, file_kinds

_RUNS, _SECONDS = 8, 15  # for the origin, while the queue waits
_HINTS = 3


class Told(NamedTuple):
    """What its author says of a change."""

    commits: Sequence[str]  # its own, oldest first
    intent: str = ""
    is_fix: bool = False  # by `start --fix`


class Recogniser:
    def __init__(self, checker: Checker, change: Span, told: Told) -> None:
        """`change` is from the target to a commit with the change merged in."""
        self._checker = checker
        self._repo = repo = checker.repo
        self._change = change
        self._told = told
        self._diff = [file for file in trees.changes(repo, *change) if not file_kinds.is_gitloops(file.path)]
        # A message speaks of the code in its commit, and "Fix the tests" of none.
        self._with_code = [each for each in told.commits if _changes_code(repo, trees.before(repo, each), each)]
        self._said_to_fix = [each for each in self._with_code if messages.says_fix(repo.message(each))]
        self._is_all_a_fix = told.is_fix or messages.says_fix(told.intent)

    def failing_tests(self, recorded: Collection[str] = ()) -> FixTests | None:
        """Of the first check that has any, but for those that are `recorded` already."""
        for name in self._checks():
            with suppress(NoFailingTest):
                tests = FixTests(self._checker, name, self._change, self._usual_seconds(name))
                told = {written.partition("[")[0] for written in recorded}
                if told:
                    tests.keep_only(
                        [t for t, each in tests.every_written.items() if each.partition("[")[0] not in told]
                    )
                return tests
        return None

    def with_proof(self, tests: FixTests, earlier: Escape | None = None) -> Escape | None:
        """None unless the change repairs behaviour. `earlier` is its record from a look at another tip."""
        try:
            is_said = self._is_said_of(tests)
            record = self._record()
            if earlier and earlier.tests == tests.written:
                record = earlier
            else:
                tests.limit_to(Budget(_RUNS, max(_SECONDS, (self._usual_seconds(tests.name) or 0) / 4)))
                record = with_origin(self._repo, record, tests, self._told.commits)
                if not is_said and not tests.has_passed_before:
                    return None
        except NoFailingTest:
            return None
        return self.as_proof_of(record, tests)

    def as_proof_of(self, record: Escape, tests: FixTests) -> Escape | None:
        """The record with these tests, unless they are flaky or fail with the fix too."""
        try:
            tests.keep_those_that_fail_again()
            if not toolchains.names_passing_tests(self._checker.config.checks[tests.name]):
                tests.keep_those_that_pass_with_the_fix()  # otherwise the gate's own run shows that
        except NoFailingTest:
            return None
        written = list(map(evidence.brief, tests.written))
        # Where an id begins with its file, there is no need to list that.
        unnamed = (path for path in tests.files if not any(each.startswith(f"{path}::") for each in written))
        guarded = list(dict.fromkeys([*record.guarded, *map(readable, unnamed)]))[:MOST_PATHS]
        return replace(record, check=tests.name, tests=written, guarded=guarded)

    def without_proof(self) -> Escape | None:
        """If it is said to fix a bug. A fix that follows other code of the same change may only mend that."""
        first = [self._repo.message(each) for each in self._with_code[:1]]
        is_said = self._told.is_fix or any(map(messages.says_bug_fix, [self._told.intent, *first]))
        source = (file for file in self._diff if file_kinds.is_source(file.path) and file_kinds.is_product(file.path))
        return self._record() if is_said and any(code_lines.differs(self._repo, file) for file in source) else None

    def _checks(self) -> list[str]:
        """Those that run the change's tests. If the config tells of no check that runs tests, any may."""
        checks = self._checker.config.checks
        paths = [file.path for file in self._diff if file.after != trees.ABSENT]
        listing = [name for name, check in checks.items() if any(map(matcher(check.tests), paths))]
        testing = [name for name, check in checks.items() if check.tests or toolchains.runner_of(check).name]
        unlisted = [name for name in testing or checks if not checks[name].tests]
        found = listing or (unlisted if any(map(file_kinds.is_test, paths)) else [])
        # The same tests under another interpreter, or with coverage, would show nothing new.
        distinct: dict[object, str] = {}
        for name in sorted(found, key=lambda name: not checks[name].rerun):
            if checks[name].stage != "post-merge":  # which may deploy, or need what has landed
                runner = toolchains.runner_of(checks[name]).name or name
                distinct.setdefault((runner, checks[name].folder, *checks[name].tests), name)
        return list(distinct.values())

    def _usual_seconds(self, name: str) -> float | None:
        """How long the check took in the target's last landing."""
        last = Receipts(self._repo).moves_at(self._change.old)
        return max((run.duration_ms / 1000 for each in last for run in each.checks if run.name == name), default=None)

    def _is_said_of(self, tests: FixTests) -> bool:
        """Whether a commit that is said to be a fix is the one that makes them pass. If so, the others are dropped."""
        said, with_code = self._said_to_fix, self._with_code
        if self._is_all_a_fix or not said:
            return self._is_all_a_fix
        before = tests.at(self._change.old if said[0] == with_code[0] else trees.before(self._repo, said[0]))
        mended = [test for test, shown in before.items() if shown is Shows.BUG]
        if mended and said[-1] != with_code[-1]:
            mended = [test for test in mended if tests.at(said[-1])[test] is Shows.PASS]
        if mended:
            tests.keep_only(mended)
        return bool(mended)

    def _record(self) -> Escape:
        """The same each time, so that a landing has the tree that `check` has passed."""
        repo = self._repo
        commits = self._said_to_fix or self._with_code or self._told.commits or [self._change.old]
        is_in_intent = self._told.intent and not self._said_to_fix
        return Escape(
            id=digest([(file.path, file.before.oid, file.after.oid) for file in self._diff])[:16],
            at=evidence.time_of(repo, commits[0]),
            origin="unknown",
            source="landing",
            summary=evidence.brief(self._told.intent if is_in_intent else messages.title(repo.message(commits[0]))),
            paths=list(map(readable, evidence.relevant([file.path for file in self._diff])[:MOST_PATHS])),
        )


def _changes_code(repo: Repo, old: str, new: str) -> bool:
    return any(map(file_kinds.is_product, trees.changed_paths(repo, old, new)))


def with_origin(repo: Repo, record: Escape, tests: FixTests, commits: Sequence[str] = ()) -> Escape:
    """The record with the origin that its tests show within their budget, or else with the suspects as a hint."""
    fix = fixes.between(repo, *tests.fix, [repo.message(commit) for commit in commits])
    named = [commit for commit, _ in fixes.named_commits(repo, fix)]
    suspects = list(dict.fromkeys([*named, *ranked_clues(repo, fix)[1]]))
    origin = locate.tested_origin(repo, tests, suspects)
    if not origin:
        return replace(record, suspects=[each[:12] for each in suspects[:_HINTS]])
    subject = evidence.brief(repo.subject(origin))
    return replace(record, origin="escape", of=origin, of_subject=subject, origin_tested=True, suspects=[])
