"""One attempt at one check: here, or on a node of the cluster."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from tempfile import gettempdir
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from gitloop import files, toolchains
from gitloop.checks import known_failures, selection, services
from gitloop.checks.named import Words
from gitloop.checks.result import CheckResult, CheckRun
from gitloop.checks.run import gate_worktree, log, rewrites, surroundings
from gitloop.checks.run.copies import Copies, Payload
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.checks.run.provision import SetupFailed
from gitloop.checks.run.redact import Redactor, without_paths
from gitloop.checks.selection import Mode, Selection
from gitloop.errors import Blocked, listing
from gitloop.execution import local, site
from gitloop.execution.job import Job, ReadyIsolation
from gitloop.git.cli import FORGE_TOKENS
from gitloop.policy import commands
from gitloop.policy.config import Check, Config
from gitloop.policy.values import Command, seconds
from gitloop.process import locks
from gitloop.records import readable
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
    renews_setup: bool = False  # even if the gate still has what it made
    words: Words | None = None  # of its commands and scripts, if its pass may be cached
    reuses_bytecode: bool = False


def not_started(name: str, check: Check, cause: str) -> CheckRun:
    reason = without_paths(Redactor(os.environ).text(cause))
    return CheckRun(CheckResult(name=name, stage=check.stage, status="error", attempts=1, reason=reason))


def run_check(gate: GateWorktree, attempt: CheckAttempt, copies: Copies, target: str) -> CheckRun:
    if not gate.site.cluster:
        return _on_this_machine(gate, attempt, copies, {})
    path = log.new_path(gate.repo, attempt.name)
    try:
        run: CheckRun = _send(gate, _on_node, attempt, copies, target, path)
    except Blocked as error:
        if site.is_unreachable(error):
            raise
        return not_started(attempt.name, attempt.check, error.message)
    return replace(run, log=path)


def expected_surroundings(gate: GateWorktree, attempt: CheckAttempt, target: str) -> str:
    """Those that the attempt would have. On a cluster, one of the nodes that could run it is asked."""
    if not gate.site.cluster:
        return _surroundings_in(gate, attempt, {})
    try:
        return str(_send(gate, _surroundings_on_node, attempt, Copies(gate.path), target, Path(os.devnull)))
    except Blocked as error:
        if site.is_unreachable(error):
            raise
        return ""


def _surroundings_on_node(session: "NodeSession", attempt: CheckAttempt, payload: Payload) -> str:
    with gate_worktree.lease(session.repo, gate_worktree.NODE_CHECKS) as gate:
        return _surroundings_in(gate, attempt, payload.variables)


def _surroundings_in(gate: GateWorktree, attempt: CheckAttempt, variables: dict[str, str]) -> str:
    check = attempt.check
    env = environment.as_checks_get(gate.environment(_with_tokens(attempt.config, variables)), check.env)
    return surroundings.describe(env, check.env, attempt.words or Words(), gate.path, attempt.isolation)


def _with_tokens(config: Config, variables: dict[str, str]) -> dict[str, str]:
    declared = config.declared_variables()
    return {name: os.environ[name] for name in declared if name in FORGE_TOKENS and name in os.environ} | variables


def _send(
    gate: GateWorktree, function: Callable[..., object], attempt: CheckAttempt, copies: Copies, target: str, log: Path
) -> Any:
    from gitloop.execution import cluster

    assert gate.site.cluster
    check = attempt.check
    remote_job = cluster.RemoteJob(
        gate.site.cluster, attempt.label, log, [attempt.commit], target, check.resources, is_urgent=True
    )
    payload = copies.payload([*check.env, *attempt.config.cluster.env])
    return cluster.send(gate.repo, remote_job, function, attempt, payload)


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
    commit, name, check, config, isolation, label, only, renews_setup, words, reuses_bytecode = attempt
    gate.move_for(commit)
    root = gate.path
    result = CheckResult(name=name, stage=check.stage, status="error", attempts=1, **isolation.stamp())
    result = replace(result, tree=gate.repo.tree(commit), partial=bool(only))
    try:
        variables = _with_tokens(config, variables)
        env = gate.prepare(
            commit,
            config.worktree,
            copies,
            isolation,
            variables,
            renews_setup=renews_setup,
            reuses_bytecode=reuses_bytecode,
        )
        env = environment.as_checks_get(env, check.env)
        described = surroundings.describe(env, check.env, words, root, isolation) if words else ""
        worktree = gate.worktree()
        if isolation.spec.mode != "container":
            env = environment.for_check(env, _with_services(config, check), worktree)
    except SetupFailed as failure:
        result = replace(result, reason=failure.cause, tail=without_paths(failure.logged.tail, root))
        return CheckRun(result, log=failure.logged.path, setup_failed=True, setup_status=failure.logged.exit.status)
    except (Blocked, OSError) as error:
        return not_started(name, check, f"its worktree could not be prepared: {error}")
    command = selection.command(check, only, root) if only else check.from_root()
    if not command:
        return CheckRun(replace(result, status="passed", reason="none of those tests is there"))
    if only:
        env = env | {selection.PATTERN: selection.pattern(check, only)}
    old_reports = junit.find(root, check)
    for path in old_reports:
        if path.parent.resolve().is_relative_to(root):
            files.remove(path, within=root)  # a committed or kept report must not speak for this run
    if isolation.spec.mode == "container":  # which otherwise gets only what differs from the caller's
        passed_in = [*(isolation.spec.env or ()), *environment.ALWAYS_SET]
        isolation = isolation._replace(spec=replace(isolation.spec, env=passed_in))
    redactor = Redactor(env, copies.paths.values())
    job = Job(repo=gate.repo, isolation=isolation, command=command, cwd=root, env=env, timeout=seconds(check.timeout))
    is_read = check.report or (only and only.mode is Mode.LIST)
    head = log.READ_WHOLE if is_read else log.HEAD
    with services.prepared(config.services_of(check), job, redactor.redact) as served:
        logged = log.run(log.new_path(gate.repo, name), served.job, redactor, label, served.check_monitor(), head=head)
        if failed_service := served.failure(logged.exit):
            return _without_service(result, logged, failed_service, root)
        report, logged = _read_report(check, root, logged)
        if check.services and logged.exit.failure:
            logged = log.with_addition(logged, served.output())._replace(tail=logged.tail)
    try:
        changed = rewrites.find(gate.repo, worktree, [*old_reports, *junit.find(root, check)])
    except (Blocked, OSError) as error:
        if not logged.exit.failure:
            return not_started(name, check, f"its worktree could not be read afterwards: {error}")
        changed = rewrites.NONE
    rewritten = changed.paths
    if rewritten:
        logged = log.with_addition(logged, redactor.redact(changed.diff))

    def stored(text: str) -> str:
        return without_paths(redactor.text(text), root)

    def tests(*outcomes: CaseOutcome) -> list[TestId]:
        return [TestId(stored(test)) for test in report.tests(*outcomes)]

    def not_excused(*outcomes: CaseOutcome) -> list[TestId]:
        return [test for test in tests(*outcomes) if test not in excused]

    exit = logged.exit
    listed = {} if only else known_failures.listed(check)
    failed = Counter(tests(CaseOutcome.FAILED, CaseOutcome.ERROR))
    excused = [test for test in failed if test in listed and failed[test] == 1]  # two tests may have one id
    has_only_excused = bool(excused) and len(excused) == len(report.failures)
    timed_out = f"timed out after {check.timeout}{'' if isinstance(check.timeout, str) else ' s'}"
    reason = timed_out if exit.stopped else exit.failure or report.problem
    if has_only_excused and exit.status is not None and exit.status >= 0 and not (exit.stopped or exit.error):
        lines = log.lines_of(logged.path.read_bytes())
        obstacle = known_failures.obstacle_in_run(gate.repo, commit, check, report, exit.status, lines)
        reason = obstacle and f"{reason}; its known failures are not excused, since {obstacle}"
        excused = [] if obstacle else excused
    if rewritten:
        reason = ", and ".join(filter(None, [reason, f"it changed tracked files: {listing(map(readable, rewritten))}"]))
    status: Literal["passed", "failed", "error"] = "failed" if reason else "passed"
    if exit.status is None or (report.is_over_limit and not exit.failure and not rewritten):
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
        failed_tests=[str(test) for test in not_excused(CaseOutcome.FAILED, CaseOutcome.ERROR)[:_MOST_FAILED_TESTS]],
        tests=max(report.total, len(report.outcomes)) if check.names_its_tests else None,
        excused=len(excused) if listed else UNSET,
    )
    return CheckRun(
        result,
        passed_tests=tests(CaseOutcome.PASSED),
        passed_files=list(map(stored, report.passed_files)),
        log=logged.path,
        asserted=not_excused(CaseOutcome.FAILED),
        excused_tests=excused,
        skipped_tests=tests(CaseOutcome.SKIPPED),
        failures={
            TestId(stored(test)): stored(text[:_LONGEST_MESSAGE])
            for test, text in report.failures.items()
            if stored(test) not in excused
        },
        surroundings=described,
        rewritten=rewritten,
        is_plain_exit=status == "failed" and (exit.status or 0) > 0 and not (exit.stopped or exit.error or rewritten),
    )


def _with_services(config: Config, check: Check) -> Command:
    """All that the attempt runs, for the toolchains to read. A server must get the candidate's code too."""
    more = [command for service in config.services_of(check).values() for command in service.commands()]
    return " ; ".join(map(commands.text, [check.from_root(), *more])) if more else check.from_root()


