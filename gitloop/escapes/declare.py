"""Write, prove and withdraw the records in a worktree."""

from typing import NamedTuple, cast

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks.redact import storable
from gitloop.errors import UsageError, command, did_you_mean
from gitloop.escapes import evidence, learn, ledger
from gitloop.escapes.link import Linker
from gitloop.escapes.past import Span
from gitloop.escapes.proof import Prover
from gitloop.escapes.record import LABEL_HELP, LABELS, LONGEST_TEXT, SHORTEST_REASON, Declared, Escape, Rule
from gitloop.escapes.work import Work, is_inherited
from gitloop.git import trees
from gitloop.git.repo import EMPTY, Repo
from gitloop.policy import load
from gitloop.policy.config import Check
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
        if origins[1:] or (complete and not origins):
            fault = "A bug has one origin: give --of, --pre-existing or --external."
        elif origins and self.of is None and any(each is not None for each in of_only):
            fault = "--label, --receipt, --promote and --waive go only with --of."
        elif self.label not in LABELS and (self.label is not None or (complete and self.of)):
            fault = f'"{self.label}" is no label{did_you_mean(self.label or "", LABELS)}. They are {LABEL_HELP}.'
        else:
            return
        raise UsageError("bad-usage", fault, "git loop escape declare -h")


