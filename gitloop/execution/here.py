"""Run a job on this machine. Work that isn't isolated loads none of the code for sandboxes and containers."""

import os
from contextlib import ExitStack

from msgspec.structs import replace

from gitloop.errors import Blocked
from gitloop.execution import local
from gitloop.execution.job import NO_ISOLATION, Exit, Job, Monitor, ReadyIsolation, Sink
from gitloop.git import own_repository, worktrees
from gitloop.git.repo import Repo
from gitloop.policy.isolation import Isolation


def probe_isolation(repo: Repo, spec: Isolation) -> ReadyIsolation:
    if spec.mode == "worktree":
        return NO_ISOLATION
    from gitloop.execution import isolated

    return isolated.probe(repo, spec)


def run(job: Job, sink: Sink, monitor: Monitor | None = None) -> Exit:
    """Run `job` to its end on this machine, passing on its output. None of its processes outlives this call.

    In a gate worktree, it gets a repository of its own.
    """
    gate = worktrees.gate_holding(job.repo, job.cwd)
    if not gate:
        return _run(job, sink, monitor)
    # If it deletes `.git`, git must not find some repository further up.
    ceilings = filter(None, [str(gate.path.parent), job.env.get("GIT_CEILING_DIRECTORIES")])
    job = replace(job, env=job.env | {"GIT_CEILING_DIRECTORIES": os.pathsep.join(ceilings)})
    with ExitStack() as stack:
        try:
            stack.enter_context(own_repository.used(job.repo, gate))
        except (Blocked, OSError) as error:
            return Exit(None, 0, error=f"its repository could not be made: {error}")
        return _run(job, sink, monitor)


def _run(job: Job, sink: Sink, monitor: Monitor | None) -> Exit:
    if not job.isolation.isolates:
        return local.run(job, sink, monitor)
    from gitloop.execution import isolated

    return isolated.run(job, sink, monitor)
