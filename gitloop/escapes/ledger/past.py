"""Where a recorded bug's fix is in history, and which parts of it are tests."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from gitloop.escapes.ledger import store
from gitloop.escapes.ledger.link import Linker
from gitloop.escapes.ledger.record import Escape
from gitloop.git import revert_message, trees
from gitloop.git.repo import Repo
from gitloop.policy import commands
from gitloop.policy.config import Check
from gitloop.policy.load import ESCAPES
from gitloop.policy.values import matcher
from gitloop.receipts import history, walk
from gitloop.receipts.located import Form, Located
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts
from gitloop.source import file_kinds
from gitloop.tasks import lineage

_MOST_COMMITS = 20  # of one fix


class Span(NamedTuple):
    old: str
    new: str


class Past:
    """The fixes that are on the target."""

    def __init__(self, repo: Repo, target: str, tip: str) -> None:
        self.repo = repo
        self.target = target
        self.tip = tip
        self._moves_by_record: dict[str, list[Located]] | None = None

    def know(self, moves: Iterable[Located]) -> None:
        """All of this history's, newest first. To ask about many records then takes no walk for each."""
        self._moves_by_record = defaultdict(list)
        for move in moves:
            for file in move.receipt.files:
                if file.path.startswith(ESCAPES):
                    self._moves_by_record[file.path].append(move)

    @cached_property
    def linker(self) -> Linker:
        return Linker(self.repo, self.tip)

    @cached_property
    def arrivals(self) -> dict[str, str]:
        """The commit that first brought each record to the target, on whichever side of a pull."""
        found = self._added_along(self.tip)
        waiting = list(set(found.values()))
        while waiting:
            commit = waiting.pop()
            if walk.is_pull(self.repo, commit, self.target):
                ours, theirs, *_ = self.repo.parents(commit)
                pulled = self._added_along(theirs, f"^{ours}")
                found |= {path: each for path, each in pulled.items() if found.get(path) == commit}
                waiting += set(pulled.values())
        return found

    def _added_along(self, *selection: str) -> dict[str, str]:
        return {path: commits[-1] for path, commits in edits_along(self.repo, "A", *selection).items()}

    def is_on_target(self, commit: str | None) -> bool:
        return bool(commit and self.repo.is_commit(commit) and self.repo.contains(self.tip, commit))

    def span(self, record: Escape) -> Span | None:
        """None if the fix has not landed, or this clone lacks it."""
        repo = self.repo
        arrival = self.arrivals.get(store.path_of(record)) if record.source == "rollback" or not record.fix else None
        if arrival:
            landing, restores = self._landing(record, arrival)
            correction = self._changed_since_rollback(record, landing, restores)
            if correction or not record.fix:
                return correction or landing
        if not record.fix or not repo.is_commit(record.fix):
            return None
        is_whole_landing = record.source == "landing" and record.base and repo.is_commit(record.base)
        return Span(record.base if record.base and is_whole_landing else trees.before(repo, record.fix), record.fix)

    def is_part_of_fix(self, commit: str, record: Escape) -> bool:
        """Whether the commit is in the record's fix. That may be a whole landing."""
        repo = self.repo
        fix = self.span(record)
        if not fix or not repo.contains(fix.new, commit):
            return False
        # After a rollback, the fix is measured from a tree. It began where the landing that was rolled back ended.
        before = fix.old if repo.is_commit(fix.old) else record.of and self.linker.of(record).link.commit
        return not (before and repo.contains(before, commit))

    def later_proof(self, record: Escape, fix: Span) -> Span | None:
        """The landing that gave a record its check, if that is not its fix: after a waiver, say."""
        repo, path = self.repo, store.path_of(record)
        if not record.check or (record.source == "landing" and not record.fix):
            return None
        then = store.read(repo, fix.new, path).escapes.get(record.id)
        if then and (then.check, then.waiver) == (record.check, record.waiver):
            return None
        edits = ("--first-parent", "--diff-merges=first-parent", '-G"(check|tests|waiver)"')
        found = repo.git.words("log", "-1", "-s", "--no-show-signature", "--format=%H", *edits, self.tip, "--", path)
        if not found:
            return None
        landing = history.holding(repo, self.tip, found[0], self.target)
        is_own = landing and landing.form is not Form.SHARED and repo.has(landing.receipt.base)
        return (
            Span(landing.receipt.base, landing.receipt.commit)
            if landing and is_own
            else Span(trees.before(repo, found[0]), found[0])
        )

    def _landing(self, record: Escape, arrival: str) -> tuple[Span, list[str]]:
        """The one that brought the record, and the reverts that it undid."""
        receipt = self._receipt(store.path_of(record), arrival)
        if receipt and self.repo.has(receipt.base) and self.repo.has(receipt.commit):
            return Span(receipt.base, receipt.commit), receipt.restores
        return Span(self._before_fix(record, arrival), arrival), lineage.restored_by(self.repo, [arrival])

    def _before_fix(self, record: Escape, commit: str) -> str:
        """Without a receipt. After a rebase, the record may be in a later commit than the files that it names."""
        repo = self.repo
        for each in repo.commits("--first-parent", f"-{_MOST_COMMITS}", commit):
            if repo.author(each) != repo.author(commit) or each == record.of:
                break
            if set(record.paths) <= set(trees.changed_paths(repo, trees.before(repo, each), commit)):
                return trees.before(repo, each)
        return trees.before(repo, commit)

    def _receipt(self, path: str, commit: str) -> Receipt | None:
        """Of the landing that brought a record with this commit, wherever its change is now."""
        own = Receipts(self.repo).move_at(commit, self.target)  # this spares a walk from the tip for each record
        if own and any(file.path == path for file in own.receipt.files):
            return own.receipt
        since = [f"^{parent}" for parent in self.repo.parents(commit) if self.repo.is_commit(parent)]
        known = self._moves_by_record
        later = walk.moves(self.repo, self.tip, *since, target=self.target) if known is None else known[path]
        holding = [each for each in later if commit in each.receipt.covers or each.form is Form.SHARED]
        adding = [each for each in holding if any(file.path == path for file in each.receipt.files)]
        if not adding:
            return None
        # Of a commit that it shares with others, only the original tells which part is its own.
        return adding[-1].written if adding[-1].form is Form.SHARED else adding[-1].receipt

    def _changed_since_rollback(self, record: Escape, again: Span, restores: list[str]) -> Span | None:
        """If the escape was rolled back and landed again: what changed in between, for the rest is not the fix."""
        repo = self.repo
        broken = self.linker.of(record).link.commit if restores and record.without_guess().of else None
        messages = (repo.message(each) for each in restores if repo.is_commit(each))
        reverted = (commit for message in messages for commit in revert_message.commits_in(message))
        if not broken or not broken.startswith(tuple(reverted)):
            return None
        paths = {*trees.changed_paths(repo, *again), *trees.changed_paths(repo, trees.before(repo, broken), broken)}
        return Span(
            trees.splice(repo, again.new, broken, [p for p in paths if not file_kinds.is_gitloops(p)]), again.new
        )


