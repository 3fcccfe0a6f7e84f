"""A fix that has landed: which files hold it and its proof today, and what a change does to those."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import msgspec

from gitloop.escapes.ledger import past, store
from gitloop.escapes.ledger.past import Past, Span
from gitloop.escapes.ledger.record import MOST_PATHS, Escape
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.git.trees import ABSENT, FileDiff
from gitloop.policy.config import Config
from gitloop.policy.load import ESCAPES
from gitloop.policy.values import matcher
from gitloop.receipts import history
from gitloop.receipts.record import Proof
from gitloop.records import readable
from gitloop.source import code_lines, file_kinds, undoing
from gitloop.source.altered import not_kept, tests_in
from gitloop.source.undoing import Undone

if TYPE_CHECKING:
    from gitloop.source.suite import Test


class _Files(msgspec.Struct):
    """As much of a record as tells whether a change concerns it."""

    paths: list[str] = []
    guarded: list[str] = []
    check: str | None = None
    tests: list[str] = []


def touched_by(
    repo: Repo, target: str, base: str, config: Config, diff: list[FileDiff], untracked: Sequence[Escape] = ()
) -> Iterator["GuardedFix"]:
    """The landed fixes whose files, or whose proof's, are among those that the change edits or deletes."""
    edited = {readable(file.path) for file in diff if not file.added}
    landed = Past(repo, target, base)
    tracked = {path: data for path, data in store.in_tree(repo, base, ESCAPES).items() if _may_hold(data, edited)}
    for record in [*store.parse(tracked).escapes.values(), *(each for each in untracked if _may_concern(each, edited))]:
        fix = GuardedFix.of(landed, config, record)
        if fix and not edited.isdisjoint(fix.paths):
            yield fix


def _may_hold(data: bytes | store.Unread, edited: set[str]) -> bool:
    """Whether the record may guard one of these files. This is twenty times as quick as to read all of it."""
    try:
        return isinstance(data, bytes) and _may_concern(msgspec.json.decode(data, type=_Files), edited)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return True  # it may only be saved in another encoding


def _may_concern(record: Escape | _Files, edited: set[str]) -> bool:
    listed = {*record.paths, *record.guarded, *(test.partition("::")[0] for test in record.tests)}
    may_lack_its_tests = bool(record.check) and not record.tests  # only its history tells where those are
    return not edited.isdisjoint(listed) or (may_lack_its_tests and any(map(file_kinds.is_test, edited)))


