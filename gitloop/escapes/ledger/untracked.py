"""The records of a history that its tip doesn't track: those in notes, and those that a revert has deleted."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from gitloop.escapes.ledger import notes, past, store
from gitloop.escapes.ledger.past import Past
from gitloop.escapes.ledger.record import Escape
from gitloop.git import revert_message, trees
from gitloop.git.repo import Repo
from gitloop.git.trees import Entry
from gitloop.policy.load import ESCAPES
from gitloop.receipts import history
from gitloop.receipts.located import Form
from gitloop.source import undoing


class Waiting(NamedTuple):
    """Those that are to join the tracked ledger."""

    records: list[Escape]
    files: dict[str, Entry]  # a deleted one comes back as it was, so that to revert the revert is no conflict
    may_grow: bool  # some noted fixes are not in this history, and a pull may bring them


def records(repo: Repo, target: str, tip: str) -> list[Escape]:
    """All of them. A noted one has `fix` and `base`, since it didn't land with its fix."""
    known = store.read(repo, tip, ESCAPES).escapes
    landed = Past(repo, target, tip)
    deleted = _deletions(repo, tip)
    proven = {record.fix for record in known.values() if record.check}
    noted = _in_this_history(repo, tip, _noted(repo, tip, {*map(store.path_of, known.values()), *deleted}))
    found = [record for record in noted if record.check or not _is_proven_since(repo, record, proven)]
    return [*notes.pending(repo, known, tip), *found, *(record for record, _ in _outliving(landed, deleted))]


def waiting(repo: Repo, target: str, tip: str, most_commits: int) -> Waiting:
    landed = Past(repo, target, tip)
    deleted = _deletions(repo, tip, f"-{most_commits}")
    noted = [each for each in _noted(repo, tip, {*trees.entries(repo, tip, ESCAPES), *deleted}) if each.check]
    here = with_later_origins(repo, _in_this_history(repo, tip, noted))
    # One that joined, and was withdrawn longer ago than `most_commits`, stays out.
    joined = landed.arrivals if here else {}
    new = [record for record in here if store.path_of(record) not in joined]
    back = list(_outliving(landed, deleted))
    files = {store.path_of(record): entry for record, entry in [*back, *((r, store.entry(repo, r)) for r in new)]}
    return Waiting([*new, *(record for record, _ in back)], files, len(here) < len(noted))


def with_later_origins(repo: Repo, records: Iterable[Escape]) -> list[Escape]:
    """An origin that is found after its record has landed is in a note."""
    given = list(records)
    is_wanted = any(record.origin == "unknown" for record in given)
    found = {each.id: each for each in (notes.read(repo) if is_wanted else ()) if each.origin_tested}
    return [
        record.with_tested_origin(later.of, later.of_subject)
        if record.origin == "unknown" and (later := found.get(record.id))
        else record
        for record in given
    ]


def _noted(repo: Repo, tip: str, but: set[str]) -> list[Escape]:
    """Those that could not be tracked when their fixes landed. One that was proposed twice is noted twice."""
    noted = [*(each for each in notes.read(repo) if each.source == "landing"), *notes.with_later_tests(repo, tip)]
    with_tests_first = sorted(noted, key=lambda each: not each.check)
    return [each for each in with_tests_first if each.fix and store.path_of(each) not in but]


def _in_this_history(repo: Repo, tip: str, noted: list[Escape]) -> list[Escape]:
    """Each where its fix is now, after a rebase or a forge's merge too."""
    commits = {record.fix for record in noted if record.fix and repo.is_commit(record.fix)}
    here = commits.difference(repo.ahead(commits, tip)) if commits else set()
    is_all_here = all(record.fix in here for record in noted)
    copies = {} if is_all_here else {each.noted_on: each for each in history.copies(repo, tip)}
    found = {}
    for record in noted:
        copy = copies.get(record.fix or "")
        if copy and copy.form is not Form.SHARED:
            found[record.id] = replace(record, base=copy.receipt.base, fix=copy.receipt.commit)
        elif copy or record.fix in here:
            found.setdefault(record.id, record)
    return list(found.values())


def _is_proven_since(repo: Repo, record: Escape, proven: set[str | None]) -> bool:
    """Whether another record has a test for one of the commits of its fix."""
    if not proven or not record.fix or not record.base or not repo.is_commit(record.base):
        return False
    return not proven.isdisjoint(repo.ahead([record.fix], record.base))


def _deletions(repo: Repo, tip: str, *limits: str) -> dict[str, str]:
    """The last commit to delete each record that the tip lacks."""
    since = repo.commits("--first-parent", *limits, tip)[-1:] if limits else []
    excluded = [f"^{parent}" for commit in since for parent in repo.parents(commit)[:1] if repo.is_commit(parent)]
    deleted = {path: commits[0] for path, commits in past.edits_along(repo, "D", tip, *excluded).items()}
    tracked = trees.entries(repo, tip, ESCAPES) if deleted else {}
    return {path: commit for path, commit in deleted.items() if path not in tracked}


def _outliving(landed: Past, deleted: dict[str, str]) -> Iterator[tuple[Escape, Entry]]:
    """To delete a record while its fix stays is to withdraw it."""
    repo = landed.repo
    for path, commit in deleted.items():
        before = trees.before(repo, commit)
        for record in store.read(repo, before, path).escapes.values():
            fix = landed.span(record)
            code = past.code_of(repo, fix, []) if fix else []
            undoes_it = undoing.undone(repo, code, trees.changes(repo, before, commit, *(f.path for f in code)))
            if fix and (undoes_it or revert_message.WORDS in repo.message(commit)):
                yield record, trees.entries(repo, before, path)[path]
