"""Give a record its proof, which is a rule or a check, or waive that. `proof.py` judges whether it holds."""

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks.checker import Checker
from gitloop.checks.run import gate_worktree
from gitloop.errors import Blocked, UsageError, command
from gitloop.escapes import learn
from gitloop.escapes.ledger import evidence
from gitloop.escapes.ledger.past import Span
from gitloop.escapes.ledger.record import Escape, Rule
from gitloop.escapes.ledger.work import Work
from gitloop.escapes.ledger.worktree_ledger import WorktreeLedger, validated_text
from gitloop.escapes.origin import locate, untested
from gitloop.escapes.proofs import catching
from gitloop.escapes.proofs.proof import Prover
from gitloop.git import trees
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
    if record.rule and record.needs == "rule":
        message = f"{record.id} has rule {record.rule} for its proof. To use a check, withdraw it and declare it again."
        raise UsageError("bad-usage", message, "git loop escape declare -h")
    record = replace(record, check=validated_check(repo, work, check), waiver=None, label=record.label or "verify")
    fix = Prover(repo, work.target, work.tip, work.span).fix_of(record)
    if fix and not record.origin_tested:
        record = with_origin_tested(repo, work, record, fix)
    local.save(record)
    return record


def with_origin_tested(repo: Repo, work: Work, record: Escape, fix: Span) -> Escape:
    """If the fix brings a test. One that shows the origin to be wrong only warns here: the landing refuses it."""
    config = load.usable_config(repo, work.tip)
    commit = evidence.escaped_commit(repo, record)
    if not commit or record.waiver or not repo.is_commit(fix.old):
        return record
    if not catching.check_for(config, trees.changed_paths(repo, *fix), record.check):
        return record
    try:
        with gate_worktree.lease(repo) as gate:
            finding, check = locate.judge_claim(Checker(gate, work.target, config), commit, fix, record.check)
    except (Blocked, OSError) as error:  # such as in an agent's sandbox
        progress.warn(f"Its origin could not be tested: {error}")
        return record
    if finding.state == "wrong":
        search = command("git", "loop", "escape", "suspects", *filter(None, [record.fix]), "--check", check)
        progress.warn(f"That origin is wrong, so this can't land: {finding.reason}. To find the right one: {search}")
    else:
        progress.say(f"Its origin is {finding.state}: {finding.reason}.")
    if finding.state == "untested":
        untested.remember(repo, config, commit, fix, record.check)
    return replace(record, origin_tested=finding.state == "tested")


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
