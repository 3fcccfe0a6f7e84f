"""Test a commit that is said to have brought a bug in, or search for the one that did."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Literal

from msgspec import Struct

from gitloop.checks import bisect
from gitloop.checks.checker import Checker
from gitloop.escapes.ledger.past import Span
from gitloop.escapes.origin.clues import ClueFinder
from gitloop.escapes.origin.fix import Fix
from gitloop.escapes.origin.fix_tests import FAILS, FixTests, NoFailingTest, Shows
from gitloop.escapes.origin.limits import OutOfBudget
from gitloop.escapes.proofs import catching
from gitloop.git import diffs, lines, trees
from gitloop.git.repo import Repo
from gitloop.source import file_kinds

_TRIED_FIRST = 3  # suspects
_ALIKE = 0.5  # the share of their tokens that two lines have in common
_TELLING_TOKENS = 3  # shorter lines, such as `else:`, are in any file
_Statements = set[tuple[str, ...]]  # each as its tokens


class Finding(Struct, frozen=True):
    state: Literal["tested", "untested", "wrong"]
    reason: str


def judge_claim(checker: Checker, commit: str, fix: Span, check: str | None) -> tuple[Finding, str | None]:
    """Also gives the check that was used."""
    name = catching.check_for(checker.config, trees.changed_paths(checker.repo, *fix), check)
    if not name:
        return Finding("untested", "the fix brings no test"), None
    try:
        return judge(checker.repo, FixTests.proven(checker, name, fix), commit), name
    except NoFailingTest as error:
        return Finding("untested", f'check "{name}" {error}'), name


def tested_origin(repo: Repo, tests: FixTests, suspects: Sequence[str]) -> str | None:
    """None if the tests show none within their budget."""
    with suppress(OutOfBudget):
        commit = search(repo, tests, suspects)
        is_tested = _against_its_parent(repo, tests, commit).state == "tested"
        # A test that fails only now and then would blame any commit.
        if is_tested and all(map(tests.is_steady_at, [*repo.parents(commit)[:1], commit])):
            return commit
    return None


def judge(repo: Repo, tests: FixTests, commit: str) -> Finding:
    """An origin is a commit at which the fix's test fails, and at whose parent it doesn't."""
    if tests.fails_at(commit):
        return _against_its_parent(repo, tests, commit)
    here = tests.at(commit).values()
    if Shows.PASS in here and Shows.UNCLEAR not in here:
        return Finding("wrong", f"the fix's test passes at {commit[:7]}")
    later = _later_origin(repo, tests, commit)
    if later:
        reason = f"the fix's test fails in the same way before {commit[:7]}, and first shows the bug at {later[:7]}"
        return Finding("wrong", reason)
    return Finding("untested", f"the fix's test can't run at {commit[:7]}")


def _against_its_parent(repo: Repo, tests: FixTests, commit: str) -> Finding:
    """For a commit at which the test fails."""
    here = tests.at(commit)
    failing = [test for test, seen in here.items() if seen in FAILS]
    has_the_bug = Shows.BUG in here.values()
    parent = repo.first_parent(commit)
    if not parent:
        is_first = has_the_bug and commit not in repo.cut_off() and _wrote_the_fixed_lines(repo, tests.fix, commit)
        return Finding("tested" if is_first else "untested", f"the fix's test fails at {commit[:7]}, the first commit")
    before = {tests.at(parent)[test] for test in failing}
    changes_setup = any(map(tests.is_part_of_setup, trees.changed_paths(repo, parent, commit)))
    if Shows.BUG in before and changes_setup:  # the bug may have come with a dependency
        before = {tests.at(parent, with_todays_setup=False)[test] for test in failing}
    if Shows.PASS in before:
        return Finding("tested", f"the fix's test fails at {commit[:7]}, and passes at its parent")
    if Shows.BUG in before:
        return Finding("wrong", f"the fix's test fails in the same way before {commit[:7]}")
    # It may be a new feature's first bug. Or the commit only renamed what had the bug already.
    if has_the_bug and before == {Shows.ABSENT} and brought_the_fixed_code(repo, tests.fix, tests.code, commit):
        return Finding("tested", f"the fix's test fails at {commit[:7]}, which brought in what it tests")
    return Finding("untested", f"the fix's test fails at {commit[:7]}, but can't tell whether its parent had the bug")


def _later_origin(repo: Repo, tests: FixTests, commit: str) -> str | None:
    """For a commit at which the test shows nothing: a later one that reworks the fixed files, where it shows the bug.

    If the test only needs a newer helper, or a newer name for the same code, there is none.
    """
    parent = repo.first_parent(commit)
    if not parent or not repo.contains(tests.fix.old, commit) or tests.at(parent) != tests.at(commit):
        return None
    first = _inside(repo, tests, _bisect(repo, tests, tests.fix.old, [commit]))
    hunks = diffs.hunks(repo.plain, trees.before(repo, first), first, "--")
    return first if any(hunk.path in tests.code and _is_more_than_renaming(hunk) for hunk in hunks) else None


def _is_more_than_renaming(hunk: diffs.Hunk) -> bool:
    before, after = (file_kinds.tokens(" ".join(side)) for side in (hunk.removed, hunk.added))
    return len(before) != len(after)


def brought_the_fixed_code(repo: Repo, fix: Span, code: list[str], commit: str) -> bool:
    """`code` are the fix's files but for its tests. Blame also names a commit that only copied or moved some."""
    places = [place for place in _fixed_places(repo, fix, code) if place]
    is_older = _has_any(repo, trees.before(repo, commit), places) or _rewords_any(repo, commit, places)
    return not is_older and _wrote_the_fixed_lines(repo, fix, commit)


