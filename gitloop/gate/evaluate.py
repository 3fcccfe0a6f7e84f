"""The one verdict: the policy's checks, then each change's own, then the guards that read their results."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.errors import LoopError
from gitloop.gate import approvals, assigned, checking, codes, recording
from gitloop.gate.checking import Blame, Subject
from gitloop.gate.guards import lists
from gitloop.gate.guards.interface import CheckedChange, ResultGuard
from gitloop.gate.hold import Hold
from gitloop.gate.refusals import CheckFailed, Deferred, Held, OfACheck, Refusal, Refused, refusal_of
from gitloop.policy.config import BEFORE_LANDING
from gitloop.receipts.record import Approval, Proof

if TYPE_CHECKING:
    from gitloop.gate.candidate import Candidate

# No change is told this: a search finds whose fault it is.
TESTS_IN_DOUBT = Deferred(codes.CHECK_ERROR, "the guard of the tests objects to these changes together")
# Nor this: it gets another candidate, without what the gate had added.
BUILD_AGAIN = Deferred(codes.BUILD_AGAIN, "the gate's own records were in its way")


class OwnResults(Struct, frozen=True):
    """What is one change's own, in a batch too."""

    acceptance: Sequence[CheckRun]
    proofs: Sequence[Proof]  # that it claims
    found: Mapping[ResultGuard, Sequence[Hold | Proof]] = {}  # by the guards that have seen it
    approved: Sequence[Approval] = ()

    @property
    def holds(self) -> list[Hold]:
        return [each for found in self.found.values() for each in found if isinstance(each, Hold)]

    @property
    def all_proofs(self) -> list[Proof]:
        return [*self.proofs, *(each for found in self.found.values() for each in found if isinstance(each, Proof))]


class Evaluation(Struct, frozen=True):
    runs: list[CheckRun]  # of the policy's checks, up to the one that stopped it
    refusal: Refusal | None = None  # None is a pass
    culprit: str | None = None  # a candidate's id, if the refusal is that one's own
    own: Mapping[str, OwnResults] = {}  # by candidate id

    @property
    def failure(self) -> CheckRun | None:
        """The policy's check that stopped it."""
        return self.refusal.run if isinstance(self.refusal, OfACheck) and not self.culprit else None


def evaluate(checker: Checker, candidate: "Candidate", blame: Blame, earlier: Sequence[CheckRun] = ()) -> Evaluation:
    """The first step that objects decides."""
    evaluation = Evaluation(*checking.run_checks(checker, subject_of([candidate]), BEFORE_LANDING, blame, earlier))
    return evaluation if evaluation.refusal else after_checks(checker, [candidate], evaluation)


def after_checks(
    checker: Checker, candidates: Sequence["Candidate"], evaluation: Evaluation, together: Sequence["Candidate"] = ()
) -> Evaluation:
    """The other steps, for candidates whose top has passed.

    `together` are the first of them, which the guard of the tests sees as one change.
    """
    for candidate in candidates:
        evaluation = _with_own_checks(checker, candidate, evaluation)
        if evaluation.refusal:
            return evaluation
    if together and not _tests_pass_together(checker, together, evaluation.runs):
        return replace(evaluation, refusal=TESTS_IN_DOUBT)
    for place, candidate in enumerate(candidates):
        guards = lists.OF_EACH_IN_A_BATCH if place < len(together) else lists.OF_THE_RESULTS
        evaluation = _with_guards(checker, candidate, evaluation, guards)
        if evaluation.refusal:
            break
    return evaluation


def subject_of(candidates: Sequence["Candidate"]) -> Subject:
    """Oldest first."""
    last = candidates[-1]
    target = last.change.target
    changes = last.change.name if len(candidates) == 1 else f"{len(candidates)} changes, up to {last.change.name}"
    return Subject(last.commit, f"{target} + {changes}", candidates[0].base, target)


def against_the_target(checker: Checker, subject: Subject, run: CheckRun) -> OfACheck:
    return checking.broken_setup(checker, subject, run) or checking.against_the_base(checker, subject, run)


def on_a_green_target(checker: Checker, subject: Subject, run: CheckRun) -> OfACheck:
    """A batch may know already that the target passes."""
    if run.has_no_verdict or checking.is_new(checker, subject, run.result.name):
        return against_the_target(checker, subject, run)
    return CheckFailed(run, subject.name)


def _with_own_checks(checker: Checker, candidate: "Candidate", evaluation: Evaluation) -> Evaluation:
    """Acceptance checks and proofs run on each change's own commit."""
    if candidate.id in evaluation.own:
        return evaluation
    change = candidate.change
    ledger = candidate.ledger
    try:
        if not recording.has_proof_that_ran(checker, candidate.recording, evaluation.runs):
            recording.drop_proof(checker.repo, change, candidate.recording, candidate.base)
            raise Refused(BUILD_AGAIN)
        acceptance = assigned.accept(checker, change.assignment, candidate.commit, change.name, evaluation.runs)
        proofs = (
            ledger.rules.prove_by_checks(ledger.claims, checker, candidate.commit, evaluation.runs) if ledger else []
        )
    except (Refused, LoopError, OSError) as error:
        return replace(evaluation, refusal=refusal_of(error), culprit=candidate.id)
    return replace(evaluation, own={**evaluation.own, candidate.id: OwnResults(acceptance, proofs)})


def _with_guards(
    checker: Checker, candidate: "Candidate", evaluation: Evaluation, guards: Iterable[ResultGuard]
) -> Evaluation:
    """No guard sees a candidate twice."""
    change = candidate.change
    checked = CheckedChange(
        checker, change, candidate.base, candidate.commit, candidate.diff, evaluation.runs, candidate.fixes
    )
    own = evaluation.own[candidate.id]
    try:
        found = {guard: list(guard(checked)) for guard in guards if guard not in own.found}
        own = replace(own, found={**own.found, **found})
        decided = approvals.decide(checker.repo, change, own.holds, candidate.base, candidate.tree, candidate.purpose)
    except (Refused, LoopError, OSError) as error:
        return replace(evaluation, refusal=refusal_of(error), culprit=candidate.id)
    evaluation = replace(evaluation, own={**evaluation.own, candidate.id: replace(own, approved=decided.approved)})
    unapproved = [*candidate.unapproved, *decided.unapproved]
    return replace(evaluation, refusal=Held(unapproved), culprit=candidate.id) if unapproved else evaluation


def _tests_pass_together(checker: Checker, candidates: Sequence["Candidate"], runs: list[CheckRun]) -> bool:
    if not any(check.tests or check.names_its_tests for check in checker.config.checks.values()):
        return True
    from gitloop.gate.guards.test_edits import batches

    stack = [(candidate.change.name, candidate.commit) for candidate in candidates]
    try:
        return batches.pass_together(checker, candidates[0].base, stack, runs)
    except (Refused, LoopError, OSError):
        return False  # the search finds the change that this is about
