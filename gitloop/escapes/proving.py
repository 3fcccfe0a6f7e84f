"""Give a record its proof, which is a rule or a check, or waive that. `proof.py` judges whether it holds."""

from msgspec.structs import replace

from gitloop import progress
from gitloop.errors import UsageError, command, did_you_mean
from gitloop.escapes import evidence, learn
from gitloop.escapes.past import Span
from gitloop.escapes.proof import Prover
from gitloop.escapes.record import Escape, Rule
from gitloop.escapes.work import Work
from gitloop.escapes.worktree_ledger import WorktreeLedger, validated_text
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.policy.config import Check


def learn_rule(local: WorktreeLedger, prover: Prover, record: Escape, *, no_exclude: bool) -> tuple[Escape, Rule]:
    repo, work = local.repo, local.work
    _require_escape(record)
    fix = prover.past.span(record)
    if not fix and record.fix:
        raise UsageError("no-fix", f"This clone lacks the fix, {record.fix[:12]}.", "git fetch")
    if not fix:  # it is the work here, which may have grown since it was declared
        fix = Span(work.base, work.tree)
        record = evidence.assess(repo, record, evidence.linked_receipt(repo, record), *fix)
    rule = learn.draft(repo, prover, record, fix, no_exclude=no_exclude)
    if local.has_landed(record):
        # A landed record stays as it is: editing it would need an approval, and the rule names it anyway.
        work.save(repo, [rule], list(local.own_rules(record)))
        return record, rule
    replaced = [each for each in local.own_rules(record) if each.id == record.rule]
    record = replace(record, rule=rule.id, waiver=None if record.needs == "rule" else record.waiver)
    work.save(repo, [rule, record], list(replaced))
    return record, rule


def promote(repo: Repo, work: Work, record: Escape, check: str) -> Escape:
    _require_escape(record)
    if record.needs == "rule":
        message = f"{record.id} is a {record.label} escape, which a rule proves, not a check."
        raise UsageError("bad-usage", message, command("git", "loop", "escape", "learn", record.id))
    record = replace(record, check=validated_check(repo, work, check), waiver=None, label=record.label or "verify")
    work.save(repo, [record], [])
    return record


def waive(repo: Repo, work: Work, record: Escape, reason: str) -> Escape:
    _require_escape(record)
    record = replace(record, waiver=validated_waiver(repo, reason))
    work.save(repo, [record], [])
    return record


def available_checks(repo: Repo, work: Work) -> dict[str, Check]:
    """The target's, and those that this work adds."""
    checks: dict[str, Check] = {}
    for tree in (work.tip, work.tree):
        policy = load.usable(repo, tree)
        if policy:
            checks |= policy.config.checks
    return checks


def validated_check(repo: Repo, work: Work, name: str) -> str:
    checks = available_checks(repo, work)
    if name not in checks:
        message = f'The policy has no check "{name}"{did_you_mean(name, checks, cutoff=0)}.'
        raise UsageError("unknown-check", message, load.EDIT_CONFIG)
    if not checks[name].junit:
        progress.say(f'"{name}" has no `junit` report, so any failure on the old code will count, even an import\'s.')
    if checks[name].stage == "post-merge":
        progress.warn(f'"{name}" runs after the target has moved. With stage = "land" it keeps the bug out.')
    return name


def validated_waiver(repo: Repo, reason: str) -> str:
    if repo.caller_is_worker:
        raise UsageError("worker-forbidden", "Only a person can waive a proof.", "git loop escape learn -h")
    return validated_text("waiver's reason", reason)


def _require_escape(record: Escape) -> None:
    if record.origin != "escape":
        raise UsageError("bad-usage", f"{record.id} is {record.origin}, so it needs no proof.", "git loop check")
