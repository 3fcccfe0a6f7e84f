"""Whose fault is a check that didn't pass?"""

import re
from typing import Literal

from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.execution.job import whereabouts
from gitloop.landing.result import Refused, Result
from gitloop.policy import load

Fault = Literal["change", "target", "environment"]


def fault(checker: Checker, run: CheckRun, base: str, subject: str, *, base_passes: bool = False) -> Fault:
    """Compare with `base`, the commit without the change."""
    if run.result.status == "error":
        return "environment"
    name = run.result.name
    check = checker.config.checks[name]
    policy = load.usable(checker.repo, base)
    # A check that the change itself brings is the change's to pass. After a merge, though, only a regression is undone.
    if check.stage != "post-merge" and (not policy or policy.config.checks.get(name) != check):
        return "environment" if run.not_found else "change"
    if base_passes or (before := checker.baseline(base, name, check, subject)).passed:
        return "change"
    if run.not_found:
        return "environment"
    if before.result.status != "error":
        return "target"
    # Before a merge: the change mended what kept the target from even starting the check, and then failed it.
    return "environment" if check.stage == "post-merge" else "change"


def about(run: CheckRun, outcome: str, code: str, message: str) -> Refused:
    message += whereabouts(run.result.isolation, run.result.image, run.result.node)
    result = Result(outcome=outcome, code=code, message=message, output=run.result.tail, checks=[run.result])
    result.log = str(run.log) if run.log else None
    return Refused(result)


def could_not_run(run: CheckRun) -> Refused:
    cause = (
        f"a command was not found or is not executable ({run.result.reason})" if run.not_found else run.result.reason
    )
    refusal = about(run, "deferred", "check-error", f'check "{run.result.name}" could not run: {cause}')
    refusal.result.next = ["git loop doctor"]
    return refusal


def failed(run: CheckRun, where: str) -> str:
    how = "" if re.fullmatch(r"exit \d+", run.result.reason) else f": {run.result.reason}"
    return f'check "{run.result.name}" failed on {where}{how}'
