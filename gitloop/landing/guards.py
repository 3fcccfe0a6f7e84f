"""Changes that could weaken the checks themselves, and so need a person's approval."""

from collections.abc import Sequence
from typing import NamedTuple

from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.errors import listing
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.git.trees import Change
from gitloop.landing import faults, written_tests
from gitloop.policy import commands
from gitloop.policy.config import Check, Config
from gitloop.policy.load import CONFIG, LEDGER
from gitloop.policy.values import Command, matcher
from gitloop.receipts.record import Approval, HeldFile
from gitloop.records import readable


class Hold(NamedTuple):
    code: str
    reason: str
    changes: list[Change]
    lost_tests: tuple[str, ...] = ()

    @property
    def paths(self) -> list[str]:
        return [change.path for change in self.changes]

    @property
    def files(self) -> list[HeldFile]:
        return [HeldFile(readable(c.path), " ".join(c.before), " ".join(c.after)) for c in self.changes]

    def approval(self, by: str) -> Approval:
        return Approval(code=self.code, by=by, files=self.files, lost_tests=list(self.lost_tests))

    def is_covered_by(self, approval: Approval) -> bool:
        same = set(self.files) <= set(approval.files) and set(self.lost_tests) <= set(approval.lost_tests)
        return approval.code == self.code and same


def protected_path(
    repo: Repo, tip: str, candidate: str, config: Config, changes: list[Change], acceptance: Sequence[Command] = ()
) -> Hold | None:
    scripts = {path for tree in (tip, candidate) for path in _scripts(repo, tree, config, config.commands())}
    # A task may have to write the program that its acceptance command runs, but not rewrite one that is there.
    scripts |= _scripts(repo, tip, config, acceptance)
    listed = matcher(config.protect)
    held = [
        change
        for change in changes
        if change.path == CONFIG
        or change.path in scripts
        or listed(change.path)
        or (change.path.startswith(LEDGER) and not change.added)
    ]
    reason = f"it changes what steers the checks: {listing(change.path for change in held)}"
    return Hold("protected-path", reason, held) if held else None


def _scripts(repo: Repo, tree: str, config: Config, runs: Sequence[Command]) -> set[str]:
    """The scripts that the commands run. One that is a check's test is the other guard's business."""
    is_test = matcher([pattern for check in config.checks.values() for pattern in check.tests])
    named = (commands.named_files(repo, tree, command) for command in runs)
    return {
        path
        for files in named
        for path, role in files.items()
        if role == "executable" or (role == "sourced" and not is_test(path))
    }


def edited_tests(config: Config, changes: list[Change]) -> list[Change]:
    is_test = matcher([pattern for check in config.checks.values() for pattern in check.tests])
    return [change for change in changes if is_test(change.path) and not change.added]


def tests_changed(
    checker: Checker, tip: str, candidate: str, changes: list[Change], runs: list[CheckRun], target: str
) -> Hold | None:
    """`runs` are the candidate's passes."""
    passes = {run.result.name: run for run in runs}
    holds = []
    for name, check in checker.config.checks.items():
        is_test = matcher(check.tests)
        edited = [change for change in changes if is_test(change.path) and not change.added]
        before = checker.run(tip, name, check, target, reuse=True) if check.junit and name in passes else None
        if before and (lost := sorted(set(before.passed_tests) - set(passes[name].passed_tests))):
            reason = f"tests that pass on {target} are now skipped or gone: {listing(lost)}"
            holds.append(Hold("tests-changed", reason, edited or changes, tuple(lost)))
        elif edited and (failure := _fails_with_old_tests(checker, candidate, name, check, edited, target)):
            holds.append(Hold("tests-changed", failure, edited))
        elif emptied := written_tests.emptied(checker.repo, check, changes):
            reason = f"tests that {target} has are now empty or gone: {listing(emptied)}"
            holds.append(Hold("tests-changed", reason, list(emptied.values()), tuple(map(readable, emptied))))
    if not holds:
        return None
    held = sorted({change for hold in holds for change in hold.changes})
    every_lost = tuple(test for hold in holds for test in hold.lost_tests)
    return Hold("tests-changed", "; ".join(hold.reason for hold in holds), held, every_lost)


def skips_new_tests(checker: Checker, tip: str, runs: list[CheckRun], target: str) -> bool:
    """In a batch, such a test may have run for the change that added it."""
    checks = checker.config.checks
    return any(
        set(run.skipped_tests) - set(checker.run(tip, name, checks[name], target, reuse=True).skipped_tests)
        for run in runs
        if run.skipped_tests and (name := run.result.name)
    )


def hides_new_tests(
    checker: Checker, base: str, stack: Sequence[tuple[str, str]], runs: list[CheckRun], target: str
) -> bool:
    """Whether a test that one change of a batch adds is gone at the top, which passed `runs`.

    `stack` has each change's name and commit. One is checked by itself only if its text leaves room for doubt.
    """
    repo, top = checker.repo, stack[-1][1]
    for run in runs:
        name = run.result.name
        check = checker.config.checks[name]
        if not check.junit:
            continue
        before = checker.run(base, name, check, target, reuse=True).passed_tests
        new_tests, below = written_tests.NewTests(repo, check, base, before, run.passed_tests), base
        for change, commit in stack[:-1]:
            if new_tests.are_in_doubt(trees.changes(repo, below, commit), trees.changes(repo, commit, top)):
                own = checker.run(commit, name, check, f"{target}, up to {change}", reuse=True, retry=False)
                if not set(own.passed_tests) <= set(run.passed_tests):
                    return True
            below = commit
    return False


def _fails_with_old_tests(
    checker: Checker, candidate: str, name: str, check: Check, edited: list[Change], target: str
) -> str | None:
    tree = trees.with_entries(checker.repo, candidate, {change.path: change.before for change in edited})
    run = checker.run(
        checker.repo.scratch_commit(tree, candidate), name, check, f"the change with the tests of {target}"
    )
    if run.result.status == "error":
        raise faults.could_not_run(run)
    failing = f" ({listing(run.result.failed_tests, 3)})" if run.result.failed_tests else ""
    paths = listing(change.path for change in edited)
    return None if run.passed else f'it edits {paths}, and check "{name}" fails with the copies from {target}{failing}'
