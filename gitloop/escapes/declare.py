"""Declare where a bug came from, as a record in a worktree's ledger, or withdraw that record."""

from typing import Literal, NamedTuple, cast

from msgspec.structs import replace

from gitloop import progress
from gitloop.errors import UsageError, command, did_you_mean
from gitloop.escapes import proving, trying
from gitloop.escapes.ledger import evidence, store
from gitloop.escapes.ledger.link import Linker
from gitloop.escapes.ledger.past import Span
from gitloop.escapes.ledger.record import LABEL_HELP, LABELS, MOST_PATHS, SHORTEST_REASON, Declared, Escape
from gitloop.escapes.ledger.work import Work
from gitloop.escapes.ledger.worktree_ledger import WorktreeLedger, validated_text
from gitloop.git import trees
from gitloop.git.repo import EMPTY, Repo
from gitloop.records import new_id, now


class Claim(NamedTuple):
    """What a person says of a bug."""

    of: str | None = None
    label: str | None = None
    pre_existing: str | None = None
    external: str | None = None
    receipt: str | None = None
    promote: str | None = None
    lesson: str | None = None
    waive: str | None = None

    def validate(self, *, complete: bool = False) -> None:
        origins = [each for each in (self.of, self.pre_existing, self.external) if each is not None]
        of_only = (self.label, self.receipt, self.promote, self.waive)
        if len(origins) > 1 or (complete and not origins):
            fault = "A bug has one origin: give --of, --pre-existing or --external."
        elif origins and self.of is None and any(each is not None for each in of_only):
            fault = "--label, --receipt, --promote and --waive go only with --of."
        elif self.label is not None and self.label not in LABELS:
            fault = f'"{self.label}" is no label{did_you_mean(self.label, LABELS)}. They are {LABEL_HELP}.'
        else:
            return
        raise UsageError("bad-usage", fault, "git loop escape declare -h")


class DeclaredFix(NamedTuple):
    """The fix that a declaration is about: the work in the worktree, or a commit of the target."""

    span: Span
    landed: str | None = None  # that commit


def locate_fix(repo: Repo, work: Work, rev: str | None = None) -> DeclaredFix:
    """A commit that has not landed may yet be amended or squashed, so it stands for all the work on its branch."""
    commit = work.head if rev is None else repo.require(rev)
    if rev is not None and repo.contains(work.tip, commit):
        return DeclaredFix(Span(trees.before(repo, commit), commit), commit)
    if not repo.contains(work.head, commit):
        message = f"{rev} is neither on {work.target} nor on this branch. Run this where the fix is."
        raise UsageError("no-fix", message, command("git", "branch", "--contains", commit[:12]))
    return DeclaredFix(work.span)


def summary_of(repo: Repo, work: Work, landed_fix: str | None) -> str:
    """Empty if the fix has neither a commit nor an intent yet."""
    if landed_fix:
        return evidence.brief(repo.subject(landed_fix))
    if work.task and work.task.intent:
        return evidence.brief(work.task.intent)
    own = repo.commits("--no-merges", "--reverse", work.head, f"^{work.tip}")
    return evidence.brief(repo.subject(own[0])) if own else ""


def has_missed_a_place(repo: Repo, record: Escape, fix: Span) -> bool:
    """By the shape of the fix alone, so it only chooses what to suggest."""
    return evidence.guess(repo, record, *fix) == "surface"


