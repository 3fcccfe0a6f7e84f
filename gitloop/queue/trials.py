"""Evaluate the stacks that the planner asks for, and keep what each showed."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import LoopError
from gitloop.gate import verdict
from gitloop.gate.candidate import Candidate
from gitloop.gate.evaluate import (
    BATCH_RETRY,
    BATCH_TRIAL,
    LANDING,
    Cause,
    Evaluation,
    Known,
    Occasion,
    OwnResults,
    Subject,
    evaluate,
    guarded_together,
)
from gitloop.gate.guards.test_edits.files import edited_tests
from gitloop.gate.result import Result
from gitloop.policy import commands
from gitloop.policy.values import matcher
from gitloop.queue import planner, suspects
from gitloop.queue.planner import Seen, Trial
from gitloop.receipts.record import Probe


class Stacked(NamedTuple):
    """A trial that the planner wants evaluated. It knows changes only by their ids; these are their candidates."""

    step: planner.Evaluate
    candidates: list[Candidate]

    @property
    def commit(self) -> str:
        return self.candidates[-1].commit

    @property
    def occasion(self) -> Occasion:
        return BATCH_RETRY if self.step.retry else BATCH_TRIAL

    def up_to(self, candidate: Candidate) -> Trial:
        return self.step.trial[: self.step.trial.index(candidate.change.id) + 1]


class Trials:
    def __init__(self, gate: GateWorktree, target: str, *, use_cache: bool) -> None:
        self._gate = gate
        self._target = target
        self._use_cache = use_cache
        self._evaluations: dict[str, Evaluation] = {}  # by commit
        self._partial_failures: dict[str, CheckRun] = {}  # by commit
        self._guard_suspects: dict[str, list[Candidate]] = {}  # by commit
        self._refusals: dict[str, Result] = {}  # by candidate id
        self._own: dict[str, OwnResults] = {}
        self._failed_last = ""
        self._checker: Checker | None = None

    def checker_for(self, candidate: Candidate) -> Checker:
        if not self._checker or self._checker.config != candidate.policy.config:
            self._checker = Checker(self._gate, self._target, candidate.policy.config, use_cache=self._use_cache)
        return self._checker

    def has_run(self, commit: str) -> bool:
        return commit in self._evaluations

    def failure_of(self, commit: str) -> CheckRun | None:
        return self._evaluations[commit].failure if self.has_run(commit) else None

    def note_partial_failure(self, commit: str, run: CheckRun) -> None:
        """It is what that candidate's change will be told, unless a whole run is made there after all."""
        self._partial_failures[commit] = run

    def needs_run(self, stacked: Stacked) -> bool:
        if not stacked.candidates:
            return False
        known = self._evaluations.get(stacked.commit)
        return not known or (stacked.step.retry and known.failure is not None)

    def run_checks(self, stacked: Stacked, gate: GateWorktree | None = None) -> list[CheckRun]:
        """The policy's checks alone, which is the part that can run in a child process with its own `gate`."""
        checker = self.checker_for(stacked.candidates[-1])
        if gate:
            checker = Checker(gate.at(self._gate.site), self._target, checker.config, use_cache=self._use_cache)
        earlier = self._evaluations.get(stacked.commit)
        known = Known(earlier.runs if earlier else (), failed_last=self._failed_last)
        # Without its candidates, `evaluate` stops after the policy's checks. `complete` goes on from there.
        subject = Subject.of(stacked.candidates)._replace(candidates=())
        return evaluate(checker, subject, stacked.occasion, known).runs

    def complete(self, stacked: Stacked, runs: list[CheckRun] | None) -> dict[Trial, Seen]:
        """What is now known, of this trial and perhaps of a beginning of it. No `runs` means the earlier ones."""
        trial = stacked.step.trial
        candidates = stacked.candidates
        if not candidates:
            return {trial: Seen.EMPTY}
        checker = self.checker_for(candidates[-1])
        known = Known(self._evaluations[stacked.commit].runs if runs is None else runs, self._own)
        evaluation = evaluate(checker, Subject.of(candidates), stacked.occasion, known)
        self._evaluations[stacked.commit] = evaluation
        self._own = evaluation.own
        if not evaluation.cause:
            return {trial: Seen.PASSED}
        if evaluation.failure:
            run = evaluation.failure
            self._failed_last = run.result.name
            is_final = run.has_no_verdict or run.result.attempts > checker.config.checks[run.result.name].retries
            return {trial: Seen.CONFIRMED if is_final else Seen.FAILED}
        if evaluation.cause is Cause.TESTS_IN_DOUBT:
            together = guarded_together(candidates, stacked.occasion)
            suspects = [each for each in together if edited_tests(checker.config, each.diff)]
            self._guard_suspects[stacked.commit] = suspects
            return {trial: Seen.FAILED, stacked.up_to(together[-1]): Seen.FAILED}
        culprit = next(each for each in candidates if each.id == evaluation.culprit)
        assert evaluation.refusal
        self._refusals[culprit.id] = verdict.with_checks(evaluation.refusal, evaluation)
        whole = Seen.CONFIRMED if evaluation.cause is Cause.TESTS_HELD else Seen.FAILED
        return {trial: whole, stacked.up_to(culprit): Seen.CONFIRMED}

    def stopped_by_setup(self, stacked: Stacked) -> dict[str, Result]:
        """If setup is broken on the target: the refusals of those that can't be its repair, by their changes' ids."""
        evaluation = self._evaluations.get(stacked.commit) if stacked.candidates else None
        if not evaluation or evaluation.cause is not Cause.SETUP_BROKEN:
            return {}
        others = [each for each in stacked.candidates if not self._edits_setup(each)]
        refusals = {each.change.id: verdict.setup_broken(stacked.candidates[0], evaluation.runs[-1]) for each in others}
        for refusal in list(refusals.values())[1:]:
            refusal.output = ""  # once is enough
        return refusals

    def _edits_setup(self, candidate: Candidate) -> bool:
        config = candidate.policy.config.worktree
        scripts = commands.named_files(self._gate.repo, candidate.commit, config.setup or [])
        is_input = matcher(config.setup_inputs or [])
        return any(file.path in scripts or is_input(file.path) for file in candidate.diff)

    def suspects(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Those that the failure of this stack points to."""
        top = candidates[-1]
        evaluation = self._evaluations[top.commit]
        if evaluation.failure:
            return suspects.likely(self.checker_for(top), candidates, evaluation.failure)
        if evaluation.cause is Cause.TESTS_IN_DOUBT:
            return self._guard_suspects[top.commit]
        return [each for each in candidates if each.id == evaluation.culprit]

    def passing_for_free(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Where a check failed on this stack: those of its candidates whose checks are all cached."""
        checker = self.checker_for(candidates[-1])
        if not self._use_cache or not self._evaluations[candidates[-1].commit].failure:
            return []
        checks = checker.config.staged("commit", "land").values()
        return [each for each in candidates if all(checker.has_passed(each.commit, check) for check in checks)]

    def probe(self, candidate: Candidate) -> Probe | None:
        """If the policy asks for it. It is advice, so its trouble stops no landing."""
        config = candidate.policy.config.probe
        if not config.landings:
            return None
        from gitloop.gate.probe import of_change

        try:
            return of_change(self.checker_for(candidate), candidate.base, candidate.commit, config.runs)
        except (LoopError, OSError) as error:
            progress.warn(f"{candidate.change.name} was not probed: {error}")
            return None

    def pass_of(self, commit: str) -> Evaluation:
        return replace(self._evaluations[commit], own=self._own)

    def refusal(self, candidate: Candidate, *, base_passes: bool) -> Result:
        """For the change that the planner has found guilty. Only now is the target tried without it."""
        if candidate.id in self._refusals:
            return self._refusals[candidate.id]
        checker = self.checker_for(candidate)
        partial = self._partial_failures.get(candidate.commit)
        has_failed_whole = self.failure_of(candidate.commit) is not None
        runs = [partial] if partial and not has_failed_whole else self._evaluations[candidate.commit].runs
        known = Known(runs, base_passes=base_passes)
        return verdict.refusal(checker, candidate, evaluate(checker, Subject.of([candidate]), LANDING, known))
