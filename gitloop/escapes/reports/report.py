"""The ledger and the receipts, summed up for a maintainer."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from statistics import median
from typing import Any

from msgspec import Struct

from gitloop.checks.result import CheckResult
from gitloop.escapes.ledger import evidence, store, untracked
from gitloop.escapes.ledger.derived import Derived
from gitloop.escapes.ledger.record import Escape, Rule
from gitloop.escapes.ledger.store import Ledger
from gitloop.escapes.proofs.proof_states import ProofStates
from gitloop.escapes.reports import known_fixes, to_do
from gitloop.escapes.reports.known_fixes import Recorded
from gitloop.escapes.reports.to_do import FixedFile, OpenFix, Period
from gitloop.escapes.rules.firing import Expander
from gitloop.git.repo import Repo
from gitloop.policy.values import matcher
from gitloop.receipts import flaky, history
from gitloop.receipts.record import Proof, Receipt
from gitloop.receipts.store import Receipts
from gitloop.source import file_kinds

ENOUGH = 10  # cases, to read anything into their shares
IDLE = 5  # fires without a true hit, for a rule to be retired


class Named(Struct):
    commit: str
    name: str  # of its landing; without one, the commit's subject


class ReportedEscape(Struct):
    record: Escape
    proof: Proof
    landed: bool
    days: int | None  # from the bug to its fix
    origin_tested: bool
    fix: Named | None = None
    origin_landing: Named | None = None
    proof_landing: Named | None = None  # after a waiver, that is not the landing of its fix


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


class FlakyTest(Struct):
    check: str
    test: str
    flaky: int
    runs: int  # of its check


class Flaky(Struct):
    flaky: int
    runs: int


class Report(Struct, kw_only=True):
    target: str
    could_come_back: list[OpenFix]  # its proof is lost, or the last replay missed it
    unguarded_fixes: list[OpenFix]  # they came without a test, and nothing is known to catch them
    clusters: list[FixedFile]
    trend: list[Period]
    fixes: int  # those with a record, and the newest that say in their messages that they are one
    fixes_since: str | None
    replayed: int  # of those fixes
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
    stopped: int  # changes, however often each was tried
    flaky: dict[str, Flaky]
    flaky_tests: list[FlakyTest]
    rules: list[RuleUse]
    records: list[ReportedEscape]
    refused: dict[str, str]


def report(repo: Repo, target: str, tip: str) -> Report:
    """Of the target's ledger, and what this worktree adds to it."""
    receipts = list(Receipts(repo).skim())
    landed = store.in_tree(repo, tip)
    own = {path: data for path, data in store.in_folder(repo.top).items() if path not in landed} if repo.top else {}
    ledger = store.parse(landed | own)
    located = [found for _, found in history.entries(repo, target, tip) if found] if receipts else []
    moves = [each.receipt for each in located]
    landings = {receipt.id: receipt for receipt in moves if receipt.kind == "landing"}
    judged = [each for each in receipts if each.kind == "judgement" and each.target == target]
    noted = (each for each in untracked.records(repo, target, tip) if each.id not in ledger.escapes)
    records = untracked.with_later_origins(repo, [*ledger.escapes.values(), *noted])
    records = [each for each in records if each.source != "rollback" or each.label]  # 0.1.0 noted those by hand too
    proofs = ProofStates(repo, target, tip, ledger, moves)
    proofs.prover.past.know(located)
    by_commit = {commit: move for move in moves for commit in move.covers} if records else {}
    entries = list(_reported(repo, proofs, records, landed, by_commit))
    records = [entry.record for entry in entries]
    escapes = [record for record in records if not record.is_exempt]
    escaped = {record.link.receipt for record in escapes if record.link} & landings.keys()
    days = [entry.days for entry in entries if entry.days is not None]
    after = [each for each in receipts if each.kind == "post-merge" and each.landing in landings]
    undone = [(landings[each.landing], each) for each in moves if each.landing in landings]
    tree = Expander(repo, tip)
    runs = flaky.whole_runs([*moves, *after, *judged])
    stops = _stops(judged, landings.values(), after, {was.id for was, _ in undone})
    recorded = [
        Recorded(
            each.record,
            None if store.path_of(each.record) in own else each.proof,
            fix.commit,
            by_commit.get(fix.commit),
        )
        for each in entries
        if (fix := each.fix) and each.record.source != "rollback"
    ]
    fixes = known_fixes.known(proofs.prover.past, recorded)
    return Report(
        target=target,
        could_come_back=to_do.could_come_back(fixes),
        unguarded_fixes=to_do.unguarded(fixes),
        clusters=to_do.clusters(fixes, tree.has),
        trend=to_do.trend(fixes),
        fixes=len(fixes),
        fixes_since=fixes[-1].at[:10] if fixes else None,
        replayed=sum(bool(fix.replayed) for fix in fixes),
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
        by_link=_count(record.link.state for record in escapes if record.link),
        by_proof=_count(entry.proof.state for entry in entries if not entry.record.is_exempt),
        by_worker=_by_worker(repo, [record for record in escapes if record.of], landings),
        by_path=_count(path for record in escapes for path in record.paths),
        unguarded=_unguarded(tree, ledger, escapes),
        caught=_count(code for _, code in stops),
        stopped=len({change for change, _ in stops}),
        flaky=_flaky(runs),
        flaky_tests=_flaky_tests(runs),
        rules=_rule_uses(tree, ledger, landings.values(), judged),
        records=entries,
        refused=ledger.refused,
    )