def declare_escape(local: WorktreeLedger, fix: DeclaredFix, claim: Claim) -> Escape:
    """Write the record, in place of any earlier one for the same fix."""
    repo, work = local.repo, local.work
    of = repo.require(claim.of) if claim.of is not None else None
    earlier = local.record_for(fix.landed, of)
    record = _new_record(local, fix, claim, of, earlier.id if earlier else new_id())
    span = fix.span
    if earlier and fix.landed:
        record = _as_correction(record, earlier)
        span = local.past.span(record) or span
    record = replace(record, summary=record.summary or evidence.provisional_summary(record))
    if of:
        record = _with_origin(repo, work, fix._replace(span=span), record, claim.receipt)
        record = trying.with_tests_tried(repo, work, record, span)
        if record.needs == "lesson" and not record.lesson:
            record = replace(record, lesson=record.summary)
    else:
        record = evidence.assess(repo, record, None, *span)

    stale_rules = []
    if earlier:
        progress.say(f"This replaces the earlier declaration in {store.path_of(earlier)}")
        if earlier.of != of:
            stale_rules = local.own_rules(earlier)
        if not stale_rules and earlier.rule in local.ledger.rules:
            record = replace(record, rule=earlier.rule)
        if fix.landed:  # its files may have moved since
            record = replace(record, guarded=list(dict.fromkeys([*earlier.guarded, *record.guarded]))[:MOST_PATHS])
    local.save(record, removed=stale_rules)
    return record


def _as_correction(record: Escape, earlier: Escape) -> Escape:
    """Of a fix that has landed. Its proof stays, and so does what tells where the fix is."""
    if earlier.check and record.check in (None, earlier.check) and not record.waiver:
        record = replace(record, check=earlier.check, tests=earlier.tests)
    is_recognised = earlier.source == "landing" and earlier.check
    if is_recognised or not earlier.fix:
        record = replace(record, source=earlier.source, fix=earlier.fix, base=earlier.base, fixed_at=earlier.fixed_at)
        record = replace(record, at=earlier.at, summary=earlier.summary)
    return record


def withdraw_escape(local: WorktreeLedger, fix: DeclaredFix) -> Escape:
    record = local.record_for(fix.landed, None)
    if not record or record.id not in local.ledger.escapes or (record.source == "landing" and local.has_landed(record)):
        raise UsageError("no-record", "There is no unlanded record here to withdraw.", "git loop escape report")
    local.work.save(local.repo, [], [record, *local.own_rules(record)])
    return local.derived.shown(record)


def _new_record(local: WorktreeLedger, fix: DeclaredFix, claim: Claim, of: str | None, id: str) -> Escape:
    repo, work = local.repo, local.work
    origin: Literal["escape", "pre-existing", "external"] = "escape"
    reason = None
    if not of:
        origin = "external" if claim.external is not None else "pre-existing"
        reason = validated_text("reason", claim.external or claim.pre_existing or "", SHORTEST_REASON)
    label = cast(Declared | None, claim.label)
    return Escape(
        id=id,
        at=now(),
        origin=origin,
        summary=summary_of(repo, work, fix.landed),
        reason=reason,
        of=of,
        base=fix.span.old if fix.span.old != EMPTY else None,
        fix=fix.landed,
        fixed_at=evidence.time_of(repo, fix.landed) if fix.landed else None,
        label=label,
        declared_label=label,
        lesson=None if claim.lesson is None else validated_text("lesson", claim.lesson),
        check=None if claim.promote is None else proving.validated_check(repo, work, claim.promote),
        waiver=None if claim.waive is None else proving.validated_waiver(repo, claim.waive),
    )


def _with_origin(repo: Repo, work: Work, fix: DeclaredFix, record: Escape, receipt: str | None) -> Escape:
    """The record, linked to the landing that let the bug in, and with the evidence from that."""
    of = record.of
    assert of
    if fix.landed and repo.contains(of, fix.landed):
        message = f"{of[:7]} is no older than the fix {fix.landed[:7]}, so it can't have brought the bug in."
        raise UsageError("bad-origin", message, command("git", "loop", "escape", "suspects", fix.landed[:12]))
    linked = Linker(repo, work.tip).link(of, receipt)
    if not linked.receipt and not repo.contains(work.tip, of):
        if repo.contains(work.head, of):
            message = f"{of[:7]} is this branch's own, and has not landed on {work.target}: nothing has escaped."
            raise UsageError("bad-origin", message, "git loop escape suspects")
        progress.warn(f"{of[:7]} is not on {work.target}. If a copy of it is, name that one instead.")
    return evidence.assess(repo, evidence.with_origin(repo, record, linked), linked.receipt, *fix.span)
