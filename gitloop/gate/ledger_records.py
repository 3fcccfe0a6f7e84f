"""The records that the gate itself adds to a candidate, or completes. This step refuses nothing."""

from collections.abc import Iterator

from msgspec.structs import replace

from gitloop import progress
from gitloop.escapes.ledger import evidence, notes, store
from gitloop.escapes.ledger.derived import Derived
from gitloop.escapes.ledger.past import Past
from gitloop.escapes.ledger.record import MOST_PATHS, Escape
from gitloop.escapes.rules import firing
from gitloop.gate.guards.interface import MergedChange
from gitloop.gate.merge import unfinished
from gitloop.git import target as targets
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.policy.load import ESCAPES, RULES
from gitloop.receipts import history
from gitloop.records import readable
from gitloop.source import file_kinds
from gitloop.tasks.lineage import Revert


def add(merged: MergedChange, head: str) -> str:
    """Returns the tree to land. `head` has the change's own commits, and no others that the target lacks."""
    repo = merged.repo
    tree = store.with_items(repo, merged.tree, list(_completed(merged, head)))
    tree = store.with_items(repo, tree, list(_with_later_tests(merged)))
    tree = _with_rules_moved(repo, merged.base, head, tree, merged.diff)
    return store.with_items(repo, tree, list(_following_their_fixes(merged)))


def _completed(merged: MergedChange, head: str) -> Iterator[Escape]:
    """A record is often declared before its fix is whole, or committed."""
    repo = merged.repo
    new = store.written_by(repo, [file for file in merged.diff if file.added]).escapes.values()
    for record in new:
        if record.fix or record.source != "declared" or is_on_usual_target(merged, record):
            continue
        commits = unfinished.finished(repo, repo.commits("--no-merges", "--reverse", head, f"^{merged.base}"))
        completed = evidence.with_summary(record, repo.subject(commits[0])) if commits else record
        paths = evidence.guarded([file.path for file in merged.diff])
        if not set(paths) <= set(record.guarded):
            completed = replace(completed, guarded=paths)
        if completed != record:
            yield completed


def _with_later_tests(merged: MergedChange) -> Iterator[Escape]:
    """A record may get its check after its fix has landed. Then this change's tests are the ones to guard."""
    repo = merged.repo
    tests = [readable(f.path) for f in merged.diff if file_kinds.is_test(f.path) and f.after != trees.ABSENT]
    for record in store.written_by(repo, merged.diff).escapes.values() if tests else ():
        before = store.read(repo, merged.base, store.path_of(record)).escapes.get(record.id)
        is_new_proof = (
            (before.check, before.waiver) != (record.check, record.waiver)
            if before
            else record.source == "declared" and record.fix
        )
        if record.check and is_new_proof and not set(tests) <= set(record.guarded):
            yield replace(record, guarded=list(dict.fromkeys([*record.guarded, *tests]))[:MOST_PATHS])


def is_on_usual_target(merged: MergedChange, record: Escape) -> bool:
    """An integration branch takes that in to be up to date, so the record has landed already."""
    repo = merged.repo
    path = store.path_of(record)
    usual = targets.default(repo)
    if not usual or usual == merged.change.target:
        return False
    tips = filter(None, [repo.branch(usual), *targets.upstreams(repo, usual)])
    return any(trees.oid_at(repo, tip, path) == trees.oid_at(repo, merged.tree, path) for tip in tips)


def _following_their_fixes(merged: MergedChange) -> Iterator[Escape]:
    """A record follows its fix and its proof to other files. That only widens what is guarded."""
    edited = {file.path for file in merged.diff}
    for fix in merged.fixes:
        path = store.path_of(fix.record)
        is_tracked = path not in edited and trees.oid_at(merged.repo, merged.base, path)
        if is_tracked and (paths := fix.paths_after(merged.diff)) != fix.paths:
            yield replace(fix.record, guarded=paths)


def with_rollback_records(repo: Repo, target: str, tip: str, tree: str, restores: list[Revert]) -> str:
    """Work that lands again brings the record of its rollback, unless it has declared that escape itself."""
    landed = Past(repo, target, tip)
    moves = (history.at(repo, revert.commit) for revert in restores)
    noted = [notes.from_rollback(repo, move.receipt) for move in moves if move and move.receipt.kind == "rollback"]
    known = store.read(repo, tree, ESCAPES).escapes.values() if noted else ()
    told = landed.linker.receipts_of(known) if known else set()
    fresh = [record for record in noted if record and record.link and record.link.receipt not in told]
    return store.with_items(repo, tree, list(map(Derived(landed).lean, fresh)))


def _with_rules_moved(repo: Repo, tip: str, head: str, tree: str, diff: list[FileDiff]) -> str:
    """A rule follows its files to their new names, or any tidying would switch it off. That only tightens it."""
    may_move = any(file.added for file in diff) and any(file.after == trees.ABSENT for file in diff)
    brings_rule = any(file.added and file.path.startswith(RULES) for file in diff)
    rules = store.read(repo, tree, RULES).rules.values() if may_move or brings_rule else ()
    moves = firing.moves(repo, tip, tree) if rules and may_move else {}
    if brings_rule:  # it was written before what has landed since
        moves |= firing.moves(repo, repo.merge_base(tip, head) or tip, tip)
    moved = [new for rule in rules if (new := firing.followed(rule, moves)) != rule]
    for rule in moved:
        progress.say(f"rule {rule.id} follows its files to their new names")
    return store.with_items(repo, tree, moved)
