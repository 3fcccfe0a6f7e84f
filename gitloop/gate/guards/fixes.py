"""Once a fix has landed with its proof, neither leaves without approval. Only a change to their files pays for this."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from gitloop.gate.codes import Code
from gitloop.gate.guards import parts
from gitloop.gate.guards.interface import CheckedChange, MergedChange
from gitloop.gate.hold import Hold
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.policy.config import Config
from gitloop.policy.load import ESCAPES
from gitloop.receipts.record import Proof

if TYPE_CHECKING:
    from gitloop.escapes.ledger.record import Escape
    from gitloop.escapes.proofs.guarded import GuardedFix

FIX_UNDONE = Code("fix-undone")
PROOF_LOST = Code("proof-lost")


def touched_by(
    repo: Repo, target: str, base: str, config: Config, diff: list[FileDiff], untracked: Sequence["Escape"] = ()
) -> list["GuardedFix"]:
    if not untracked and not trees.oid_at(repo, base, ESCAPES.rstrip("/")):
        return []
    from gitloop.escapes.proofs import guarded  # the ledger's code takes a while to load

    return list(guarded.touched_by(repo, target, base, config, diff, untracked))


def guard_the_code(merged: MergedChange) -> Iterator[Hold]:
    """Hold a change that does nothing but undo a fix, or that undoes one which no test guards.

    Any other may be a refactoring, and the fix's test decides.
    """
    found = [(fix, undone) for fix in merged.fixes if (undone := fix.undone_by(merged.diff))]
    held = [(fix, undone.files) for fix, undone in found if undone.is_all_it_does or not _has_test(fix, merged.base)]
    if held:
        yield _hold(merged.repo, FIX_UNDONE, "it undoes the fix of {}", held)


def guard_the_proofs(checked: CheckedChange) -> Iterator[Hold | Proof]:
    """Put back each bug whose test the change may have weakened."""
    checker = checked.checker
    lost = []
    for fix in checked.fixes:
        weakened = fix.weakened_by(checked.diff)
        if not weakened or not fix.check or fix.check not in checker.config.checks:
            continue
        from gitloop.escapes.proofs import reversal
        from gitloop.escapes.proofs.catching import Outcome

        files = fix.test_files(checked.diff)
        if reversal.outcome_at(checker, fix.check, checked.commit, fix.span, files) is Outcome.CAUGHT:
            yield Proof(fix.record.id, "proven", f"check {fix.check}")
            continue
        yield Proof(fix.record.id, "unproven", "its test no longer catches the bug")
        # If the proof was gone already, this change is not the one to ask about.
        before = reversal.outcome_at(checker, fix.check, checked.base, fix.span, files)
        if before is Outcome.CAUGHT or (before is Outcome.UNKNOWN and _has_test(fix, checked.base)):
            lost.append((fix, [*weakened, *fix.code_edited_by(checked.diff)]))
    if lost:
        yield _hold(checker.repo, PROOF_LOST, "no test catches the bug of {} any more", lost)


def _has_test(fix: "GuardedFix", base: str) -> bool:
    return bool(fix.check) and not fix.doubt_at(base)


def _hold(repo: Repo, code: Code, wording: str, held: list[tuple["GuardedFix", list[FileDiff]]]) -> Hold:
    named = " and of ".join(f'escape {fix.record.id} "{fix.record.summary[:80]}"' for fix, _ in held)
    files = sorted({file for _, own in held for file in own})
    shown = [parts.of_file(repo, file) for file in files]
    return Hold(code, wording.format(named), files, shown, tuple(fix.record.id for fix, _ in held))
