"""Where each record's proof stands, for the report."""

from collections import defaultdict

from gitloop import upgrades
from gitloop.escapes.ledger.record import Escape
from gitloop.escapes.ledger.store import Ledger
from gitloop.escapes.proofs.guarded import GuardedFix
from gitloop.escapes.proofs.proof import Prover
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.receipts.record import Proof, Receipt

_MOST_TRIED = 10  # rules that no landing has tried


class ProofStates:
    """From what landings saw. To replay them all would take minutes."""

    def __init__(
        self, repo: Repo, target: str, tip: str, ledger: Ledger, moves: list[Receipt], receipts: list[Receipt]
    ) -> None:
        """`moves` are those of the `receipts` that are in the target's history."""
        self._has_other_moves = sum(each.moves_target for each in receipts) > len(moves)
        self.config = load.usable_config(repo, tip)
        self.prover = Prover(repo, target, tip)
        self.tries_left = _MOST_TRIED
        self.rules = defaultdict(list)
        for rule in ledger.rules.values():
            self.rules[rule.escape].append(rule)
        restored = {revert for move in moves for revert in move.restores}
        undone = {move.landing for move in moves if move.kind == "rollback" and move.commit not in restored}
        self.seen = {proof.escape: (proof, move.id in undone) for move in reversed(moves) for proof in move.proofs}
        self._tested = {proof.escape for move in moves for proof in move.proofs if proof.origin_tested}

    def has_tested_origin(self, record: Escape) -> bool:
        """A landing's word counts for more than the record's own."""
        seen, _ = self._seen(record)
        return record.id in self._tested or (seen.origin_tested if seen else record.origin_tested)

    def _seen(self, record: Escape) -> tuple[Proof | None, bool]:
        """With whether that landing was rolled back. One that a forge has squashed is not in the target's history."""
        if record.id not in self.seen and record.is_guarded and record.origin == "escape" and self._has_other_moves:
            landing = self.prover.past.landing_of(record)
            for proof in landing.proofs if landing else ():
                self.seen.setdefault(proof.escape, (proof, False))
        return self.seen.get(record.id, (None, False))

    def of(self, record: Escape) -> Proof:
        """It is proven only while its fix and its tests are as a landing has tried them."""
        proof = self._as_landed(record)
        fix = GuardedFix.of(self.prover.past, self.config, record) if proof.state == "proven" else None
        return (fix.doubt_at(self.prover.tip) if fix else None) or proof

    def _as_landed(self, record: Escape) -> Proof:
        rules = self.rules[record.id]
        seen, undone = self._seen(record)
        by_rule = bool(rules) and (record.needs == "rule" or bool(record.waiver) or record.source != "declared")
        if record.origin != "escape":
            return Proof(record.id, "exempt")
        proven_by = seen and (seen.rule or upgrades.rule_of_proof(seen.reason))
        if by_rule and seen and (seen.state != "proven" or any(rule.id == proven_by for rule in rules)):
            return seen
        if by_rule and self.tries_left:
            self.tries_left -= 1
            proof = self.prover.without_checks(record, rules)
            if proof:
                return proof
        if record.waiver:
            return Proof(record.id, "waived", record.waiver)
        if record.source != "declared" and not record.check:
            return Proof(record.id, "history")
        if record.needs == "lesson":
            return Proof(record.id, "lesson")
        fault = self._fault(record, undone)
        if fault:
            return Proof(record.id, "unproven", fault)
        return seen or Proof(record.id, "untried", "no landing in this clone has tried it")

    def _fault(self, record: Escape, undone: bool) -> str:
        if record.needs == "rule":
            if self.rules[record.id]:
                return ""
            return "its rule is gone" if record.rule else "it has no rule"
        if record.check not in self.config.checks:
            return f'the policy has no check "{record.check}"' if record.check else "it names no check"
        return "its fix and tests were rolled back" if undone else ""
