"""Put each recorded bug back on today's target, and see whether the gate catches it."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from gitloop.checks.checker import Checker
from gitloop.checks.gate_worktree import GateWorktree
from gitloop.errors import Blocked, listing
from gitloop.escapes import past
from gitloop.escapes.ledger import Ledger
from gitloop.escapes.proof import Prover
from gitloop.escapes.record import Escape
from gitloop.policy import load


class Replayed(Struct):
    id: str
    result: Literal["caught", "missed", "stale"]
    reason: str
    proven: bool  # the record claims that the gate catches it
    summary: str


def replay(gate: GateWorktree, target: str, tip: str, book: Ledger, records: list[Escape]) -> Iterator[Replayed]:
    repo = gate.repo
    checker = Checker(gate, target, load.require(repo, target, tip).config)
    prover = Prover(repo, target, tip)
    for record in records:
        result, reason = _replay(checker, prover, book, record, target)
        proof = prover.without_checks(record, book.rules_for(record.id))
        claimed = not proof or proof.state == "proven" or (proof.state == "unproven" and record.needs != "lesson")
        yield Replayed(record.id, result, reason, claimed, record.summary)


def _replay(
    checker: Checker, prover: Prover, book: Ledger, record: Escape, target: str
) -> tuple[Literal["caught", "missed", "stale"], str]:
    repo, tip = checker.repo, prover.tip
    checks = checker.config.staged("commit", "land", "post-merge")
    span = prover.past.span(record)
    if not span:
        return "stale", "this clone lacks its fix"
    tree, cause = past.put_back(repo, checker.gate.checkout(tip), tip, span, list(checks.values()))
    if not tree:
        return "stale", cause
    broken = repo.scratch_commit(tree, tip)
    for name in sorted(checks, key=lambda name: name != record.check):
        run = checker.run_or_raise(broken, name, f"{target} with the bug of {record.id}")
        if run.passed:
            continue
        if not checker.run_or_raise(tip, name, target).passed:
            message = f'Check "{name}" fails on {target} by itself, so it can\'t tell which bugs it catches.'
            raise Blocked("target-red", message, "git loop status")
        tests = f": {listing(run.result.failed_tests, 3)}" if run.asserted else ""
        return "caught", f'check "{name}" fails{tests}'
    # A rule stops the mistake that made the bug, where no test sees the bug itself.
    for rule in book.rules_for(record.id):
        if prover.still_stops(record, rule):
            return "caught", f"rule {rule.id} stops the change that made it"
    return "missed", "every check passes with the bug back"
