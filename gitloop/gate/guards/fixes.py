"""Once a fix has landed with its proof, neither leaves without approval. Only a change to their files pays for this."""

from typing import NamedTuple

from msgspec.structs import replace

from gitloop.checks.checker import Checker
from gitloop.escapes.ledger import store
from gitloop.escapes.proofs import catching, guarded
from gitloop.escapes.proofs.guarded import GuardedFix
from gitloop.gate.guards import parts
from gitloop.gate.guards.hold import Hold
from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.policy.config import Config
from gitloop.receipts.record import Proof

FIX_UNDONE = "fix-undone"
PROOF_LOST = "proof-lost"


class Reproved(NamedTuple):
    proofs: list[Proof]
    hold: Hold | None


class FixGuard:
    def __init__(self, repo: Repo, target: str, base: str, config: Config, diff: list[FileDiff]) -> None:
        self.repo = repo
        self.base = base
        self.diff = diff
        self.fixes = list(guarded.touched_by(repo, target, base, config, diff))

    def undone(self) -> Hold | None:
        """The hold for a change that does nothing but undo a fix, or that undoes one which no test guards.

        Any other may be a refactoring, and the fix's test decides.
        """
        found = [(fix, undone) for fix in self.fixes if (undone := fix.undone_by(self.diff))]
        held = [(fix, undone.files) for fix, undone in found if undone.is_all_it_does or not self._has_test(fix)]
        return self._hold(FIX_UNDONE, "it undoes the fix of {}", held)

    def _has_test(self, fix: GuardedFix) -> bool:
        return bool(fix.check) and not fix.doubt_at(self.base)

    def with_moves_followed(self, tree: str) -> str:
        """A record follows its fix and its proof to other files. That only widens what is guarded."""
        edited = {file.path for file in self.diff}
        followed = ((fix, fix.paths_after(self.diff)) for fix in self.fixes if store.path_of(fix.record) not in edited)
        records = [replace(fix.record, guarded=paths) for fix, paths in followed if paths != fix.paths]
        return store.with_items(self.repo, tree, records)

    def reprove(self, checker: Checker, commit: str) -> Reproved:
        """Puts back each bug whose test the change may have weakened."""
        proofs = []
        lost = []
        for fix in self.fixes:
            weakened = fix.weakened_by(self.diff)
            if not weakened or not fix.check or fix.check not in checker.config.checks:
                continue
            files = fix.test_files(self.diff)
            if catching.catches(checker, fix.check, commit, fix.span, files):
                proofs.append(Proof(fix.record.id, "proven", f"check {fix.check}"))
                continue
            proofs.append(lost_proof(fix.record.id))
            # If the proof was gone already, this change is not the one to ask about.
            before = catching.catches(checker, fix.check, self.base, fix.span, files)
            if before or (before is None and self._has_test(fix)):
                lost.append((fix, [*weakened, *fix.code_edited_by(self.diff)]))
        return Reproved(proofs, self._hold(PROOF_LOST, "no test catches the bug of {} any more", lost))

    def _hold(self, code: str, wording: str, held: list[tuple[GuardedFix, list[FileDiff]]]) -> Hold | None:
        if not held:
            return None
        named = " and of ".join(f'escape {fix.record.id} "{fix.record.summary[:80]}"' for fix, _ in held)
        files = sorted({file for _, own in held for file in own})
        shown = [parts.of_file(self.repo, file) for file in files]
        return Hold(code, wording.format(named), files, shown, tuple(fix.record.id for fix, _ in held))


def lost_proof(escape: str) -> Proof:
    return Proof(escape, "unproven", "its test no longer catches the bug")
