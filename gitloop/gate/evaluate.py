"""The one verdict. `land`, `check`, a batch, a rollback and both hooks all get theirs from `evaluate`."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.errors import LoopError
from gitloop.gate import assigned, flaky_tests, reruns
from gitloop.gate.guards.hold import Hold
from gitloop.gate.guards.test_edits import guard
from gitloop.gate.result import Refused, Result, from_error, joined
from gitloop.git import trees
from gitloop.policy import load
from gitloop.policy.config import Check, Stage
from gitloop.receipts.record import Approval, Proof

if TYPE_CHECKING:
    from gitloop.gate.candidate import Candidate


class Cause(Enum):
    """Why a commit did not pass. `verdict.refusal` puts each into words."""

    CHECK_FAILED = auto()  # and it passes without the change, as far as that was asked
    TARGET_RED = auto()  # the check fails without the change too
    CHECK_ERROR = auto()  # the check could not run
    SETUP_BROKEN = auto()  # setup fails, and without the change too
    OWN_CHECKS = auto()  # an acceptance check or a proof of one change, or a landed fix's proof that it loses
    TESTS_HELD = auto()  # the tests guard holds one change
    TESTS_IN_DOUBT = auto()  # the tests guard objects to several changes together, so it takes a search to say whose


class Occasion(NamedTuple):
    """What is asked of the gate."""

    stages: tuple[Stage, ...] = ("commit", "land")
    retries: bool = True
    accuses_last: bool = False  # of a stack of changes, the last is suspected, and so is guarded by itself
    # When a failing check is tried without the change too, to see whose fault it is.
    compares: Literal["always", "if not found", "never"] = "always"
    tolerates: tuple[tuple[Stage, Cause], ...] = ()  # failures that are noted, and stop nothing
    notes_test_edits: bool = False  # for a commit that is on the target already, and so can't be held


LANDING = Occasion()
# A batch spends retries, and a run without the change, only on the failure that decides.
BATCH_TRIAL = Occasion(retries=False, compares="never")
BATCH_RETRY = Occasion(accuses_last=True, compares="never")
POST_MERGE = Occasion(("post-merge",), tolerates=(("post-merge", Cause.TARGET_RED), ("post-merge", Cause.CHECK_ERROR)))
AFTER_PLAIN_MERGE = Occasion(
    ("commit", "land", "post-merge"), tolerates=(("post-merge", Cause.TARGET_RED),), notes_test_edits=True
)
AFTER_PULL = Occasion(("commit", "land", "post-merge"), compares="never")
AFTER_FORGE_MERGE = Occasion(compares="never")
# Having no verdict must not stop people from saving their work. Landing runs the check anyway.
PRE_COMMIT = Occasion(("commit",), compares="if not found", tolerates=(("commit", Cause.CHECK_ERROR),))


class Subject(NamedTuple):
    """The commit to evaluate, and the one without the change. Their names are for messages."""

    commit: str
    name: str
    base: str
    base_name: str
    candidates: Sequence["Candidate"] = ()  # the changes in it, oldest first, if they are to land

    @classmethod
    def of(cls, candidates: Sequence["Candidate"]) -> "Subject":
        first = candidates[0]
        last = candidates[-1]
        target = last.change.target
        changes = last.change.name if len(candidates) == 1 else f"{len(candidates)} changes, up to {last.change.name}"
        return cls(last.commit, f"{target} + {changes}", first.base, target, candidates)


class OwnResults(Struct, frozen=True):
    """What is one change's own, in a batch too."""

    acceptance: list[CheckRun] = []
    proofs: list[Proof] = []
    hold: Hold | None = None  # of the tests guard; approved, or only recorded
    approval: Approval | None = None
    reproofs: list[Proof] | None = None  # of landed fixes whose tests it edits. None until those are tried
    proof_approval: Approval | None = None


class Known(NamedTuple):
    """What a batch has found out before, so that nothing runs twice."""

    runs: Sequence[CheckRun] = ()  # on this commit
    own: Mapping[str, OwnResults] = {}
    failed_last: str = ""  # that check goes first, so that a red commit runs no other
    base_passes: bool = False


_NOTHING = Known()


class Evaluation(Struct, frozen=True, kw_only=True):
    runs: list[CheckRun]  # of the policy's checks, up to the one that stopped it
    cause: Cause | None = None  # None is a pass
    tolerated: list[tuple[CheckRun, Cause]] = []
    hold: Hold | None = None
    own: dict[str, OwnResults] = {}  # by candidate id
    culprit: str | None = None  # for a cause that is one candidate's own: its id,
    refusal: Result | None = None  # and what it is told

    @property
    def failure(self) -> CheckRun | None:
        """The policy's check that stopped it."""
        of_a_check = (Cause.CHECK_FAILED, Cause.TARGET_RED, Cause.CHECK_ERROR, Cause.SETUP_BROKEN)
        return self.runs[-1] if self.cause in of_a_check else None


