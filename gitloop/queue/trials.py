"""Evaluate the stacks that the planner asks for, and keep what each showed."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks.cache import Fit
from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import LoopError
from gitloop.gate import checking, verdict, wording
from gitloop.gate import evaluate as steps
from gitloop.gate.candidate import Candidate
from gitloop.gate.evaluate import Evaluation, OwnResults, subject_of
from gitloop.gate.guards.test_edits.files import edited_tests
from gitloop.gate.refusals import SetupBroken
from gitloop.gate.result import Result
from gitloop.policy import commands
from gitloop.policy.config import BEFORE_LANDING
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
    def guarded_together(self) -> list[Candidate]:
        """The tests guard sees these as one change. Only one that is alone, or accused of a failure, can be held."""
        is_last_accused = self.step.retry or len(self.candidates) == 1
        return self.candidates[:-1] if is_last_accused else self.candidates

    def up_to(self, candidate: Candidate) -> Trial:
        return self.step.trial[: self.step.trial.index(candidate.change.id) + 1]


class Trials:
    def __init__(self, gate: GateWorktree, target: str, *, use_cache: bool) -> None:
        self._gate = gate
        self._target = target
        self._use_cache = use_cache
        self._evaluations: dict[str, Evaluation] = {}  # by commit
        self._partial_failures: dict[str, CheckRun] = {}  # by commit
        self._guarded_together: dict[str, list[Candidate]] = {}  # by commit
        self._refusals: dict[str, Evaluation] = {}  # by the id of the culprit
        self._own: Mapping[str, OwnResults] = {}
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
        _note_stack(checker, stacked.candidates)
        subject = subject_of(stacked.candidates)
        earlier = self._evaluations.get(stacked.commit)
        runs = earlier.runs if earlier else checking.first_attempts(checker, subject, self._failed_last)
        if stacked.step.retry:  # a batch spends retries only on the failure that decides
            return checking.run_checks(checker, subject, BEFORE_LANDING, checking.as_it_ran, runs).runs
        return runs

    def complete(self, stacked: Stacked, runs: list[CheckRun] | None) -> dict[Trial, Seen]:
        """What is now known, of this trial and perhaps of a beginning of it. No `runs` means the earlier ones."""
        if not stacked.candidates:
            return {stacked.step.trial: Seen.EMPTY}
        checker = self.checker_for(stacked.candidates[-1])
        _note_stack(checker, stacked.candidates)
        runs = self._evaluations[stacked.commit].runs if runs is None else runs
        if all(run.passed for run in runs):
            return self._after_passing(checker, stacked, runs)
        run = runs[-1]
        subject = subject_of(stacked.candidates)
        refusal = checking.broken_setup(checker, subject, run) or checking.as_it_ran(checker, subject, run)
        self._evaluations[stacked.commit] = Evaluation(runs, refusal)
        self._failed_last = run.result.name
        is_final = not run.has_retries_left(checker.config.checks[run.result.name])
        return {stacked.step.trial: Seen.CONFIRMED if is_final else Seen.FAILED}

    def _after_passing(self, checker: Checker, stacked: Stacked, runs: list[CheckRun]) -> dict[Trial, Seen]:
        trial = stacked.step.trial
        together = stacked.guarded_together
        evaluation = steps.after_checks(checker, stacked.candidates, Evaluation(runs, own=self._own), together)
        self._evaluations[stacked.commit] = evaluation
        self._own = evaluation.own
        if not evaluation.refusal:
            return {trial: Seen.PASSED}
        if evaluation.refusal is steps.TESTS_IN_DOUBT:
            self._guarded_together[stacked.commit] = together
            return {trial: Seen.FAILED, stacked.up_to(together[-1]): Seen.FAILED}
        (culprit,) = (each for each in stacked.candidates if each.id == evaluation.culprit)
        self._refusals[culprit.id] = evaluation
        whole = Seen.CONFIRMED if culprit.commit == stacked.commit else Seen.FAILED
        return {trial: whole, stacked.up_to(culprit): Seen.CONFIRMED}

    def stopped_by_setup(self, stacked: Stacked) -> dict[str, Result]:
        """If setup is broken on the target: the refusals of those that can't be its repair, by their changes' ids."""
        evaluation = self._evaluations.get(stacked.commit) if stacked.candidates else None
        if not evaluation or not isinstance(evaluation.refusal, SetupBroken):
            return {}
        others = [each for each in stacked.candidates if not self._edits_setup(each)]
        first = wording.result_of(evaluation.refusal)
        later = replace(first, output="")  # once is enough
        return {each.change.id: later if place else first for place, each in enumerate(others)}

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
        if evaluation.refusal is steps.TESTS_IN_DOUBT:
            return [each for each in self._guarded_together[top.commit] if edited_tests(top.policy.config, each.diff)]
        return [each for each in candidates if each.id == evaluation.culprit]

    def passing_for_free(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Where a check failed on this stack: those of its candidates whose checks are all cached."""
        checker = self.checker_for(candidates[-1])
        if not self._use_cache or not self._evaluations[candidates[-1].commit].failure:
            return []
        checks = checker.config.staged(*BEFORE_LANDING).values()
        return [each for each in candidates if all(checker.has_passed(each.commit, check) for check in checks)]

    def probe(self, candidate: Candidate) -> Probe | None:
        """If the policy asks for it. It is advice, so its trouble stops no landing."""
        config = candidate.policy.config.probe
        if not config.landings:
            return None
        from gitloop.gate.probe import of_change, search

        try:
            checker = self.checker_for(candidate)
            return search(checker, candidate.commit, of_change(checker, candidate.base, candidate.commit), config.runs)
        except (LoopError, OSError) as error:
            progress.warn(f"{candidate.change.name} was not probed: {error}")
            return None

    def pass_of(self, commit: str) -> Evaluation:
        assert not self._evaluations[commit].refusal
        return replace(self._evaluations[commit], own=self._own)

    def refusal(self, candidate: Candidate, blame: checking.Blame) -> Result:
        """For the change that the planner has found at fault. Only now is the target tried without it."""
        checker = self.checker_for(candidate)
        evaluation = self._refusals.get(candidate.id)
        if not evaluation:
            partial = self._partial_failures.get(candidate.commit)
            has_failed_whole = self.failure_of(candidate.commit) is not None
            runs = [partial] if partial and not has_failed_whole else self._evaluations[candidate.commit].runs
            check = checker.config.checks[runs[-1].result.name]
            tip = checker.repo.branch(self._target) or candidate.base
            if check.inputs is not None and not checker.has_passed(tip, check, Fit.TREE):
                blame = steps.against_the_target  # what made the target seem green was a pass on another tree
            evaluation = steps.evaluate(checker, candidate, blame, runs)
        return verdict.of_candidate(checker, candidate, evaluation)


def _note_stack(checker: Checker, candidates: Sequence[Candidate]) -> None:
    checker.parent.target = candidates[0].base
    for each in candidates:
        checker.parent.note_candidate(each.commit, each.base, each.change.head)
