"""Take a rule out of the ledger."""

from msgspec.structs import replace

from gitloop.escapes.ledger import store
from gitloop.escapes.ledger.record import LONGEST_TEXT, Rule
from gitloop.escapes.ledger.worktree_ledger import WorktreeLedger, validated_text


def retire_rule(local: WorktreeLedger, name: str, reason: str) -> Rule:
    """Its escape is waived from then on, unless another rule still proves it."""
    rule = store.by_id(local.ledger.rules, name, "rule")
    reason = validated_text("reason", reason)
    record = local.ledger.escapes.get(rule.escape or "")
    written = []
    if record:
        other = next((each.id for each in local.ledger.rules_for(record.id) if each.id != rule.id), None)
        waiver = record.waiver
        if record.needs == "rule" and not other:
            waiver = f"Rule retired: {reason}"[:LONGEST_TEXT]
        written.append(replace(record, rule=other, waiver=waiver))
    local.work.save(local.repo, written, [rule])
    return rule
