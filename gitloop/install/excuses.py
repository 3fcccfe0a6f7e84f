"""What `init` makes of a check that fails on the target: the tests to list, or the reason to give."""

import re

from gitloop import toolchains
from gitloop.checks import known_failures
from gitloop.checks.result import NOT_FOUND, CheckRun
from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.errors import listing
from gitloop.policy.config import CONFIG, Check
from gitloop.toolchains import common

_MISSING = r"([\w.+-]+): (?:command )?not found|([\w.+-]+): No such file or directory|command not found: ([\w.+-]+)"


def to_list(gate: GateWorktree, commit: str, check: Check, run: CheckRun) -> tuple[list[str], str]:
    """The tests that would be known failures; or else why none can be."""
    if not run.failed or not run.failures or run.rewritten:
        return [], ""
    failed, total = len(run.failures) + len(run.excused_tests), run.result.tests or 0
    if failed * 10 > total:
        return [], f"{failed} of its {total} tests fail. That is over a tenth, so the environment is probably wrong"
    if obstacle := known_failures.obstacle_in_command(gate.repo, commit, check):
        return [], f"it fails {listing(run.failures, 3)}, which can't be excused since {obstacle}"
    runner = toolchains.runner_of(check)
    written = (runner.as_written(test, gate.path / check.folder) for test in run.failures)
    return [each for each in written if each not in check.known_failures], ""


def reason_for(run: CheckRun) -> str:
    result = run.result
    is_missing = {result.exit_code, run.setup_status} & set(NOT_FOUND) or "not found" in result.tail
    if is_missing and (found := [*re.finditer(_MISSING, result.tail)]):
        program = next(filter(None, found[-1].groups()))
        downloads = {name: how for each in toolchains.TOOLCHAINS for name, how in each.downloads.items()}
        how = (common.DOWNLOADS | downloads).get(program, "install it as CI does, and put it on PATH")
        return f"{program} is not installed: {how}"
    if not run.failed:
        return result.reason
    if CONFIG in result.tail or CONFIG in run.rewritten:
        return f"it objects to {CONFIG}. Have it skip .gitloop"
    return f"it fails on the untouched target ({result.reason})"
