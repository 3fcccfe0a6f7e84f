"""A task with `test_for` lands only with a test that catches the bug of that fix, and then brings the bug's record."""

from pathlib import Path

from msgspec.structs import replace

from gitloop import toolchains
from gitloop.checks.checker import Checker
from gitloop.errors import listing
from gitloop.escapes.ledger import evidence, past, store, untracked
from gitloop.escapes.ledger.past import Past, Span
from gitloop.escapes.ledger.record import MOST_PATHS, Escape
from gitloop.escapes.origin import messages
from gitloop.escapes.proofs import catching, later_proof, reversal
from gitloop.escapes.proofs.catching import Versions
from gitloop.escapes.proofs.failures import NewNames
from gitloop.escapes.proofs.later_proof import Fault, Unproven
from gitloop.gate import codes
from gitloop.gate import recording_memory as memory
from gitloop.gate.change import Change
from gitloop.gate.guards.interface import MergedChange
from gitloop.gate.refusals import Refused, Rejected
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.git.trees import ABSENT, Entry, FileDiff
from gitloop.policy.load import ESCAPES
from gitloop.receipts.record import Proof
from gitloop.records import digest, readable
from gitloop.source import code_lines, file_kinds
from gitloop.source.ids import TestId

_INSTEAD = {
    Fault.PASSES: 'check "{check}" still passes with {fix} reversed: its test passes with the bug too, or the check '
    "doesn't run it",
    Fault.FAILS_WITH_FIX: "{tests} doesn't pass on the code as it is, which has the fix {fix}",
    Fault.CANNOT_LOAD: 'with {fix} reversed, check "{check}" fails without a test that ran and failed, as after an '
    "error in an import or a fixture. Use only what existed before the fix",
    Fault.MISSING_NAME: "with {fix} reversed, {tests} fails only for a name that the fix added. Use only what existed "
    "before the fix, and assert what it does",
    Fault.NOT_ITS_FAILURE: "with {fix} reversed, {tests} fails without this change too, so that is no new proof",
    Fault.VARIES: "{tests} gives different results on the same code. It must fail every time with {fix} reversed, and "
    "pass every time with it, also by itself",
    Fault.READS_TEXT: "{tests} goes by the source's text: its result changes when text is added that never runs. "
    "Call the code, and assert what {fix} made it do",
}


def proven(checker: Checker, merged: MergedChange, fix: str) -> tuple[Escape, list[Proof], dict[str, Entry]]:
    """The bug's record, its proof, and its file. Raises `Refused`, which says what the change's test does instead."""
    repo = merged.repo
    if not repo.is_commit(fix) or not repo.contains(merged.base, fix):
        raise _refusal(merged, f"it is to test {fix[:7]}, which is no commit of {merged.change.target}")
    known, span = _record_of(Past(repo, merged.change.target, merged.base), merged.tree, fix)
    key = digest([known, merged.tree, checker.config.checks])
    record = memory.unless_tried(checker, merged, key, lambda _: _tried(checker, merged, known, span))
    assert record
    proof = Proof(record.id, "proven", f"check {record.check}: {listing(record.tests, 3)}".removesuffix(": "))
    return record, [proof], {store.path_of(record): store.entry(repo, record)}


def require_proof(repo: Repo, change: Change, tip: str, fix: str) -> None:
    """For a task that was merged with plain git. The hook has then tried its test."""
    record, _ = _record_of(Past(repo, change.target, tip), tip, fix)
    if not record.check:
        message = f"it was merged, but no test of {change.target} is proven to fail without {fix[:7]}"
        raise Refused(Rejected(codes.ESCAPE_UNPROVEN, message, next=[change.cd_command(repo)]))


def _tried(checker: Checker, merged: MergedChange, record: Escape, span: Span) -> Escape:
    repo = merged.repo
    files = _test_files(checker, merged)
    first = None
    for name in catching.checks_for(checker.config, [file.path for file in files]) or checker.config.checks:
        versions, before = (_versions(checker, merged, name, tree, span) for tree in (merged.tree, merged.base))
        names = NewNames(repo, trees.changes(repo, versions.broken, versions.fixed), files)
        try:
            tests = later_proof.prove(checker, name, versions, before, names)
        except Unproven as unproven:
            if not first or (first[1].fault is Fault.PASSES and unproven.fault is not Fault.PASSES):
                first = name, unproven
            if unproven.fault in (Fault.READS_TEXT, Fault.VARIES):  # another check would run the same test
                break
            continue
        written = _as_written(checker, name, versions.fixed, tests)
        paths = [readable(file.path) for file in trees.changes(repo, versions.broken, versions.fixed)]
        record = replace(record, paths=list(dict.fromkeys([*record.paths, *paths]))[:MOST_PATHS], waiver=None)
        return record.with_proof(name, written, [file.path for file in files])
    assert first
    raise _worded(checker, merged, span.new, *first)