def _rewords_any(repo: Repo, commit: str, places: list[_Statements]) -> bool:
    """Whether it removes a line that is much like one of those, as when it renames a parameter."""
    hunks = diffs.hunks(repo.plain, trees.before(repo, commit), commit, "--")
    removed = {
        each for hunk in hunks if file_kinds.is_product(hunk.path) for each in _statements(hunk.path, hunk.removed)
    }
    fixed = {statement for place in places for statement in place}
    return any(SequenceMatcher(None, old, new).ratio() >= _ALIKE for old in removed for new in fixed)


def _wrote_the_fixed_lines(repo: Repo, fix: Span, commit: str) -> bool:
    clues = ClueFinder(repo, Fix(fix.old, None, list(diffs.hunks(repo.plain, *fix, "--")), [])).clues()
    kind = "changed-line" if any(clue.kind == "changed-line" for clue in clues) else "nearby-line"
    own = repo.ahead([commit], *repo.parents(commit)[:1])  # a merge stands for what it brought
    return any(clue.commit in own and clue.kind == kind and clue.weight for clue in clues)


def _has_any(repo: Repo, commit: str, places: list[_Statements]) -> bool:
    """In any source file."""
    longest_tokens = {max(statement, key=len) for place in places for statement in place}
    for path in lines.holders(repo.plain, commit, *longest_tokens) if places else ():
        if file_kinds.is_source(path) and file_kinds.is_product(path):
            statements = _statements(path, trees.text_lines(repo, commit, path))
            if any(place <= statements for place in places):
                return True
    return False


def _fixed_places(repo: Repo, fix: Span, code: list[str]) -> Iterator[_Statements]:
    """Each line that the fix removes; and where it only adds, the two lines around that."""
    for hunk in diffs.hunks(repo.plain, *fix, "--"):
        if hunk.path not in code:
            continue
        if hunk.removed:
            yield from (_statements(hunk.path, [line]) for line in hunk.removed)
        else:
            around = trees.text_lines(repo, fix.old, hunk.path)[max(hunk.start - 1, 0) : hunk.start + 1]
            yield _statements(hunk.path, around)


def _statements(path: str, text: list[str]) -> _Statements:
    found = (file_kinds.statement(path, line) for line in text)
    return {statement for statement in found if len(statement) >= _TELLING_TOKENS}


def search(repo: Repo, tests: FixTests, suspects: Sequence[str]) -> str:
    """A commit at which the tests fail, unlike at its parent. Raises `OutOfBudget`, also if it is too far back."""
    oldest_bad = tests.fix.old
    good: list[str] = []
    # The newest first: a test may also fail in the time before its feature, which must not rule out a later suspect.
    first = suspects[:_TRIED_FIRST]
    for suspect in sorted(first, key=lambda each: sum(repo.contains(other, each) for other in first)):
        parent = repo.first_parent(suspect)
        if not parent or not repo.contains(oldest_bad, suspect) or any(repo.contains(each, suspect) for each in good):
            continue
        if tests.fails_at(parent):  # one run rules most suspects out
            oldest_bad = parent
        elif tests.fails_at(suspect):
            return _inside(repo, tests, suspect)
        else:
            good.append(suspect)
    newer = repo.commits("--first-parent", tests.fix.old, f"^{oldest_bad}")
    if not good and tests.budget and len(newer) > tests.budget.depth:  # such a bug has mostly been there from the start
        raise OutOfBudget
    return _inside(repo, tests, _bisect(repo, tests, oldest_bad, good))


def _bisect(repo: Repo, tests: FixTests, bad: str, good: list[str]) -> str:
    """Along first parents, back to the newest commit that is known to lack the bug."""
    line = repo.commits("--first-parent", bad, *(f"^{each}" for each in good)) or [bad]
    # If the budget can't reach the end, one run tells whether the origin is within its reach.
    reach = 2 ** max(tests.budget.runs - 1, 0) if tests.budget else len(line)
    if reach < len(line) and tests.fails_at(line[reach]):
        raise OutOfBudget
    return bisect.first_failing(line[:reach][::-1], tests.fails_at)


def _inside(repo: Repo, tests: FixTests, commit: str) -> str:
    """Of a merge, the commit that it brought, unless only the two sides together have the bug."""
    first, *merged = repo.parents(commit) or [""]
    with suppress(OutOfBudget):  # the merge is an origin too, if a less exact one
        side = next(filter(tests.fails_at, merged), None)
        if side:
            inner = _inside(repo, tests, _bisect(repo, tests, side, [first]))
            return inner if _against_its_parent(repo, tests, inner).state == "tested" or not tests.budget else commit
    return commit
