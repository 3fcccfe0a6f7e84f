"""Run the policy's checks on a commit, and say whose fault a failure is."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gitloop.checks.cache import Fit
from gitloop.checks.checker import Checker
from gitloop.checks.result import NOT_FOUND, CheckRun
from gitloop.gate import flaky_tests, reruns
from gitloop.gate.refusals import CheckError, CheckFailed, OfACheck, SetupBroken, TargetRed
from gitloop.policy import load
from gitloop.policy.config import BEFORE_LANDING, Check, Config, Stage, WorktreeConfig


class Subject(NamedTuple):
    """The commit to check, and the one without the change. Their names are for messages."""

    commit: str
    name: str
    base: str
    base_name: str


class Checked(NamedTuple):
    runs: list[CheckRun]  # up to the one that stopped it
    refusal: OfACheck | None


# What it means that a check didn't pass. None lets the other checks go on.
Blame = Callable[[Checker, Subject, CheckRun], OfACheck | None]


def run_checks(
    checker: Checker, subject: Subject, stages: Sequence[Stage], blame: Blame, earlier: Sequence[CheckRun] = ()
) -> Checked:
    """With their retries. `earlier` runs on this commit are not made again."""
    checker.parent.target = subject.base
    checks = checker.config.staged(*stages)
    known = {run.result.name: run for run in earlier}
    runs: dict[str, CheckRun] = {}
    for name in dict.fromkeys([*known, *checks]):
        run = known.get(name) or checker.run(subject.commit, name, checks[name], subject.name, retry=False)
        run = runs[name] = _retried(checker, subject, checks[name], run)
        refusal = None if run.passed else blame(checker, subject, run)
        if refusal:
            return Checked(list(runs.values()), refusal)
    return Checked([runs[name] for name in checks], None)


def first_attempts(checker: Checker, subject: Subject, first: str) -> list[CheckRun]:
    """Up to a check that doesn't pass. The one named `first` starts, so that a commit that fails it runs no other."""
    checker.parent.target = subject.base
    checks = checker.config.staged(*BEFORE_LANDING)
    runs = {}
    for name in sorted(checks, key=lambda name: name != first):
        runs[name] = checker.run(subject.commit, name, checks[name], subject.name, retry=False)
        if not runs[name].passed:
            return list(runs.values())
    return [runs[name] for name in checks]


def _retried(checker: Checker, subject: Subject, check: Check, run: CheckRun) -> CheckRun:
    """Where it can, with only the tests that failed."""
    if run.has_retries_left(check):
        if _is_no_accident(checker, subject, check, run):
            # Its failing tests have been rerun once for each retry, which stands for retries of the whole check.
            return replace(run, result=replace(run.result, attempts=check.retries_in_force + 1))
        run = flaky_tests.retry_if_only_failures(checker, run, subject.commit, subject.name)
    return checker.retry(subject.commit, run.result.name, check, subject.name, run)


def _is_no_accident(checker: Checker, subject: Subject, check: Check, run: CheckRun) -> bool:
    """Whether tests that it failed keep failing by themselves, and either pass on the base or fail its whole run."""
    traced = _trace(checker, subject, run)
    if not traced.also_on_base:
        return bool(traced.broken_by_change)
    before = checker.baseline(subject.base, run.result.name, check, subject.base_name, traced.also_on_base)
    return any(test in before.failures for test in traced.also_on_base)


def _trace(checker: Checker, subject: Subject, run: CheckRun) -> reruns.Traced:
    return reruns.trace(checker, run, (subject.commit, subject.name), (subject.base, subject.base_name))


def as_it_ran(checker: Checker, subject: Subject, run: CheckRun) -> OfACheck:
    """Without a look at the base."""
    return CheckError(run) if run.has_no_verdict else CheckFailed(run, subject.name)


def against_the_base(checker: Checker, subject: Subject, run: CheckRun) -> OfACheck:
    """Try the check without the change too."""
    failed = CheckFailed(run, subject.name)
    if run.has_no_verdict:
        is_broken = _has_broken_setup(checker, subject, run) or _has_broken_service(checker, subject, run)
        return failed if is_broken else CheckError(run)
    name = run.result.name
    check = checker.config.checks[name]
    # A check that the change itself brings is the change's to pass. After a merge, though, only a regression is undone.
    if is_new(checker, subject, name) and check.stage != "post-merge":
        return CheckError(run) if run.not_found else failed
    if not checker.has_passed(subject.base, check, Fit.TREE) and _trace(checker, subject, run).broken_by_change:
        return failed
    before = checker.baseline(subject.base, name, check, subject.base_name)
    if before.passed:
        return failed
    if run.not_found:
        return CheckError(run)
    if not before.has_no_verdict:
        return TargetRed(run, checker.target, subject.base)
    # The change repaired what kept the target from even starting the check, and then failed it.
    return CheckError(run) if check.stage == "post-merge" else failed


def is_new(checker: Checker, subject: Subject, name: str) -> bool:
    """Whether the base lacks that check, or has another of its name."""
    policy = load.usable(checker.repo, subject.base)
    check = checker.config.checks[name]
    if not policy or policy.config.checks.get(name) != check:
        return True
    return policy.config.services_of(check) != checker.config.services_of(check)


def broken_setup(checker: Checker, subject: Subject, run: CheckRun) -> SetupBroken | None:
    """If this run's setup failed, and the same setup fails on the base."""
    policy = load.usable(checker.repo, subject.base) if run.setup_failed else None
    if not policy or policy.config.worktree != checker.config.worktree:
        return None
    if checker.try_setup(subject.base, checker.config.checks[run.result.name], subject.base_name).setup_failed:
        return SetupBroken(run, checker.target, subject.base)
    return None


def _has_broken_setup(checker: Checker, subject: Subject, run: CheckRun) -> bool:
    """Whether setup, having failed with the change, passes without it, and then fails with it again."""
    check = checker.config.checks[run.result.name]
    if not run.setup_failed or check.stage == "post-merge":
        return False
    policy = load.usable(checker.repo, subject.base)
    before = policy.config.worktree if policy else WorktreeConfig()
    of_base = checker
    if before != checker.config.worktree:
        if run.setup_status in NOT_FOUND:  # as for a new check, this machine may lack a program
            return False
        of_base = Checker(checker.gate, checker.target, replace(checker.config, worktree=before))
    if before.setup and not of_base.try_setup(subject.base, check, subject.base_name).passed:
        return False
    return checker.try_setup(subject.commit, check, f"{subject.name}, again").setup_failed


def _has_broken_service(checker: Checker, subject: Subject, run: CheckRun) -> bool:
    """Whether a service, having failed with the change, works without it, and then fails with it again."""
    name, in_use = run.result.name, run.service_was_in_use
    check = checker.config.checks[name]
    if not run.service_failed or check.stage == "post-merge":
        return False
    policy = load.usable(checker.repo, subject.base)
    before = policy.config if policy else Config()
    kept = replace(check, services=[each for each in check.services if each in before.services])
    of_base = checker
    if before.services_of(kept) != checker.config.services_of(check):
        if run.service_status in NOT_FOUND:  # as for a new check, this machine may lack a program
            return False
        config = replace(checker.config, checks={name: kept}, services=before.services)
        of_base = Checker(checker.gate, checker.target, config)
    if (
        kept.services
        and of_base.try_services(subject.base, name, kept, subject.base_name, in_use=in_use).has_no_verdict
    ):
        return False
    return checker.try_services(subject.commit, name, check, f"{subject.name}, again", in_use=in_use).service_failed
