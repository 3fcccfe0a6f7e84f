"""Put each recorded bug back on today's target, and see whether the gate catches it."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from gitloop import progress
from gitloop.checks.checker import Checker
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.checks.selection import Selection
from gitloop.errors import Blocked, listing
from gitloop.escapes.ledger import past
from gitloop.escapes.ledger.record import Escape
from gitloop.escapes.ledger.store import Ledger
from gitloop.escapes.origin import fix_tests
from gitloop.escapes.proofs import catching
from gitloop.escapes.proofs.proof import Prover
from gitloop.git import trees
from gitloop.policy import load
from gitloop.source import file_kinds


class Replayed(Struct):
    id: str
    result: Literal["caught", "missed", "stale"]
    reason: str
    proven: bool  # the record claims that the gate catches it
    summary: str
    fix: str | None  # None if it landed with its record
    paths: list[str]  # of its fix


def replay(gate: GateWorktree, target: str, tip: str, book: Ledger, records: list[Escape]) -> Iterator[Replayed]:
    repo = gate.repo
    checker = Checker(gate, target, load.require(repo, target, tip).config)
    prover = Prover(repo, target, tip)
    for number, record in enumerate(records, 1):
        progress.say(f"[{number}/{len(records)}] replaying {record.summary[:70]}")
        result, reason = _replay(checker, prover, book, record, target)
        proof = prover.without_checks(record, book.rules_for(record.id))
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
    checker: Checker, prover: Prover, book: Ledger, record: Escape, target: str
) -> tuple[Literal["caught", "missed", "stale"], str]:
    repo, tip = checker.repo, prover.tip
    checks = checker.config.staged("commit", "land", "post-merge")
    span = prover.past.span(record)
    if not span:
        return "stale", "this clone lacks its fix"
    reversal = past.put_back(repo, checker.gate.checkout(tip), tip, span, list(checks.values()))
    if reversal.trouble == "undone" and record.is_guarded:
        return "missed", "its fix has been undone, so the bug is back"
    tests = [*record.guarded, *trees.changed_paths(repo, *span)]
    name = fix_tests.check_for(checker.config, trees.changed_paths(repo, *span), record.check)
    if name and reversal.trouble == "changed":
        found = catching.catches(checker, name, tip, span, tests)
        if found is not None:
            how = "fails" if found else "passes"
            return "caught" if found else "missed", f'check "{name}" {how} on the code from before its fix'
        return "stale", f"{reversal.reason}; and today's tests show nothing on the old code"
    if not reversal.tree:
        return "stale", reversal.reason
    broken = repo.scratch_commit(reversal.tree, tip)
    subject = f"{target} with the bug of {record.id}"
    for name in sorted(checks, key=lambda name: name != record.check):
        own = Selection(files=tuple(filter(file_kinds.is_test_program, dict.fromkeys(tests))))
        run = checker.experiment(broken, name, subject, own) if checks[name].rerun and own.files else None
        if not run or not run.asserted:
            run = checker.run_or_raise(broken, name, subject)
        if run.passed:
            continue
        if not checker.run_or_raise(tip, name, target).passed:
            message = f'Check "{name}" fails on {target} by itself, so it can\'t tell which bugs it catches.'
            raise Blocked("target-red", message, "git loop status")
        failing = f": {listing(run.result.failed_tests, 3)}" if run.asserted else ""
        return "caught", f'check "{name}" fails{failing}'
    # A rule stops the mistake that made the bug, where no test sees the bug itself.
    for rule in book.rules_for(record.id):
        if prover.still_stops(record, rule):
            return "caught", f"rule {rule.id} stops the change that made it"
    return "missed", "every check passes with the bug back"
