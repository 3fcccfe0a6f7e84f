"""From an evaluation to what a change is told."""

from collections.abc import Callable

from msgspec.structs import replace

from gitloop.checks.cache import Fit
from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import LoopError, command, enter
from gitloop.gate import codes, landed_since, recording, reruns, wording
from gitloop.gate.candidate import Candidate
from gitloop.gate.change import Change, Purpose
from gitloop.gate.codes import Outcome
from gitloop.gate.evaluate import BUILD_AGAIN, Evaluation, against_the_target, evaluate
from gitloop.gate.merge.own import Own, Why
from gitloop.gate.refusals import AcceptanceFailed, CheckFailed, Conflicts, Held, Refusal, refusal_of
from gitloop.gate.result import Result
from gitloop.git import target as targets
from gitloop.git import worktrees
from gitloop.git.repo import Repo


def checker_for(gate: GateWorktree, candidate: Candidate) -> Checker:
    change = candidate.change
    checker = Checker(gate, change.target, candidate.policy.config, use_cache=change.use_cache)
    is_only_checked = candidate.purpose is not Purpose.LAND or bool(candidate.unapproved)
    show_branch = is_only_checked and not candidate.own.foreign
    checker.parent.note_candidate(candidate.commit, candidate.base, change.head, show_branch=show_branch)
    return checker


def of_refusal(repo: Repo, change: Change, refusal: Refusal, base: str, own: Callable[[], Own]) -> Result:
    """For a change that made no candidate. To trace its `own` commits may be what failed."""
    result = wording.result_of(refusal)
    return _with_other_landings(repo, change, result, base, own()) if isinstance(refusal, Conflicts) else result


def of_candidate(checker: Checker, candidate: Candidate, evaluation: Evaluation) -> Result:
    """For one that didn't pass."""
    refusal = evaluation.refusal
    assert refusal
    if isinstance(refusal, CheckFailed | AcceptanceFailed) and _is_for_the_records(checker, candidate, refusal.run):
        return wording.result_of(BUILD_AGAIN)
    if not isinstance(refusal, CheckFailed):
        result = wording.result_of(refusal)
    elif candidate.combined.resolved:
        result = _resolution_failed(checker.repo, candidate, refusal.run)
    else:
        result = _check_failed(checker, candidate, refusal)
    return wording.with_checks(result, evaluation.runs) if evaluation.failure or isinstance(refusal, Held) else result


def _is_for_the_records(checker: Checker, candidate: Candidate, failure: CheckRun) -> bool:
    assignment = candidate.change.assignment
    check = (checker.config.checks | (assignment.acceptance(checker.config) if assignment else {}))[failure.result.name]
    return recording.is_objected_to(checker, check, failure, candidate.commit, candidate.recording.replaced)


def of_held(gate: GateWorktree, candidate: Candidate) -> Result:
    """Check a candidate with unapproved holds, under the target's policy. Whatever that finds, it stays held."""
    checker = checker_for(gate, candidate)
    try:
        evaluation = evaluate(checker, candidate, against_the_target)
        result = of_candidate(checker, candidate, evaluation)
    except (LoopError, OSError) as error:
        evaluation = Evaluation([], refusal_of(error))
        result = wording.from_error(error)
    if result.code == codes.BUILD_AGAIN:
        return result
    if not isinstance(evaluation.refusal, Held):
        result = wording.joined(wording.result_of(Held(candidate.unapproved)), result)
    return replace(wording.with_checks(result, evaluation.runs), resolved=candidate.combined.resolved)


def _resolution_failed(repo: Repo, candidate: Candidate, run: CheckRun) -> Result:
    change = candidate.change
    files = candidate.combined.resolved
    message = f"{wording.conflict(change.target, files)}: {wording.failed(run, 'what gitloop made of both sides')}"
    result = replace(wording.about(run, Outcome.REJECTED, codes.CONFLICT, message), files=files)
    return _with_other_landings(repo, change, result, candidate.base, candidate.own)


def _check_failed(checker: Checker, candidate: Candidate, refusal: CheckFailed) -> Result:
    change = candidate.change
    run = refusal.run
    result = replace(wording.result_of(refusal), files=[file.path for file in candidate.diff])
    alone = f"{change.name} alone"
    if checker.has_passed(change.head, checker.config.checks[run.result.name], Fit.TREE):
        result = replace(result, message=f"{result.message} (it passes on {alone})")
    elif (outcome := reruns.outcome_at(checker, run, change.head, alone)) == "pass":
        result = replace(result, message=f"{result.message} (those tests pass on {alone})")
    elif outcome == "fail" and not candidate.combined.restores and not candidate.own.foreign:
        message = f"{result.message} (those tests fail on {alone} too)"  # so no other landing has a part in it
        return replace(result, message=message, next=[change.cd_command(checker.repo)])
    return _with_other_landings(checker.repo, change, result, candidate.base, candidate.own)


def _with_other_landings(repo: Repo, change: Change, result: Result, base: str, own: Own) -> Result:
    """Add what else has landed, and how to catch up with it. That takes a search, so a batch leaves it until last."""
    try:
        is_up_to_date = repo.contains(change.head, base) and not own.history.reverts
        usual = change.cd_command(repo) if is_up_to_date else change.update_command(repo)
        return replace(
            result.with_warnings(*own.warnings()),
            landed_since=landed_since.rank(repo, change, base, result),
            next=_with_what_it_was_built_on(repo, change, base, own) or [usual],
        )
    except (LoopError, OSError):
        return result


def _with_what_it_was_built_on(repo: Repo, change: Change, base: str, own: Own) -> list[str]:
    """Its own commits may need some of those that are left out."""
    if own.rolled_back and own.rolled_back.tip:
        return [enter("switch", own.rolled_back.name)]
    elsewhere = own.source(Why.ELSEWHERE)
    if elsewhere and elsewhere.name != change.target:
        theirs = f"refs/remotes/{elsewhere.name}"
        is_behind = repo.contains(elsewhere.tip or theirs, targets.tip(repo, change.target))
        for checkout in worktrees.using(repo, change.target):
            how = ["--ff-only"] if is_behind else ["--ff", "--no-edit"]
            return [command("git", "-C", checkout.path, "merge", *how, theirs)]
        if is_behind:
            return [command("git", "fetch", ".", f"{theirs}:refs/heads/{change.target}")]
    if elsewhere and elsewhere.tip:  # they have to get there first, and no one command is safe for that
        return [command("git", "log", "--oneline", f"{base[:12]}..{elsewhere.tip[:12]}")]
    return [change.repair_command(repo)] if own.foreign else []
