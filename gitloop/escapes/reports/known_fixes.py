"""The fixes of a history: those that have a record, and the newest that only their messages tell of."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from gitloop.escapes.ledger import evidence
from gitloop.escapes.ledger.past import Past, commits_of
from gitloop.escapes.ledger.record import Escape
from gitloop.escapes.origin import inference
from gitloop.escapes.origin.inference import PastFix
from gitloop.escapes.replays import replayed
from gitloop.escapes.replays.replayed import Replayed
from gitloop.escapes.reports.to_do import KnownFix
from gitloop.receipts.record import Proof, Receipt
from gitloop.records import readable
from gitloop.source import file_kinds

_MOST_COMMITS = 5000
_MOST_FIXES = 200
_MOST_PARSED = 40
_MOST_SEARCHED = 200  # fixes without a receipt, whose commits history has to tell


class Recorded(NamedTuple):
    record: Escape
    proof: Proof | None  # None while the record is only in this worktree
    commit: str  # of its fix
    landing: Receipt | None  # of that commit


def known(past: Past, recorded: list[Recorded]) -> list[KnownFix]:
    """Newest first, as the records are, and each once."""
    repo = past.repo
    replays = {each.fix: each for each in replayed.known(repo, past.tip) if each.fix}
    fixes: list[KnownFix] = []
    covered: set[str] = set()
    closed: set[str] = set()
    # Of several records of one fix, one with a check closes the others.
    for each, commits in sorted(_with_commits(past, recorded), key=lambda pair: not pair[0].record.check):
        replay = next((replays[commit] for commit in commits if commit in replays), None)
        fix = _of_record(each)
        is_older_than_proof = replay and not replay.proven and (each.record.check or fix.has_rule)
        fix = fix if is_older_than_proof else _with_replay(fix, replay)
        is_told = each.record.fix in covered or (not each.record.check and not closed.isdisjoint(commits))
        if fix.lost or not is_told:
            fixes.append(fix)
        covered.update(commits)
        closed.update(commits if each.record.check else ())
    for said in _unrecorded(past, replays):
        commits = commits_of(repo, said.commit)
        if covered.isdisjoint(commits):
            at, paths = evidence.time_of(repo, said.commit), list(map(readable, said.paths))
            fix = KnownFix(said.commit, None, said.title, at, paths, said.has_tests)
            fixes.append(_with_replay(fix, replays.get(said.commit)))
            covered.update(commits)
    return sorted(fixes, key=lambda fix: fix.at, reverse=True)


def _unrecorded(past: Past, replays: dict[str, Replayed]) -> list[PastFix]:
    """Those that say that they are fixes, and any other commit that a person has replayed as one."""
    said = islice(inference.fixes(past.repo, [f"-{_MOST_COMMITS}", past.tip], _MOST_PARSED), _MOST_FIXES)
    tried = (PastFix(fix, each.summary, each.paths, each.has_tests) for fix, each in replays.items())
    return [*said, *(each for each in tried if past.repo.is_commit(each.commit))]


def _with_replay(fix: KnownFix, replay: Replayed | None) -> KnownFix:
    if not replay:
        return fix
    is_lost = replay.result == "missed" and replay.proven
    return fix._replace(
        replayed=replay.result, why=replay.reason, lost=fix.lost or (replay.reason if is_lost else None)
    )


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
