"""A post-merge check may fail for a while whatever the commit is, as during an outage.

So a commit is blamed only if it fails, then its parent passes, and then it fails once more.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.gate import checking
from gitloop.gate.checking import Blame, Checked, Subject
from gitloop.gate.refusals import CheckError, CheckFailed
from gitloop.policy.config import Stage


def run(checker: Checker, commit: str, subject: str, failure: CheckRun) -> CheckRun:
    """One more attempt at the whole check, counted with those of `failure`."""
    last = failure.result
    again = checker.run(commit, last.name, checker.config.checks[last.name], f"{subject}, once more", retry=False)
    result = replace(
        again.result,
        attempts=last.attempts + 1,
        flaky=again.passed,
        duration_ms=last.duration_ms + again.result.duration_ms,
    )
    return replace(again, result=result)


def run_checks(checker: Checker, subject: Subject, stages: Sequence[Stage], blame: Blame) -> Checked:
    """As `checking.run_checks`. `blame` must try the base before it calls a post-merge check `CheckFailed`."""
    passed: list[CheckRun] = []
    while True:
        runs, refusal = checking.run_checks(checker, subject, stages, blame, passed)
        if not isinstance(refusal, CheckFailed) or refusal.run.result.stage != "post-merge":
            return Checked(runs, refusal)
        again = run(checker, subject.commit, subject.name, refusal.run)
        runs = [*runs[:-1], again]
        if not again.passed:
            return Checked(runs, replace(refusal, run=again) if again.failed else CheckError(again))
        passed = [each for each in runs if each.passed]
