"""The ledger and the receipts, summed up for a maintainer."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from statistics import median
from typing import Any

from msgspec import Struct

from gitloop.escapes import advice, ledger, notes, sources
from gitloop.escapes.firing import Expander
from gitloop.escapes.ledger import Ledger
from gitloop.escapes.proof import Prover
from gitloop.escapes.record import Escape, Rule
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.policy.values import matcher
from gitloop.receipts.record import Proof, Receipt
from gitloop.receipts.store import Receipts

ENOUGH = 10  # cases, to read anything into their shares
IDLE = 5  # fires without a true hit, for a rule to be retired
_MOST_TRIED = 10  # rules that no landing has tried


class Entry(Struct):
    record: Escape
    proof: Proof
    landed: bool
    days: int | None  # from the bug to its fix


class RuleUse(Struct):
    rule: Rule
    says: str
    fires: int
    hits: int
    stops: int
    retire: str | None


class WorkerRate(Struct):
    escapes: int
    landings: int


class Flaky(Struct):
    flaky: int
    runs: int


class Report(Struct, kw_only=True):
    target: str
    landings: int
    rollbacks: list[dict[str, Any]]
    escapes: int
    escaped_landings: int
    rate: float | None
    few_cases: bool
    median_days: float | None
    by_origin: dict[str, int]
    by_label: dict[str, int]
    by_link: dict[str, int]
    by_proof: dict[str, int]
    by_worker: dict[str, WorkerRate]
    by_path: dict[str, int]
    unguarded: dict[str, list[str]]  # files that were missed more than once, with their records
    caught: dict[str, int]
    flaky: dict[str, Flaky]
    rules: list[RuleUse]
    records: list[Entry]
    refused: dict[str, str]


def report(repo: Repo, target: str, tip: str) -> Report:
    """Of the target's ledger, and what this worktree adds to it."""
    receipts = list(Receipts(repo).skim())
    landed = ledger.in_tree(repo, tip)
    own = {path: data for path, data in ledger.in_folder(repo.top).items() if path not in landed} if repo.top else {}
    book = ledger.parse(landed | own)
    authors = repo.authors(tip) if receipts else {}
    moves = _moves(repo, receipts, target, tip, list(authors))
    landings = {receipt.id: receipt for receipt in moves if receipt.kind == "landing"}
    judged = [each for each in receipts if each.kind == "judgement" and each.target == target]
    records = [*book.escapes.values(), *notes.pending(repo, book.escapes, tip)]
    records.sort(key=lambda record: (record.fixed_at or record.at, record.id), reverse=True)
    proofs = _ProofStates(repo, target, tip, book, moves)
    entries = [Entry(each, proofs.of(each), ledger.path_of(each) in landed, _days(each)) for each in records]
    escapes = [record for record in records if record.origin == "escape"]
    escaped = {record.link.receipt for record in escapes if record.link} & landings.keys()
    days = [entry.days for entry in entries if entry.days is not None]
    after = [each for each in receipts if each.kind == "post-merge" and each.landing in landings]
    undone = [(landings[each.landing], each) for each in moves if each.landing in landings]
    tree = Expander(repo, tip)
    return Report(
        target=target,
        landings=len(landings),
        rollbacks=[
            {"name": was.name, "commit": was.commit, "receipt": was.id, "rollback": by.commit, "reason": by.reason}
            for was, by in undone
        ],
        escapes=len(escapes),
        escaped_landings=len(escaped),
        rate=len(escaped) / len(landings) if landings else None,
        few_cases=len(escapes) < ENOUGH,
        median_days=median(days) if days else None,
        by_origin=_count(record.origin for record in records),
        by_label=_count(record.label or "unlabelled" for record in escapes),
        by_link=_count(record.link.state if record.link else "ungated" for record in escapes),
        by_proof=_count(entry.proof.state for entry in entries if entry.record.origin == "escape"),
        by_worker=_by_worker(authors, escapes, landings.values()),
        by_path=_count(path for record in escapes for path in record.paths),
        unguarded=_unguarded(tree, book, escapes),
        caught=_caught(judged, after, {was.id for was, _ in undone}),
        flaky=_flaky([*moves, *after, *judged]),
        rules=_rule_uses(tree, book, landings.values(), judged),
        records=entries,
        refused=book.refused,
    )


def _count(keys: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(keys).items(), key=lambda pair: (-pair[1], pair[0])))


def _moves(repo: Repo, receipts: list[Receipt], target: str, tip: str, history: list[str]) -> list[Receipt]:
    """Newest first. What came from another target inside one merge counts as that merge."""
    moves = [receipt for receipt in receipts if receipt.moves_target]
    order = {commit: place for place, commit in enumerate(history)}
    line = set(repo.commits("--first-parent", tip)) if any(move.target != target for move in moves) else set()
    own = (move for move in moves if move.commit in (order if move.target == target else line))
    last = {move.commit: move for move in sorted(own, key=lambda move: move.target == target)}
    return sorted(last.values(), key=lambda move: order[move.commit])


