"""Put each recorded bug back on today's target, and see whether the gate catches it."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from gitloop import progress
from gitloop.checks.checker import Checker
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import Blocked, listing
from gitloop.escapes.ledger.record import Escape
from gitloop.escapes.ledger.store import Ledger
from gitloop.escapes.proofs import catching, reversal
from gitloop.escapes.proofs.catching import Doubt, Outcome, Versions
from gitloop.escapes.proofs.proof import Prover
from gitloop.git import trees
from gitloop.policy import load
from gitloop.policy.config import ALL_STAGES


class Replayed(Struct):
    id: str
    result: Literal["caught", "missed", "stale"]
    reason: str
    proven: bool  # the record claims that the gate catches it
    summary: str
    fix: str | None  # None if it landed with its record
    paths: list[str]  # of its fix


def replay(gate: GateWorktree, target: str, tip: str, ledger: Ledger, records: list[Escape]) -> Iterator[Replayed]:
    repo = gate.repo
    checker = Checker(gate, target, load.require(repo, target, tip).config)
    prover = Prover(repo, target, tip)
    for number, record in enumerate(records, 1):
        progress.say(f"[{number}/{len(records)}] replaying {record.summary[:70]}")
        result, reason = _replay(checker, prover, ledger, record, target)
        proof = prover.without_checks(record, ledger.rules_for(record.id))
        claimed = not proof or proof.state == "proven" or (proof.state == "unproven" and record.needs != "lesson")
        yield Replayed(record.id, result, reason, claimed, record.summary, record.fix, record.paths)


class Cluster(Struct):
    path: str
    escapes: int
    missed: int


def clusters(results: list[Replayed]) -> list[Cluster]:
    """The files that were fixed more than once, most often first."""
    every = Counter(path for each in results for path in each.paths)
    missed = Counter(path for each in results if each.result == "missed" for path in each.paths)
    return [Cluster(path, count, missed[path]) for path, count in every.most_common() if count > 1]


def _replay(
    checker: Checker, prover: Prover, ledger: Ledger, record: Escape, target: str
) -> tuple[Literal["caught", "missed", "stale"], str]:
    repo, tip = checker.repo, prover.tip
    checks = checker.config.staged(*ALL_STAGES)
    span = prover.past.span(record)
    if not span:
        return "stale", "this clone lacks its fix"
    put_back = reversal.put_back(repo, checker.gate.checkout(tip), tip, span, list(checks.values()))
    if put_back.trouble == "undone" and record.is_guarded:
        return "missed", "its fix has been undone, so the bug is back"
    paths = trees.changed_paths(repo, *span)
    tests = [*record.guarded, *paths]
    name = catching.check_for(checker.config, paths, record.check)
    if name and put_back.trouble == "changed":
        match reversal.outcome_at(checker, name, tip, span, tests):
            case Outcome.CAUGHT:
                return "caught", f'check "{name}" fails on the code from before its fix'
            case Outcome.MISSED:
                return "missed", f'check "{name}" passes on the code from before its fix'
        return "stale", f"{put_back.reason}; and today's tests show nothing on the old code"
    if not put_back.tree:
        return "stale", put_back.reason
    versions = Versions(repo.scratch_commit(put_back.tree, tip), tip, f"{target} with the bug of {record.id}")
    for name in sorted(checks, key=lambda name: name != record.check):
        verdict = catching.judge(checker, name, versions, tests)
        catching.require_verdict(verdict.run)
        if verdict.doubt is Doubt.FAILS_WITH_FIX:
            message = f'Check "{name}" fails on {target} by itself, so it can\'t tell which bugs it catches.'
            raise Blocked("target-red", message, "git loop status")
        if verdict.outcome is not Outcome.MISSED:  # the gate stops the bug even if no test shows it
            failing = f": {listing(verdict.tests, 3)}" if verdict.tests else ""
            return "caught", f'check "{name}" fails{failing}'
    # A rule stops the mistake that made the bug, where no test sees the bug itself.
    for rule in ledger.rules_for(record.id):
        if prover.still_stops(record, rule):
            return "caught", f"rule {rule.id} stops the change that made it"
    return "missed", "every check passes with the bug back"
