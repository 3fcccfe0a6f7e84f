"""Where each record's proof stands, for the report."""

from collections import defaultdict

from gitloop import upgrades
from gitloop.escapes.ledger import store
from gitloop.escapes.ledger.record import Escape, Rule
from gitloop.escapes.ledger.store import Ledger
from gitloop.escapes.proofs.guarded import GuardedFix
from gitloop.escapes.proofs.proof import Prover, exemption
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.receipts.record import Proof, Receipt

_MOST_TRIED = 10  # rules that no landing has tried


class ProofStates:
    """From what landings saw. To replay them all would take minutes."""

    def __init__(self, repo: Repo, target: str, tip: str, ledger: Ledger, moves: list[Receipt]) -> None:
        """`moves` are the landings and rollbacks in the target's history, newest first."""
        self.prover = Prover(repo, target, tip)
        self._config = load.usable_config(repo, tip)
        self._tries_left = _MOST_TRIED
        self._rules = defaultdict(list)
        for rule in ledger.rules.values():
            self._rules[rule.escape].append(rule)
        restored = {revert for move in moves for revert in move.restores}
        undone = {move.landing for move in moves if move.kind == "rollback" and move.commit not in restored}
        # By escape: its last proof, and whether that landing was rolled back.
        self._seen = {proof.escape: (proof, move.id in undone) for move in reversed(moves) for proof in move.proofs}
        self._proven_by = {each.escape: move for move in moves for each in move.proofs if each.state == "proven"}
        self._tested = {proof.escape for move in moves for proof in move.proofs if proof.origin_tested}

    def has_tested_origin(self, record: Escape) -> bool:
        """A landing's word counts for more than a person's. It doesn't test the origins that gitloop wrote."""
        is_judged = record.source == "declared" and record.id in self._seen
        return record.id in self._tested if is_judged else record.origin_tested

    def landing_of_proof(self, record: Escape) -> Receipt | None:
        """The first that proved it. After a waiver, that is not the landing of its fix."""
        return self._proven_by.get(record.id)

    def of(self, record: Escape) -> Proof:
        """It is proven only while its fix and its tests are as a landing has tried them."""
        proof = self._as_landed(record)
        is_unproven_fix = proof.state in ("lesson", "waived") and self._has_changed(record)
        may_be_lost = proof.state in ("proven", "unproven", "untried") or is_unproven_fix
        fix = GuardedFix.of(self.prover.past, self._config, record) if may_be_lost else None
        return (fix.doubt_at(self.prover.tip) if fix else None) or proof

    def _has_changed(self, record: Escape) -> bool:
        """Whether the files of its fix have, since that landed."""
        past = self.prover.past
        fix = record.fix or past.arrivals.get(store.path_of(record))
        if not fix or not past.repo.is_commit(fix) or not record.paths:
            return False
        return trees.entries(past.repo, fix, *record.paths) != trees.entries(past.repo, past.tip, *record.paths)

    def _as_landed(self, record: Escape) -> Proof:
        if record.is_exempt:
            return Proof(record.id, "exempt")
        rules = self._rules[record.id]
        seen, is_undone = self._seen.get(record.id, (None, False))
        if rules and (record.needs == "rule" or record.waiver or record.source != "declared"):
            proof = self._by_rules(record, rules, seen)
            if proof:
                return proof
        if record.waiver or not record.is_guarded:
            return exemption(record)
        if record.needs == "lesson":
            return Proof(record.id, "lesson")
        if record.needs == "rule" and not rules:
            return Proof(record.id, "unproven", "its rule is gone" if record.rule else "it has no rule")
        if record.needs == "check" and record.check not in self._config.checks:
            cause = f'the policy has no check "{record.check}"' if record.check else "it names no check"
            return Proof(record.id, "unproven", cause)
        if record.needs == "check" and is_undone:
            return Proof(record.id, "unproven", "its fix and tests were rolled back")
        return seen or Proof(record.id, "untried", "no landing in this clone has tried it")

    def _by_rules(self, record: Escape, rules: list[Rule], seen: Proof | None) -> Proof | None:
        proven_by = seen and (seen.rule or upgrades.rule_of_proof(seen.reason))
        if seen and (seen.state != "proven" or any(rule.id == proven_by for rule in rules)):
            return seen
        self._tries_left -= 1
        return self.prover.without_checks(record, rules) if self._tries_left >= 0 else None
