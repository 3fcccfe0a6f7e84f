"""The ledger in one worktree: which of its records have landed, and which are this branch's own."""

from collections.abc import Sequence

from gitloop import progress
from gitloop.checks.run.redact import storable
from gitloop.errors import UsageError
from gitloop.escapes.ledger import store, untracked
from gitloop.escapes.ledger.derived import Derived
from gitloop.escapes.ledger.past import Past
from gitloop.escapes.ledger.record import LONGEST_TEXT, Escape, Rule
from gitloop.escapes.ledger.work import Work, is_inherited
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy import load


class WorktreeLedger:
    """As it was when this was made: `Work.save` changes only the files."""

    def __init__(self, repo: Repo, work: Work) -> None:
        assert work.worktree
        self.repo = repo
        self.work = work
        self.ledger = store.parse(store.in_folder(work.worktree.path))
        for path, cause in self.ledger.refused.items():
            progress.warn(f"{path} is refused: {cause}")
        self.past = Past(repo, work.target, work.tip)
        self.derived = Derived(self.past, work.span)
        self._landed = {path for commit in {work.tip, work.base} for path in trees.entries(repo, commit, *load.LEDGER)}

    def save(self, record: Escape, rules: Sequence[Rule] = (), removed: Sequence[Rule] = ()) -> None:
        self.work.save(self.repo, [*rules, self.derived.lean(record)], removed)

    def has_landed(self, item: Escape | Rule) -> bool:
        return store.path_of(item) in self._landed

    def is_own(self, item: Escape | Rule) -> bool:
        return not self.has_landed(item) and not is_inherited(self.repo, self.work.task, store.path_of(item))

    def own_rules(self, record: Escape) -> list[Rule]:
        return [rule for rule in self.ledger.rules_for(record.id) if self.is_own(rule)]

    def record_for(self, landed_fix: str | None, of: str | None) -> Escape | None:
        """The record that a declaration replaces. Without a landed fix, that is the branch's own newest."""
        if not landed_fix:
            own = (record for record in self.ledger.escapes.values() if not record.fix and self.is_own(record))
            return max(own, key=lambda record: record.at, default=None)
        noted = (
            each for each in untracked.records(self.repo, self.work.target, self.work.tip) if each.source == "landing"
        )
        known = ({each.id: each for each in noted} | self.ledger.escapes).values()
        records = [record for record in known if self._is_of_fix(record, landed_fix)]
        # One fix can correct several commits, each with a record of its own.
        for record in records:
            if record.of == of:
                return record
        unconfirmed = [record for record in records if record.source in ("landing", "inferred")]
        if unconfirmed:
            return unconfirmed[0]
        if len(records) == 1 and not self.has_landed(records[0]):
            return records[0]
        return None

    def _is_of_fix(self, record: Escape, commit: str) -> bool:
        """A record that lands with its fix names no commit, and one that gitloop wrote is of a whole landing."""
        if record.fix == commit:
            return True
        return (not record.fix or record.source == "landing") and self.past.is_part_of_fix(commit, record)

    def find(self, name: str | None) -> Escape:
        """By its id, or the start of it. The default is the one just declared."""
        if name is not None:
            return self.derived.filled(store.by_id(self.ledger.escapes, name, "record"))
        own = [record for record in self.ledger.escapes.values() if record.source == "declared" and self.is_own(record)]
        if not own:
            message = "No escape has been declared here. Declare one, or give the id of a record."
            raise UsageError("no-record", message, "git loop escape declare")
        return self.derived.filled(max(own, key=lambda record: record.at))


def validated_text(what: str, text: str, shortest: int = 1) -> str:
    """What a person typed, fit to be stored in a record."""
    length = len(text.strip())
    if not shortest <= length <= LONGEST_TEXT:
        message = f"The {what} must have {shortest} to {LONGEST_TEXT:,} characters, and has {length:,}."
        raise UsageError("bad-usage", message, "git loop escape declare -h")
    return storable(text)[:LONGEST_TEXT].ljust(shortest, ".")
