"""A past fix as an edit of today's code, with what tells whether a failure is that of its bug."""

import re
from functools import cached_property

from gitloop.checks.checker import Checker
from gitloop.escapes.ledger import past
from gitloop.escapes.ledger.past import Span
from gitloop.escapes.ledger.record import Escape
from gitloop.escapes.origin import inference, limits
from gitloop.escapes.proofs import reversal
from gitloop.escapes.proofs.edits import Edit
from gitloop.escapes.proofs.reversal import Reversal
from gitloop.escapes.proofs.still_used import is_in_source, words_in
from gitloop.escapes.replays.trials import Clues
from gitloop.git import trees
from gitloop.policy.config import ALL_STAGES
from gitloop.source import altered, code_lines, file_kinds
from gitloop.source.ids import TestId


class ReversedFix:
    def __init__(self, checker: Checker, tip: str, span: Span, record: Escape | None = None) -> None:
        self._repo = repo = checker.repo
        self._tip = tip
        self._record = record
        self.span = span
        checks = list(checker.config.staged(*ALL_STAGES).values())
        self._code = past.code_of(repo, span, checks)
        self._tests = past.tests_of(repo, span, checks)
        product = [file for file in self._code if file_kinds.is_product(file.path)]
        # A record's own check may be one that reads docs or types.
        if (record and record.check) or not self._code or any(inference.changes_behaviour(repo, f) for f in product):
            self.reversal = reversal.put_back(repo, checker.gate.checkout(tip), tip, span, checks)
        else:
            self.reversal = Reversal(None, "no-code", "its fix changed only docs, comments, layout or types")
        self.edit = Edit(repo, trees.changes(repo, tip, self.reversal.tree)) if self.reversal.tree else None
        self.clues = Clues(self._is_own_test, self._is_beside_the_bug)

    @cached_property
    def test_files(self) -> tuple[str, ...]:
        """As they are called today."""
        repo = self._repo
        guarded = self._record.guarded if self._record else []
        paths = list(filter(file_kinds.is_test_program, [*guarded, *(file.path for file in self._tests)]))
        there = trees.entries(repo, self._tip, *paths) if paths else {}
        renamed = {} if there.keys() >= set(paths) else trees.renames(repo, self.span.new, self._tip)
        return tuple(sorted({*there, *(new for new, old in renamed.items() if old in paths)}))

    @cached_property
    def test_names(self) -> list[str]:
        """Today's tests that it wrote; or if there are none, those that it edited."""
        files = trees.entries(self._repo, self._tip, *self.test_files) if self.test_files else {}
        today = {test.name for file in files.items() for test in altered.tests_in(self._repo, (file,))}
        written = list(filter(self._is_own_test, today))
        return sorted(written or today.intersection(limits.edited_tests(self._repo, self._tests)))

    @cached_property
    def _written_for_it(self) -> str:
        lines = list(self._record.tests if self._record else [])
        for file in self._tests:
            before, after = (code_lines.lines_of(self._repo, file.path, side) for side in (file.before, file.after))
            lines += set(after) - set(before)
        return "\n".join(lines)

    def _is_own_test(self, test: str) -> bool:
        names = filter(None, TestId(test).last_part.partition("[")[0].split(" > "))
        return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", self._written_for_it) for name in names)

    @cached_property
    def _words(self) -> tuple[set[str], set[str], set[str]]:
        """Of the fix's files: before it, after it, and today."""
        paths = [file.path for file in [*self._code, *(self.edit.files if self.edit else [])]]
        return (
            words_in(self._repo, [(file.path, file.before) for file in self._code]),
            words_in(self._repo, [(file.path, file.after) for file in self._code]),
            words_in(self._repo, list(trees.entries(self._repo, self._tip, *paths).items())),
        )

    def _is_beside_the_bug(self, name: str) -> bool:
        """The old code can't have missed a name that came with the fix or later, or one that went only later."""
        if self.reversal.is_partial:  # the hunks that stay may be those that would bring it
            return True
        before, after, today = self._words
        if name not in before and (name in after | today or not is_in_source(self._repo, self.span.old, name)):
            return True
        if name in after and name not in today:
            return True
        return is_in_source(self._repo, self.span.new, name) and not is_in_source(self._repo, self._tip, name)