def evaluate(checker: Checker, subject: Subject, occasion: Occasion, known: Known = _NOTHING) -> Evaluation:
    """The policy's checks, then each change's own, then the guards that run them. The first that objects decides."""
    evaluation = _run_checks(checker, subject, occasion, known)
    if not evaluation.cause:
        evaluation = _run_own_checks(checker, subject, evaluation)
    if not evaluation.cause:
        evaluation = _guard_tests(checker, subject, occasion, evaluation)
    if evaluation.cause in (None, Cause.TESTS_HELD):  # a person should see both holds at once
        evaluation = _guard_proofs(checker, subject, evaluation)
    return evaluation


def _run_checks(checker: Checker, subject: Subject, occasion: Occasion, known: Known) -> Evaluation:
    checks = checker.config.staged(*occasion.stages)
    earlier = {run.result.name: run for run in known.runs}
    runs: dict[str, CheckRun] = {}
    tolerated: list[tuple[CheckRun, Cause]] = []
    first = [known.failed_last] if known.failed_last in checks else []
    for name in dict.fromkeys([*earlier, *first, *checks]):
        run = earlier.get(name) or checker.run(subject.commit, name, checks[name], subject.name, retry=False)
        if occasion.retries:
            run = _retried(checker, subject, checks[name], run)
        runs[name] = run
        if run.passed:
            continue
        cause = _blame(checker, subject, occasion, known, checks[name], run)
        if (checks[name].stage, cause) not in occasion.tolerates:
            return Evaluation(runs=list(runs.values()), cause=cause, tolerated=tolerated, own=dict(known.own))
        tolerated.append((run, cause))
    return Evaluation(runs=[runs[name] for name in checks], tolerated=tolerated, own=dict(known.own))


def _retried(checker: Checker, subject: Subject, check: Check, run: CheckRun) -> CheckRun:
    """Where it can, with only the tests that failed."""
    if run.failed and run.result.attempts <= check.retries_in_force:
        broken, on_base = _trace(checker, subject, run)
        before = checker.baseline(subject.base, run.result.name, check, subject.base_name, on_base) if on_base else None
        if broken or (before and any(test in before.failures for test in on_base)):
            # `trace` has rerun those tests once for each retry.
            return replace(run, result=replace(run.result, attempts=check.retries_in_force + 1))
        run = flaky_tests.rerun_if_only_failures(checker, run, subject.commit, subject.name)
    return checker.retry(subject.commit, run.result.name, check, subject.name, run)


def _trace(checker: Checker, subject: Subject, run: CheckRun) -> reruns.Traced:
    return reruns.trace(checker, run, (subject.commit, subject.name), (subject.base, subject.base_name))


def _blame(checker: Checker, subject: Subject, occasion: Occasion, known: Known, check: Check, run: CheckRun) -> Cause:
    if run.setup_failed and subject.candidates and _has_same_setup(checker, subject.base):
        is_broken = checker.failing_setup(subject.base, check, subject.base_name)
        return Cause.SETUP_BROKEN if is_broken else Cause.CHECK_ERROR
    if run.has_no_verdict:
        return Cause.CHECK_ERROR
    if occasion.compares == "never" or (occasion.compares == "if not found" and not run.not_found):
        return Cause.CHECK_FAILED
    name = run.result.name
    policy = load.usable(checker.repo, subject.base)
    is_new = not policy or policy.config.checks.get(name) != check
    # A check that the change itself brings is the change's to pass. After a merge, though, only a regression is undone.
    if is_new and check.stage != "post-merge":
        return Cause.CHECK_ERROR if run.not_found else Cause.CHECK_FAILED
    if known.base_passes:
        return Cause.CHECK_FAILED
    if not checker.has_passed(subject.base, check) and _trace(checker, subject, run).broken_by_change:
        return Cause.CHECK_FAILED
    before = checker.baseline(subject.base, name, check, subject.base_name)
    if before.passed:
        return Cause.CHECK_FAILED
    if run.not_found:
        return Cause.CHECK_ERROR
    if not before.has_no_verdict:
        return Cause.TARGET_RED
    # The change repaired what kept the target from even starting the check, and then failed it.
    return Cause.CHECK_ERROR if check.stage == "post-merge" else Cause.CHECK_FAILED


