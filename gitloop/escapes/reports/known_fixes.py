"""The fixes of a history: those that have a record, and the newest that only their messages tell of."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from gitloop.escapes.ledger import evidence
from gitloop.escapes.ledger.past import Past, commits_of
from gitloop.escapes.ledger.record import Escape
from gitloop.escapes.origin import inference
from gitloop.escapes.replays import replayed
from gitloop.escapes.replays.replayed import Replayed
from gitloop.escapes.reports.to_do import KnownFix
from gitloop.receipts.record import Proof, Receipt
from gitloop.records import readable
from gitloop.source import file_kinds

_MOST_COMMITS = 5000
_MOST_FIXES = 200
_MOST_SEARCHED = 200  # fixes without a receipt, whose commits history has to tell


class Recorded(NamedTuple):
    record: Escape
    proof: Proof | None  # None while the record is only in this worktree
    commit: str  # of its fix
    landing: Receipt | None  # of that commit


def known(past: Past, recorded: list[Recorded]) -> list[KnownFix]:
    """Newest first, as the records are, and each once."""
    repo = past.repo
    fixes: list[KnownFix] = []
    covered: set[str] = set()
    closed: set[str] = set()
    # Of several records of one fix, one with a check closes the others.
    for each, commits in sorted(_with_commits(past, recorded), key=lambda pair: not pair[0].record.check):
        fix = _of_record(each)
        is_told = each.record.fix in covered or (not each.record.check and not closed.isdisjoint(commits))
        if fix.lost or not is_told:
            fixes.append(fix)
        covered.update(commits)
        closed.update(commits if each.record.check else ())
    for said in islice(inference.fixes(repo, [f"-{_MOST_COMMITS}", past.tip]), _MOST_FIXES):
        if not covered or covered.isdisjoint(commits_of(repo, said.commit)):
            at, paths = evidence.time_of(repo, said.commit), list(map(readable, said.paths))
            fixes.append(KnownFix(said.commit, None, said.title, at, paths, said.has_tests))
    results = {each.id: each for each in replayed.known(repo, past.tip)}
    return sorted((_with_replay(fix, results) for fix in fixes), key=lambda fix: fix.at, reverse=True)


def _with_replay(fix: KnownFix, results: dict[str, Replayed]) -> KnownFix:
    """Not if the fix has got a test since."""
    found = results.get(fix.record or replayed.id_for(fix.commit or ""))
    return fix._replace(replayed=found.result) if found and (found.has_tests or not fix.has_test) else fix


def _with_commits(past: Past, recorded: list[Recorded]) -> Iterator[tuple[Recorded, list[str]]]:
    """A fix may be a whole landing, or a merge."""
    repo = past.repo
    searches_left = _MOST_SEARCHED
    for each in recorded:
        record = each.record
        commits = [each.commit]
        if record.fix and record.source != "landing":
            commits = commits_of(repo, record.fix)
        elif each.landing:
            commits += each.landing.covers
        elif searches_left:
            searches_left -= 1
            fix = past.span(record)
            commits += repo.commits(fix.new, f"^{fix.old}") if fix and repo.is_commit(fix.old) else []
        yield each, commits


def _of_record(recorded: Recorded) -> KnownFix:
    record, proof, commit, _ = recorded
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
