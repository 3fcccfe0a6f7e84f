"""The bugs that can be replayed: those of the ledger's records, and those of the fixes that history tells of."""

from functools import cached_property
from itertools import islice
from typing import NamedTuple

from gitloop.errors import UsageError, command
from gitloop.escapes.ledger import store, untracked
from gitloop.escapes.ledger.past import Past, Span
from gitloop.escapes.ledger.record import Escape
from gitloop.escapes.origin import inference
from gitloop.escapes.origin.inference import PastFix
from gitloop.escapes.replays.replayed import id_for
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.source import file_kinds

NEWEST = 30  # of history's fixes
_SHORTEST_ID = 4


class PastBug(NamedTuple):
    id: str
    summary: str
    fix: str | None
    span: Span | None  # None if this clone lacks its fix
    paths: list[str]
    has_tests: bool
    record: Escape | None = None


def of_fix(repo: Repo, fix: PastFix) -> PastBug:
    span = Span(trees.before(repo, fix.commit), fix.commit)
    return PastBug(id_for(fix.commit), fix.title, fix.commit, span, fix.paths, fix.has_tests)


class PastBugs:
    def __init__(self, repo: Repo, target: str, tip: str) -> None:
        self._repo = repo
        self._past = Past(repo, target, tip)
        self.ledger = _ledger(repo, target, tip)

    @cached_property
    def recorded(self) -> list[PastBug]:
        """Oldest first. Of two records of one fix, that with a check stands for both."""
        every = [self._of_record(record) for record in self.ledger.escapes.values() if not record.is_exempt]
        proven = {bug.span for bug in every if bug.record and bug.record.is_guarded}
        wanted = [
            bug for bug in every if not bug.span or bug.span not in proven or (bug.record and bug.record.is_guarded)
        ]
        return sorted(wanted, key=self._time)

    def with_inferred(self) -> list[PastBug]:
        """Those without tests first, and then the newest, which tell most and are quickest to put back."""
        fixes = islice(inference.fixes(self._repo, [self._past.tip]), NEWEST)
        inferred = [of_fix(self._repo, fix) for fix in fixes if not self._recorded_for(fix.commit)]
        every = [*reversed(self.recorded), *inferred]
        return sorted(every, key=lambda bug: (bug.has_tests, -self._time(bug)))

    def named(self, name: str) -> list[PastBug]:
        """By a record's id, or by any commit of the target."""
        repo, records = self._repo, self.ledger.escapes
        is_id = name in records or (len(name) >= _SHORTEST_ID and any(each.startswith(name) for each in records))
        commit = None if is_id else repo.resolve(name)
        if is_id:
            return [self._of_record(store.by_id(records, name, "record"))]
        if not commit:
            message = f'"{name}" is neither a record of the ledger nor a commit.'
            raise UsageError("unknown-record", message, "git loop escape report")
        if not repo.contains(self._past.tip, commit):
            message = f"{commit[:7]} is not on {self._past.target}, so it can't be reversed there."
            raise UsageError("bad-usage", message, command("git", "log", "--oneline", self._past.target))
        return self._recorded_for(commit) or [of_fix(repo, inference.of_commit(repo, commit))]

    def _recorded_for(self, commit: str) -> list[PastBug]:
        """Those whose fix is this commit, or holds it; or else is one of the commits that it merges."""
        if found := self._by_commit.get(commit):
            return found
        parents = self._repo.parents(commit)
        merged = self._repo.ahead([commit], parents[0]) if len(parents) > 1 else []
        return [bug for bug in self.recorded if bug.fix in merged]

    @cached_property
    def _by_commit(self) -> dict[str, list[PastBug]]:
        found: dict[str, list[PastBug]] = {}
        for bug in self.recorded:
            for commit in self._commits(bug.span) if bug.span else ():
                found.setdefault(commit, []).append(bug)
        return found

    def _commits(self, span: Span) -> list[str]:
        """After a rollback, a fix is measured from a tree."""
        return self._repo.ahead([span.new], span.old) if self._repo.is_commit(span.old) else [span.new]

    def _of_record(self, record: Escape) -> PastBug:
        span = self._past.span(record)
        changed = trees.changed_paths(self._repo, *span) if span else []
        paths = record.paths or list(filter(file_kinds.is_product, changed))
        has_tests = bool(record.check) or any(map(file_kinds.is_test, changed))
        fix = record.fix or (self._commit_of(span) if span else None)
        return PastBug(record.id, record.summary, fix, span, paths, has_tests, record)

    def _commit_of(self, landing: Span) -> str:
        """The one that changes the code, if there is only one. Its record and its merge are commits too."""
        commits = self._repo.without_merges(self._commits(landing))
        with_code = [commit for commit in commits if inference.of_commit(self._repo, commit).paths]
        return with_code[0] if len(with_code) == 1 else landing.new

    def _time(self, bug: PastBug) -> int:
        return self._repo.time(bug.span.new) if bug.span else 0


def _ledger(repo: Repo, target: str, tip: str) -> store.Ledger:
    """The target's, with the records that it doesn't track, and this worktree's of fixes that are on it already."""
    landed = store.read(repo, tip).sound("on the target")
    here = store.parse(store.in_folder(repo.top)).escapes.values() if repo.top else ()
    past = [each for each in here if each.fix and repo.is_commit(each.fix) and repo.contains(tip, each.fix)]
    # What was rolled back has no fix yet.
    noted = [each for each in untracked.records(repo, target, tip) if each.source != "rollback"]
    others = {each.id: each for each in [*noted, *past]}
    return landed._replace(escapes=others | landed.escapes)
