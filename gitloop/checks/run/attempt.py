"""One attempt at one check: here, or on a node of the cluster."""

import os
import re
import shutil
from contextlib import nullcontext
from pathlib import Path
from tempfile import gettempdir
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec.structs import replace

from gitloop import files, toolchains
from gitloop.checks import selection
from gitloop.checks.result import CheckResult, CheckRun
from gitloop.checks.run import gate_worktree, log
from gitloop.checks.run.copies import Copies, Payload
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.checks.run.provision import SetupFailed
from gitloop.checks.run.redact import Redactor, without_paths
from gitloop.checks.selection import Selection
from gitloop.errors import Blocked
from gitloop.execution import local, site
from gitloop.execution.job import Job, ReadyIsolation
from gitloop.git import worktrees
from gitloop.git.cli import FORGE_TOKENS
from gitloop.policy.config import Check, Config
from gitloop.policy.values import seconds
from gitloop.process import locks
from gitloop.source.ids import TestId
from gitloop.toolchains import environment, junit
from gitloop.toolchains.runners.base import CaseOutcome, Report

if TYPE_CHECKING:
    from gitloop.execution.node import NodeSession

_MOST_FAILED_TESTS = 50
_LONGEST_MESSAGE = 1000
_LITTLE_ROOM = 1 << 30


class CheckAttempt(NamedTuple):
    commit: str
    name: str
    check: Check
    config: Config
    isolation: ReadyIsolation
    label: str
    only: Selection | None = None  # for `rerun`


def not_started(name: str, check: Check, cause: str) -> CheckRun:
    reason = without_paths(Redactor(os.environ).text(cause))
    return CheckRun(CheckResult(name=name, stage=check.stage, status="error", attempts=1, reason=reason))


def run_check(gate: GateWorktree, attempt: CheckAttempt, copies: Copies, target: str) -> CheckRun:
    if not gate.site.cluster:
        return _on_this_machine(gate, attempt, copies, {})
    from gitloop.execution import cluster

    path = log.new_path(gate.repo, attempt.name)
    check = attempt.check
    remote_job = cluster.RemoteJob(
        gate.site.cluster, attempt.label, path, [attempt.commit], target, check.resources, is_urgent=True
    )
    try:
        run: CheckRun = cluster.send(
            gate.repo, remote_job, _on_node, attempt, copies.payload([*check.env, *attempt.config.cluster.env])
        )
    except Blocked as error:
        if site.is_unreachable(error):
            raise
        return not_started(attempt.name, check, error.message)
    return replace(run, log=path)


def _on_node(session: "NodeSession", attempt: CheckAttempt, payload: Payload) -> CheckRun:
    with gate_worktree.lease(session.repo, gate_worktree.NODE_CHECKS) as gate:
        run = _on_this_machine(gate, attempt, payload.open(session.folder / "copies"), payload.variables)
    if run.log:
        files.remove(session.log, within=session.folder)
        files.move(run.log, session.log)
    return replace(run, result=replace(run.result, node=session.name))


def _on_this_machine(gate: GateWorktree, attempt: CheckAttempt, copies: Copies, variables: dict[str, str]) -> CheckRun:
    takes_turns = any(each.alone for each in attempt.config.checks.values())
    turn = locks.share(gate.repo.lock("checks"), alone=attempt.check.alone) if takes_turns else nullcontext()
    with turn, local.reaper_ready():
        return _run(gate, attempt, copies, variables)


