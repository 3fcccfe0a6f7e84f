"""The ledger and the receipts, summed up for a maintainer."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from contextlib import suppress
from datetime import datetime
from statistics import median
from typing import Any

from msgspec import Struct

from gitloop.escapes import advice, ledger, notes
from gitloop.escapes.firing import Expander
from gitloop.escapes.ledger import Ledger
from gitloop.escapes.proof import Prover
from gitloop.escapes.record import Escape, Rule
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.receipts.record import Proof, Receipt
from gitloop.receipts.store import Receipts

ENOUGH = 10  # cases, to read anything into their shares
IDLE = 5  # fires without a true hit, for a rule to be retired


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
    moves = _moves(repo, receipts, target, tip)
    landings = {receipt.id: receipt for receipt in moves if receipt.kind == "landing"}
    judged = [each for each in receipts if each.kind == "judgement" and each.target == target]
    records = [*book.escapes.values(), *notes.pending(repo, book.escapes, tip)]
    entries = _entries(repo, target, tip, book, records, landed)
    escapes = [record for record in records if record.origin == "escape"]
    escaped = {record.link.receipt for record in escapes if record.link} & landings.keys()
    days = [entry.days for entry in entries if entry.days is not None]
    after = [each for each in receipts if each.kind == "post-merge" and each.landing in landings]
    undone = [(landings[each.landing], each) for each in moves if each.landing in landings]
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
        by_worker=_by_worker(repo, escapes, landings.values()),
        by_path=_count(path for record in escapes for path in record.paths),
        caught=_caught(judged, after, {was.id for was, _ in undone}),
        flaky=_flaky([*moves, *after, *judged]),
        rules=_rule_uses(repo, tip, book, landings.values(), judged),
        records=entries,
        refused=book.refused,
    )


def _count(keys: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(keys).items(), key=lambda pair: (-pair[1], pair[0])))


def _moves(repo: Repo, receipts: list[Receipt], target: str, tip: str) -> list[Receipt]:
    """Newest first. What came from another target inside one merge counts as that merge."""
    moves = [receipt for receipt in receipts if receipt.moves_target]
    order = {commit: place for place, commit in enumerate(repo.commits("--topo-order", tip) if moves else ())}
    line = set(repo.commits("--first-parent", tip)) if any(move.target != target for move in moves) else set()
    own = (move for move in moves if move.commit in (order if move.target == target else line))
    last = {move.commit: move for move in sorted(own, key=lambda move: move.target == target)}
    return sorted(last.values(), key=lambda move: order[move.commit])


def _entries(
    repo: Repo, target: str, tip: str, book: Ledger, records: list[Escape], landed: ledger.Contents
) -> list[Entry]:
    policy, prover = load.usable(repo, tip), Prover(repo, target, tip)
    rules = defaultdict(list)
    for rule in book.rules.values():
        rules[rule.escape].append(rule)
    entries = []
    for record in records:
        is_landed = ledger.path_of(record) in landed
        proof = _standing(record, rules[record.id], policy.config.checks if policy else (), is_landed)
        # A rule that came later may lift the excuse, and only trying it can tell.
        if proof.state in ("waived", "history") and rules[record.id]:
            proof = prover.on_paper(record, rules[record.id]) or proof
        entries.append(Entry(record, proof, is_landed, _days(record)))
    return sorted(entries, key=lambda entry: (entry.record.fixed_at or entry.record.at, entry.record.id), reverse=True)


def _standing(record: Escape, rules: list[Rule], checks: Container[str], landed: bool) -> Proof:
    """Landing has tried the proof, so here it only has to be in place still."""
    if record.origin != "escape":
        return Proof(record.id, "exempt")
    if record.waiver:
        return Proof(record.id, "waived", record.waiver)
    if record.source != "declared" and not record.check and not record.rule:
        return Proof(record.id, "history")
    if record.needs == "lesson":
        return Proof(record.id, "lesson")
    if record.needs == "rule":
        means, fault = f"rule {rules[0].id}" if rules else "", "its rule is gone" if record.rule else "it has no rule"
    else:
        means = f"check {record.check}" if record.check in checks else ""
        fault = f'the policy has no check "{record.check}"' if record.check else "it names no check"
    if means and not landed:
        return Proof(record.id, "unproven", f"{means} is tried when it lands")
    return Proof(record.id, "proven", means) if means else Proof(record.id, "unproven", fault)


def _days(record: Escape) -> int | None:
    with suppress(ValueError, TypeError):
        fixed = datetime.fromisoformat(record.fixed_at or record.at)
        return max((fixed - datetime.fromisoformat(record.introduced_at or "")).days, 0)
    return None


def _by_worker(repo: Repo, escapes: list[Escape], landings: Iterable[Receipt]) -> dict[str, WorkerRate]:
    """Work that no worker of a run did goes by its author."""
    counts = _count(record.worker or "unknown" for record in escapes)
    done = Counter(
        each.worker.name or repo.author(each.head if repo.has(each.head) else each.commit)[0]
        for each in (landings if escapes else ())
    )
    return {name: WorkerRate(count, done[name]) for name, count in counts.items()}


def _caught(judged: list[Receipt], after: list[Receipt], undone: set[str]) -> dict[str, int]:
    """Trying the same commit again is no second catch."""
    stopped = {(each.head, each.code) for each in judged if each.outcome in ("rejected", "held") and each.code}
    failed = {each.landing for each in after if each.outcome == "failed"} & undone
    return _count([*(code for _, code in stopped if code), *["post-merge"] * len(failed)])


def _flaky(receipts: list[Receipt]) -> dict[str, Flaky]:
    ran = [check for receipt in receipts for check in receipt.checks if not check.cached]
    runs = Counter(check.name for check in ran)
    return {name: Flaky(count, runs[name]) for name, count in _count(c.name for c in ran if c.flaky).items()}


def _rule_uses(repo: Repo, tip: str, book: Ledger, landings: Iterable[Receipt], judged: list[Receipt]) -> list[RuleUse]:
    fired = [fire for landing in landings for fire in landing.rules]
    fires, hits = Counter(fire.rule for fire in fired), Counter(fire.rule for fire in fired if fire.hit)
    stops = Counter(rule for _, rule in {(each.head, fire.rule) for each in judged for fire in each.rules})
    tree, uses = Expander(repo, tip), []
    for name, rule in book.rules.items():
        retire = None
        if fires[name] >= IDLE and not hits[name]:
            retire = f"it fired on {fires[name]} landings, and none had to change another place"
        elif not tree.has_any(rule):
            retire = "the files that it points to are gone"
        uses.append(RuleUse(rule, advice.describe(rule), fires[name], hits[name], stops[name], retire))
    return sorted(uses, key=lambda use: (not use.retire, -use.fires, use.rule.id))