class GuardedFix:
    def __init__(self, landed: Past, config: Config, record: Escape, span: Span) -> None:
        self.repo = repo = landed.repo
        self.record = record
        self.span = span
        has_check = (record.needs == "check" or record.tests) and not record.waiver
        check = config.checks.get(record.check or "") if has_check else None
        checks = [check] if check else []
        self.check = record.check if check else None  # that proves it
        later = landed.later_proof(record, span) if check else None
        self.proven_at = (later or span).new
        self._is_listed = matcher(check.tests if check else [])
        self._tests = [file for each in (span, later) if each for file in past.tests_of(repo, each, checks)]
        self._code = past.code_of(repo, span, checks)
        self.paths = list(dict.fromkeys([*record.guarded, *(readable(f.path) for f in (*self._code, *self._tests))]))

    @classmethod
    def of(cls, landed: Past, config: Config, record: Escape) -> "GuardedFix | None":
        span = landed.span(record) if record.is_guarded else None
        return cls(landed, config, record, span) if span else None

    def is_test(self, path: str) -> bool:
        return file_kinds.is_test(path) or self._is_listed(path) or any(file.path == path for file in self._tests)

    def _own(self, diff: list[FileDiff]) -> list[FileDiff]:
        return [file for file in diff if readable(file.path) in self.paths]

    def code_edited_by(self, diff: list[FileDiff]) -> list[FileDiff]:
        return [file for file in self._own(diff) if not self.is_test(file.path)]

    def undone_by(self, diff: list[FileDiff]) -> Undone | None:
        own = self.code_edited_by(diff)
        others = [file for file in diff if file not in own and self._is_code(file.path)]
        found = undoing.undone(self.repo, self._code, [*own, *others]) if own else None
        return found._replace(files=own) if found else None

    def _is_code(self, path: str) -> bool:
        return file_kinds.is_product(path) and not self.is_test(path) and not file_kinds.is_generated(path)

    def weakened_by(self, diff: list[FileDiff]) -> list[FileDiff]:
        """The proof's test files that this change may weaken. A test may move to another of the change's files."""
        later = [file for file in diff if self.is_test(file.path)]
        own = [file for file in self._own(later) if not file.added] if self.check else []
        if not own:
            return []
        before = tuple((file.path, file.before) for file in own)
        old = tests_in(self.repo, before)
        if {test.path for test in old} != {file.path for file in own}:  # data, a helper, or an unknown language
            return own
        altered = not_kept(self.repo, before, tuple((file.path, file.after) for file in later))
        return own if altered and not altered.isdisjoint(self._proving_among(old)) else []

    def _proving_among(self, tests: list["Test"]) -> set[str]:
        """Those that the record names; or else that the fix added or changed; or else any."""
        names = {test.name for test in tests}
        named = {name for name in names if any(name in written for written in self.record.tests)}
        if named:
            return named
        before = tuple({file.path: file.before for file in reversed(self._tests)}.items())
        after = tuple({file.path: file.after for file in self._tests}.items())
        return names & not_kept(self.repo, after, before) or names

    def doubt_at(self, commit: str) -> Proof | None:
        """Why its proof may not hold there, or None. This runs nothing, and goes by the landings that tried it."""
        is_weakened = self.weakened_by(self._changes(self.proven_at, commit))
        if (is_weakened or not self.check) and self.is_undone_at(commit):
            return Proof(self.record.id, "unproven", "its fix has been undone")
        if not is_weakened:
            return None
        tried_at, proof = self._last_try(commit)
        if proof and proof.state != "proven":
            return proof
        if proof and not self.weakened_by(self._changes(tried_at, commit)):
            return None
        return Proof(
            self.record.id, "untried", "its test has changed outside the gate. `git loop escape replay` tries it"
        )

    def is_undone_at(self, commit: str) -> bool:
        return bool(self.undone_by(self._changes(self.span.new, commit)))

    def _changes(self, old: str, new: str) -> list[FileDiff]:
        """Of its own files."""
        was, now = (trees.entries(self.repo, commit, *self.paths) if self.paths else {} for commit in (old, new))
        return trees.in_order(FileDiff(path, was.get(path, ABSENT), now.get(path, ABSENT)) for path in was | now)

    def _last_try(self, commit: str) -> tuple[str, Proof | None]:
        git = self.repo.git.using(GIT_LITERAL_PATHSPECS="1")
        tests = [path for path in self.paths if self.is_test(path)]
        for edit in git.words("rev-list", "--topo-order", commit, f"^{self.proven_at}", "--", *tests):
            found = history.holding(self.repo, commit, edit, None)
            landing = found.receipt if found else None
            proofs = [each for each in landing.proofs if each.escape == self.record.id] if landing else []
            if landing and proofs:
                return landing.commit, proofs[-1]
        return commit, None

    def test_files(self, diff: list[FileDiff]) -> list[str]:
        return [path for path in self.paths_after(diff) if self.is_test(path)]

    def paths_after(self, diff: list[FileDiff]) -> list[str]:
        """With the files that the change moves the fix or its proof to."""
        moved = []
        if self.weakened_by([file for file in self._own(diff) if not file.added]):  # apart from where they move to
            moved += [file for file in diff if self.is_test(file.path)]
        if self.code_edited_by(diff):
            lines = set().union(*(self._new_lines(file) for file in self._code))
            moved += [file for file in diff if self._is_code(file.path) and not lines.isdisjoint(self._new_lines(file))]
        names = (readable(file.path) for file in moved if file.after != ABSENT)
        return list(dict.fromkeys([*self.paths, *names]))[:MOST_PATHS]

    def _new_lines(self, file: FileDiff) -> set[str]:
        """Those that are long enough to be recognised."""
        old, new = (
            {line.strip() for line in code_lines.lines_of(self.repo, file.path, e)} for e in (file.before, file.after)
        )
        return {line for line in new - old if len(file_kinds.words(line)) > 1}
