"""What the ledger asks of a landing: rules to satisfy, an origin to declare, and proofs to replay."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.errors import command, listing, start_repair
from gitloop.escapes.ledger import evidence, past, store, work
from gitloop.escapes.ledger.past import Span
from gitloop.escapes.ledger.record import Escape, Rule
from gitloop.escapes.ledger.store import BadLedger, Ledger
from gitloop.escapes.origin import locate, untested
from gitloop.escapes.proofs.proof import Prover
from gitloop.escapes.rules import surface
from gitloop.escapes.rules.surface import Surface
from gitloop.gate import codes, ledger_records
from gitloop.gate.codes import Code
from gitloop.gate.guards.interface import MergedChange
from gitloop.gate.refusals import Refused, Rejected
from gitloop.git import worktrees
from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.policy import load
from gitloop.policy.config import Config
from gitloop.policy.load import ESCAPES, RULES
from gitloop.receipts.record import Place, Proof, Receipt


def rules_in_force(repo: Repo, target: str, tip: str, diff: list[FileDiff], written: Ledger) -> list[Rule]:
    """The target's, with the edits that the change makes to them, which the guard has let through."""
    edited = {file.path for file in diff if not file.added}
    kept = {path: data for path, data in store.in_tree(repo, tip, RULES).items() if path not in edited}
    try:
        rules = store.parse(kept).sound(f"on {target}").rules
    except BadLedger as error:
        error.message += ". Repair it in a task, which a person then approves"
        error.next = [start_repair("repair-rule", "--target", target)]
        raise
    return [*rules.values(), *(rule for rule in written.rules.values() if store.path_of(rule) in edited)]


class Claims(NamedTuple):
    """The records for which a change claims a proof."""

    records: Sequence[Escape] = ()
    proofs: Sequence[Proof] = ()  # that needed no check
    for_checks: Sequence[Escape] = ()  # the records that do need one


class Findings(NamedTuple):
    """What the ledger has found without running a check."""

    rules: "LedgerRules"
    surface: Surface | None
    claims: Claims


