"""Propose records for the fixes and reverts that history already tells of."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any

from msgspec.structs import replace

from gitloop import progress
from gitloop.errors import listing
from gitloop.escapes.ledger import evidence, notes
from gitloop.escapes.ledger.past import Past, commits_of
from gitloop.escapes.ledger.record import Escape
from gitloop.escapes.origin import inference
from gitloop.escapes.origin.fix import between, blamed_by
from gitloop.escapes.origin.suspects import ranked_clues
from gitloop.git import revert_message, trees
from gitloop.git.repo import Repo
from gitloop.receipts import history
from gitloop.records import new_id, now


def propose(past: Past, known: dict[str, Escape], selection: list[str]) -> list[Escape]:
    """Oldest first. `selection` limits the commits, as for `git rev-list`."""
    repo, tip = past.repo, past.tip
    fixes = repo.commits("--reverse", "-i", "--grep=^Fixes:", revert_message.GREP, *selection)
    found = [record for record in notes.pending(repo, known, tip) if record.fix in fixes]
    pairs = {(record.of, record.fix) for record in known.values()}
    by_origin = defaultdict(list)
    for record in known.values():
        by_origin[record.of].append(record)
    recognised = [record for record in by_origin[None] if record.source == "landing"]
    lost: list[str] = []
    # gitloop's own rollbacks are noted if a check asked for them, and are no escapes otherwise.
    rollbacks = {fix for fix in fixes if (move := history.at(repo, fix)) and move.receipt.kind == "rollback"}
    rollbacks.update(record.fix for record in notes.rollbacks(repo) if record.fix)
    by_hand = [fix for fix in fixes if fix not in rollbacks]
    for fix, of, how in _blames(repo, by_hand, lost):
        if (of, fix) in pairs or any(past.is_part_of_fix(fix, each) for each in (*by_origin[of], *recognised)):
            continue
        pairs.add((of, fix))
        found.append(_blaming(past, fix, of, how))
    if lost:
        progress.warn(f"Left out, because they blame a commit that is not in this history: {listing(lost)}")
    return found


def infer(past: Past, known: list[Escape], selection: list[str], most: int) -> list[Escape]:
    """Oldest first, of the `most` newest fixes with tests. No test has confirmed a suspect, so none is an origin."""
    repo = past.repo
    recorded = {record.fix for record in known}
    landed = [record for record in known if not record.fix or record.source == "landing"]
    fixes = list(islice((fix for fix in inference.fixes(repo, selection) if fix.has_tests), most))
    if len(fixes) == most:
        progress.say(f"Only the newest {most} fixes are read.")
    spans = (span for span in map(past.span, landed) if span and repo.is_commit(span.old))
    recorded.update(commit for span in spans for commit in repo.commits(span.new, f"^{span.old}"))
    fixes = [fix for fix in fixes if recorded.isdisjoint(commits_of(repo, fix.commit))]
    found = []
    for number, fix in enumerate(reversed(fixes), 1):
        progress.say(f"[{number}/{len(fixes)}] tracing {fix.commit[:7]} {fix.title[:60]}")
        base = trees.before(repo, fix.commit)
        _, ranked = ranked_clues(repo, between(repo, base, fix.commit, []))
        record = _of_fix(repo, fix.commit, fix.title, source="inferred", origin="unknown").with_suspects(ranked)
        found.append(evidence.assess(repo, record, None, base, fix.commit))
    return found


def _of_fix(repo: Repo, fix: str, title: str, **told: Any) -> Escape:
    base, fixed_at = trees.before(repo, fix), evidence.time_of(repo, fix)
    return Escape(id=new_id(), at=now(), summary=evidence.brief(title), base=base, fix=fix, fixed_at=fixed_at, **told)


def _blaming(past: Past, fix: str, of: str, how: str) -> Escape:
    repo = past.repo
    linked = past.linker.link(of)
    span = trees.before(repo, fix), fix
    record = evidence.with_origin(repo, _of_fix(repo, fix, repo.subject(fix), source="backfill", of=of), linked)
    record = evidence.assess(repo, record, linked.receipt, *span)
    if how == "reverts":
        return replace(record, reason="The fix reverts it.")
    return replace(record, label=record.label or evidence.guess(repo, record, *span))


def _blames(repo: Repo, fixes: list[str], lost: list[str]) -> Iterator[tuple[str, str, str]]:
    """Each fix, a commit that its message blames, and how. Fixes that blame an unknown commit are added to `lost`."""

    @cache
    def by_subject(subject: str, fix: str) -> list[str]:
        return [c for c in repo.commits("-F", f"--grep={subject}", f"{fix}^@") if repo.subject(c) == subject]

    for fix in fixes:
        for blame in blamed_by(repo.message(fix)):
            of = repo.resolve(blame.commit)
            if not of or of == fix or not repo.contains(fix, of):
                # Patches that travel by mail get other ids when they are applied, but keep their subjects.
                same = by_subject(blame.subject, fix) if blame.subject else []
                of = same[0] if len(same) == 1 else None
            if not of:
                if not blame.commit.isdigit():  # digits alone are an issue's number
                    lost.append(fix[:7])
            elif blame.how == "fixes" or revert_message.WORDS not in repo.message(of):  # to undo a revert is no fix
                yield fix, of, blame.how