def _run(gate: GateWorktree, attempt: CheckAttempt, copies: Copies, variables: dict[str, str]) -> CheckRun:
    commit, name, check, config, isolation, label, only = attempt
    root = gate.path
    result = CheckResult(name=name, stage=check.stage, status="error", attempts=1, **isolation.stamp())
    result = replace(result, tree=gate.repo.tree(commit), partial=bool(only))
    variables = {
        name: os.environ[name] for name in config.declared_variables() if name in FORGE_TOKENS and name in os.environ
    } | variables
    try:
        env = environment.as_checks_get(gate.prepare(commit, config.worktree, copies, isolation, variables), check.env)
        worktree = worktrees.at(gate.repo, root)
        if worktree and isolation.spec.mode != "container":
            env = environment.for_check(env, check.run, worktree)
    except SetupFailed as failure:
        result = replace(result, reason=failure.cause, tail=without_paths(failure.logged.tail, root))
        return CheckRun(result, log=failure.logged.path, setup_failed=True)
    except (Blocked, OSError) as error:
        return not_started(name, check, f"its worktree could not be prepared: {error}")
    command = selection.command(check, only, root) if only else check.run
    if not command:
        return CheckRun(replace(result, status="passed", reason="none of those tests is there"))
    if only:
        env = env | {selection.PATTERN: selection.pattern(check, only)}
    if check.junit and (root / check.junit).parent.resolve().is_relative_to(root):
        files.remove(root / check.junit, within=root)  # a committed or kept report must not speak for this run
    if isolation.spec.mode == "container":  # which otherwise gets only what differs from the caller's
        passed_in = [*(isolation.spec.env or ()), *environment.ALWAYS_SET]
        isolation = isolation._replace(spec=replace(isolation.spec, env=passed_in))
    redactor = Redactor(env, copies.paths.values())
    job = Job(repo=gate.repo, isolation=isolation, command=command, cwd=root, env=env, timeout=seconds(check.timeout))
    logged = log.run(log.new_path(gate.repo, name), job, redactor, label)
    report = junit.read(root, check.junit) if check.junit else Report()
    if check.report:
        runner = toolchains.runner_of(check)
        lines = log.lines_of(logged.path.read_bytes())
        report = runner.read_output(lines)
        if runner.passing_line:
            lines = [line for line in lines if not re.match(runner.passing_line, line)]
        logged = logged._replace(tail=log.tail_of(lines))

    def stored(text: str) -> str:
        return without_paths(redactor.text(text), root)

    def tests(*outcomes: CaseOutcome) -> list[TestId]:
        return [TestId(stored(test)) for test in report.tests(*outcomes)]

    exit = logged.exit
    timed_out = f"timed out after {check.timeout}{'' if isinstance(check.timeout, str) else ' s'}"
    reason = timed_out if exit.stopped else exit.failure or report.problem
    status: Literal["passed", "failed", "error"] = "failed" if reason else "passed"
    if exit.status is None or (report.is_over_limit and not exit.failure):
        status = "error"
    elif reason and _has_filled_a_disk(logged, report, root):
        status, reason = "error", "a disk is full"
    result = replace(
        result,
        status=status,
        duration_ms=exit.duration_ms,
        exit_code=exit.status,
        reason=stored(reason),
        output_digest=logged.digest,
        tail=stored(logged.tail),
        failed_tests=[str(test) for test in tests(CaseOutcome.FAILED, CaseOutcome.ERROR)[:_MOST_FAILED_TESTS]],
        tests=len(report.outcomes) if check.names_its_tests else None,
    )
    return CheckRun(
        result,
        passed_tests=tests(CaseOutcome.PASSED),
        log=logged.path,
        asserted=tests(CaseOutcome.FAILED),
        skipped_tests=tests(CaseOutcome.SKIPPED),
        failures={TestId(stored(test)): stored(text[:_LONGEST_MESSAGE]) for test, text in report.failures.items()},
        may_hide_failures=bool(reason) and _may_hide_failures(logged),
        is_plain_exit=status == "failed" and (exit.status or 0) > 0 and not (exit.stopped or exit.error),
    )


def _may_hide_failures(logged: log.Logged) -> bool:
    """By the signs of every runner, since a command may start several."""
    signs = [sign for runner in toolchains.known_runners().values() for sign in runner.hides_failures]
    return bool(logged.exit.stopped or re.search("|".join(signs).encode(), logged.path.read_bytes(), re.MULTILINE))


def _has_filled_a_disk(logged: log.Logged, report: Report, root: Path) -> bool:
    """A test that fails may only be about a full disk. It is believed if there is little room indeed."""
    if not re.search(rb"No space left on device|ENOSPC|[Dd]isk quota exceeded", logged.path.read_bytes()):
        return False
    return not report.failures or any(shutil.disk_usage(place).free < _LITTLE_ROOM for place in (root, gettempdir()))
