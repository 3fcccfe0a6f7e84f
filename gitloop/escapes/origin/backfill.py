"""Propose records for the fixes and reverts that history already tells of."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Literal

from msgspec.structs import replace

from gitloop import progress
from gitloop.errors import listing
from gitloop.escapes.ledger import evidence, notes
from gitloop.escapes.ledger.link import Linker
from gitloop.escapes.ledger.past import Past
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
    linker = Linker(repo, tip)
    lost: list[str] = []
    # gitloop's own rollbacks are noted if a check asked for them, and are no escapes otherwise.
    rollbacks = {fix for fix in fixes if (move := history.at(repo, fix)) and move.receipt.kind == "rollback"}
    rollbacks.update(record.fix for record in notes.rollbacks(repo) if record.fix)
    by_hand = [fix for fix in fixes if fix not in rollbacks]
    for fix, of, how in _blames(repo, by_hand, lost):
        if (of, fix) in pairs or any(_is_part_of_fix(past, fix, each) for each in by_origin[of]):
            continue
        pairs.add((of, fix))
        record = record_of(repo, linker, fix, of, "backfill", repo.subject(fix))
        if how == "reverts":
            found.append(replace(record, reason="The fix reverts it."))
        else:
            found.append(with_guessed_label(repo, record, fix))
    if lost:
        progress.warn(f"Left out, because they blame a commit that is not in this history: {listing(lost)}")
    return found


def infer(repo: Repo, tip: str, known: list[Escape], selection: list[str], most: int) -> list[Escape]:
    """Oldest first, of the `most` newest fixes with tests. `selection` limits the commits, as for `git rev-list`."""
    recorded = {record.fix for record in known}
    fixes = list(islice((fix for fix in inference.fixes(repo, selection) if fix.has_tests), most))
    if len(fixes) == most:
        progress.say(f"Only the newest {most} fixes are read.")
    fixes = [fix for fix in fixes if fix.commit not in recorded]
    linker = Linker(repo, tip)
    found = []
    for number, fix in enumerate(reversed(fixes), 1):
        progress.say(f"[{number}/{len(fixes)}] tracing {fix.commit[:7]} {fix.title[:60]}")
        _, suspects = ranked_clues(repo, between(repo, trees.before(repo, fix.commit), fix.commit, []))
        if of := next(iter(suspects), None):
            record = record_of(repo, linker, fix.commit, of, "inferred", fix.title)
            found.append(with_guessed_label(repo, record, fix.commit))
    return found


def record_of(
    repo: Repo, linker: Linker, fix: str, of: str, source: Literal["backfill", "inferred"], title: str
) -> Escape:
    base = trees.before(repo, fix)
    record = Escape(
        id=new_id(),
        at=now(),
        source=source,
        summary=evidence.brief(title),
        of=of,
        base=base,
        fix=fix,
        fixed_at=evidence.time_of(repo, fix),
    )
    linked = linker.link(of)
    return evidence.assess(repo, evidence.with_origin(repo, record, linked), linked.receipt, base, fix)


def with_guessed_label(repo: Repo, record: Escape, fix: str) -> Escape:
    return replace(record, label=record.label or evidence.guess(repo, record, trees.before(repo, fix), fix))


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


def _is_part_of_fix(past: Past, commit: str, record: Escape) -> bool:
    """Whether the commit is in the record's fix. That may be a whole landing, and then the record names no commit."""
    repo = past.repo
    fix = past.span(record)
    if not fix or not repo.contains(fix.new, commit):
        return False
    # After a rollback, the fix is measured from a tree. It began where the landing that was rolled back ended.
    before = fix.old if repo.is_commit(fix.old) else record.link and record.link.commit
    return not (before and repo.contains(before, commit))
