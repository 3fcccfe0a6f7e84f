"""Whether the gate would now catch a recorded bug."""

from collections.abc import Iterator

from msgspec.structs import replace

from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.errors import listing
from gitloop.escapes.ledger import evidence, past
from gitloop.escapes.ledger.link import Linker
from gitloop.escapes.ledger.past import Past, Span
from gitloop.escapes.ledger.record import Escape, Rule
from gitloop.escapes.proofs import catching, reversal
from gitloop.escapes.proofs.catching import Outcome, Versions
from gitloop.escapes.rules import firing
from gitloop.escapes.rules.firing import Expander
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.receipts.record import Proof


def exemption(record: Escape) -> Proof:
    """Of a record that needs no proof: it is waived, or nobody has declared it."""
    if record.waiver:
        return Proof(record.id, "waived", record.waiver)
    return Proof(record.id, "unguarded" if record.source == "landing" else "history")


class Prover:
    """Judges records against the target's tip. `own` is the change that brings the unlanded ones."""

    def __init__(self, repo: Repo, target: str, tip: str, own: Span | None = None) -> None:
        self.repo = repo
        self.tip = tip
        self.own = own
        self.past = Past(repo, target, tip)

    def fix_of(self, record: Escape) -> Span | None:
        """None if this clone lacks it."""
        return self.past.span(record) or (None if record.fix else self.own)

    def without_checks(self, record: Escape, rules: list[Rule]) -> Proof | None:
        """None if only running its check can tell."""
        if record.is_exempt:
            return Proof(record.id, "exempt")
        current = self.as_it_stands(record)
        if current.label != record.label and not record.waiver:
            cause = f"the surface audit of its origin gives it the label {current.label}, not {record.label}"
            return Proof(record.id, "unproven", cause)
        if record.waiver or (not record.is_guarded and self.past.is_on_target(record.fix)):
            by_rules = self._by_rules(current, rules)  # a rule that came later replaces the exemption
            return by_rules if by_rules.state == "proven" else exemption(record)
        if record.needs == "rule":
            return self._by_rules(current, rules)
        if record.needs == "lesson":
            return Proof(record.id, "lesson") if record.lesson else Proof(record.id, "unproven", "it has no lesson")
        return None if record.check else Proof(record.id, "unproven", "it names no check that catches the bug")

    def _by_rules(self, record: Escape, rules: list[Rule]) -> Proof:
        faults = []
        for rule in rules:
            fault = self.fault(record, rule)
            if not fault:
                return Proof(record.id, "proven", f"rule {rule.id}", rule=rule.id)
            faults.append(f"rule {rule.id} {fault}")
        return Proof(record.id, "unproven", faults[0] if faults else "it has no rule")

    def as_it_stands(self, record: Escape) -> Escape:
        """A fix can grow after it is declared."""
        of = evidence.escaped_commit(self.repo, record)
        if not of or not self.own or record.fix or self.past.span(record):
            return record
        receipt = evidence.linked_receipt(self.repo, record)
        if not receipt and (not record.link or record.link.state == "gated"):
            receipt = Linker(self.repo, self.tip).link(of).receipt
        found = evidence.assess(self.repo, record, receipt, *self.own)
        return found if receipt else replace(found, label=record.label)  # this clone can't see the evidence

    def fault(self, record: Escape, rule: Rule) -> str:
        """Why the rule is no proof, or nothing."""
        return self._misses_the_bug(record, rule) or self._fires_too_often(record, rule)

    def _misses_the_bug(self, record: Escape, rule: Rule) -> str:
        repo = self.repo
        escaped = evidence.escaped_commit(repo, record)
        if not escaped:
            return f"can't be tried, because this clone lacks {(record.of or '')[:7]}"
        if not firing.fires(rule.trigger, firing.edits(repo, trees.before(repo, escaped), escaped)):
            return f"does not fire on {escaped[:7]}"
        missed = evidence.names_at(repo, escaped, self._base(record) or self.tip, record.missed_paths)
        unfound = sorted(set(missed.values()) - Expander(repo, escaped).places(rule))
        if unfound:
            return f"does not find {listing(unfound)}"
        return "" if rule.expand.paths or rule.expand.queries else "expands to nothing"

    def _fires_too_often(self, record: Escape, rule: Rule) -> str:
        count, total = firing.recent_fires(self.repo, rule.trigger, self.tip)
        if not firing.is_too_often(count, total):
            return ""
        # What held when the bug was declared still counts after the target has moved.
        base = self._base(record)
        if base and not firing.is_too_often(*firing.recent_fires(self.repo, rule.trigger, base)):
            return ""
        return f"fires on {count} of the last {total} commits, and {firing.MOST_PERCENT}% is the most allowed"

    def still_stops(self, record: Escape, rule: Rule) -> bool:
        """Whether the rule would stop the same change today, when its files may have other names."""
        repo = self.repo
        escaped = evidence.escaped_commit(repo, record)
        if not escaped or self._misses_the_bug(record, rule):
            return False
        today = firing.moves(repo, escaped, self.tip)
        edits = firing.edits(repo, trees.before(repo, escaped), escaped)
        then = evidence.names_at(repo, escaped, self._base(record) or self.tip, record.missed_paths).values()
        finds = Expander(repo, self.tip).places(rule).issuperset(today.get(path, path) for path in then)
        return finds and firing.fires(rule.trigger, {today.get(path, path): text for path, text in edits.items()})

    def _base(self, record: Escape) -> str | None:
        """Where the bug was seen, if that can be believed."""
        repo = self.repo
        base = record.base or (repo.first_parent(record.fix) if record.fix and repo.is_commit(record.fix) else None)
        if not base or not self.past.is_on_target(base):
            return None
        origins = filter(None, [record.of, record.link.commit if record.link else None])
        return base if any(repo.is_commit(each) and repo.contains(base, each) for each in origins) else None

    def by_check(self, checker: Checker, record: Escape, fixed: str, passes: list[CheckRun]) -> Proof:
        """`fixed` is today's commit with the fix, and `passes` are checks that it is known to pass."""
        name = record.check or ""
        if name not in checker.config.checks:
            return Proof(record.id, "unproven", f'the policy has no check "{name}"')
        known = next((run for run in passes if run.result.name == name), None)
        new = known or checker.run(fixed, name, checker.config.checks[name], "the fix")
        catching.require_verdict(new)
        if not new.passed:
            return Proof(record.id, "unproven", f'check "{name}" fails even with the fix')
        verdicts = catching.until_caught(checker, name, self._versions(checker, record, fixed, new), record.guarded)
        if not verdicts:
            return Proof(record.id, "unproven", "this clone lacks its fix")
        if verdicts[-1].outcome is Outcome.CAUGHT:
            tests = f": {listing(verdicts[-1].tests, 3)}" if verdicts[-1].tests else ""
            return Proof(record.id, "proven", f"check {name}{tests}")
        for verdict in verdicts:
            catching.require_verdict(verdict.run)
        return Proof(record.id, "unproven", f'check "{name}" {verdicts[0].why_not_caught}')

    def _versions(self, checker: Checker, record: Escape, fixed: str, passed: CheckRun) -> Iterator[Versions]:
        """The ways to have the code with the fix's tests and without the fix, the nearest to today's first."""
        repo, own = self.repo, self.own
        checks = [checker.config.checks[passed.result.name]]

        def today(broken: str) -> Versions:
            return Versions(repo.scratch_commit(broken, fixed), fixed, passed=passed)

        def at_the_time(fix: Span) -> Versions:
            return Versions(repo.scratch_commit(past.with_tests(repo, fix.old, fix, checks), fixed), fix.new)

        span = self.past.span(record)
        if span:
            broken = reversal.put_back(repo, checker.gate.checkout(self.tip), fixed, span, checks).whole
            yield today(broken) if broken else at_the_time(span)
        elif own and not record.fix:
            if repo.contains(fixed, self.tip):
                yield today(past.with_tests(repo, self.tip, Span(self.tip, fixed), checks))
            # The target may have lost the bug in another way since, and the branch may have merged that in.
            if own.old != self.tip or not repo.contains(fixed, self.tip):
                yield at_the_time(own)
            base = self._base(record)
            if base and base != own.old:
                broken = past.with_tests(repo, base, own, checks)
                repaired = trees.splice(repo, broken, own.new, record.paths)
                yield Versions(repo.scratch_commit(broken, fixed), repo.scratch_commit(repaired, base))