def commits_of(repo: Repo, fix: str) -> list[str]:
    """A merge stands for the commits that it brought."""
    first, *merged = (repo.parents(fix) if repo.is_commit(fix) else None) or [""]
    return repo.commits(fix, f"^{first}") if merged else [fix]


def edits_along(repo: Repo, kind: str, *selection: str) -> dict[str, list[str]]:
    """For each record, the commits along first parents that add it ("A") or delete it ("D"), newest first."""
    options = ("--first-parent", "--diff-merges=first-parent", "--no-renames", f"--diff-filter={kind}", "--name-only")
    quiet = ("--no-show-signature", "--root", "--format=%H")
    found: dict[str, list[str]] = {}
    commit = ""
    for line in repo.git.words("log", *options, *quiet, *selection, "--", ESCAPES):
        if line.startswith(ESCAPES):
            found.setdefault(line, []).append(commit)
        else:
            commit = line
    return found


def tests_of(repo: Repo, span: Span, checks: list[Check]) -> list[trees.FileDiff]:
    """The part of a fix that detects the bug: its tests, and the checks' own scripts."""
    changes = [change for change in trees.changes(repo, *span) if not file_kinds.is_gitloops(change.path)]
    listed = matcher([pattern for check in checks for pattern in check.tests])
    added = {change.path for change in changes if change.added}
    scripts: set[str] = set()
    for check in checks:
        run = set(commands.programs(commands.text(check.from_root())))
        named = commands.named_files(repo, span.new, check.from_root()).items()
        scripts |= {path for path, role in named if role != "argument" or path in run or path in added}
    return [
        change for change in changes if file_kinds.is_test(change.path) or listed(change.path) or change.path in scripts
    ]


def with_tests(repo: Repo, old: str, span: Span, checks: list[Check]) -> str:
    """The tree `old`, with the tests of the fix."""
    return trees.with_entries(repo, old, {change.path: change.after for change in tests_of(repo, span, checks)})


def with_later_tests(repo: Repo, fix: Span, later: Span, checks: list[Check]) -> Span:
    """A past fix, as if it had brought the tests of a later change."""
    if fix == later or not tests_of(repo, later, checks):
        return fix
    return Span(fix.old, repo.scratch_commit(with_tests(repo, fix.new, later, checks), fix.new))


def code_of(repo: Repo, span: Span, checks: list[Check]) -> list[trees.FileDiff]:
    """The part of a fix that repairs the bug."""
    tests = {change.path for change in tests_of(repo, span, checks)}
    others = [c for c in trees.changes(repo, *span) if c.path not in tests and not file_kinds.is_gitloops(c.path)]
    # A changelog has always moved on, and its conflict would hide the answer.
    return [change for change in others if file_kinds.is_product(change.path)] or others
