"""What a range of commits does to the ledger, for its pull request."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from gitloop.checks.checker import Checker
from gitloop.checks.run import gate_worktree
from gitloop.checks.run.redact import without_paths
from gitloop.errors import Blocked, UsageError
from gitloop.escapes.ledger import evidence, store, untracked
from gitloop.escapes.ledger.derived import Derived
from gitloop.escapes.ledger.past import Span
from gitloop.escapes.ledger.record import Escape, Rule
from gitloop.escapes.origin import locate
from gitloop.escapes.origin.locate import Finding
from gitloop.escapes.proofs.proof import Prover
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.receipts.record import Proof, Receipt
from gitloop.receipts.store import Receipts
from gitloop.records import readable

Status = Literal["added", "changed", "removed", "affected"]


class RecordChange(Struct):
    status: Status  # "affected": its rule or its check changed
    record: Escape
    proof: Proof | None
    keys: list[str]  # that differ
    origin: Finding | None = None
    landing: str | None = None  # the name of the one that let it in


class RuleChange(Struct):
    status: Status
    rule: Rule
    says: str
    said: str | None


class LedgerChanges(Struct):
    base: str
    head: str
    records: list[RecordChange]
    rules: list[RuleChange]
    refused: dict[str, str]
    touched: dict[str, list[Escape]]  # by a file that it changes: the past escapes that were fixed there

    @property
    def is_news(self) -> bool:
        return bool(self.records or self.rules or self.refused or self.touched)


def ends(repo: Repo, text: str, tip: str) -> Span:
    """A..B and A...B are what B adds since it left A. A lone commit is compared with the target."""
    first, dots, last = text.replace("...", "..").partition("..")
    if dots:
        old, new = repo.require(first or "HEAD"), repo.require(last or "HEAD")
    else:
        old, new = tip, repo.require(text)
    base = repo.merge_base(old, new)
    if not base:
        raise UsageError("bad-usage", f'The ends of "{text}" share no history in this clone.', "git fetch --unshallow")
    return Span(base, new)


def between(repo: Repo, target: str, tip: str, span: Span, receipts: Sequence[Receipt] | None = None) -> LedgerChanges:
    """With `receipts`, no check is run, and proofs are as those tell."""
    told = {proof.escape: proof for receipt in receipts or () for proof in receipt.proofs}
    was, now = store.read(repo, span.old), store.read(repo, span.new)
    rules = _rule_changes(was.rules, now.rules)
    old_checks, new_checks = (load.usable_config(repo, commit).checks for commit in span)
    affected = {change.rule.escape for change in rules}
    affected |= {was.rules[change.rule.id].escape for change in rules if change.rule.id in was.rules}
    prover = Prover(repo, target, tip, span)
    derived = Derived(prover.past, span)
    records = []
    for name, record in (was.escapes | now.escapes).items():
        earlier, later = was.escapes.get(name), now.escapes.get(name)
        check = record.check or ""
        if earlier == later and name not in {*affected, *told} and old_checks.get(check) == new_checks.get(check):
            continue
        proof = prover.without_checks(later, now.rules_for(name)) if later else None
        if later and not proof:
            untried = Proof(name, "untried", "no receipt tells of it")
            proof = _by_check(prover, target, later, span.new) if receipts is None else told.get(name, untried)
        shown = derived.shown(record)
        change = RecordChange(_status(earlier, later), shown, proof, _differences(derived, earlier, shown))
        if shown.of and (not earlier or "of" in change.keys):
            change.origin = _origin(prover, target, record) if receipts is None else _origin_as_told(told.get(name))
        change.landing = landing.name if (landing := evidence.linked_receipt(repo, shown)) else None
        records.append(change)
    refused = {path: cause for path, cause in now.refused.items() if was.refused.get(path) != cause}
    paths = list(map(readable, trees.changed_paths(repo, *span)))
    nearby = (each for each in was.escapes.values() if not {*each.paths, *each.guarded}.isdisjoint(paths))
    past = sorted(
        map(derived.shown, untracked.with_later_origins(repo, nearby)),
        key=lambda record: record.fixed_at or record.at,
        reverse=True,
    )
    touched = {path: own for path in paths if (own := [each for each in past if path in (*each.paths, *each.guarded)])}
    return LedgerChanges(*span, sorted(records, key=lambda change: change.record.at), rules, refused, touched)


def _differences(derived: Derived, earlier: Escape | None, later: Escape) -> list[str]:
    was = derived.shown(earlier) if earlier else later
    return [key for key in Escape.__struct_fields__ if getattr(was, key) != getattr(later, key)]


def receipts_in(repo: Repo, span: Span) -> list[Receipt]:
    """The passes that the range's own commits carry, oldest first. A proposal's counts only for the last commit."""
    receipts = Receipts(repo)
    noted = (each for commit in repo.commits("--reverse", span.new, f"^{span.old}") for each in receipts.on(commit))
    sound = (each.receipt for each in noted if each.intact)
    return [each for each in sound if each.kind == "landing" or (each.kind == "proposal" and each.head == span.new)]


def _origin_as_told(proof: Proof | None) -> Finding:
    return Finding("tested" if proof and proof.origin_tested else "untested", "")


def _origin(prover: Prover, target: str, record: Escape) -> Finding:
    repo = prover.repo
    policy = load.usable(repo, prover.tip)
    commit = evidence.escaped_commit(repo, record)
    fix = prover.fix_of(record)
    if not policy or not commit or not fix or record.source != "declared" or record.waiver:
        return Finding("untested", "")
    try:
        with gate_worktree.lease(repo) as gate:
            return locate.judge_claim(Checker(gate, target, policy.config), commit, fix, record.check)[0]
    except Blocked as error:
        return Finding("untested", without_paths(error.message))


def _rule_changes(was: dict[str, Rule], now: dict[str, Rule]) -> list[RuleChange]:
    changes = []
    for name, rule in sorted((was | now).items()):
        old, new = was.get(name), now.get(name)
        if old != new:
            said = old.says if old and new else None
            changes.append(RuleChange(_status(old, new), rule, rule.says, said))
    return changes


def _status(old: object, new: object) -> Status:
    if old is None:
        return "added"
    if new is None:
        return "removed"
    return "affected" if old == new else "changed"


def _by_check(prover: Prover, target: str, record: Escape, head: str) -> Proof:
    """Only with the target's own commands: a config that nobody has approved must not run for a mere report."""
    repo = prover.repo
    name = record.check or ""
    current, proposed = load.usable_config(repo, prover.tip), load.usable_config(repo, head)
    if name not in proposed.checks:
        return Proof(record.id, "unproven", f'the policy has no check "{name}"')
    if current.checks.get(name) != proposed.checks[name]:
        return Proof(record.id, "untried", f'check "{name}" is new or changed, and runs only once that is approved')
    try:
        with gate_worktree.lease(repo) as gate:
            return prover.by_check(Checker(gate, target, current), record, head, [])
    except Blocked as error:
        return Proof(record.id, "untried", without_paths(error.message))
