"""Who can be asked to work: the policy's workers, and the agents that need no entry there."""

import os
import shlex
import shutil
from functools import cache
from importlib.util import find_spec

from gitloop.errors import UsageError, did_you_mean
from gitloop.execution.site import HERE, Site
from gitloop.policy.config import Config, WorkerConfig
from gitloop.policy.isolation import Isolation
from gitloop.policy.load import CONFIG, EDIT_CONFIG
from gitloop.workers.agents import ADAPTERS

BUILT_IN = [name for name in ADAPTERS if name != "acp"]


@cache
def installed() -> list[str]:
    """By name alone: an agent may go online even to print its version."""
    return [name for name in BUILT_IN if shutil.which(name)]


def hint() -> str:
    found = installed()
    return f" (installed here: {', '.join(found)})" if found else ""


def program(worker: WorkerConfig) -> list[str]:
    words = shlex.split(worker.program) if isinstance(worker.program, str) else worker.program
    return words or [worker.agent or ""]


def program_on_path(worker: WorkerConfig, spec: Isolation) -> str | None:
    """What its machine must have."""
    first = program(worker)[0]
    is_in_worktree = os.sep in first and not os.path.isabs(first)
    return first if worker.agent and spec.mode != "container" and not is_in_worktree else None


def settings_of(config: Config, name: str) -> WorkerConfig:
    if name in config.workers:
        return config.workers[name]
    if name in ADAPTERS:
        return WorkerConfig(agent=name)
    near = did_you_mean(name, {*config.workers, *BUILT_IN, "manual"} - {name})
    raise UsageError("unknown-worker", f'unknown worker "{name}"{near}; workers are set in {CONFIG}', EDIT_CONFIG)


def find(config: Config, name: str, where: Site = HERE) -> WorkerConfig:
    """One that can start. A cluster's nodes answer for their own PATH."""
    worker = settings_of(config, name)
    if worker.agent:
        cause = _unfit(worker, worker.agent, config.isolation(worker.isolation, where.isolation), where)
        if cause:
            raise UsageError("bad-worker", f'the worker "{name}" {cause}', "git loop doctor")
    return worker


def _unfit(worker: WorkerConfig, agent: str, spec: Isolation, where: Site) -> str | None:
    adapter = ADAPTERS.get(agent)
    if not adapter:
        return f'has an unknown agent, "{agent}"; use {", ".join(ADAPTERS)}'
    if agent == "acp" and not worker.program:
        return 'needs a table with agent = "acp" and the command of its agent, such as program = "gemini --acp"'
    if agent == "acp" and not find_spec("acp"):
        return "needs gitloop's `acp` extra, which is not installed"
    if worker.effort and not adapter.has_effort:
        return f"has an effort, which {agent} can't be given"
    if worker.mismatch == "fail" and not adapter.reports_model:
        return f'has mismatch = "fail", but {agent} never says which model served it'
    if agent == "acp" and spec.mode == "container":
        return "speaks ACP, whose client runs in gitloop's own Python, and so can't be in a container; use a sandbox"
    first = program_on_path(worker, spec)
    if first and not where.cluster and not shutil.which(first):
        return f"needs {first}, which is not on PATH"
    return None


def for_repair(config: Config, name: str, repairs: int) -> str:
    """Each repair goes one step further along `escalate`."""
    for _ in range(repairs):
        if name in config.workers:
            name = config.workers[name].escalate or name
    return name
