"""Tell a test of what the code does from one that reads its text, by running it on versions that have the same text."""

from collections.abc import Callable, Sequence

from gitloop.checks.checker import Checker
from gitloop.escapes.proofs.catching import Versions
from gitloop.escapes.proofs.observing import WHOLE_CHECK, CaseResult, Observer, with_files
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.git.trees import Entry
from gitloop.source import both_texts, code_lines
from gitloop.source.both_texts import Pair
from gitloop.source.ids import TestId

Files = dict[str, Entry]


def find(checker: Checker, name: str, versions: Versions, tests: Sequence[TestId], without_them: str) -> list[TestId]:
    """Those of `tests` that go by the code's text. All of them pass with the fix and fail without it.

    Each version is given the other's text as well. A test of behaviour tells the two apart as before. One of the text
    now passes with the bug, or fails with the fix. Such a failure counts only if the rewritten code passes the tests
    of `without_them`, which is the fixed commit before these tests were written.
    """
    repo = checker.repo
    observer = Observer(checker, name)
    tried: list[tuple[Files, Files]] = []
    for rewrite in (both_texts.as_unused_code, both_texts.as_comments):
        fixed, broken = _rewritten(repo, versions, rewrite)
        if not fixed or (fixed, broken) in tried:
            continue
        tried.append((fixed, broken))
        with_bug = observer.run(with_files(repo, versions.broken, broken), "the bug, with the fix's text", tests)
        if passing := [test for test in tests if with_bug.of(test) is CaseResult.PASSED]:
            return passing
        with_fix = observer.run(with_files(repo, versions.fixed, fixed), "the fix, with the bug's text", tests)
        failing = [test for test in tests if with_fix.of(test) is not CaseResult.PASSED]
        if not failing:
            return []
        if _still_works(observer, with_files(repo, without_them, fixed), with_fix.names_tests):
            return failing
    return []


def _still_works(observer: Observer, commit: str, names_tests: bool) -> bool:
    """Tests that all pass are enough, though the check may want more, such as coverage."""
    observed = observer.run(commit, "the fix, with the bug's text and the earlier tests")
    run = observed.run
    return observed.of(WHOLE_CHECK) is CaseResult.PASSED or (
        names_tests and bool(run.passed_tests) and not run.failures
    )


def _rewritten(repo: Repo, versions: Versions, rewrite: Callable[[str, Pair], Pair]) -> tuple[Files, Files]:
    """The source files in which the versions differ: for the fixed one, and for the broken one."""
    fixed, broken = {}, {}
    for file in trees.changes(repo, versions.broken, versions.fixed):
        pair = Pair(code_lines.content_of(repo, file.after), code_lines.content_of(repo, file.before))
        if all(pair) and (both := rewrite(file.path, pair)) != pair:
            fixed[file.path] = Entry(file.after.mode, trees.blob(repo, both.new))
            broken[file.path] = Entry(file.before.mode, trees.blob(repo, both.old))
    return fixed, broken