def _without_service(result: CheckResult, logged: log.Logged, failure: services.Failure, root: Path) -> CheckRun:
    logged = log.with_addition(logged, failure.output)
    result = replace(
        result,
        reason=failure.reason,
        duration_ms=logged.exit.duration_ms,
        output_digest=logged.digest,
        tail=without_paths(log.tail_of(log.lines_of(failure.output)), root),
    )
    return CheckRun(
        result,
        log=logged.path,
        service_failed=True,
        service_status=failure.status,
        service_was_in_use=failure.was_in_use,
    )


def _read_report(check: Check, root: Path, logged: log.Logged) -> tuple[Report, log.Logged]:
    """If the output is the report, its tail is given without the tests that passed."""
    if not check.report:
        return junit.of_check(root, check) if check.junit else Report(), logged
    if logged.is_cut:
        problem = f"its output is read as its report, and is over the limit of {log.READ_WHOLE >> 20} MiB"
        return Report(problem=problem, is_over_limit=True), logged
    runner = toolchains.runner_of(check)
    lines = log.lines_of(logged.path.read_bytes())
    report = runner.read_output(lines)
    if runner.passing_line:
        lines = [line for line in lines if not re.match(runner.passing_line, line)]
    return report, logged._replace(tail=log.tail_of(lines))


def _has_filled_a_disk(logged: log.Logged, report: Report, root: Path) -> bool:
    """A test that fails may only be about a full disk. It is believed if there is little room indeed."""
    if not re.search(rb"No space left on device|ENOSPC|[Dd]isk quota exceeded", logged.path.read_bytes()):
        return False
    return not report.failures or any(shutil.disk_usage(place).free < _LITTLE_ROOM for place in (root, gettempdir()))