class _ProofStates:
    """Where each record's proof stands, from what landings saw. To replay them all would take minutes."""

    def __init__(self, repo: Repo, target: str, tip: str, book: Ledger, moves: list[Receipt]) -> None:
        policy = load.usable(repo, tip)
        self.checks = policy.config.checks if policy else {}
        self.prover = Prover(repo, target, tip)
        self.tries_left = _MOST_TRIED
        self.rules = defaultdict(list)
        for rule in book.rules.values():
            self.rules[rule.escape].append(rule)
        restored = {revert for move in moves for revert in move.restores}
        undone = {move.landing for move in moves if move.kind == "rollback" and move.commit not in restored}
        self.seen = {proof.escape: (proof, move.id in undone) for move in reversed(moves) for proof in move.proofs}

    def of(self, record: Escape) -> Proof:
        rules = self.rules[record.id]
        seen, undone = self.seen.get(record.id, (None, False))
        by_rule = bool(rules) and (record.needs == "rule" or bool(record.waiver) or record.source != "declared")
        if record.origin != "escape":
            return Proof(record.id, "exempt")
        if by_rule and seen and (seen.state != "proven" or any(rule.id in seen.reason for rule in rules)):
            return seen
        if by_rule and self.tries_left:
            self.tries_left -= 1
            proof = self.prover.without_checks(record, rules)
            if proof:
                return proof
        if record.waiver:
            return Proof(record.id, "waived", record.waiver)
        if record.source != "declared" and not record.check:
            return Proof(record.id, "history")
        if record.needs == "lesson":
            return Proof(record.id, "lesson")
        fault = self._fault(record, undone)
        if fault:
            return Proof(record.id, "unproven", fault)
        return seen or Proof(record.id, "untried", "no landing in this clone has tried it")

    def _fault(self, record: Escape, undone: bool) -> str:
        if record.needs == "rule":
            if self.rules[record.id]:
                return ""
            return "its rule is gone" if record.rule else "it has no rule"
        if record.check not in self.checks:
            return f'the policy has no check "{record.check}"' if record.check else "it names no check"
        return "its fix and tests were rolled back" if undone else ""


def _days(record: Escape) -> int | None:
    with suppress(ValueError, TypeError):
        fixed = datetime.fromisoformat(record.fixed_at or record.at)
        return max((fixed - datetime.fromisoformat(record.introduced_at or "")).days, 0)
    return None


def _by_worker(authors: dict[str, str], escapes: list[Escape], landings: Iterable[Receipt]) -> dict[str, WorkerRate]:
    """Work that no worker of a run did goes by its author."""
    counts = _count(record.worker or "unknown" for record in escapes)
    done = Counter(each.worker.name or authors.get(each.head, authors[each.commit]) for each in landings)
    return {name: WorkerRate(count, done[name]) for name, count in counts.items()}


def _unguarded(tree: Expander, book: Ledger, escapes: list[Escape]) -> dict[str, list[str]]:
    misses = defaultdict(list)
    for record in escapes:
        for path in filter(sources.is_product, record.missed_paths):
            misses[path].append(record.id)
    repeated = sorted((path for path, ids in misses.items() if len(ids) > 1), key=lambda path: -len(misses[path]))
    guarded = matcher([pattern for rule in book.rules.values() for pattern in rule.expand.paths] if repeated else [])
    return {path: misses[path] for path in repeated if not guarded(path) and tree.has(path)}


def _caught(judged: list[Receipt], after: list[Receipt], undone: set[str]) -> dict[str, int]:
    """Trying the same commit again is no second catch."""
    stopped = {(each.head, each.code) for each in judged if each.outcome in ("rejected", "held") and each.code}
    failed = {each.landing for each in after if each.outcome == "failed"} & undone
    return _count([code for _, code in stopped] + ["post-merge" for _ in failed])


def _flaky(receipts: list[Receipt]) -> dict[str, Flaky]:
    # The receipts of a batch all tell of the same run.
    distinct = {
        (receipt.checked_tree or receipt.id, check.name, check.duration_ms): check
        for receipt in receipts
        for check in receipt.checks
        if not check.cached
    }
    ran = list(distinct.values())
    runs = Counter(check.name for check in ran)
    return {name: Flaky(count, runs[name]) for name, count in _count(c.name for c in ran if c.flaky).items()}


def _rule_uses(tree: Expander, book: Ledger, landings: Iterable[Receipt], judged: list[Receipt]) -> list[RuleUse]:
    fired = [fire for landing in landings for fire in landing.rules]
    fires = Counter(fire.rule for fire in fired)
    hits = Counter(fire.rule for fire in fired if fire.hit)
    stops = Counter(rule for _, rule in {(each.head, fire.rule) for each in judged for fire in each.rules})
    uses = []
    for name, rule in book.rules.items():
        retire = None
        if fires[name] >= IDLE and not hits[name]:
            retire = f"it fired on {fires[name]} landings, and none had to change another place"
        elif not tree.has_any(rule):
            retire = "the files that it points to are gone"
        uses.append(RuleUse(rule, advice.describe(rule), fires[name], hits[name], stops[name], retire))
    return sorted(uses, key=lambda use: (not use.retire, -use.fires, use.rule.id))
