"""Run a job on this machine. Work that isn't isolated loads none of the code for sandboxes and containers."""

from gitloop.execution import local
from gitloop.execution.job import NO_ISOLATION, Exit, Job, Monitor, ReadyIsolation, Sink
from gitloop.git.repo import Repo
from gitloop.policy.isolation import Isolation


def probe_isolation(repo: Repo, spec: Isolation) -> ReadyIsolation:
    if spec.mode == "worktree":
        return NO_ISOLATION
    from gitloop.execution import isolated

    return isolated.probe(repo, spec)


def run(job: Job, sink: Sink, monitor: Monitor | None = None) -> Exit:
    """Run `job` to its end on this machine, passing on its output. None of its processes outlives this call."""
    if not job.isolation.isolates:
        return local.run(job, sink, monitor)
    from gitloop.execution import isolated

    return isolated.run(job, sink, monitor)