def _has_same_setup(checker: Checker, base: str) -> bool:
    policy = load.usable(checker.repo, base)
    return policy is not None and policy.config.worktree == checker.config.worktree


def _run_own_checks(checker: Checker, subject: Subject, evaluation: Evaluation) -> Evaluation:
    """Acceptance checks and proofs run on each change's own commit."""
    own = dict(evaluation.own)
    for candidate in subject.candidates:
        if candidate.id in own:
            continue
        change = candidate.change
        try:
            acceptance = assigned.accept(checker, change.assignment, candidate.commit, change.name, evaluation.runs)
            ledger = candidate.ledger
            proofs = ledger.prove_by_checks(checker, candidate.commit, evaluation.runs) if ledger else []
        except (Refused, LoopError, OSError) as error:
            return replace(evaluation, own=own, cause=Cause.OWN_CHECKS, culprit=candidate.id, refusal=from_error(error))
        own[candidate.id] = OwnResults(acceptance, proofs)
    return replace(evaluation, own=own)


def _guard_tests(checker: Checker, subject: Subject, occasion: Occasion, evaluation: Evaluation) -> Evaluation:
    """A batch is guarded as a whole. Only a change that is alone, or accused of a failure, can be held or approved."""
    if occasion.notes_test_edits:
        diff = trees.changes(checker.repo, subject.base, subject.commit)
        hold = guard.tests_changed(checker, subject.base, subject.commit, diff, evaluation.runs)
        return replace(evaluation, hold=hold)
    together = guarded_together(subject.candidates, occasion)
    if together and not _pass_together(checker, together, evaluation.runs):
        return replace(evaluation, cause=Cause.TESTS_IN_DOUBT)
    if len(together) == len(subject.candidates):
        return evaluation
    last = subject.candidates[-1]
    hold = approval = None
    try:
        known = last.approvals.approved_before(guard.CODE, last.base, last.tree)
        if known:
            hold = Hold.from_record(known, last.diff)
        else:
            hold = guard.tests_changed(checker, last.base, last.commit, last.diff, evaluation.runs)
        if hold and last.policy.config.test_edits == "hold":
            approval = last.approvals.require(hold, last.base, last.tree)
    except (Refused, LoopError, OSError) as error:
        return replace(evaluation, cause=Cause.TESTS_HELD, hold=hold, culprit=last.id, refusal=from_error(error))
    own = evaluation.own | {last.id: replace(evaluation.own[last.id], hold=hold, approval=approval)}
    return replace(evaluation, hold=hold, own=own)


def _guard_proofs(checker: Checker, subject: Subject, evaluation: Evaluation) -> Evaluation:
    """Each change is tried on its own commit, so one can't hide behind another."""
    own = dict(evaluation.own)
    for candidate in subject.candidates:
        if not candidate.fixes or own[candidate.id].reproofs is not None:
            continue
        try:
            proofs, hold = candidate.fixes.reprove(checker, candidate.commit)
            approval = candidate.approvals.require(hold, candidate.base, candidate.tree) if hold else None
        except (Refused, LoopError, OSError) as error:
            if evaluation.refusal and evaluation.culprit == candidate.id:
                return replace(evaluation, own=own, refusal=joined(evaluation.refusal, from_error(error)))
            return replace(evaluation, own=own, cause=Cause.OWN_CHECKS, culprit=candidate.id, refusal=from_error(error))
        own[candidate.id] = replace(own[candidate.id], reproofs=proofs, proof_approval=approval)
    return replace(evaluation, own=own)


def guarded_together(candidates: Sequence["Candidate"], occasion: Occasion) -> Sequence["Candidate"]:
    """Those that the tests guard sees as one change: all but the last, if that one is alone or accused."""
    return candidates[:-1] if occasion.accuses_last or len(candidates) == 1 else candidates


def _pass_together(checker: Checker, candidates: Sequence["Candidate"], runs: list[CheckRun]) -> bool:
    if not any(check.tests or check.names_its_tests for check in checker.config.checks.values()):
        return True
    from gitloop.gate.guards.test_edits import batches

    base = candidates[0].base
    top = candidates[-1].commit
    stack = [(candidate.change.name, candidate.commit) for candidate in candidates]
    try:
        if len(stack) > 1 and (
            batches.skips_new_tests(checker, base, runs) or batches.hides_new_tests(checker, base, stack, runs)
        ):
            return False
        return not guard.tests_changed(checker, base, top, trees.changes(checker.repo, base, top), runs)
    except (Refused, LoopError, OSError):
        return False  # the search finds the change that this is about