def _record_of(landed: Past, tree: str, fix: str) -> tuple[Escape, Span]:
    """The one that the fix has already, or a new one that is the same each time; and where the fix is."""
    repo = landed.repo
    known = [*store.read(repo, tree, ESCAPES).escapes.values(), *untracked.records(repo, landed.target, landed.tip)]
    for record in sorted(known, key=lambda record: not record.check):
        span = landed.span(record)
        if span and _is_fix(repo, span, fix):
            return record, span
    record = Escape(
        id=digest(["test_for", fix])[:16],
        at=evidence.time_of(repo, fix),
        origin="unknown",
        source="inferred",
        summary=evidence.brief(messages.title(repo.message(fix))),
        fix=fix,
    )
    return record, Span(trees.before(repo, fix), fix)


def _is_fix(repo: Repo, span: Span, commit: str) -> bool:
    """A record may be of a whole landing, in which only this commit changes the product."""
    if commit == span.new:
        return True
    commits = repo.without_merges(repo.ahead([span.new], span.old)) if repo.is_commit(span.old) else []
    edits = trees.changes_of(repo, commits) if commit in commits else {}
    return [each for each, diff in edits.items() if any(file_kinds.is_product(file.path) for file in diff)] == [commit]


def _test_files(checker: Checker, merged: MergedChange) -> list[FileDiff]:
    """Refuses any change to the product, so that the test is tried on the target's code."""
    repo = merged.repo
    tests = past.tests_of(repo, Span(merged.base, merged.tree), list(checker.config.checks.values()))
    tests += [file for file in merged.diff if file not in tests and _edits_only_inner_tests(repo, file)]
    product = [file.path for file in merged.diff if file not in tests and file_kinds.is_product(file.path)]
    if product:
        message = f"it changes {listing(product)}, but its test must pass on the code as it is. Change only tests"
        raise _refusal(merged, message, product)
    written = [file for file in tests if file.after != ABSENT]
    if not written:
        raise _refusal(merged, "it adds or edits no test")
    return written


def _edits_only_inner_tests(repo: Repo, file: FileDiff) -> bool:
    from gitloop.source.suite import with_tests_of  # it loads the parsers

    old, new = (code_lines.content_of(repo, entry) for entry in (file.before, file.after))
    if not old or not file_kinds.may_hold_tests_inside(file.path):
        return False
    return with_tests_of(old, new).split() == with_tests_of(old, old).split()


def _versions(checker: Checker, merged: MergedChange, name: str, tree: str, fix: Span) -> Versions:
    """Both have the same history, so that a test can't tell them apart by that."""
    repo = merged.repo
    fixed = repo.scratch_commit(tree, merged.base)
    back = reversal.put_back(repo, checker.gate.checkout(merged.base), fixed, fix, [checker.config.checks[name]])
    if not back.tree:
        raise _refusal(merged, f"no test can be tried, since {fix.new[:7]} can't be reversed: {back.reason}")
    return Versions(repo.scratch_commit(back.tree, merged.base), fixed, f"the code without {fix.new[:7]}")


def _as_written(checker: Checker, name: str, commit: str, tests: list[TestId]) -> list[str]:
    check = checker.config.checks[name]
    checker.gate.checkout(commit)
    folder = Path(checker.gate.path, check.folder)
    return [evidence.brief(toolchains.runner_of(check).as_written(test, folder)) for test in tests]


def _worded(checker: Checker, merged: MergedChange, fix: str, name: str, unproven: Unproven) -> Refused:
    commit = merged.repo.scratch_commit(merged.tree, merged.base)
    written = _as_written(checker, name, commit, unproven.tests)
    tests = listing((f'"{test}"' for test in written), 3) or f'check "{name}"'
    message = _INSTEAD[unproven.fault].format(check=name, fix=fix[:7], tests=tests)
    return _refusal(merged, message, output=unproven.run.result.tail if unproven.run else "")


def _refusal(merged: MergedChange, message: str, files: list[str] | None = None, output: str = "") -> Refused:
    way = merged.change.cd_command(merged.repo)
    return Refused(Rejected(codes.ESCAPE_UNPROVEN, message, files or [], [way], output=output))
