"""Run one check on one commit: the cache, the attempts, and what they add up to."""

import os
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from gitloop import progress, toolchains
from gitloop.checks import cache, known_failures, named
from gitloop.checks.cache import Fit
from gitloop.checks.named import Named, Words
from gitloop.checks.parent import Parent
from gitloop.checks.result import CheckResult, CheckRun
from gitloop.checks.run import attempt
from gitloop.checks.run.copies import Copies
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.checks.selection import Mode, Selection
from gitloop.errors import Blocked
from gitloop.execution import needs, site
from gitloop.execution.job import ReadyIsolation
from gitloop.execution.site import Need, Site
from gitloop.git import private, worktrees
from gitloop.policy.config import Check, Config
from gitloop.records import digest


class Checker:
    def __init__(
        self, gate: GateWorktree, target: str, config: Config, *, use_cache: bool = True, fit: Fit = Fit.CHANGE
    ) -> None:
        self.repo = gate.repo
        self.gate = gate
        self.config = config
        self.use_cache = use_cache
        self._fit = fit
        self.target = target
        self._reuses_bytecode = False
        self.parent = Parent(gate.repo)
        self._baselines: dict[tuple[str, str], CheckRun] = {}
        self._reruns: dict[tuple[str, str | None, str, Selection, int], CheckRun] = {}
        self._setups: dict[str, CheckRun] = {}
        self._services: dict[tuple[str, str], CheckRun] = {}
        self._excused: dict[tuple[str, str], list[str]] = {}
        self._tried_on_target: set[tuple[str, str]] = set()
        self._named: dict[tuple[str, str], Named] = {}
        self._on_cluster: dict[tuple[str, Words], str] = {}  # surroundings, since asking takes a second

    @cached_property
    def copies(self) -> Copies:
        copies = Copies.of(self.repo, self.target, self.config.worktree.copy)
        return copies.only(self.config.cluster.copy) if self.gate.site.cluster else copies

    def reusing_bytecode(self, changed: dict[str, Check] | None = None) -> "Checker":
        """For many short runs on other code than a candidate's, with these checks changed. No pass is cached."""
        config = replace(self.config, checks=self.config.checks | (changed or {}))
        checker = Checker(self.gate, self.target, config, use_cache=self.use_cache)
        checker.parent = self.parent
        checker._reuses_bytecode = True
        return checker

    def run(
        self, commit: str, name: str, check: Check, subject: str, *, reuse: bool = False, retry: bool = True
    ) -> CheckRun:
        """`subject` says what `commit` is, for progress lines. `reuse` takes a cached pass even under --no-cache."""
        fit = Fit.INPUTS if reuse else self._fit if self.use_cache else None
        run = self._unless_cached(commit, name, check, subject, fit, is_quiet=reuse)
        return self.retry(commit, name, check, subject, run) if retry else run

    def _unless_cached(
        self, commit: str, name: str, check: Check, subject: str, fit: Fit | None, *, is_quiet: bool = False
    ) -> CheckRun:
        label = f"{name} on {subject}"
        try:
            self._isolation(check)
        except Blocked as error:
            if site.is_unreachable(error):
                raise
            return attempt.not_started(name, check, error.message)
        self._try_known_failures(commit, name, check)
        if check.stage == "post-merge":
            return self._attempt(commit, name, check, label)
        key = self._key(commit, check)
        known = cache.look_up(self.repo, key, lambda: self._surroundings(commit, check), fit) if fit else None
        if known:
            if not is_quiet:
                progress.say(f"{label}: passed before (--no-cache runs it again)")
            return replace(known, result=replace(known.result, name=name))
        run = self._attempt(commit, name, check, label, words=self._named_by(commit, check).words)
        if not run.has_no_verdict and not self._reuses_bytecode:
            cache.remember(self.repo, key, run)
        return run

    def experiment(self, commit: str, name: str, subject: str, only: Selection | None = None) -> CheckRun:
        """One attempt that leaves nothing in the cache. With `only`, of just those tests, if the check can do that."""
        check = self.config.checks[name]
        if only and (only.tests or only.files) and check.rerun:
            return self.rerun(commit, name, check, subject, only)
        known = self._earlier_pass(commit, check, Fit.INPUTS)
        return known or self._attempt(commit, name, check, f"{name} on {subject}")

    def once(self, commit: str, name: str, check: Check, subject: str, only: Selection | None = None) -> CheckRun:
        """One attempt, which is neither looked up nor remembered."""
        label = f"{name} on {subject}"
        return self._attempt(commit, name, check, f"{_selected(only)} of {label}" if only else label, only)

    def conditions(self, commit: str, check: Check) -> str:
        """An id for all that decides the check's result on this commit."""
        key = self._key(commit, check)
        return private.fingerprint(self.repo, [key.subject, key.conditions, self._surroundings(commit, check)])

    def rerun(self, commit: str, name: str, check: Check, subject: str, only: Selection, turn: int = 0) -> CheckRun:
        """Only some tests. It is remembered by this checker alone; another `turn` runs them again."""
        key = self.repo.tree(commit), self.parent.of(commit), name, only, turn
        if key not in self._reruns:
            label = f"{_selected(only)} of {name} on {subject}"
            if turn:
                label += ", again"
            run = self._attempt(commit, name, check, label, only)
            ran_none = only.tests and run.is_plain_exit and run.result.tests == 0
            if ran_none and toolchains.runner_of(check).refuses_missing_tests:
                run = self._attempt(commit, name, check, label, only._replace(mode=Mode.ALL_CASES))
            self._reruns[key] = run
        return self._reruns[key]

    def retry(self, commit: str, name: str, check: Check, subject: str, run: CheckRun) -> CheckRun:
        """Spend the retries that a failure has left."""
        while run.has_retries_left(check):
            run = self.again(commit, name, check, subject, run)
        return run

    def again(self, commit: str, name: str, check: Check, subject: str, failure: CheckRun) -> CheckRun:
        """One more attempt at the whole check. A pass is then flaky."""
        return self._attempt(commit, name, check, f"{name} on {subject}, again", last=failure.result)

    def baseline(self, commit: str, name: str, check: Check, subject: str, failing: Collection[str] = ()) -> CheckRun:
        """For a commit that several failures are compared with. Even a failure is remembered, by this checker.

        A pass on another tree says nothing of it. It needs no retry if it fails one of the tests that are known to be
        `failing` there.
        """
        if (commit, name) not in self._baselines:
            run = self._unless_cached(commit, name, check, subject, Fit.TREE if self.use_cache else None)
            is_sure = any(test in run.failures for test in failing)
            self._baselines[commit, name] = run if is_sure else self.retry(commit, name, check, subject, run)
        return self._baselines[commit, name]

    def try_setup(self, commit: str, check: Check, subject: str) -> CheckRun:
        """Only the setup that `check` gets. Neither a cached pass nor its earlier output shows that it still works."""
        if commit not in self._setups:
            nothing = replace(check, run="true", junit=None, report=None, services=[], known_failures=[])
            label = f"setup on {subject}"
            asked = attempt.CheckAttempt(
                self.parent.head_for(commit),
                "setup",
                nothing,
                self.config,
                self._isolation(check),
                label,
                renews_setup=True,
            )
            run = self._setups[commit] = attempt.run_check(self.gate, asked, self.copies, self.target)
            progress.say(f"{label}: {'failed' if run.setup_failed else run.result.status}")
        return self._setups[commit]

    def try_services(self, commit: str, name: str, check: Check, subject: str, *, in_use: bool) -> CheckRun:
        """Only start them; or, `in_use`, run the check too. A cached pass doesn't show that they still work."""
        if not in_use:
            check = replace(check, run="true", folder="", junit=None, report=None, known_failures=[])
        key = commit, digest(check)
        if key not in self._services:
            label = f"{name} on {subject}" if in_use else f"the services of {name} on {subject}"
            self._services[key] = self._attempt(commit, name, check, label)
        return self._services[key]

    def run_all(self, commit: str, checks: dict[str, Check], subject: str) -> list[CheckRun]:
        """Stops at the first check that doesn't pass."""
        runs = []
        for name, check in checks.items():
            runs.append(self.run(commit, name, check, subject))
            if not runs[-1].passed:
                break
        return runs

    def has_passed(self, commit: str, check: Check, fit: Fit = Fit.INPUTS) -> bool:
        return self._earlier_pass(commit, check, fit) is not None

    def _earlier_pass(self, commit: str, check: Check, fit: Fit) -> CheckRun | None:
        if check.stage == "post-merge":
            return None
        return cache.look_up(self.repo, self._key(commit, check), lambda: self._surroundings(commit, check), fit)

    def _as_in_force(self, check: Check) -> Check:
        """With only those of its known failures that are still excused."""
        target = self.parent.target
        if not check.known_failures or not target:
            return check
        key = target, digest(check)
        if key not in self._excused:
            self._excused[key] = known_failures.still_excused(self.repo, target, check)
        return replace(check, known_failures=self._excused[key])

    def _try_known_failures(self, commit: str, name: str, check: Check) -> None:
        """On the target, where one may pass by now. Its last landing has usually shown that."""
        target = self.parent.target
        if check.known_failures and target and commit != target and (target, name) not in self._tried_on_target:
            self._tried_on_target.add((target, name))
            run = self._unless_cached(target, name, check, self.target, Fit.INPUTS, is_quiet=True)
            known_failures.remember(self.repo, self.repo.tree(target), self._as_in_force(check), run)
            del self._excused[target, digest(check)]

    def _key(self, commit: str, check: Check) -> cache.Key:
        check = self._as_in_force(check)
        setting = [self.copies.digests, self._isolation(check), *self.config.services_of(check).values()]
        files = set(self._named_by(commit, check).files)
        if check.inputs is not None:  # its tools' settings are inputs too
            from gitloop.toolchains.loosening import Judge

            files |= Judge(self.repo, commit, replace(self.config, checks={"check": check})).files()
        return cache.key(self.repo, commit, self.parent, self.config, check, files, setting)

    def _named_by(self, commit: str, check: Check) -> Named:
        key = self.repo.tree(commit), digest([check.from_root(), check.services])
        if key not in self._named:
            of_services = [command for each in self.config.services_of(check).values() for command in each.commands()]
            started = filter(None, [check.from_root(), self.config.worktree.setup, *of_services])
            self._named[key] = named.by(self.repo, commit, started, self._own_folders_on_path)
        return self._named[key]

    @cached_property
    def _own_folders_on_path(self) -> list[str]:
        """From a worktree's root."""
        roots = [each.path for each in worktrees.every(self.repo)]
        folders = [entry for entry in os.get_exec_path() if not os.path.isabs(entry)]
        for path in (Path(entry).resolve() for entry in os.get_exec_path() if os.path.isabs(entry)):
            folders += [str(path.relative_to(root)) for root in roots if path.is_relative_to(root)]
        return folders

    def _surroundings(self, commit: str, check: Check) -> str:
        words = self._named_by(commit, check).words
        isolation = self._isolation(check)
        asked = attempt.CheckAttempt(commit, "", check, self.config, isolation, "a look at a node", words=words)
        if not self.gate.site.cluster:
            return attempt.expected_surroundings(self.gate, asked, self.target)
        key = digest(check), words
        if key not in self._on_cluster:
            self._on_cluster[key] = attempt.expected_surroundings(self.gate, asked, self.target)
        return self._on_cluster[key]

    def _isolation(self, check: Check) -> ReadyIsolation:
        return needs.prepare(self.repo, self.gate.site, [_need(self.config, check, self.gate.site)])[0]

    def _attempt(
        self,
        commit: str,
        name: str,
        check: Check,
        label: str,
        only: Selection | None = None,
        last: CheckResult | None = None,
        words: Words | None = None,
    ) -> CheckRun:
        isolation = self._isolation(check)
        check = self._as_in_force(check)
        head = self.parent.head_for(commit)
        asked = attempt.CheckAttempt(
            head, name, check, self.config, isolation, label, only, words=words, reuses_bytecode=self._reuses_bytecode
        )
        run = attempt.run_check(self.gate, asked, self.copies, self.target)
        if not only and not self._reuses_bytecode:
            known_failures.remember(self.repo, self.repo.tree(commit), check, run)
        if last:
            duration = last.duration_ms + run.result.duration_ms
            run.result = replace(run.result, attempts=last.attempts + 1, flaky=run.passed, duration_ms=duration)
            now_passing = [test for test in last.failed_tests if test in run.passed_tests]
            run.result.flaky_tests = list(dict.fromkeys([*last.flaky_tests, *now_passing]))
        progress.say(f"{label}: {_outcome(run, only)} ({run.result.duration_ms / 1000:.1f} s)")
        return run


def _selected(only: Selection) -> str:
    if only.mode is Mode.LIST:
        return "the list of tests"
    return "1 test" if len(only.tests) == 1 else f"{len(only.tests) or 'some'} tests"


def _outcome(run: CheckRun, only: Selection | None) -> str:
    if run.setup_failed:
        return "not run, since setup failed"
    if run.service_failed:
        return "no verdict, since a service failed"
    if only and only.mode is Mode.LIST:
        return "read"
    if only and run.passed and run.result.exit_code is None:
        return "none of them is there"
    if only and run.skipped_tests and not run.passed_tests and not run.failures:
        return "skipped"
    outcome = "passed, but only on a retry (flaky)" if run.result.flaky else run.result.status
    return f"{outcome}, with {run.result.excuse}" if run.result.excuse else outcome


def _need(config: Config, check: Check, where: Site) -> Need:
    spec = config.isolation(check.isolation, where.isolation)
    return Need(
        replace(spec, env=[*(spec.env or ()), *check.env]) if spec.mode == "container" else spec, check.resources
    )


def needs_of(config: Config, where: Site) -> list[Need]:
    return [_need(config, check, where) for check in config.checks.values()]
