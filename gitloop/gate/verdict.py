"""From an evaluation to what a change is told."""

from contextlib import suppress

from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import LoopError, command, enter, start_repair
from gitloop.gate import landed_since, reruns, wording
from gitloop.gate.candidate import Candidate, Held
from gitloop.gate.change import Change
from gitloop.gate.evaluate import LANDING, Cause, Evaluation, Subject, evaluate
from gitloop.gate.merge.own import Own, Why
from gitloop.gate.result import Result, from_error, joined
from gitloop.git import target as targets
from gitloop.git import worktrees
from gitloop.git.repo import Repo


def refusal(checker: Checker, candidate: Candidate, evaluation: Evaluation) -> Result:
    """For a candidate that was evaluated by itself, and didn't pass."""
    if evaluation.refusal:
        return with_checks(evaluation.refusal, evaluation)
    run = evaluation.runs[-1]
    change = candidate.change
    match evaluation.cause:
        case Cause.CHECK_ERROR:
            result = wording.could_not_run(run)
        case Cause.SETUP_BROKEN:
            result = setup_broken(candidate, run)
        case Cause.TARGET_RED:
            message = wording.failed(run, f"{change.target} by itself") + ", so that needs a repair first"
            result = wording.about(run, "deferred", "target-red", message)
            result.next = [start_repair(f"repair-{candidate.base[:7]}", "--target", change.target)]
        case Cause.CHECK_FAILED if candidate.resolved:
            tried = wording.failed(run, "what gitloop made of both sides")
            result = wording.about(
                run, "rejected", "conflict", f"{wording.conflict(change.target, candidate.resolved)}: {tried}"
            )
            result.files = list(candidate.resolved)
            explain(checker.repo, change, result, candidate.base, candidate.own)
        case Cause.CHECK_FAILED:
            result = _check_failed(checker, candidate, run)
        case cause:
            raise AssertionError(f"{cause} has no wording")
    result.checks = [each.result for each in evaluation.runs]
    return result


def _check_failed(checker: Checker, candidate: Candidate, run: CheckRun) -> Result:
    change = candidate.change
    result = wording.about(run, "rejected", "check-failed", wording.failed(run, f"{change.target} + {change.name}"))
    result.files = [file.path for file in candidate.diff]
    if checker.has_passed(change.head, checker.config.checks[run.result.name]):
        result.message += f" (it passes on {change.name} alone)"
    else:
        alone = reruns.outcome_at(checker, run, change.head, f"{change.name} alone")
        if alone == "pass":
            result.message += f" (those tests pass on {change.name} alone)"
        elif (
            alone == "fail" and not candidate.restores and not candidate.own.foreign
        ):  # so no other landing has a part in it
            result.message += f" (those tests fail on {change.name} alone too)"
            result.next = [change.cd_command(checker.repo)]
            return result
    explain(checker.repo, change, result, candidate.base, candidate.own)
    return result


def setup_broken(candidate: Candidate, run: CheckRun) -> Result:
    target = candidate.change.target
    message = f"{run.result.reason}, and on {target} by itself too, so that needs a repair first"
    result = wording.about(run, "deferred", "check-error", message)
    result.next = [start_repair(f"repair-{candidate.base[:7]}", "--no-setup", "--target", target)]
    return result


def with_checks(result: Result, evaluation: Evaluation) -> Result:
    """A hold shows the checks that have passed."""
    if result.outcome == "held":
        result.checks = [each.result for each in evaluation.runs]
    return result


def of_held(gate: GateWorktree, held: Held) -> Result:
    """Check a change that is held, under the target's policy. Whatever that finds, it stays held."""
    result = held.result
    candidate = held.candidate
    change = candidate.change
    try:
        checker = Checker(gate, change.target, candidate.policy.config, use_cache=change.use_cache)
        evaluation = evaluate(checker, Subject.of([candidate]), LANDING)
        result.checks = [each.result for each in evaluation.runs]
        other = refusal(checker, candidate, evaluation) if evaluation.cause else None
    except (LoopError, OSError) as error:
        other = from_error(error)
    result.resolved = list(candidate.resolved)
    return joined(result, other) if other else result


def explain(repo: Repo, change: Change, result: Result, base: str, own: Own) -> None:
    """Add what else has landed, and how to catch up with it. That takes a search, so a batch leaves it until last."""
    with suppress(LoopError, OSError):
        result.landed_since = landed_since.rank(repo, change, base, result)
        is_up_to_date = repo.contains(change.head, base) and not own.history.reverts
        result.next = [change.cd_command(repo) if is_up_to_date else change.update_command(repo)]
        result.warnings += own.warnings()
        result.next = _with_what_it_was_built_on(repo, change, base, own) or result.next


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
