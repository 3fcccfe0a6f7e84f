"""Run one check on one commit: the cache, the attempts, and what they add up to."""

import os
from contextlib import AbstractContextManager, nullcontext

from msgspec.structs import replace

from gitloop import files, progress
from gitloop.checks import cache, junit, log, redirect
from gitloop.checks.gate import Gate
from gitloop.checks.provision import Copies, SetupFailed
from gitloop.checks.redact import Redactor, without_paths
from gitloop.checks.result import CheckResult, CheckRun
from gitloop.errors import Blocked
from gitloop.execution.local import Exit, Job
from gitloop.git.cli import scrubbed_environment
from gitloop.policy.config import Check, Config
from gitloop.policy.values import seconds
from gitloop.process import locks

_MOST_FAILED_TESTS = 50


class Checker:
    def __init__(self, gate: Gate, target: str, config: Config, *, use_cache: bool = True) -> None:
        self.repo = gate.repo
        self.gate = gate
        self.config = config
        self.use_cache = use_cache
        self.copies = Copies(gate.repo, target, config.worktree.copy)
        self._baselines: dict[tuple[str, str], CheckRun] = {}

    def run(
        self, commit: str, name: str, check: Check, subject: str, *, reuse: bool = False, retry: bool = True
    ) -> CheckRun:
        """`subject` says what `commit` is, for progress lines. `reuse` takes a cached pass even under --no-cache."""
        label = f"{name} on {subject}"
        key = self._key(commit, check) if check.stage != "post-merge" else None
        if key and (self.use_cache or reuse) and (known := cache.look_up(self.repo, key)):
            if not reuse:
                progress.say(f"{label}: passed before (--no-cache runs it again)")
            return replace(known, result=replace(known.result, name=name))
        run = self._attempt(commit, name, check, label, None)
        if key and run.result.status != "error":
            cache.remember(self.repo, key, run)
        return self.retry(commit, name, check, subject, run) if retry else run

    def retry(self, commit: str, name: str, check: Check, subject: str, run: CheckRun) -> CheckRun:
        """Spend the retries that a failure has left. Only a failure that repeats may take a landing back."""
        retries = max(check.retries, 1) if check.stage == "post-merge" else check.retries
        while run.result.status == "failed" and run.result.attempts <= retries:
            run = self._attempt(commit, name, check, f"{name} on {subject}, again", run.result)
        return run

    def baseline(self, commit: str, name: str, check: Check, subject: str) -> CheckRun:
        """For a commit that several failures are compared with. Even a failure is remembered, by this checker."""
        if (commit, name) not in self._baselines:
            self._baselines[commit, name] = self.run(commit, name, check, subject)
        return self._baselines[commit, name]

    def verdict(self, commit: str, name: str, subject: str) -> CheckRun:
        """For callers to whom a check that can't start is the end."""
        run = self.run(commit, name, self.config.checks[name], subject)
        if run.result.status == "error":
            raise Blocked("check-error", f'"{name}" could not run on {subject}: {run.result.reason}', "git loop doctor")
        return run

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
        return cache.key(self.repo, commit, self.config, check, self.copies.digests, scrubbed_environment())

    def _attempt(self, commit: str, name: str, check: Check, label: str, last: CheckResult | None) -> CheckRun:
        with self._room(check):
            run = self._once(commit, name, check, label)
        if last:
            duration = last.duration_ms + run.result.duration_ms
            run.result = replace(run.result, attempts=last.attempts + 1, flaky=run.passed, duration_ms=duration)
        outcome = "passed, but only on a retry (flaky)" if run.result.flaky else run.result.status
        progress.say(f"{label}: {outcome} ({run.result.duration_ms / 1000:.1f} s)")
        return run

    def _room(self, check: Check) -> AbstractContextManager[None]:
        if not any(each.alone for each in self.config.checks.values()):
            return nullcontext()
        return locks.share(self.repo.lock("checks"), alone=check.alone)

    def _once(self, commit: str, name: str, check: Check, label: str) -> CheckRun:
        root = self.gate.path
        result = CheckResult(name=name, stage=check.stage, status="error", attempts=1)
        try:
            env = self.gate.prepare(commit, self.config.worktree, self.copies)
        except SetupFailed as failure:
            result = replace(result, reason=failure.cause, tail=without_paths(failure.logged.tail, root))
            return CheckRun(result, log=failure.logged.path)
        except (Blocked, OSError) as error:
            reason = without_paths(Redactor(os.environ).text(f"its worktree could not be prepared: {error}"), root)
            return CheckRun(replace(result, reason=reason))
        if check.junit and (root / check.junit).parent.resolve().is_relative_to(root):
            files.remove(root / check.junit)  # a committed or kept report must not speak for this run
        redactor = Redactor(env, self.copies.paths.values())
        job = Job(redirect.keep_site(check.run), root, env, seconds(check.timeout))
        logged = log.run(log.new_path(self.repo, name), job, redactor, label)
        report = junit.read(root, check.junit) if check.junit else junit.Report([], [])

        def stored(text: str) -> str:
            return without_paths(redactor.text(text), root)

        reason = _failure(logged.exit, check) or report.problem
        result = replace(
            result,
            status="error" if logged.exit.status is None else "failed" if reason else "passed",
            duration_ms=logged.exit.duration_ms,
            exit_code=logged.exit.status,
            reason=stored(reason),
            output_digest=logged.digest,
            tail=stored(logged.tail),
            failed_tests=[stored(test) for test in report.failed[:_MOST_FAILED_TESTS]],
        )
        passed, asserted, skipped = (
            list(map(stored, each)) for each in (report.passed, report.asserted, report.skipped)
        )
        return CheckRun(result, passed, logged.path, asserted, skipped)


def _failure(exit: Exit, check: Check) -> str:
    if exit.stopped:
        return f"timed out after {check.timeout}{'' if isinstance(check.timeout, str) else ' s'}"
    return exit.failure
