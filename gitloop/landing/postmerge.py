"""After the target has moved: run the post-merge checks, and take the landing back if it broke them."""

from msgspec.structs import replace

from gitloop.checks.checker import Checker
from gitloop.checks.gate import Gate
from gitloop.checks.result import CheckRun
from gitloop.errors import LoopError, command
from gitloop.git import target as targets
from gitloop.landing import revert, verdicts
from gitloop.landing.journal import Watch
from gitloop.landing.judge import describe
from gitloop.landing.result import Refused, Result, from_error
from gitloop.policy import load
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts
from gitloop.tasks import lineage


def follow_up(gate: Gate, watch: Watch) -> Result:
    """Safe to repeat after a crash."""
    repo, landing = gate.repo, watch.receipt
    result = describe(landing, "landed", f"landed on {landing.target} as {landing.commit[:7]}")
    config = load.require(repo, landing.target, landing.commit).config
    earlier = (stored.receipt for stored in Receipts(repo).on(landing.commit))
    if not config.staged("post-merge") or any(r.landing == landing.id and r.outcome == "passed" for r in earlier):
        return result
    if undone := lineage.reverted_by(repo, landing, targets.tip(repo, landing.target)):
        message = f"landed, and was rolled back by {undone[:7]}"
        return replace(result, outcome="rolled-back", code="check-failed", message=message, rollback=undone)
    checker = Checker(gate, landing.target, config)
    runs, guilty = [], None
    for name, check in config.staged("post-merge").items():
        run = checker.run(landing.commit, name, check, f"{landing.target} after {landing.name}")
        runs.append(run)
        if run.passed:
            result.warnings += [f'post-merge check "{name}" is flaky: it failed, then passed'] * run.result.flaky
            continue
        fault = verdicts.fault(checker, run, landing.base, f"{landing.target} before {landing.name}")
        if fault == "change":
            guilty = run
            break
        if fault == "target":
            cause = "fails, as it did before this landing"
        elif run.result.status == "error" or run.not_found:
            cause = f"could not run ({run.result.reason})"
        else:
            cause = "fails, but could not run on the commit before"
        result.warnings.append(
            f'post-merge check "{name}" {cause}; the landing stays' + f". See {run.log}" * bool(run.log)
        )
    result.checks = [*landing.checks, *(run.result for run in runs)]
    Receipts(repo).write(_record(landing, runs))
    return _roll_back(gate, watch, guilty, result) if guilty else result


def _record(landing: Receipt, runs: list[CheckRun]) -> Receipt:
    return Receipt(
        kind="post-merge",
        name=landing.name,
        target=landing.target,
        commit=landing.commit,
        tree=landing.tree,
        base=landing.base,
        head=landing.head,
        policy=landing.policy,
        checks=[run.result for run in runs],
        landing=landing.id,
        outcome="passed" if all(run.passed for run in runs) else "failed",
    )


def _roll_back(gate: Gate, watch: Watch, run: CheckRun, landed: Result) -> Result:
    landing = watch.receipt
    cause = f"post-merge {verdicts.failed(run, landing.target)}"
    result = replace(landed, code="check-failed", output=run.result.tail, log=str(run.log))
    try:
        undone = revert.revert(gate, landing, landing.target, watch.ticket.author, f"The {cause}.")
    except (Refused, LoopError, OSError) as error:
        failure = from_error(error)
        if failure.outcome == "unchanged":
            return replace(result, outcome="rolled-back", message=f"{cause}, and {failure.message}")
        again = command("git", "loop", "rollback", landing.commit[:12], "--target", landing.target)
        return replace(
            result,
            outcome="rollback-failed",
            code=failure.code,
            files=failure.files,
            message=f"{cause}, but {landing.commit[:7]} is still on {landing.target}: {failure.message}",
            next=[*failure.next, *([again] if failure.outcome == "deferred" else [])],
        )
    message = f"{cause}, so {undone.commit[:7]} took the landing back"
    return replace(result, outcome="rolled-back", message=message, rollback=undone.commit)
