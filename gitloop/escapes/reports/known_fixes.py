"""The fixes of a history: those that have a record, and the newest that only their messages tell of."""

from itertools import islice
from typing import NamedTuple

from gitloop.escapes.ledger import evidence
from gitloop.escapes.ledger.past import Past
from gitloop.escapes.ledger.record import Escape
from gitloop.escapes.origin import inference
from gitloop.escapes.reports.to_do import KnownFix
from gitloop.receipts.record import Proof
from gitloop.records import readable
from gitloop.source import file_kinds

_MOST_COMMITS = 5000
_MOST_FIXES = 200


class Recorded(NamedTuple):
    record: Escape
    proof: Proof | None  # None while the record is only in this worktree
    commit: str  # of its fix


def known(past: Past, recorded: list[Recorded]) -> list[KnownFix]:
    """Newest first, and each once."""
    repo = past.repo
    fixes: list[KnownFix] = []
    covered: set[str] = set()
    closed: set[str] = set()
    # Of several records of one fix, one with a check closes the others.
    for each in sorted(recorded, key=lambda each: not each.record.check):
        fix, commits = _of_record(each), _commits(past, each)
        is_told = each.record.fix in covered or (not each.record.check and not closed.isdisjoint(commits))
        if fix.lost or not is_told:
            fixes.append(fix)
        covered.update(commits)
        closed.update(commits if each.record.check else ())
    for said in islice(inference.fixes(repo, [f"-{_MOST_COMMITS}", past.tip]), _MOST_FIXES):
        if said.commit not in covered:
            at, paths = evidence.time_of(repo, said.commit), list(map(readable, said.paths))
            fixes.append(KnownFix(said.commit, None, said.title, at, paths, said.has_tests))
    return sorted(fixes, key=lambda fix: fix.at, reverse=True)


def _commits(past: Past, recorded: Recorded) -> list[str]:
    """A fix may be a whole landing."""
    fix = past.span(recorded.record)
    return past.repo.ahead([fix.new], fix.old) if fix and past.repo.is_commit(fix.old) else [recorded.commit]


def _of_record(recorded: Recorded) -> KnownFix:
    record, proof, commit = recorded
    state = proof.state if proof else None
    # The gate has tried the tests of a fix that it recognised. For the others, their files must do.
    has_test_files = record.source != "landing" and any(map(file_kinds.is_test, record.guarded))
    return KnownFix(
        commit,
        record.id,
        record.summary,
        record.fixed_at or record.at,
        record.paths,
        has_test=bool(record.check) or has_test_files,
        has_rule=state == "proven" and not record.check,
        lost=(proof.reason or "its proof is lost") if proof and state == "unproven" else None,
    )
