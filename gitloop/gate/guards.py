"""Changes that could weaken the checks themselves, and so need a person's approval."""

from collections.abc import Sequence
from typing import NamedTuple

from gitloop import progress
from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.errors import listing
from gitloop.gate import wording, written_tests
from gitloop.gate.result import Refused
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.policy import commands
from gitloop.policy.config import Config
from gitloop.policy.load import CONFIG, LEDGER
from gitloop.policy.values import Command, matcher
from gitloop.receipts.record import Approval, HeldFile
from gitloop.records import readable


class Hold(NamedTuple):
    code: str
    reason: str
    diff: list[FileDiff]
    lost_tests: tuple[str, ...] = ()

    @property
    def paths(self) -> list[str]:
        return [file.path for file in self.diff]

    @property
    def files(self) -> list[HeldFile]:
        return [HeldFile(readable(c.path), " ".join(c.before), " ".join(c.after)) for c in self.diff]

    def approval(self, by: str) -> Approval:
        return Approval(code=self.code, by=by, files=self.files, lost_tests=list(self.lost_tests))

    def is_covered_by(self, approval: Approval) -> bool:
        same = set(self.files) <= set(approval.files) and set(self.lost_tests) <= set(approval.lost_tests)
        return approval.code == self.code and same


def protected_path(
    repo: Repo, tip: str, candidate: str, config: Config, diff: list[FileDiff], acceptance: Sequence[Command] = ()
) -> Hold | None:
    scripts = {path for tree in (tip, candidate) for path in _scripts(repo, tree, config, config.commands())}
    # A task may have to write the program that its acceptance command runs, but not rewrite one that is there.
    scripts |= _scripts(repo, tip, config, acceptance)
    listed = matcher(config.protect)
    held = [
        file
        for file in diff
        if file.path == CONFIG
        or file.path in scripts
        or listed(file.path)
        or (file.path.startswith(LEDGER) and not file.added)
    ]
    reason = f"it changes files that control the checks: {listing(file.path for file in held)}"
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


def edited_tests(config: Config, diff: list[FileDiff]) -> list[FileDiff]:
    is_test = matcher([pattern for check in config.checks.values() for pattern in check.tests])
    return [file for file in diff if is_test(file.path) and not file.added]


def tests_changed(checker: Checker, base: str, commit: str, diff: list[FileDiff], runs: list[CheckRun]) -> Hold | None:
    """`runs` are the passes of `commit`."""
    passes = {run.result.name: run for run in runs}
    found = (_weakened(checker, base, commit, diff, name, passes.get(name)) for name in checker.config.checks)
    holds = [hold for hold in found if hold]
    if not holds:
        return None
    held = sorted({file for hold in holds for file in hold.diff})
    lost = tuple(test for hold in holds for test in hold.lost_tests)
    return Hold("tests-changed", "; ".join(hold.reason for hold in holds), held, lost)


def _weakened(
    checker: Checker, base: str, commit: str, diff: list[FileDiff], name: str, run: CheckRun | None
) -> Hold | None:
    """What the change does to the tests of one check."""
    check = checker.config.checks[name]
    target = checker.target
    is_test = matcher(check.tests)
    edited = [file for file in diff if is_test(file.path) and not file.added]
    if check.junit and run:
        before = checker.run(base, name, check, target, reuse=True)
        if before.has_no_verdict:  # no refusal, since this change may be the one that repairs it
            progress.warn(f'check "{name}" could not run on {target}, so tests that vanish would go unnoticed')
        lost = sorted(set(before.passed_tests) - set(run.passed_tests))
        if lost:
            reason = f"tests that pass on {target} are now skipped or gone: {listing(lost)}"
            return Hold("tests-changed", reason, edited or diff, tuple(lost))
    failure = _fails_with_old_tests(checker, commit, name, edited) if edited else None
    if failure:
        return Hold("tests-changed", failure, edited)
    emptied = written_tests.emptied(checker.repo, check, diff)
    if emptied:
        reason = f"tests that {target} has are now empty or gone: {listing(emptied)}"
        return Hold("tests-changed", reason, list(emptied.values()), tuple(map(readable, emptied)))
    return None


def _fails_with_old_tests(checker: Checker, commit: str, name: str, edited: list[FileDiff]) -> str | None:
    repo = checker.repo
    target = checker.target
    tree = trees.with_entries(repo, commit, {file.path: file.before for file in edited})
    subject = f"the change with the tests of {target}"
    run = checker.run(repo.scratch_commit(tree, commit), name, checker.config.checks[name], subject)
    if run.has_no_verdict:
        raise Refused(wording.could_not_run(run))
    if run.passed:
        return None
    failing = f" ({listing(run.result.failed_tests, 3)})" if run.result.failed_tests else ""
    paths = listing(file.path for file in edited)
    return f'it edits {paths}, and check "{name}" fails with the copies from {target}{failing}'


def skips_new_tests(checker: Checker, base: str, runs: list[CheckRun]) -> bool:
    """In a batch, such a test may have run for the change that added it."""
    for run in (run for run in runs if run.skipped_tests):
        name = run.result.name
        before = checker.run(base, name, checker.config.checks[name], checker.target, reuse=True)
        if set(run.skipped_tests) - set(before.skipped_tests):
            return True
    return False


def hides_new_tests(checker: Checker, base: str, stack: Sequence[tuple[str, str]], runs: list[CheckRun]) -> bool:
    """Whether a test that one change of a batch adds is gone at the top, which passed `runs`.

    `stack` has each change's name and commit. One is checked by itself only if its text leaves room for doubt.
    """
    repo = checker.repo
    target = checker.target
    _, top = stack[-1]
    for run in runs:
        name = run.result.name
        check = checker.config.checks[name]
        if not check.junit:
            continue
        before = checker.run(base, name, check, target, reuse=True).passed_tests
        new_tests = written_tests.NewTests(repo, check, base, before, run.passed_tests)
        below = base
        for change, commit in stack[:-1]:
            if new_tests.are_in_doubt(trees.changes(repo, below, commit), trees.changes(repo, commit, top)):
                own = checker.run(commit, name, check, f"{target}, up to {change}", reuse=True, retry=False)
                if not set(own.passed_tests) <= set(run.passed_tests):
                    return True
            below = commit
    return False