def _reported(
    repo: Repo, proofs: ProofStates, records: list[Escape], landed: store.Contents, by_commit: dict[str, Receipt]
) -> Iterator[ReportedEscape]:
    by_id = {move.id: move for move in by_commit.values()}
    derived = Derived(proofs.prover.past)
    pairs = [(derived.shown(record), record) for record in records]
    pairs.sort(key=lambda pair: (pair[0].fixed_at or pair[0].at, pair[0].id), reverse=True)
    for record, stored in pairs:
        path = store.path_of(record)
        is_tested = bool(record.of) and proofs.has_tested_origin(record)
        entry = ReportedEscape(record, proofs.of(stored), path in landed, _days(record), is_tested)
        fix = record.fix or proofs.prover.past.arrivals.get(path)  # without one, it landed with the record
        if fix in by_commit:
            entry.fix = Named(fix, by_commit[fix].name)
        elif fix:
            entry.fix = Named(fix, repo.subject(fix) if repo.is_commit(fix) else "")
        if proving := proofs.landing_of_proof(record):
            entry.proof_landing = Named(proving.commit, proving.name)
        origin = by_id.get((record.link and record.link.receipt) or "") or by_commit.get(record.of or "")
        entry.origin_landing = Named(origin.commit, origin.name) if origin else None
        yield entry


def _count(keys: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(keys).items(), key=lambda pair: (-pair[1], pair[0])))


def _days(record: Escape) -> int | None:
    with suppress(ValueError, TypeError):
        fixed = datetime.fromisoformat(record.fixed_at or record.at)
        return max((fixed - datetime.fromisoformat(record.introduced_at or "")).days, 0)
    return None


def _by_worker(repo: Repo, escapes: list[Escape], landings: dict[str, Receipt]) -> dict[str, WorkerRate]:
    """An escape goes to the same worker as its landing. Work that no worker of a run did goes by its author."""
    workers = {name: evidence.worker_of(repo, landing) for name, landing in landings.items()} if escapes else {}
    counts = _count(workers.get((each.link and each.link.receipt) or "", each.worker or "unknown") for each in escapes)
    done = Counter(workers.values())
    return {name: WorkerRate(count, done[name]) for name, count in counts.items()}


def _unguarded(tree: Expander, ledger: Ledger, escapes: list[Escape]) -> dict[str, list[str]]:
    misses = defaultdict(list)
    for record in escapes:
        for path in filter(file_kinds.is_product, record.missed_paths):
            misses[path].append(record.id)
    repeated = sorted((path for path, ids in misses.items() if len(ids) > 1), key=lambda path: -len(misses[path]))
    guarded = matcher([pattern for rule in ledger.rules.values() for pattern in rule.expand.paths] if repeated else [])
    return {path: misses[path] for path in repeated if not guarded(path) and tree.has(path)}


def _stops(
    judged: list[Receipt], landings: Collection[Receipt], after: list[Receipt], undone: set[str]
) -> set[tuple[str, str]]:
    """Each change that was stopped, with each reason. To try it again, even with another commit, is no second stop."""
    change_of = _change_finder(landings)
    refused = (each for each in judged if each.outcome in ("rejected", "held"))
    failed = (each for each in after if each.outcome == "failed" and each.landing in undone)
    by_id = {each.id: each for each in landings}
    stops = {(change_of(each), each.code) for each in refused if each.code}
    return stops | {(change_of(by_id[each.landing or ""]), "post-merge") for each in failed}


def _change_finder(landings: Iterable[Receipt]) -> Callable[[Receipt], str]:
    """A task is one change. A branch's name is a new one after each of its landings."""
    times = defaultdict(list)
    for landing in landings:
        times[landing.name].append(landing.at)
    return lambda receipt: receipt.task or f"{receipt.name} {sum(at < receipt.at for at in times[receipt.name])}"


def _flaky(runs: list[CheckResult]) -> dict[str, Flaky]:
    counts = Counter(run.name for run in runs)
    return {name: Flaky(times, counts[name]) for name, times in _count(run.name for run in runs if run.flaky).items()}


def _flaky_tests(runs: list[CheckResult]) -> list[FlakyTest]:
    counts = Counter(run.name for run in runs)
    by_check = flaky.flaky_tests(runs).items()
    found = (FlakyTest(check, test, times, counts[check]) for check, tests in by_check for test, times in tests.items())
    return sorted(found, key=lambda each: -each.flaky)


def _rule_uses(tree: Expander, ledger: Ledger, landings: Collection[Receipt], judged: list[Receipt]) -> list[RuleUse]:
    fired = [fire for landing in landings for fire in landing.rules]
    fires = Counter(fire.rule for fire in fired)
    hits = Counter(fire.rule for fire in fired if fire.hit)
    change_of = _change_finder(landings)
    stops = Counter(rule for _, rule in {(change_of(each), fire.rule) for each in judged for fire in each.rules})
    uses = []
    for name, rule in ledger.rules.items():
        retire = None
        if fires[name] >= IDLE and not hits[name]:
            retire = f"it fired on {fires[name]} landings, and none had to change another place"
        elif not tree.has_any(rule):
            retire = "the files that it points to are gone"
        uses.append(RuleUse(rule, rule.says, fires[name], hits[name], stops[name], retire))
    return sorted(uses, key=lambda use: (not use.retire, -use.fires, use.rule.id))
