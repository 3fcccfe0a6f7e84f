"""Put a bug back into today's code, long after its fix has landed."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from gitloop.checks.checker import Checker
from gitloop.escapes.ledger import past
from gitloop.escapes.ledger.past import Span
from gitloop.escapes.proofs import catching
from gitloop.escapes.proofs.catching import Outcome, Versions
from gitloop.git import trees
from gitloop.git.cli import Git
from gitloop.git.merge import merge_trees
from gitloop.git.repo import Repo
from gitloop.policy.config import Check
from gitloop.policy.values import matcher
from gitloop.source import code_lines, file_kinds


class Reversal(NamedTuple):
    """Today's tree with a fix reversed, but for its tests; or why there is none."""

    tree: str | None
    trouble: Literal["", "no-code", "changed", "undone"] = ""
    reason: str = ""


def put_back(repo: Repo, git: Git, today: str, span: Span, checks: list[Check]) -> Reversal:
    fixed = past.code_of(repo, span, checks)
    if not fixed:
        return Reversal(None, "no-code", "its fix changed nothing but tests")
    broken = trees.with_entries(repo, span.new, {change.path: change.before for change in fixed})
    merged = merge_trees(repo, git, span.new, today, broken)
    if not merged.clean:
        changed = ", ".join(merged.conflicts[:3]) or "a folder was renamed"
        return Reversal(None, "changed", f"the code has changed since: {changed}")
    left = trees.changes(repo, today, merged.tree)  # of the fix
    if not left or (_changes_code(repo, fixed) and not _changes_code(repo, left)):
        return Reversal(None, "undone", "its fix is no longer there")
    return Reversal(merged.tree)


def _changes_code(repo: Repo, diff: list[trees.FileDiff]) -> bool:
    return any(code_lines.differs(repo, file) for file in diff)


def outcome_at(checker: Checker, name: str, commit: str, fix: Span, test_files: list[str]) -> Outcome:
    """Whether the check, as it is at this commit, catches the bug. `test_files` are where its proof is likely to be."""
    repo = checker.repo
    reversal = put_back(repo, checker.gate.checkout(commit), commit, fix, [checker.config.checks[name]])
    if reversal.tree:
        versions = Versions(repo.scratch_commit(reversal.tree, commit), commit)
        return catching.judge(checker, name, versions, test_files).outcome
    if reversal.trouble == "undone":
        return Outcome.MISSED
    if reversal.trouble == "no-code":
        return Outcome.UNKNOWN
    return catching.until_caught(checker, name, _with_old_code(checker, name, commit, fix), test_files)[-1].outcome


def _with_old_code(checker: Checker, name: str, commit: str, fix: Span) -> Iterator[Versions]:
    """The fix has been rewritten since. So its files as they were, beside today's tests."""
    repo = checker.repo
    check = checker.config.checks[name]
    code = past.code_of(repo, fix, [check])
    before = {file.path: file.before for file in code}
    after = {file.path: file.after for file in code}

    def versions_in(tree: str) -> Versions:
        broken, fixed = (repo.scratch_commit(trees.with_entries(repo, tree, files)) for files in (before, after))
        return Versions(broken, fixed)

    yield versions_in(commit)
    # Those files may no longer be used, or fit the rest. So all the code as it was.
    is_listed = matcher(check.tests)
    setup_scripts = checker.config.worktree.setup_inputs or ()  # an old one rarely still works

    def stays_as_today(path: str) -> bool:
        return file_kinds.is_test(path) or is_listed(path) or not file_kinds.is_source(path) or path in setup_scripts

    kept = {file.path: file.after for file in trees.changes(repo, fix.new, commit) if stays_as_today(file.path)}
    yield versions_in(trees.with_entries(repo, fix.new, kept))
