"""Put a refusal into words. Receipts and verdicts store them, so this is not left to the command line."""

from collections.abc import Sequence
from functools import reduce
from typing import assert_never

from msgspec.structs import replace

from gitloop.checks.result import CheckRun
from gitloop.errors import LoopError, command, listing, start_repair
from gitloop.execution.job import whereabouts
from gitloop.gate import codes
from gitloop.gate import refusals as why
from gitloop.gate.codes import Code, Outcome
from gitloop.gate.result import Result
from gitloop.receipts.record import Recorded
from gitloop.source.ids import TestId

_MOST_PATHS_IN_A_COMMAND = 10


def result_of(refusal: why.Refusal) -> Result:
    match refusal:
        case why.CheckFailed(run, where):
            return about(run, Outcome.REJECTED, codes.CHECK_FAILED, failed(run, where))
        case why.CheckError(run):
            return about(run, Outcome.DEFERRED, codes.CHECK_ERROR, could_not_run(run), "git loop doctor")
        case why.TargetRed(run, target, base):
            message = f"{failed(run, f'{target} by itself')}, so that needs a repair first"
            repair = start_repair(f"repair-{base[:7]}", "--target", target)
            return about(run, Outcome.DEFERRED, codes.TARGET_RED, message, repair)
        case why.SetupBroken(run, target, base):
            message = f"{run.result.reason}, and on {target} by itself too, so that needs a repair first"
            repair = start_repair(f"repair-{base[:7]}", "--no-setup", "--target", target)
            return about(run, Outcome.DEFERRED, codes.CHECK_ERROR, message, repair)
        case why.AcceptanceFailed(run, text, passed):
            message = f"its acceptance check failed ({run.result.reason}): {text}"
            return with_checks(about(run, Outcome.REJECTED, codes.CHECK_FAILED, message), [*passed, run])
        case why.Conflicts():
            return _of_conflicts(refusal)
        case why.Held(holds):
            return reduce(joined, map(_of_hold, holds))
        case why.NotPassedByReview():
            return _of_review(refusal)
        case why.Unchanged(message, warnings, commit, runs):
            return with_checks(
                Result(outcome=Outcome.UNCHANGED, message=message, warnings=warnings, commit=commit), runs
            )
        case why.Rejected(code, message, files, ways, rules, output):
            return Result(
                outcome=Outcome.REJECTED, code=code, message=message, files=files, next=ways, rules=rules, output=output
            )
        case why.Deferred(code, message, files, ways):
            return Result(outcome=Outcome.DEFERRED, code=code, message=message, files=files, next=ways)
        case why.CannotRevert(message, ways, files, failure):
            if failure:
                return about(failure, Outcome.ROLLBACK_FAILED, codes.CHECK_FAILED, message, *ways)
            return Result(outcome=Outcome.ROLLBACK_FAILED, code=codes.CONFLICT, message=message, files=files, next=ways)
        case _:
            assert_never(refusal)


def from_error(error: why.Refused | LoopError | OSError) -> Result:
    return result_of(why.refusal_of(error))


def _of_conflicts(refusal: why.Conflicts) -> Result:
    what = f"its work that {refusal.revert[:7]} reverted" if refusal.revert else "it"
    cause = f": {refusal.cause}" if refusal.cause else ""
    return Result(
        outcome=Outcome.REJECTED,
        code=codes.CONFLICT,
        message=conflict(refusal.target, refusal.files, what) + cause,
        files=refusal.files,
        output=refusal.output,
        log=refusal.log,
    )


def _of_hold(unapproved: why.Unapproved) -> Result:
    hold, record, base = unapproved
    _, tree = record.trees
    can_list = len(hold.paths) <= _MOST_PATHS_IN_A_COMMAND and all(path.isprintable() for path in hold.paths)
    shown = [f":/{path}" for path in hold.paths] if can_list else []
    diff = command("git", "diff", base[:12], tree[:12], "--", *shown)
    return Result(
        outcome=Outcome.HELD, code=hold.code, message=hold.reason, files=hold.paths, holds=[record], next=[diff]
    )


def _of_review(refusal: why.NotPassedByReview) -> Result:
    review = refusal.review
    if refusal.code == codes.REVIEW_FAILED:
        outcome, message = Outcome.REJECTED, f"{review.reviewer} found faults in it"
    else:
        outcome, message = Outcome.DEFERRED, f"{review.reviewer} gave no verdict: {refusal.cause}"
    return Result(outcome=outcome, code=refusal.code, message=message, output=refusal.output, review=review)


def joined(held: Result, other: Result) -> Result:
    """A hold, with what else stands in the change's way."""
    return replace(
        held,
        message=f"{held.message}; also, {other.message}",
        holds=[*held.holds, *other.holds],
        output=other.output,
        log=other.log,
        next=list(dict.fromkeys([*held.next, *other.next])),
    )


def with_checks(result: Result, runs: Sequence[CheckRun]) -> Result:
    return replace(result, checks=[run.result for run in runs])


def about(run: CheckRun, outcome: Outcome, code: Code, message: str, *next: str) -> Result:
    return Result(
        outcome=outcome,
        code=code,
        message=message + whereabouts(run.result.isolation, run.result.image, run.result.node),
        output=run.result.tail,
        log=str(run.log) if run.log else None,
        checks=[run.result],
        next=next,
    )


def could_not_run(run: CheckRun) -> str:
    cause = run.result.reason
    if run.not_found:
        cause = f"a command was not found or is not executable ({cause})"
    return f'check "{run.result.name}" could not run: {cause}'


def failed(run: CheckRun, where: str) -> str:
    if run.setup_failed or run.service_failed:
        return f"on {where}, {run.result.reason}"
    how = "" if run.is_plain_exit else f": {run.result.reason}"
    return f'check "{run.result.name}" failed on {where}{how}'


def stale(target: str, commit: str, files: Sequence[str]) -> str:
    return (
        f"{commit[:7]} undoes what landed in {listing(files)}: its files are older than the {target} below it, "
        f"as after `git reset --soft {target}`. `git loop update` repairs that. To undo a landing, use `git revert`"
    )


def put_back(commit: str, files: Sequence[str], landings: Sequence[str]) -> str:
    named = f" ({listing(landings)})" if landings else ""
    return (
        f"it puts back what {commit[:7]} had undone in {listing(files, len(files))}{named}. "
        "To undo a landing on purpose, use `git revert`"
    )


def parent_changed(parent: str) -> str:
    return (
        f"it is stacked on work that {parent} has since changed or taken out. "
        f"`git loop update` stacks it on {parent} as that is now. Or land {parent} first"
    )


def conflict(target: str, files: Sequence[str], what: str = "it") -> str:
    return f"{what} conflicts with {target} in {listing(files) or 'a renamed folder'}"


def recorded(fix: Recorded, *, has_landed: bool = True) -> str:
    record = fix.record
    if not record.get("check"):
        noted = "Noted" if has_landed else "It would be noted"
        return f"{noted} as an unguarded fix: no check was seen to run a test that fails without it."
    origin = f"of {record['of'][:7]} ({record['of_subject']})" if record.get("of") else "of unknown origin"
    names = [TestId(test.partition("[")[0]).last_part for test in record.get("tests", ())] or [
        f'check "{record["check"]}"'
    ]
    verb = "guards" if len(names) == 1 else "guard"
    if record.get("fix"):  # it landed earlier
        return f"{listing(names)} {verb if has_landed else 'would guard'} the fix {record['fix'][:7]}."
    return f"{'Recorded' if has_landed else 'It would be recorded'} as a fix {origin}; {listing(names)} {verb} it."
