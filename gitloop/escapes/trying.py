"""Run the tests of a declared fix. One that fails without the fix is its proof, and tests its origin."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks.checker import Checker
from gitloop.checks.run import gate_worktree
from gitloop.errors import Blocked, UsageError, command
from gitloop.escapes.ledger import evidence, past
from gitloop.escapes.ledger.past import Span
from gitloop.escapes.ledger.record import Escape
from gitloop.escapes.ledger.work import Work
from gitloop.escapes.origin import locate, untested
from gitloop.escapes.origin.fix_tests import FixTests, NoFailingTest
from gitloop.escapes.origin.locate import Finding
from gitloop.escapes.proofs import catching, reversal
from gitloop.escapes.proofs.catching import Outcome
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy import load


class _Found(NamedTuple):
    tests: FixTests | None = None
    why_not: str = ""  # if a check was tried in vain


def with_tests_tried(repo: Repo, work: Work, record: Escape, fix: Span) -> Escape:
    """The tests are those of the fix; and if that has landed, those that this work adds."""
    config = load.usable_config(repo, work.tip)
    paths = [*trees.changed_paths(repo, *fix), *trees.changed_paths(repo, *work.span)]
    if record.waiver or not repo.is_commit(fix.old) or not catching.check_for(config, paths, record.check):
        return record
    try:
        with gate_worktree.lease(repo) as gate:
            checker = Checker(gate, work.target, config)
            tests, why_not = _find(checker, work, fix, record.check)
            if not tests:
                progress.say(f"No test shows the bug: {why_not or 'the fix brings none'}.")
                return record
            if record.check or fix == work.span or _still_catches(checker, work, fix, tests):
                record = record.with_proof(tests.name, tests.written, tests.files)
            # Only the code of the fix's own time can be followed back through history.
            return _with_origin_tested(checker, record, tests) if tests.fix.old == fix.old else record
    except (Blocked, OSError) as error:  # such as in an agent's sandbox
        progress.warn(f"The fix and its origin could not be tested: {error}")
        return record


def _find(checker: Checker, work: Work, fix: Span, check: str | None) -> _Found:
    why_not = ""
    for span in _with_and_without(checker, work, fix):
        name = catching.check_for(checker.config, trees.changed_paths(checker.repo, *span), check)
        try:
            if name:
                return _Found(FixTests.proven(checker, name, span))
        except NoFailingTest as error:
            why_not = f'check "{name}" {error}'
    return _Found(why_not=why_not)


def _with_and_without(checker: Checker, work: Work, fix: Span) -> Iterator[Span]:
    """Ways to have the bug at one end, and its fix and its tests at the other."""
    repo, checks = checker.repo, list(checker.config.checks.values())
    whole = past.with_later_tests(repo, fix, work.span, checks)
    yield whole
    if whole != fix:
        # They may need code that is newer than the fix.
        broken = reversal.put_back(repo, checker.gate.checkout(work.base), work.base, fix, checks).tree
        if broken:
            yield Span(repo.scratch_commit(broken, work.base), work.tree)
        if past.tests_of(repo, fix, checks):
            yield fix


def _still_catches(checker: Checker, work: Work, fix: Span, tests: FixTests) -> bool:
    """The test of a past fix may have been weakened since, and the gate goes by today's."""
    today = checker.repo.scratch_commit(work.tree, work.head)
    if reversal.outcome_at(checker, tests.name, today, fix, tests.files) is Outcome.CAUGHT:
        return True
    progress.warn(f'Check "{tests.name}" caught this bug when it was fixed, but does not today.')
    return False


def _with_origin_tested(checker: Checker, record: Escape, tests: FixTests) -> Escape:
    repo = checker.repo
    commit = evidence.escaped_commit(repo, record)
    if not commit or record.origin_tested:
        return record
    finding = locate.judge(repo, tests, commit)
    if finding.state == "wrong":
        _object(record, finding, tests)
    else:
        progress.say(f"Its origin is {finding.state}: {finding.reason}.")
    if finding.state == "untested":
        untested.remember(repo, checker.config, commit, tests.fix, record.check)
    return replace(record, origin_tested=finding.state == "tested")


def _object(record: Escape, finding: Finding, tests: FixTests) -> None:
    """A landing refuses a wrong origin. But it tests none in a record that gitloop wrote."""
    fix = record.fix or (tests.fix.new if record.source == "landing" else None)
    search = command("git", "loop", "escape", "suspects", *filter(None, [fix]), "--check", tests.name)
    if record.source == "landing":
        raise UsageError("bad-origin", f"That origin is wrong: {finding.reason}. The record is unchanged.", search)
    refused = ", so this can't land" if record.source == "declared" else ""
    progress.warn(f"That origin is wrong{refused}: {finding.reason}. To find the right one: {search}")
