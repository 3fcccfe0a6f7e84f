"""Run a config's setup and checks on the target, and change what `init` adds until that passes."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gitloop import progress
from gitloop.checks import known_failures
from gitloop.checks.checker import Checker
from gitloop.checks.result import CheckRun
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.git import trees
from gitloop.install import config_text, excuses, naming
from gitloop.install.config_text import Additions, LeftOut
from gitloop.policy import commands, load
from gitloop.policy.config import BEFORE_LANDING, CONFIG, Config
from gitloop.toolchains.kinds import Kind
from gitloop.toolchains.project import Project
from gitloop.workflows import drafts
from gitloop.workflows.drafts import Draft

_MOST_LISTINGS = 3  # of one check's known failures. A flaky test changes the list


class Row(Struct, kw_only=True):
    """One line of `init`'s table."""

    name: str
    source: str
    result: Literal["passed", "failed", "left out"]
    reason: str = ""
    duration_ms: int = 0
    excused: int = 0
    as_of: str = ""  # the day of the newest packages that it got, if it fails with today's
    log: Path | None = None
    tail: str = ""


class _Failure(Struct):
    draft: Draft
    run: CheckRun
    reason: str


class _Tried(Struct, eq=False):
    """A draft that is in the config for now."""

    draft: Draft
    first_failure: _Failure | None = None  # of the draft that this one stands in for
    undated: _Failure | None = None  # if it is being tried with older packages
    run: CheckRun | None = None
    passed_with: str = ""  # the config's text
    listings: int = 0