class LedgerRules:
    """The ledger's judgement of one change. Each step raises `Refused` with the way out."""

    def __init__(self, merged: MergedChange, head: str) -> None:
        """`head` has the change's own commits, and no others that the target lacks."""
        self.merged = merged
        self.repo = merged.repo
        self.change = merged.change
        self.head = head
        self.tip = merged.base
        self.tree = merged.tree
        self.diff = merged.diff
        try:
            self.written = store.written_by(self.repo, self.diff).sound()
        except BadLedger as error:
            raise self._refusal(codes.BAD_LEDGER, error.message, error.paths, *error.next) from None

    @cached_property
    def _prover(self) -> Prover:
        own = Span(self.repo.merge_base(self.tip, self.head) or self.tip, self.head)
        return Prover(self.repo, self.change.target, self.tip, own)

    def judge(self, config: Config) -> Findings:
        """All that needs no check, so that it can fail before any has run."""
        return Findings(self, self.audit(config), self.prove_without_checks())

    def require_origin(self, landings: list[Receipt]) -> None:
        """Of a fix that no test of its own has shown to be one."""
        if not self.change.task or not self.change.task.needs_origin:
            return
        # A rollback leaves the record of the task's first landing in the ledger.
        earlier = (file.path for landing in landings for file in landing.files if file.status == "added")
        new = {file.path for file in self.diff if file.added}
        own = (record for record in self.written.escapes.values() if store.path_of(record) in new)
        mine = (r for r in own if not r.fix and not work.is_inherited(self.repo, self.change.task, store.path_of(r)))
        if not any(mine) and not any(p.startswith(ESCAPES) for p in earlier):
            message = "it is a fix, but does not say where the bug came from"
            raise self._refusal(codes.ESCAPE_UNPROVEN, message, [], "git loop escape declare")

    def audit(self, config: Config) -> Surface | None:
        repo = self.repo
        change = self.change
        required = config.surface == "require"
        rules = rules_in_force(repo, change.target, self.tip, self.diff, self.written)
        answers = surface.answers_of(repo, change.branch, change.task)
        found = surface.if_due(repo, self.tip, self.tree, rules, answers, required=required)
        if found and (places := found.blocking(required)):
            raise self._unclassified(found, places)
        return found

    def _unclassified(self, found: Surface, places: list[Place]) -> Refused:
        fires = [fire for fire in found.fires if any(fire.rule in place.rules for place in places)]
        causes = []
        for fire in fires:
            own = [place for place in places if fire.rule in place.rules]
            book = store.read(self.repo, self.tip, f"{ESCAPES}{fire.escape}.json")
            record = book.escapes.get(fire.escape or "")
            story = f' "{record.summary[:80]}"' if record and record.summary else ""
            behind = f", from escape {fire.escape}{story}" if fire.escape else ""
            must = "changed" if all(place.must_change for place in own) else "changed or classified"
            causes.append(f"{listing(place.path for place in own)} must be {must} too (rule {fire.rule}{behind})")
        advised = [place.path for place in places if not place.rules]
        if advised:
            causes.append(f"{listing(advised)} must be changed or classified, as the config requires")
        if self.change.task or worktrees.using(self.repo, self.change.branch):
            way = f"{self.change.cd_command(self.repo)} && git loop surface"
        else:
            way = command("git", "loop", "surface", "--branch", self.change.name)
        paths = [place.path for place in places]
        return Refused(Rejected(codes.SURFACE_UNCLASSIFIED, "; ".join(causes), paths, [way], fires))

    def prove_without_checks(self) -> Claims:
        if not self.written.escapes and not self.written.rules:
            return Claims()
        book = store.read(self.repo, self.tree)
        claimed = self._claims(book)
        proofs = []
        for_checks = []
        for record in claimed:
            proof = self._prover.without_checks(record, book.rules_for(record.id))
            if proof:
                proofs.append(self._require(record, proof, has_check=bool(record.check)))
            else:
                for_checks.append(record)
        # A person has approved each edit of a rule, so what it costs is only put on record.
        edited = {rule.escape for rule in self.written.rules.values()} - {record.id for record in claimed}
        for record in (record for name, record in book.escapes.items() if name in edited):
            proofs += filter(None, [self._prover.without_checks(record, book.rules_for(record.id))])
        return Claims(claimed, proofs, for_checks)

    def _claims(self, book: Ledger) -> list[Escape]:
        """The records that are new, claim another proof than before, or get a new rule."""
        new = {file.path for file in self.diff if file.added}
        names = {rule.escape for rule in self.written.rules.values() if store.path_of(rule) in new}
        names = {name for name in names if name in book.escapes and book.escapes[name].needs == "rule"}
        before = (
            store.parse({})
            if new.issuperset(map(store.path_of, self.written.escapes.values()))
            else store.read(self.repo, self.tip, ESCAPES)
        )
        for name, record in self.written.escapes.items():
            old = before.escapes.get(name)
            if not old or any(getattr(old, key) != getattr(record, key) for key in ("of", "label", "check", "waiver")):
                names.add(name)
        claimed = (record for name, record in book.escapes.items() if name in names)
        return [record for record in claimed if not ledger_records.is_on_usual_target(self.merged, record)]

    def prove_by_checks(self, claims: Claims, checker: Checker, candidate: str, passes: list[CheckRun]) -> list[Proof]:
        """Returns all its proofs, also those that needed no check."""
        proofs = list(claims.proofs)
        for record in claims.for_checks:
            proof = self._prover.by_check(checker, record, candidate, passes)
            proofs.append(self._require(record, proof, has_check=record.check in checker.config.checks))
        tested = {record.id for record in claims.records if self._test_origin(checker, record)}
        return [replace(proof, origin_tested=proof.escape in tested) for proof in proofs]

    def _test_origin(self, checker: Checker, record: Escape) -> bool:
        """Whether the fix's test confirms it. Raises if the test shows it to be wrong."""
        commit = evidence.escaped_commit(self.repo, record)
        fix = self._prover.fix_of(record)
        if not commit or not fix or not self.repo.is_commit(fix.old) or record.waiver:
            return False
        if record.source != "declared":
            return record.origin_tested and record.source == "landing"
        if not record.fix and work.is_inherited(self.repo, self.change.task, store.path_of(record)):
            return False  # this change holds more than that fix
        fix = past.with_later_tests(self.repo, fix, self._prover.own or fix, list(checker.config.checks.values()))
        if untested.is_remembered(self.repo, checker.config, commit, fix, record.check):
            return False
        finding, check = locate.judge_claim(checker, commit, fix, record.check)
        if finding.state == "wrong":
            search = command("git", "loop", "escape", "suspects", *filter(None, [record.fix]), "--check", check)
            message = (
                f"escape {record.id} names the wrong origin: {finding.reason}. "
                "Find the right commit, and declare the escape again with --of"
            )
            raise self._refusal(codes.ESCAPE_UNPROVEN, message, [store.path_of(record)], search)
        return finding.state == "tested"

    def _require(self, record: Escape, proof: Proof, *, has_check: bool) -> Proof:
        if proof.state != "unproven" or record.source == "landing":  # nobody asked for that one, so it stops nothing
            return proof
        learn = ("git", "loop", "escape", "learn", record.id)
        needs = self._prover.as_it_stands(record).needs
        if needs == "rule":
            advice = "`git loop escape learn` drafts a rule"
            way = [command(*learn)]
        elif needs == "lesson":
            advice = "Declare it again"
            way = ["git loop escape declare"]
        elif has_check:
            advice = "Commit a test that fails only without the fix"
            way = []
        else:
            policy = load.usable(self.repo, self.tip)
            way = [command(*learn, "--promote", name) for name in (policy.config.checks if policy else ())][:1]
            advice = "It needs a test that fails without the fix. Name that test's check with --promote"
        message = f"escape {record.id} ({record.label or 'unlabelled'}) is not proven: {proof.reason}. {advice}"
        message += f"; or a person can let an urgent fix through: `{command(*learn)} --waive REASON`"
        raise self._refusal(codes.ESCAPE_UNPROVEN, message, [store.path_of(record)], *way)

    def _refusal(self, code: Code, message: str, files: list[str], *way: str) -> Refused:
        return Refused(Rejected(code, message, files, [" && ".join([self.change.cd_command(self.repo), *way])]))
