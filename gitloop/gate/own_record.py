"""What a change that may fix a bug adds to the ledger: a record, or the tests for one that it has."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from gitloop.checks.checker import Checker
from gitloop.escapes.ledger import store
from gitloop.escapes.ledger.past import Span
from gitloop.escapes.ledger.record import Escape
from gitloop.escapes.origin.fix_tests import FixTests
from gitloop.escapes.origin.recognition import Description, Recogniser
from gitloop.gate import recording_memory as memory
from gitloop.gate.guards.interface import MergedChange
from gitloop.gate.recorded import Recording
from gitloop.git import trees
from gitloop.git.trees import Entry
from gitloop.policy.load import ESCAPES
from gitloop.receipts.record import Proof
from gitloop.records import digest


class OwnRecord:
    def __init__(self, checker: Checker, merged: MergedChange, commits: Sequence[str], returning: str | None) -> None:
        self._checker = checker
        self._merged = merged
        self._repo = repo = merged.repo
        task = merged.change.task
        self._is_returning = bool(returning)
        self._before = returning or merged.base
        added = store.written_by(repo, trees.changes(repo, merged.base, merged.tree, ESCAPES)).escapes.values()
        new = [record for record in added if not trees.oid_at(repo, merged.base, store.path_of(record))]
        # A rollback's record names the revert as its fix, but comes with the change that fixes the bug.
        self._own = [record for record in new if not record.fix or record.source == "rollback"]
        intent = " ".join((task.intent or "").split()) if task else ""
        said = Description(commits, intent, bool(task and task.needs_origin))
        self._recogniser = Recogniser(checker, Span(self._before, repo.scratch_commit(merged.tree, self._before)), said)
        messages = list(map(repo.message, commits))
        self._key = digest([merged.diff, intent, said.is_fix, messages, checker.config.checks])

    def find(self, *, brings_tests: bool) -> Recording:
        lacking_tests = [record for record in self._own if not record.tests]
        if len(lacking_tests) == 1 and brings_tests and not lacking_tests[0].waiver:
            return self._with_its_tests(lacking_tests[0])
        if lacking_tests or self._is_returning:  # it has been recorded, or was judged when it first landed
            return Recording()
        record = self._tried(self._recogniser.with_proof) if brings_tests else None
        if record:
            return self._new_or_again(record)
        return Recording() if self._own else Recording(self._recogniser.without_proof())

    def _new_or_again(self, record: Escape) -> Recording:
        """A fix that was reverted and is made again needs no second record."""
        for fix in self._merged.fixes:
            is_alike = fix.record.id == record.id or (fix.record.tests == record.tests and fix.check == record.check)
            if is_alike and fix.is_undone_at(self._merged.base):
                return Recording(proofs=[_proof(replace(fix.record, check=record.check))])
        return Recording(record, [_proof(record)], self._file_of(record), self._key)

    def _with_its_tests(self, own: Escape) -> Recording:
        """For a record that was written before its test."""
        tested = self._tried(lambda tests, _: self._recogniser.as_proof_of(own, tests))
        if not tested or own.check not in (None, tested.check):
            return Recording()
        record = replace(own, check=tested.check, tests=tested.tests, guarded=tested.guarded)
        is_its_proof = record.needs == "check" and not own.check  # the ledger's rules judge one that it names
        return Recording(proofs=[_proof(record)] if is_its_proof else [], files=self._file_of(record))

    def _file_of(self, record: Escape) -> dict[str, Entry]:
        return {store.path_of(record): store.entry(self._repo, record)}

    def _tried(self, record_for: Callable[[FixTests, Escape | None], Escape | None]) -> Escape | None:
        def attempt(earlier: Escape | None) -> Escape | None:
            tests = self._recogniser.failing_tests([test for each in self._own for test in each.tests])
            return record_for(tests, earlier) if tests else None

        return memory.unless_tried(self._checker, self._merged, self._key, attempt)


def _proof(record: Escape) -> Proof:
    return Proof(record.id, "proven", f"check {record.check}", origin_tested=record.origin_tested)
