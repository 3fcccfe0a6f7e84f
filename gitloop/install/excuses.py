"""What `init` makes of a check that fails on the target: the tests to list, or the reason to give."""

import re

from gitloop import toolchains
from gitloop.checks import known_failures
from gitloop.checks.result import NOT_FOUND, CheckRun
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import listing
from gitloop.policy.config import CONFIG, Check
from gitloop.toolchains import common

_NO_NETWORK = "(?i)could not resolve host|failure in name resolution|failed to connect to|ENOTFOUND|EAI_AGAIN"
_MISSING = r"([\w.+-]+): (?:command )?not found|([\w.+-]+): No such file or directory|command not found: ([\w.+-]+)"
# A program such as make has an exit status of its own. Then it must be the shell or make that says so.
_MISSING_INSIDE = (
    r"(?m)sh: (?:(?:line )?\d+: )?([\w.+-]+): (?:command )?not found$|^g?make\S*: ([\w.+-]+): No such file"
)


def are_few(run: CheckRun) -> bool:
    return (len(run.failures) + len(run.excused_tests)) * 10 <= (run.result.tests or 0)


def to_list(gate: GateWorktree, commit: str, check: Check, run: CheckRun) -> tuple[list[str], str]:
    """The tests that would be known failures; or else why none can be."""
    if not run.failed or not run.failures or run.rewritten:
        return [], ""
    if not are_few(run):
        counts = f"{len(run.failures) + len(run.excused_tests)} of its {run.result.tests} tests"
        return (
            [],
            f"{counts} fail. That is over a tenth, so the environment is probably wrong{_lacking(run)}",
        )
    if obstacle := known_failures.obstacle_in_command(gate.repo, commit, check):
        return [], f"it fails {listing(run.failures, 1)}, which can't be excused since {obstacle}"
    runner = toolchains.runner_of(check)
    written = (runner.as_written(test, gate.path / check.folder) for test in run.failures)
    return [each for each in written if each not in check.known_failures], ""


def _output(run: CheckRun) -> str:
    return run.log.read_text(errors="replace") if run.log else ""


def _lacking(run: CheckRun) -> str:
    patterns = filter(None, (each.lacking_package for each in toolchains.TOOLCHAINS))
    names = sorted({name for pattern in patterns for name in re.findall(pattern, _output(run))})
    return f". Have setup install {listing(names)}" if names else ""


def _missing_program(run: CheckRun) -> str | None:
    is_missing = {run.result.exit_code, run.setup_status} & set(NOT_FOUND)
    found = [*re.finditer(_MISSING if is_missing else _MISSING_INSIDE, run.result.tail)]
    return next(filter(None, found[-1].groups())) if found else None


def is_of_the_machine(run: CheckRun) -> bool:
    return run.service_failed or bool(_missing_program(run) or re.search(_NO_NETWORK, run.result.tail))


def reason_for(run: CheckRun) -> str:
    result = run.result
    if program := _missing_program(run):
        downloads = {name: how for each in toolchains.TOOLCHAINS for name, how in each.downloads.items()}
        how = (common.DOWNLOADS | downloads).get(program, "install it as CI does, and put it on PATH")
        return f"{program} is not installed: {how}"
    for pattern, wording in (pair for each in toolchains.TOOLCHAINS for pair in each.wrong_versions.items()):
        if found := re.search(pattern, _output(run)):
            return found.expand(wording)
    if re.search(_NO_NETWORK, result.tail):
        return "it needs a host that this machine can't reach"
    if not run.failed:
        return result.reason.partition("\n")[0]
    if CONFIG in result.tail or CONFIG in run.rewritten:
        return f"it objects to {CONFIG}. Have it skip .gitloop"
    return f"it fails on the untouched target ({result.reason})"
