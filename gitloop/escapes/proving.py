"""Give a record its proof, which is a rule or a check, or waive that. `proof.py` judges whether it holds."""

from msgspec.structs import replace

from gitloop import progress
from gitloop.errors import UsageError, command
from gitloop.escapes import learn, trying
from gitloop.escapes.ledger import evidence
from gitloop.escapes.ledger.record import Escape, Rule
from gitloop.escapes.ledger.work import Work
from gitloop.escapes.ledger.worktree_ledger import WorktreeLedger, validated_text
from gitloop.escapes.proofs.proof import Prover
from gitloop.git.repo import Repo
from gitloop.policy import load
from gitloop.policy.config import Check


def learn_rule(local: WorktreeLedger, prover: Prover, record: Escape, *, no_exclude: bool) -> tuple[Escape, Rule]:
    repo, work = local.repo, local.work
    _require_escape(record)
    if not record.of:
        message = f"A rule must fire on the origin, and that of {record.id} is unknown. Declare it first."
        fix_commit = record.fix or (prover.past.span(record) or work.span).new
        raise UsageError("no-origin", message, command("git", "loop", "escape", "declare", "--fix", fix_commit[:12]))
    fix = prover.past.span(record)
    if not fix and record.fix:
        raise UsageError("no-fix", f"This clone lacks the fix, {record.fix[:12]}.", "git fetch")
    if not fix:  # it is the work here, which may have grown since it was declared
        fix = work.span
        record = evidence.assess(repo, record, evidence.linked_receipt(repo, record), *fix)
    rule = learn.draft(repo, prover, record, fix, no_exclude=no_exclude)
    if local.has_landed(record):
        # A landed record stays as it is: editing it would need an approval, and the rule names it anyway.
        work.save(repo, [rule], local.own_rules(record))
        return record, rule
    replaced = [each for each in local.own_rules(record) if each.id == record.rule]
    record = replace(record, rule=rule.id, waiver=None if record.needs == "rule" else record.waiver)
    local.save(record, [rule], replaced)
    return record, rule


def promote(local: WorktreeLedger, record: Escape, check: str) -> Escape:
    repo, work = local.repo, local.work
    _require_escape(record)
    tests = record.tests if record.check == check else []
    record = replace(record, check=validated_check(repo, work, check), tests=tests, waiver=None)
    if record.needs == "rule":
        message = f"{record.id} has rule {record.rule} for its proof. To use a check, withdraw it and declare it again."
        raise UsageError("bad-usage", message, "git loop escape declare -h")
    fix = Prover(repo, work.target, work.tip, work.span).fix_of(record)
    if fix:
        record = trying.with_tests_tried(repo, work, record, fix)
    local.save(record)
    return record


def waive(local: WorktreeLedger, record: Escape, reason: str) -> Escape:
    _require_escape(record)
    record = replace(record, waiver=validated_waiver(local.repo, reason))
    local.save(record)
    return record


def available_checks(repo: Repo, work: Work) -> dict[str, Check]:
    """The target's, and those that this work adds."""
    return load.usable_config(repo, work.tip).checks | load.usable_config(repo, work.tree).checks


def validated_check(repo: Repo, work: Work, name: str) -> str:
    check = load.require_check(available_checks(repo, work), name)
    if not check.names_its_tests:
        progress.say(f'"{name}" has no `junit` report, so any failure on the old code will count, even an import\'s.')
    if check.stage == "post-merge":
        progress.warn(f'"{name}" runs after the target has moved. With stage = "land" it keeps the bug out.')
    return name


def validated_waiver(repo: Repo, reason: str) -> str:
    if repo.caller_is_worker:
        raise UsageError("worker-forbidden", "Only a person can waive a proof.", "git loop escape learn -h")
    return validated_text("waiver's reason", reason)


def _require_escape(record: Escape) -> None:
    if record.is_exempt:
        raise UsageError("bad-usage", f"{record.id} is {record.origin}, so it needs no proof.", "git loop check")
