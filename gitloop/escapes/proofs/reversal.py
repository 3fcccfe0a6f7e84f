"""Put a bug back into today's code, long after its fix has landed."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from gitloop.checks.checker import Checker
from gitloop.errors import listing
from gitloop.escapes.ledger import past
from gitloop.escapes.ledger.past import Span
from gitloop.escapes.proofs import catching, edits
from gitloop.escapes.proofs.catching import Outcome, Versions
from gitloop.escapes.proofs.rewritten import Rewritten
from gitloop.escapes.proofs.still_used import StillUsed
from gitloop.git import trees
from gitloop.git.cli import Git
from gitloop.git.merge import Merged, merge_trees
from gitloop.git.repo import Repo
from gitloop.git.trees import Entry, FileDiff
from gitloop.policy.config import Check
from gitloop.policy.values import matcher
from gitloop.source import code_lines, file_kinds


class Reversal(NamedTuple):
    """Today's tree with a fix reversed, but for its tests; or why there is none."""

    tree: str | None
    trouble: Literal["", "no-code", "changed", "undone"] = ""
    reason: str = ""
    is_partial: bool = False  # some of the fix's hunks stay, since later code has rewritten them or needs them

    @property
    def whole(self) -> str | None:
        return None if self.is_partial else self.tree


def put_back(repo: Repo, git: Git, today: str, span: Span, checks: list[Check]) -> Reversal:
    """By git's merge. Where that conflicts, each hunk is looked for in today's code, whatever its layout and file."""
    fixed = past.code_of(repo, span, checks)
    if not fixed:
        return Reversal(None, "no-code", "its fix changed nothing but tests")
    tree, conflicts = _merged(repo, git, today, span, fixed)
    is_whole = True
    if conflicts:
        rewritten = Rewritten(repo, span.new, conflicts, tree)
        files, is_whole = rewritten.reversed()
        tree = trees.with_entries(repo, tree, files)
        if not is_whole and not edits.has_substance(repo, trees.changes(repo, today, tree)):
            if rewritten.is_undone():
                return _UNDONE
            return Reversal(None, "changed", f"the code has changed since: {listing((f.path for f in conflicts), 3)}")
    left = trees.changes(repo, today, tree)  # of the fix
    if not left or (_changes_code(repo, fixed) and not _changes_code(repo, left)):
        return _UNDONE
    names = StillUsed(repo, span.old, fixed)
    return Reversal(names.kept(today, tree), is_partial=not is_whole or names.has_kept_inner_lines)


_UNDONE = Reversal(None, "undone", "its fix is no longer there")


def _merged(repo: Repo, git: Git, today: str, span: Span, fixed: list[FileDiff]) -> tuple[str, list[FileDiff]]:
    """Today's tree with those files reversed that git can merge, and the others.

    Beside source files, one of another kind that conflicts is a list of changes or a version, and stays as it is.
    """

    def merge(files: list[FileDiff]) -> Merged:
        broken = trees.with_entries(repo, span.new, {file.path: file.before for file in files})
        return merge_trees(repo, git, span.new, today, broken)

    merged = merge(fixed)
    if merged.clean:
        return merged.tree, []
    conflicts = [file for file in fixed if len(fixed) == 1 or not merge([file]).clean]
    merged = merge([file for file in fixed if file not in conflicts])
    if not merged.clean:
        return repo.tree(today), fixed
    has_source = _changes_code(repo, [file for file in fixed if file_kinds.is_source(file.path)])
    return merged.tree, [file for file in conflicts if file_kinds.is_source(file.path) or not has_source]


def _changes_code(repo: Repo, diff: list[FileDiff]) -> bool:
    return any(code_lines.differs(repo, file) for file in diff)


def outcome_at(checker: Checker, name: str, commit: str, fix: Span, test_files: list[str]) -> Outcome:
    """Whether the check, as it is at this commit, catches the bug. `test_files` are where its proof is likely to be."""
    repo = checker.repo
    reversal = put_back(repo, checker.gate.checkout(commit), commit, fix, [checker.config.checks[name]])
    if reversal.whole:
        versions = Versions(
            repo.scratch_commit(reversal.whole, commit), commit, subject=f"{commit[:7]} with the bug back"
        )
        return catching.judge(checker, name, versions, test_files).outcome
    if reversal.trouble == "undone":
        return Outcome.MISSED
    if reversal.trouble == "no-code":
        return Outcome.UNKNOWN
    old = (each.versions for each in with_old_code(checker, name, commit, fix))
    return catching.until_caught(checker, name, old, test_files)[-1].outcome


class OldVersions(NamedTuple):
    versions: Versions
    is_all_old: bool


def with_old_code(checker: Checker, name: str, commit: str, fix: Span) -> Iterator[OldVersions]:
    """The fix has been rewritten since. So its lines as they were, beside today's tests."""
    repo = checker.repo
    check = checker.config.checks[name]
    code = past.code_of(repo, fix, [check])

    def versions_in(tree: str, before: dict[str, Entry], after: dict[str, Entry]) -> Versions:
        broken, fixed = (repo.scratch_commit(trees.with_entries(repo, tree, files)) for files in (before, after))
        return Versions(broken, fixed)

    tree, conflicts = _merged(repo, checker.gate.checkout(commit), commit, fix, code)
    if old_lines := Rewritten(repo, fix.new, conflicts, tree).with_old_lines():
        merged = {file.path: file.after for file in trees.changes(repo, commit, tree)}
        yield OldVersions(versions_in(commit, merged | old_lines[0], old_lines[1]), is_all_old=False)
    # Those lines may no longer be used, or fit the rest. So all the code as it was.
    is_listed = matcher(check.tests)
    setup_scripts = checker.config.worktree.setup_inputs or ()  # an old one rarely still works

    def stays_as_today(path: str) -> bool:
        return file_kinds.is_test(path) or is_listed(path) or not file_kinds.is_source(path) or path in setup_scripts

    kept = {file.path: file.after for file in trees.changes(repo, fix.new, commit) if stays_as_today(file.path)}
    before, after = {file.path: file.before for file in code}, {file.path: file.after for file in code}
    yield OldVersions(versions_in(trees.with_entries(repo, fix.new, kept), before, after), is_all_old=True)
