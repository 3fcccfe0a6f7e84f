"""Run the trials that the planner asks for, and keep what each showed."""

from typing import NamedTuple

from gitloop.checks.checker import Checker
from gitloop.checks.gate import Gate
from gitloop.checks.result import CheckRun
from gitloop.errors import LoopError
from gitloop.git import trees
from gitloop.landing import guards
from gitloop.landing.judge import Draft
from gitloop.landing.planner import Check, Seen, Trial
from gitloop.landing.result import Refused
from gitloop.landing.stack import Link, Stack


class Finding(NamedTuple):
    runs: list[CheckRun]  # of the policy's checks, up to the first that didn't pass
    named: tuple[str, ...] = ()  # the changes that something else stopped, though those passed

    @property
    def failure(self) -> CheckRun | None:
        return next((run for run in self.runs if not run.passed), None)


class Trials:
    def __init__(self, gate: Gate, stack: Stack, target: str, *, use_cache: bool) -> None:
        self.gate, self.stack, self.target, self.use_cache = gate, stack, target, use_cache
        self.findings: dict[str, Finding] = {}  # by commit
        self.refusals: dict[str, Refused | LoopError | OSError] = {}  # by a change's own checks, or the guard
        self._checker: Checker | None = None
        self._failing: str | None = None

    def checker(self, draft: Draft) -> Checker:
        if not self._checker or self._checker.config != draft.policy.config:
            self._checker = Checker(self.gate, self.target, draft.policy.config, use_cache=self.use_cache)
        return self._checker

    def members(self, trial: Trial, landed: Trial) -> list[tuple[Link, Draft]]:
        return [(link, link.draft) for link in self.stack.links(trial)[len(landed) :] if link.draft]

    def needs_run(self, check: Check, landed: Trial) -> bool:
        members = self.members(check.trial, landed)
        known = self.findings.get(members[-1][0].commit) if members else None
        return bool(members) and (not known or (check.retry and known.failure is not None))

    def run(self, check: Check, landed: Trial, gate: Gate | None = None) -> list[CheckRun]:
        """The policy's checks on the trial's tip. The one that failed last goes first, so a red trial runs no other."""
        members = self.members(check.trial, landed)
        link, draft = members[-1]
        checker = (
            self.checker(draft)
            if not gate
            else Checker(gate.at(self.gate.site), self.target, draft.policy.config, use_cache=self.use_cache)
        )
        name = link.judge.ticket.name
        subject = f"{self.target} + {name if len(members) == 1 else f'{len(members)} changes, up to {name}'}"
        checks, known = checker.config.staged("commit", "land"), self.findings.get(link.commit)
        earlier = {run.result.name: run for run in known.runs} if known else {}
        passed, runs = [name for name, run in earlier.items() if run.passed], {}
        for name in sorted(checks, key=lambda name: (name not in passed, name not in earlier, name != self._failing)):
            run = earlier.get(name) or checker.run(link.commit, name, checks[name], subject, retry=False)
            runs[name] = checker.retry(link.commit, name, checks[name], subject, run) if check.retry else run
            if not runs[name].passed:
                return list(runs.values())
        return [runs[name] for name in checks]

    def assess(self, check: Check, landed: Trial, runs: list[CheckRun] | None) -> dict[Trial, Seen]:
        """What is now known, of this trial and perhaps of a beginning of it. No `runs` means the earlier ones."""
        members = self.members(check.trial, landed)
        if not members:
            return {check.trial: Seen.EMPTY}
        last, draft = members[-1]
        runs = self.findings[last.commit].runs if runs is None else runs
        finding = self.findings[last.commit] = Finding(runs)
        if failure := finding.failure:
            self._failing = failure.result.name
            spent = failure.result.attempts > draft.policy.config.checks[self._failing].retries
            return {check.trial: Seen.CONFIRMED if spent or failure.result.status == "error" else Seen.FAILED}
        checker = self.checker(draft)
        for link, own in members:
            try:
                link.judge.complete(own, checker, runs)
            except (Refused, LoopError, OSError) as error:
                self.refusals[link.commit] = error
                self.findings[last.commit] = Finding(runs, link.trial[-1:])
                return {check.trial: Seen.FAILED, link.trial: Seen.CONFIRMED}
        return self._guard(check, members, runs)

    def _guard(self, check: Check, members: list[tuple[Link, Draft]], runs: list[CheckRun]) -> dict[Trial, Seen]:
        """Once for all. If that finds something, the search narrows it down to one change, which may be approved."""
        last, draft = members[-1]
        checker, alone = self.checker(draft), check.retry or len(members) == 1
        if (together := members[:-1] if alone else members) and not self._pass_together(checker, together, runs):
            named = tuple(link.trial[-1] for link, own in together if guards.edited_tests(checker.config, own.changes))
            self.findings[last.commit] = Finding(runs, named)
            return {check.trial: Seen.FAILED, together[-1][0].trial: Seen.FAILED}
        try:
            if alone:
                last.judge.guard(draft, checker, runs)
        except (Refused, LoopError, OSError) as error:
            self.refusals[last.commit], self.findings[last.commit] = error, Finding(runs, last.trial[-1:])
            return {check.trial: Seen.CONFIRMED, last.trial: Seen.CONFIRMED}
        return {check.trial: Seen.PASSED}

    def _pass_together(self, checker: Checker, members: list[tuple[Link, Draft]], runs: list[CheckRun]) -> bool:
        base, tip = members[0][1].base, members[-1][0].commit
        if not any(check.tests or check.junit for check in checker.config.checks.values()):
            return True
        try:
            if members[1:] and guards.skips_new_tests(checker, base, runs, self.target):
                return False
            stack = [(link.judge.ticket.name, link.commit) for link, _ in members]
            if len(stack) > 1 and guards.hides_new_tests(checker, base, stack, runs, self.target):
                return False
            return not guards.tests_changed(
                checker, base, tip, trees.changes(self.gate.repo, base, tip), runs, self.target
            )
        except (Refused, LoopError, OSError):
            return False