class Desk:
    """The ledger of one worktree, and the fix that it is about: the work there, or the commit `fix`."""

    def __init__(self, repo: Repo, work: Work, fix: str | None = None) -> None:
        assert work.worktree
        self.repo, self.work = repo, work
        self.ledger = ledger.parse(ledger.in_folder(work.worktree.path))
        for path, cause in self.ledger.refused.items():
            progress.warn(f"{path} is refused: {cause}")
        self._landed = {path for commit in {work.tip, work.base} for path in trees.entries(repo, commit, *load.LEDGER)}
        self.prover = Prover(repo, work.target, work.tip)
        self.commit = repo.require(fix) if fix is not None else None
        is_past = self.commit and repo.contains(work.tip, self.commit)
        # An unlanded commit may yet be amended or squashed, so its record goes with the branch instead.
        self.past_fix = self.commit if is_past else None
        if self.commit and not is_past and not repo.contains(work.head, self.commit):
            message = f"{fix} is neither on {work.target} nor on this branch. Run this where the fix is."
            raise UsageError("no-fix", message, command("git", "branch", "--contains", self.commit[:12]))
        self.span = (
            Span(trees.before(repo, self.past_fix), self.past_fix) if self.past_fix else Span(work.base, work.tree)
        )

    def has_landed(self, item: Escape | Rule) -> bool:
        return ledger.path_of(item) in self._landed

    def _current(self, of: str | None) -> Escape | None:
        """The record that a declaration replaces."""
        same = [record for record in self.ledger.escapes.values() if record.fix == self.past_fix]
        if self.past_fix:  # one fix can mend several commits
            same = [record for record in same if record.of == of] or (same if len(same) == 1 else [])
            return next((record for record in same if record.of == of or not self.has_landed(record)), None)
        return max(filter(self._is_own, same), key=lambda record: record.at, default=None)

    def _is_own(self, item: Escape | Rule) -> bool:
        return not self.has_landed(item) and not is_inherited(self.repo, self.work.task, ledger.path_of(item))

    def _own_rules(self, record: Escape) -> list[Rule]:
        return [rule for rule in self.ledger.rules_for(record.id) if self._is_own(rule)]

    def declare(self, claim: Claim) -> Escape:
        repo, of = self.repo, self.repo.require(claim.of) if claim.of is not None else None
        earlier = self._current(of)
        summary = self.summary()
        record = Escape(
            id=earlier.id if earlier else new_id(),
            at=now(),
            origin="escape" if of else "external" if claim.external is not None else "pre-existing",
            summary=summary,
            reason=None if of else _text("reason", claim.external or claim.pre_existing or "", SHORTEST_REASON),
            of=of,
            base=self.span.old if self.span.old != EMPTY else None,
            fix=self.past_fix,
            fixed_at=evidence.time_of(repo, self.past_fix) if self.past_fix else None,
            label=cast(Declared | None, claim.label),
            declared_label=cast(Declared | None, claim.label),
            lesson=None if claim.lesson is None else _text("lesson", claim.lesson),
            check=None if claim.promote is None else self._check(claim.promote),
            waiver=None if claim.waive is None else self._waiver(claim.waive),
        )
        record = evidence.assess(repo, record, None, *self.span) if not of else self._traced(record, claim.receipt)
        if of and record.needs == "lesson" and not record.lesson:
            record = replace(record, lesson=summary or f"See the fix of {of[:12]}")
        if earlier:
            progress.say(f"This replaces the earlier declaration in {ledger.path_of(earlier)}")
        stale = self._own_rules(earlier) if earlier and earlier.of != of else []
        if earlier and not stale:
            record = replace(record, rule=earlier.rule if earlier.rule in self.ledger.rules else None)
        self.work.save(self.repo, [record], list(stale))
        return record

    def _traced(self, record: Escape, receipt: str | None) -> Escape:
        repo, work, of = self.repo, self.work, record.of
        assert of
        if self.past_fix and repo.contains(of, self.past_fix):
            message = f"{of[:7]} is no older than the fix {self.past_fix[:7]}, so it can't have brought the bug in."
            raise UsageError("bad-origin", message, command("git", "loop", "escape", "suspects", self.past_fix[:12]))
        linked = Linker(repo, work.tip).link(of, receipt)
        if not linked.receipt and not repo.contains(work.tip, of):
            if repo.contains(work.head, of):
                message = f"{of[:7]} is this branch's own, and has not landed on {work.target}: nothing has escaped."
                raise UsageError("bad-origin", message, "git loop escape suspects")
            progress.warn(f"{of[:7]} is not on {work.target}. If a copy of it is, name that one instead.")
        return evidence.assess(repo, evidence.with_origin(repo, record, linked), linked.receipt, *self.span)

    def summary(self) -> str:
        repo, work = self.repo, self.work
        if self.commit:
            return evidence.brief(repo.subject(self.commit))
        own = repo.commits("--no-merges", "--reverse", work.head, f"^{work.tip}")
        intent = work.task.intent if work.task else None
        name = work.task.name if work.task else work.branch if not work.is_on_target else ""
        return evidence.brief(intent or (repo.subject(own[0]) if own else name or ""))

    def guess(self, of: str) -> str:
        sketch = evidence.assess(self.repo, Escape(id="sketch", at=now(), of=of, label="scenario"), None, *self.span)
        return evidence.guess(self.repo, sketch, *self.span) or "scenario"

    def checks(self) -> dict[str, Check]:
        """The target's, and those that this work adds."""
        policies = (load.usable(self.repo, tree) for tree in (self.work.tip, self.work.tree))
        return {name: check for policy in policies if policy for name, check in policy.config.checks.items()}

    def _waiver(self, reason: str) -> str:
        if self.repo.caller_is_worker:
            raise UsageError("worker-forbidden", "Only a person can waive a proof.", "git loop escape learn -h")
        return _text("waiver's reason", reason)

    def _check(self, name: str) -> str:
        checks = self.checks()
        if name not in checks:
            message = f'The policy has no check "{name}"{did_you_mean(name, checks, cutoff=0)}.'
            raise UsageError("unknown-check", message, load.EDIT_CONFIG)
        if not checks[name].junit:
            progress.say(
                f'"{name}" has no `junit` report, so any failure on the old code will count, even an import\'s.'
            )
        if checks[name].stage == "post-merge":
            progress.warn(f'"{name}" runs after the target has moved. With stage = "land" it keeps the bug out.')
        return name

    def withdraw(self) -> Escape:
        record = self._current(None)
        if not record:
            raise UsageError("no-record", "There is no unlanded record here to withdraw.", "git loop escape report")
        self.work.save(self.repo, [], [record, *self._own_rules(record)])
        return record

    def find(self, name: str | None) -> Escape:
        """By its id, or the start of it. The default is the one just declared."""
        records = list(self.ledger.escapes.values())
        if name is None:
            own = [record for record in records if record.source == "declared" and self._is_own(record)]
            if own:
                return max(own, key=lambda record: record.at)
            message = "No escape has been declared here. Declare one, or give the id of a record."
            raise UsageError("no-record", message, "git loop escape declare")
        return ledger.by_id(self.ledger.escapes, name, "record")

    def learn(self, record: Escape, *, no_exclude: bool) -> tuple[Escape, Rule]:
        repo, work = self.repo, self.work
        _require_escape(record)
        fix, landed = self.prover.past.span(record), self.has_landed(record)
        if not fix and record.fix:
            raise UsageError("no-fix", f"This clone lacks the fix, {record.fix[:12]}.", "git fetch")
        if not fix:  # it may have grown since it was declared
            fix = self.span
            record = evidence.assess(repo, record, evidence.linked_receipt(repo, record), *fix)
        rule = learn.draft(repo, self.prover, record, fix, no_exclude=no_exclude)
        replaced = [each for each in self._own_rules(record) if each.id == record.rule or landed]
        # A landed record stays as it is: editing it would need an approval, and the rule names it anyway.
        if not landed:
            record = replace(record, rule=rule.id, waiver=None if record.needs == "rule" else record.waiver)
        work.save(self.repo, [rule] if landed else [rule, record], list(replaced))
        return record, rule

    def promote(self, record: Escape, check: str) -> Escape:
        _require_escape(record)
        if record.needs == "rule":
            message = f"{record.id} is a {record.label} escape, which a rule proves, not a check."
            raise UsageError("bad-usage", message, command("git", "loop", "escape", "learn", record.id))
        label = record.label or "verify"
        record = replace(record, check=self._check(check), waiver=None, label=label)
        self.work.save(self.repo, [record], [])
        return record

    def waive(self, record: Escape, reason: str) -> Escape:
        _require_escape(record)
        record = replace(record, waiver=self._waiver(reason))
        self.work.save(self.repo, [record], [])
        return record

    def retire(self, name: str, reason: str) -> Rule:
        """Its escape is waived from then on, unless another rule still answers for it."""
        rule, reason = ledger.by_id(self.ledger.rules, name, "rule"), _text("reason", reason)
        record = self.ledger.escapes.get(rule.escape or "")
        written: list[Escape | Rule] = []
        if record:
            other = next((each.id for each in self.ledger.rules_for(record.id) if each.id != rule.id), None)
            waiver = f"Rule retired: {reason}"[:LONGEST_TEXT] if record.needs == "rule" and not other else record.waiver
            written.append(replace(record, rule=other, waiver=waiver))
        self.work.save(self.repo, written, [rule])
        return rule


def _require_escape(record: Escape) -> None:
    if record.origin != "escape":
        raise UsageError("bad-usage", f"{record.id} is {record.origin}, so it needs no proof.", "git loop check")


def _text(what: str, text: str, shortest: int = 1) -> str:
    if not shortest <= len(text.strip()) <= LONGEST_TEXT:
        message = f"The {what} must have {shortest} to {LONGEST_TEXT:,} characters, and has {len(text.strip()):,}."
        raise UsageError("bad-usage", message, "git loop escape declare -h")
    return storable(text)[:LONGEST_TEXT].ljust(shortest, ".")
