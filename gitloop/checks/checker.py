"""Run one check on one commit: the cache, the attempts, and what they add up to."""

from collections.abc import Collection

from msgspec.structs import replace

from gitloop import progress, toolchains
from gitloop.checks import cache
from gitloop.checks.result import CheckResult, CheckRun
from gitloop.checks.run import attempt
from gitloop.checks.run.copies import Copies
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.checks.selection import Mode, Selection
from gitloop.errors import Blocked
from gitloop.execution import needs, site
from gitloop.execution.job import ReadyIsolation
from gitloop.execution.site import Need, Site
from gitloop.policy.config import Check, Config


class Checker:
    def __init__(self, gate: GateWorktree, target: str, config: Config, *, use_cache: bool = True) -> None:
        self.repo = gate.repo
        self.gate = gate
        self.config = config
        self.use_cache = use_cache
        self.target = target
        copies = Copies.of(gate.repo, target, config.worktree.copy)
        self.copies = copies.only(config.cluster.copy) if gate.site.cluster else copies
        self._baselines: dict[tuple[str, str], CheckRun] = {}
        self._reruns: dict[tuple[str, str, Selection, int], CheckRun] = {}
        self._setups: dict[str, CheckRun] = {}

    def run(
        self, commit: str, name: str, check: Check, subject: str, *, reuse: bool = False, retry: bool = True
    ) -> CheckRun:
        """`subject` says what `commit` is, for progress lines. `reuse` takes a cached pass even under --no-cache."""
        label = f"{name} on {subject}"
        try:
            self._isolation(check)
        except Blocked as error:
            if site.is_unreachable(error):
                raise
            return attempt.not_started(name, check, error.message)
        key = self._key(commit, check) if check.stage != "post-merge" else None
        known = cache.look_up(self.repo, key) if key and (self.use_cache or reuse) else None
        if known:
            if not reuse:
                progress.say(f"{label}: passed before (--no-cache runs it again)")
            return replace(known, result=replace(known.result, name=name))
        run = self._attempt(commit, name, check, label)
        if key and not run.has_no_verdict:
            cache.remember(self.repo, key, run)
        return self.retry(commit, name, check, subject, run) if retry else run

    def experiment(self, commit: str, name: str, subject: str, only: Selection | None = None) -> CheckRun:
        """One attempt that leaves nothing in the cache. With `only`, of just those tests, if the check can do that."""
        check = self.config.checks[name]
        if only and (only.tests or only.files) and check.rerun:
            return self.rerun(commit, name, check, subject, only)
        known = cache.look_up(self.repo, self._key(commit, check)) if check.stage != "post-merge" else None
        return known or self._attempt(commit, name, check, f"{name} on {subject}")

    def rerun(self, commit: str, name: str, check: Check, subject: str, only: Selection, turn: int = 0) -> CheckRun:
        """Only some tests. It is remembered by this checker alone; another `turn` runs them again."""
        key = self.repo.tree(commit), name, only, turn
        if key not in self._reruns:
            label = f"{_selected(only)} of {name} on {subject}"
            if turn:
                label += ", again"
            run = self._attempt(commit, name, check, label, only)
            ran_none = only.tests and run.failed and run.result.tests == 0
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

        It needs no retry if it fails one of the tests that are known to be `failing` there.
        """
        if (commit, name) not in self._baselines:
            run = self.run(commit, name, check, subject, retry=False)
            is_sure = any(test in run.failures for test in failing)
            self._baselines[commit, name] = run if is_sure else self.retry(commit, name, check, subject, run)
        return self._baselines[commit, name]

    def try_setup(self, commit: str, check: Check, subject: str) -> CheckRun:
        """Only the setup that `check` gets. Neither a cached pass nor its earlier output shows that it still works."""
        if commit not in self._setups:
            nothing = replace(check, run="true", junit=None, report=None)
            label = f"setup on {subject}"
            asked = attempt.CheckAttempt(
                commit, "setup", nothing, self.config, self._isolation(check), label, renews_setup=True
            )
            run = self._setups[commit] = attempt.run_check(self.gate, asked, self.copies, self.target)
            progress.say(f"{label}: {'failed' if run.setup_failed else run.result.status}")
        return self._setups[commit]

    def run_all(self, commit: str, checks: dict[str, Check], subject: str) -> list[CheckRun]:
        """Stops at the first check that doesn't pass."""
        runs = []
        for name, check in checks.items():
            runs.append(self.run(commit, name, check, subject))
            if not runs[-1].passed:
                break
        return runs

    def has_passed(self, commit: str, check: Check) -> bool:
        return cache.look_up(self.repo, self._key(commit, check)) is not None

    def _key(self, commit: str, check: Check) -> cache.Key:
        return cache.key(self.repo, commit, self.config, check, self.copies.digests, self._isolation(check))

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
    ) -> CheckRun:
        isolation = self._isolation(check)
        asked = attempt.CheckAttempt(commit, name, check, self.config, isolation, label, only)
        run = attempt.run_check(self.gate, asked, self.copies, self.target)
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
    if only and only.mode is Mode.LIST:
        return "read"
    if only and run.passed and run.result.exit_code is None:
        return "none of them is there"
    if only and run.skipped_tests and not run.passed_tests and not run.failures:
        return "skipped"
    return "passed, but only on a retry (flaky)" if run.result.flaky else run.result.status


def _need(config: Config, check: Check, where: Site) -> Need:
    spec = config.isolation(check.isolation, where.isolation)
    return Need(
        replace(spec, env=[*(spec.env or ()), *check.env]) if spec.mode == "container" else spec, check.resources
    )


def needs_of(config: Config, where: Site) -> list[Need]:
    return [_need(config, check, where) for check in config.checks.values()]
