"""The records that the gate adds without being asked: of a fix that it recognises, and those that wait in notes.

Only a task with `test_for` can be refused here. If a check objects to them, the candidate is made again without them.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from gitloop import progress, toolchains
from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.checks.selection import Selection
from gitloop.errors import LoopError
from gitloop.escapes.origin import messages
from gitloop.gate import recording_memory as memory
from gitloop.gate.change import Change
from gitloop.gate.guards.interface import MergedChange
from gitloop.gate.recorded import Recording
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.git.trees import Entry
from gitloop.policy.config import Check
from gitloop.policy.load import ESCAPES, Policy
from gitloop.policy.values import matcher
from gitloop.source import file_kinds

if TYPE_CHECKING:
    from gitloop.escapes.ledger.untracked import Waiting

_MOST_COMMITS = 1000  # in which a landing looks for a record that was deleted


def waiting(repo: Repo, target: str, base: str) -> "Waiting | None":
    """Most landings find nothing, and don't load the ledger's code for that."""
    state = repo.ref("refs/notes/gitloop/escapes"), trees.oid_at(repo, base, ESCAPES.rstrip("/"))
    if not any(state) or memory.nothing_waits(repo, state):
        return None
    from gitloop.escapes.ledger import untracked

    found = untracked.waiting(repo, target, base, _MOST_COMMITS)
    if not found.records and not found.may_grow:
        memory.note_that_nothing_waits(repo, state)
    return found


def own_record(
    checker: Checker, merged: MergedChange, commits: Sequence[str], returning: str | None = None
) -> Recording:
    """`commits` are the change's own, oldest first. `returning` is the target with its work that was rolled back."""
    repo, task = merged.repo, merged.change.task
    if task and task.assignment and task.assignment.test_for:
        from gitloop.gate import past_fix

        record, proofs, files = past_fix.proven(checker, merged, task.assignment.test_for)
        return Recording(record, proofs, files)
    said = [(task and task.intent) or "", *map(repo.message, commits)]
    is_said = any(map(messages.says_fix, said)) or bool(task and task.needs_origin)
    brings_tests = _brings_tests(checker, merged)
    if not checker.config.record_fixes or not (is_said or brings_tests) or not _edits_code(checker, merged):
        return Recording()
    from gitloop.gate.own_record import OwnRecord

    try:
        return OwnRecord(checker, merged, commits, returning).find(brings_tests=brings_tests)
    except (LoopError, OSError) as error:
        progress.warn(f"{merged.change.name} may be a fix, but that could not be tried: {error}")
        return Recording()


def with_others(own: Recording, merged: MergedChange, policy: Policy, waits: "Waiting | None") -> Recording:
    """With all the files that the candidate gets."""
    repo = merged.repo
    others = {**(waits.files if waits else {}), **_deleted_with_their_fixes(merged)}
    there = trees.entries(repo, merged.tree, *others, *own.files) if others or own.files else {}
    files = {**{path: entry for path, entry in others.items() if path not in there}, **own.files}
    # A config of this clone's own says that the team's repository is to show nothing of gitloop.
    if files and (policy.is_local or memory.is_objected_to(repo, policy.config, merged.tree)):
        files = {}
    return own._replace(files=files, replaced={path: there.get(path, trees.ABSENT) for path in files})


def _edits_code(checker: Checker, merged: MergedChange) -> bool:
    return any(file_kinds.is_product(file.path) and not _is_test(checker, file.path) for file in merged.diff)


def _brings_tests(checker: Checker, merged: MergedChange) -> bool:
    return any(_is_test(checker, file.path) for file in merged.diff if file.after != trees.ABSENT)


def _is_test(checker: Checker, path: str) -> bool:
    return file_kinds.is_test(path) or any(matcher(check.tests)(path) for check in checker.config.checks.values())


def _deleted_with_their_fixes(merged: MergedChange) -> dict[str, Entry]:
    """As `git revert` does. The bug is then back, which is what its record is there to tell."""
    gone = {file.path: file.before for file in merged.diff if file.after == trees.ABSENT}
    paths = {f"{ESCAPES}{fix.record.id}.json": fix for fix in merged.fixes}
    return {path: gone[path] for path, fix in paths.items() if path in gone and fix.undone_by(merged.diff)}


def has_proof_that_ran(checker: Checker, recording: Recording, runs: Sequence[CheckRun]) -> bool:
    """A test guards nothing if the check itself skips it, or never gets to its file."""
    record = recording.record
    run = next((each for each in runs if record and each.result.name == record.check), None)
    if not (record and recording.key and run):
        return True
    check = checker.config.checks[run.result.name]
    tests = list(map(toolchains.runner_of(check).as_reported, record.tests))
    if toolchains.names_passing_tests(check):
        return any(test in run.passed_tests for test in tests)
    return not (run.passed_files and tests) or any(test.owner in run.passed_files for test in tests)


def drop_proof(repo: Repo, change: Change, recording: Recording, base: str) -> None:
    memory.forget_record(repo, change, recording.key, base)


def is_objected_to(checker: Checker, check: Check, run: CheckRun, commit: str, replaced: Mapping[str, Entry]) -> bool:
    """Whether a check that failed on the commit passes without its new records. Then the next candidates lack them."""
    if not replaced:
        return False
    repo, name = checker.repo, run.result.name
    tree = trees.with_entries(repo, commit, dict(replaced))
    # A check may read the history too, so that stays as it is but for the records' own commit.
    shown = checker.parent.head_for(commit)
    parents = [_without_records_commit(repo, parent, replaced) for parent in repo.parents(shown)]
    without = repo.scratch_commit(tree, *parents, message=repo.message(shown))
    subject = "the same without the ledger's new records"
    only = Selection(tests=tuple(run.failures))
    if only.tests and check.rerun and checker.rerun(without, name, check, subject, only).failures:
        return False
    tried = checker.run(without, name, check, subject, retry=False)
    if tried.passed:
        memory.note_objection(repo, tree)
        progress.warn(
            f'check "{name}" objects to a record in {ESCAPES}, so records stay in notes. '
            "They are tracked once it leaves that folder out"
        )
    return tried.passed


def _without_records_commit(repo: Repo, commit: str, paths: Mapping[str, Entry]) -> str:
    parent = repo.first_parent(commit)
    changed = trees.changed_paths(repo, parent, commit) if parent else []
    return parent if parent and changed and set(changed) <= paths.keys() else commit
