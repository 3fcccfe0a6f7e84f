"""What a change that may fix a bug adds to the ledger: a record, or the tests for one that it has."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from gitloop.checks.checker import Checker
from gitloop.escapes.ledger import store
from gitloop.escapes.ledger.past import Span
from gitloop.escapes.ledger.record import Escape
from gitloop.escapes.origin.fix_tests import FixTests
from gitloop.escapes.origin.recognition import Recogniser, Told
from gitloop.gate import recording_memory as memory
from gitloop.gate.guards.interface import MergedChange
from gitloop.gate.recording_memory import Look
from gitloop.git import trees
from gitloop.git.trees import Entry
from gitloop.policy.load import ESCAPES
from gitloop.receipts.record import Proof
from gitloop.records import digest


class Found(NamedTuple):
    record: Escape | None = None  # unless the change has one already
    proofs: Sequence[Proof] = ()
    files: Mapping[str, Entry] = {}
    key: str = ""


class Recognition:
    def __init__(self, checker: Checker, merged: MergedChange, commits: Sequence[str], returning: str | None) -> None:
        self._checker = checker
        self._merged = merged
        self._repo = repo = merged.repo
        task = merged.change.task
        self._is_returning = bool(returning)
        self._before = returning or merged.base
        added = store.written_by(repo, trees.changes(repo, merged.base, merged.tree, ESCAPES)).escapes.values()
        new = [record for record in added if not trees.oid_at(repo, merged.base, store.path_of(record))]
        # A rollback's record names the revert as its fix, but comes with the change that mends the bug.
        self._own = [record for record in new if not record.fix or record.source == "rollback"]
        intent = " ".join((task.intent or "").split()) if task else ""
        told = Told(commits, intent, bool(task and task.needs_origin))
        self._recogniser = Recogniser(checker, Span(self._before, repo.scratch_commit(merged.tree, self._before)), told)
        self._key = digest([merged.diff, told[1:], list(map(repo.message, commits)), checker.config.checks])

    def find(self, *, brings_tests: bool) -> Found:
        lacking_tests = [record for record in self._own if not record.tests]
        if lacking_tests or self._is_returning:
            is_plain = brings_tests and len(lacking_tests) == 1 and not lacking_tests[0].waiver
            return self._with_its_tests(lacking_tests[0]) if is_plain else Found()
        record = self._remembered(self._recogniser.with_proof) if brings_tests else None
        if not record:
            return Found(None if self._own else self._recogniser.without_proof())
        earlier = self._of_the_same_bug(record)
        if earlier:
            return Found(proofs=[_proof(replace(earlier, check=record.check))])
        return Found(record, [_proof(record)], self._file_of(record), self._key)

    def _with_its_tests(self, own: Escape) -> Found:
        """For a record that was written before its test."""
        tested = self._remembered(lambda tests, _: self._recogniser.as_proof_of(own, tests))
        if not tested or own.check not in (None, tested.check):
            return Found()
        record = replace(own, check=tested.check, tests=tested.tests, guarded=tested.guarded)
        is_its_proof = record.needs == "check" and not own.check  # the ledger's rules judge one that it names
        return Found(proofs=[_proof(record)] if is_its_proof else [], files=self._file_of(record))

    def _file_of(self, record: Escape) -> dict[str, Entry]:
        return {store.path_of(record): store.entry(self._repo, record)}

    def _remembered(self, record_for: Callable[[FixTests, Escape | None], Escape | None]) -> Escape | None:
        """A batch builds a change several times, and `land` follows `check`."""
        repo = self._repo
        look = memory.recall(repo, self._key) or Look()
        if look.is_void:
            return None
        record = None
        with suppress(msgspec.ValidationError):
            record = msgspec.convert(look.record, Escape | None)
        if look.base != repo.tree(self._before):
            try:
                tests = self._recogniser.failing_tests([test for each in self._own for test in each.tests])
                record = record_for(tests, record) if tests else None
            finally:
                self._checker.gate.checkout(self._merged.base)  # a batch's next merge takes its attributes from there
            memory.remember(repo, self._key, Look(repo.tree(self._before), msgspec.to_builtins(record)))
        return record

    def _of_the_same_bug(self, record: Escape) -> Escape | None:
        """A fix that was reverted is made again."""
        for fix in self._merged.fixes:
            is_alike = fix.record.id == record.id or (fix.record.tests == record.tests and fix.check == record.check)
            if is_alike and fix.is_undone_at(self._merged.base):
                return fix.record
        return None


def _proof(record: Escape) -> Proof:
    return Proof(record.id, "proven", f"check {record.check}", origin_tested=record.origin_tested)
