"""How a check that didn't pass is reported."""

import re
from collections.abc import Sequence

from gitloop.checks.result import CheckRun
from gitloop.errors import listing
from gitloop.execution.job import whereabouts
from gitloop.gate.result import Result


def about(run: CheckRun, outcome: str, code: str, message: str) -> Result:
    return Result(
        outcome=outcome,
        code=code,
        message=message + whereabouts(run.result.isolation, run.result.image, run.result.node),
        output=run.result.tail,
        log=str(run.log) if run.log else None,
        checks=[run.result],
    )


def could_not_run(run: CheckRun) -> Result:
    cause = run.result.reason
    if run.not_found:
        cause = f"a command was not found or is not executable ({cause})"
    result = about(run, "deferred", "check-error", f'check "{run.result.name}" could not run: {cause}')
    result.next = ["git loop doctor"]
    return result


def failed(run: CheckRun, where: str) -> str:
    how = "" if re.fullmatch(r"exit \d+", run.result.reason) else f": {run.result.reason}"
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