class Trial:
    """`text` is the config before `init` adds anything. Its own checks are run too, and never left out."""

    def __init__(self, gate: GateWorktree, target: str, base: str, text: str, new: list[Draft]) -> None:
        self.is_local = False  # then the config is no part of the tree
        self.may_list_failures = True  # of the config's own checks
        self.approve: Callable[[list[str]], None] = lambda lines: None  # raises, to stop the trial
        self._gate = gate
        self._target = target
        self._base = base
        self._text = text
        self._own = load.parse(text.encode())
        self._added = [_Tried(each) for each in new]
        self._kept = {
            name: _Tried(Draft(kind=Kind.TESTS, check=check, source="the config"))
            for name, check in self._own.staged(*BEFORE_LANDING).items()
        }
        self._failed: dict[_Tried, _Failure] = {}  # they stay in the config all the same
        self._dropped: list[_Failure] = []
        self._shown: set[str] = set()
        self._setups: dict[tuple[str, ...], CheckRun] = {}

    def _named(self) -> dict[str, _Tried]:
        names = naming.names([each.draft for each in self._added], self._own)
        return dict(zip(names, self._added, strict=True))

    @property
    def additions(self) -> Additions:
        checks = {name: each.draft for name, each in self._named().items()}
        dropped = self._left_out()
        names = naming.names([each.draft for each in dropped], self._own, checks)
        left_out = [LeftOut(name, each.draft, each.reason) for name, each in zip(names, dropped, strict=True)]
        lists = {name: each.draft.check.known_failures for name, each in self._kept.items()}
        changed = {name: tests for name, tests in lists.items() if tests != self._own.checks[name].known_failures}
        return Additions(checks, left_out, changed)

    @property
    def text(self) -> str:
        return config_text.with_additions(self._text, self._own, self.additions)

    def run(self) -> None:
        """Until each check has passed on the tree with the final text, or has failed for good."""
        while True:
            text = self.text
            config = load.parse(text.encode())
            commit = self._commit_with(text)
            every = (self._named() | self._kept).items()
            due = [(name, each) for name, each in every if each.passed_with != text and each not in self._failed]
            if not due and not self._settle_failed_tests():
                return
            if not due:
                continue
            self._show(config)
            # Those that haven't passed yet come first, since each may change the text again.
            name, tried = min(due, key=lambda pair: bool(pair[1].passed_with))
            tried.run = self._checker(config, commit).run(commit, name, config.checks[name], self._target, retry=False)
            if tried.run.passed:
                self._note_pass(tried, tried.run)
            elif tried.run.setup_failed:
                self._note_setup_failure(tried, tried.run, commit)
            else:
                self._note_failure(tried, tried.run, commit)

    def _checker(self, config: Config, commit: str) -> Checker:
        checker = Checker(self._gate, self._target, config)
        checker.parent.target = commit  # as the target will be checked by itself
        checker.parent.is_staged = True
        return checker

    def _commit_with(self, text: str) -> str:
        repo = self._gate.repo
        if self.is_local:
            return self._base
        entry = trees.Entry("100644", trees.blob(repo, text.encode()))
        return repo.scratch_commit(
            trees.with_entries(repo, self._base, {CONFIG: entry}), self._base, message="Add gitloop\n"
        )

    def _show(self, config: Config) -> None:
        named = [("setup", step) for step in commands.text(config.worktree.setup or "").strip().split(" &&\n") if step]
        named += ((f"service {name}", commands.text(each.start)) for name, each in config.services.items())
        named += ((name, commands.text(check.run)) for name, check in config.staged(*BEFORE_LANDING).items())
        if new := [(name, text) for name, text in named if text not in self._shown]:
            self.approve([f"{name}: {text.strip()}" for name, text in new])
            self._shown.update(text for _, text in new)

    def _note_pass(self, tried: _Tried, run: CheckRun) -> None:
        tried.passed_with = self.text
        check = tried.draft.check
        in_force = known_failures.still_excused(self._gate.repo, self._base, check)
        passing = known_failures.no_longer_failing(check, run)
        self._list(tried, [each for each in in_force if each not in passing])

    def _list(self, tried: _Tried, tests: list[str]) -> bool:
        if tests == tried.draft.check.known_failures or tried.listings == _MOST_LISTINGS:
            return False
        tried.listings += 1
        tried.draft = replace(tried.draft, check=replace(tried.draft.check, known_failures=tests))
        return True

    def _note_failure(self, tried: _Tried, run: CheckRun, commit: str) -> None:
        """Change the check so that it may pass, or else give way to its fallbacks."""
        check = tried.draft.check
        is_added = tried in self._added
        tests, obstacle = excuses.to_list(self._gate, commit, check, run)
        if tests and (is_added or self.may_list_failures) and self._list(tried, [*check.known_failures, *tests]):
            return
        reason = obstacle or excuses.reason_for(run)
        has_no_worktree = run.has_no_verdict and not run.log
        if has_no_worktree or not is_added:
            self._failed[tried] = _Failure(tried.draft, run, reason)
            return
        unlisted = replace(tried.draft, check=replace(check, known_failures=[]))
        if check.junit and run.result.exit_code == 0 and not run.result.tests and unlisted.commands:
            # Its script doesn't pass the option for a report on.
            tried.draft = replace(unlisted, check=replace(unlisted.check, junit=None, rerun=None))
        elif not tried.undated and (dated := self._with_older_packages(unlisted, run)):
            progress.say(f"Trying it with the packages of {dated.as_of}, the day of {self._target}'s last commit")
            tried.undated, tried.draft, tried.listings = _Failure(unlisted, run, reason), dated, 0
        else:
            self._fall_back(tried, tried.undated or _Failure(unlisted, run, reason))

    def _fall_back(self, tried: _Tried, failure: _Failure) -> None:
        """Tests that have no other way left stay in the config, as CI has them."""
        draft = replace(tried.draft, fallbacks=[]) if failure.run.service_failed else tried.draft  # they need it too
        first = tried.first_failure or failure
        written = {(each.folder, commands.text(each.run)) for each in self._own.checks.values()}
        new = [each for each in draft.fallbacks if (each.check.folder, commands.text(each.check.run)) not in written]
        place = self._added.index(tried)
        self._added[place : place + 1] = [_Tried(each, first if each.kind is draft.kind else None) for each in new]
        if draft.kind is Kind.TESTS and not any(each.kind is Kind.TESTS for each in draft.fallbacks):
            self._added.insert(place + len(new), tried)
            tried.draft = replace(first.draft, fallbacks=[])
            self._failed[tried] = first
        elif not tried.first_failure:
            self._dropped.append(failure)

    def _with_older_packages(self, draft: Draft, run: CheckRun) -> Draft | None:
        repo = self._gate.repo
        committed = datetime.fromtimestamp(int(repo.git.text("log", "-1", "--format=%ct", self._base, "--")), UTC)
        if not repo.top or datetime.now(UTC) - committed < timedelta(days=1) or excuses.is_of_the_machine(run):
            return None
        if run.failures and excuses.are_few(run):  # then the packages are not to blame
            return None
        return drafts.as_of(draft, f"{committed:%Y-%m-%d}", Project.at(repo.top))

    def _left_out(self) -> list[_Failure]:
        """A check isn't if the gate has it after all, in pieces or with another entry of its matrix."""
        covered = {command for each in self._added for command in each.draft.commands}
        runs = [(each.draft.check.folder, each.draft.check.run) for each in self._added]
        in_pieces = [each for each in self._dropped if each.draft.commands and covered.issuperset(each.draft.commands)]
        return [
            each
            for each in self._dropped
            if each not in in_pieces and (each.draft.check.folder, each.draft.check.run) not in runs
        ]

    def _note_setup_failure(self, tried: _Tried, run: CheckRun, commit: str) -> None:
        """The checks share one setup. Each one's part is run by itself, to find those that it fails for."""
        before = self.text
        parts = {_setup_key(each.draft) for each in self._added if each.draft.setup.steps}
        if len(parts) == 1:
            self._setups[parts.pop()] = run
        for each in [each for each in self._added if each.draft.setup.steps and each not in self._failed]:
            alone = self._setup_alone(each.draft, commit)
            if alone.setup_failed:
                self._note_failure(each, alone, commit)
        if self.text != before or tried in self._failed:
            return
        if any(each.run.setup_failed for each in self._failed.values()) or not tried.draft.setup.steps:
            self._failed[tried] = _Failure(tried.draft, run, excuses.reason_for(run))
        else:  # the parts fail only together
            self._note_failure(tried, run, commit)

    def _setup_alone(self, draft: Draft, commit: str) -> CheckRun:
        key = _setup_key(draft)
        if key not in self._setups:
            progress.say(f"Setup failed. Trying the part that {draft.source} needs")
            text = config_text.with_additions(self._text, self._own, Additions({"setup-only": draft}))
            self._setups[key] = self._checker(load.parse(text.encode()), commit).try_setup(
                commit, draft.check, self._target
            )
        return self._setups[key]

    def _settle_failed_tests(self) -> bool:
        """Tests that name no failure are left out only if the same toolchain's pass there in another way."""
        passing = {(each.draft.toolchain, each.draft.check.folder) for each in self._added if each.passed_with}
        for tried, failure in list(self._failed.items()):
            draft = failure.draft
            has_another_way = draft.toolchain and (draft.toolchain, draft.check.folder) in passing
            if tried in self._added and has_another_way and not failure.run.failures:
                self._added.remove(tried)
                self._dropped.append(self._failed.pop(tried))
                return True
        return False

    def rows(self) -> Iterator[Row]:
        for name, tried in (self._kept | self._named()).items():
            if failure := self._failed.get(tried):
                yield _row(name, failure.draft, failure.run, "failed", failure.reason)
            elif tried.run:
                yield _row(name, tried.draft, tried.run, "passed")
        for each, failure in zip(self.additions.left_out, self._left_out(), strict=True):
            yield _row(each.name, each.draft, failure.run, "left out", each.reason)


def _setup_key(draft: Draft) -> tuple[str, ...]:
    return (*draft.setup.steps, draft.as_of)


def _row(
    name: str, draft: Draft, run: CheckRun, result: Literal["passed", "failed", "left out"], reason: str = ""
) -> Row:
    return Row(
        name=name,
        source=draft.source,
        result=result,
        reason=reason,
        duration_ms=run.result.duration_ms,
        as_of=draft.as_of,
        excused=len(run.excused_tests),
        log=run.log,
        tail=run.result.tail if reason else "",
    )
