"""Whether a check would still catch a bug whose fix has landed: put the bug back, and run it."""

from collections.abc import Iterator

from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.checks.selection import Selection
from gitloop.escapes.ledger import past
from gitloop.escapes.ledger.past import Span
from gitloop.git import trees
from gitloop.policy.values import matcher
from gitloop.source import file_kinds


def catches(checker: Checker, name: str, commit: str, fix: Span, test_files: list[str]) -> bool | None:
    """None if that can't be told. `test_files` are where its proof is likely to be."""
    repo = checker.repo
    check = checker.config.checks[name]
    reversal = past.put_back(repo, checker.gate.checkout(commit), commit, fix, [check])
    if reversal.tree:
        return _tells_apart(checker, name, repo.scratch_commit(reversal.tree, commit), commit, test_files)
    if reversal.trouble in ("undone", "no-code"):
        return False if reversal.trouble == "undone" else None
    found = None
    for broken, mended in _with_old_code(checker, name, commit, fix):
        found = _tells_apart(checker, name, repo.scratch_commit(broken), repo.scratch_commit(mended), test_files)
        if found:
            break
    return found


def _with_old_code(checker: Checker, name: str, commit: str, fix: Span) -> Iterator[tuple[str, str]]:
    """The fix has been rewritten since. Pairs of trees with today's tests, that differ by the fix as it was."""
    repo = checker.repo
    check = checker.config.checks[name]
    fixed = past.code_of(repo, fix, [check])
    before = {file.path: file.before for file in fixed}
    yield trees.with_entries(repo, commit, before), trees.with_entries(repo, commit, {f.path: f.after for f in fixed})
    # Those files may no longer be used, or fit the rest. So all the code as it was.
    is_listed = matcher(check.tests)
    setup_scripts = checker.config.worktree.setup_inputs or ()  # such as setup.py: an old one rarely still works

    def stays_as_today(path: str) -> bool:
        return file_kinds.is_test(path) or is_listed(path) or not file_kinds.is_source(path) or path in setup_scripts

    todays = trees.changes(repo, fix.new, commit)
    kept = {file.path: file.after for file in todays if stays_as_today(file.path) and file.path not in before}
    mended = trees.with_entries(repo, fix.new, kept)
    yield trees.with_entries(repo, mended, before), mended


def _tells_apart(checker: Checker, name: str, broken: str, mended: str, test_files: list[str]) -> bool | None:
    """Whether the check fails on `broken` and passes on `mended`. None if it can't tell.

    The fix's test files run first, but only the whole check can show that nothing catches the bug.
    """
    check = checker.config.checks[name]
    files = tuple(filter(file_kinds.is_test_program, test_files))
    found = None
    for only in [*([Selection(files=files)] if files and check.rerun else []), None]:
        with_bug = checker.experiment(broken, name, "the code with the old bug", only)
        if with_bug.setup_failed:
            return None
        if with_bug.passed:
            found = False
            continue
        is_known = checker.has_passed(mended, check)
        found = _fails_for_the_bug(with_bug, checker.experiment(mended, name, "the fix", None if is_known else only))
        if found:
            break
    return found


def _fails_for_the_bug(with_bug: CheckRun, with_fix: CheckRun) -> bool | None:
    if not with_bug.failed or with_bug.not_found or with_fix.has_no_verdict:
        return None
    if with_bug.failures:  # a test that can't load shows nothing
        return any(with_fix.passed or test in with_fix.passed_tests for test in with_bug.asserted) or None
    return (with_fix.passed and not with_bug.is_partial) or None
