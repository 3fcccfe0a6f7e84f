"""Run a job on this machine in a sandbox or a container, and find out beforehand whether one can start."""

import os
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from gitloop.execution import container, local, mounts, sandbox
from gitloop.execution.job import Exit, Job, Monitor, ReadyIsolation, Sink
from gitloop.execution.mounts import Unavailable
from gitloop.git import worktrees
from gitloop.git.cli import scrubbed_environment
from gitloop.git.repo import Repo
from gitloop.policy.isolation import Isolation
from gitloop.policy.load import EDIT_CONFIG
from gitloop.process import signals

_KILLED = 128 + 9
_NO_LIMIT = 1 << 60  # cgroups v1 shows a number near the largest


def run(job: Job, sink: Sink, monitor: Monitor | None = None) -> Exit:
    spec = job.isolation.spec
    with TemporaryDirectory(prefix="gitloop-") as name:
        empty = Path(name, "empty").resolve()
        own = Path(name, "scratch").resolve()
        for folder in (empty, own):
            folder.mkdir()
        scratch = job.scratch or own
        job = replace(job, scratch=scratch, env=job.env | {"GITLOOP_SCRATCH": str(scratch)})
        seen = mounts.plan(job.repo, spec, job.cwd, scratch, empty)
        seen += [mounts.Mount(path, path, writable=True) for path in job.shared]
        wrapped = container.leased(job, seen) if spec.mode == "container" else nullcontext(sandbox.wrap(job, seen))
        try:
            with wrapped as argv:
                exit = local.run(replace(job, command=argv), sink, monitor)
        finally:
            with signals.uninterrupted():
                worktree = worktrees.at(job.repo, job.cwd)
                if worktree:
                    mounts.remove_nested_repositories(job.repo, worktree)
    if spec.mode == "container" and exit.status == container.DID_NOT_START and not exit.stopped:
        return replace(exit, status=None, error="its container did not start")
    if spec.memory and exit.status == _KILLED:
        return replace(exit, error="as at the container's memory limit")
    return exit


def probe(repo: Repo, spec: Isolation) -> ReadyIsolation:
    """A real start, since an engine may accept a limit and then ignore it."""
    is_container = spec.mode == "container"
    isolation = ReadyIsolation(spec, container.digest_of(spec) if is_container else None)
    script = ": > made || exit\n"
    if is_container:
        container.sweep(repo, container.engine_for(spec))
        script += container.SHOW_LIMITS
    with TemporaryDirectory(prefix="gitloop-probe-") as name:
        root = Path(name).resolve()
        said = bytearray()
        job = Job(repo=repo, isolation=isolation, command=script, cwd=root, env=scrubbed_environment(), timeout=120)
        exit = run(job, said.extend)
        text = said.decode(errors="replace").strip()
        if exit.failure or exit.stopped:
            fix = container.FIX if is_container else sandbox.FIX
            raise Unavailable(
                f"a {spec.mode} can't start here: {text[-500:] or exit.failure}. {fix}", "git loop doctor"
            )
        if not (root / "made").exists() or (root / "made").stat().st_uid != os.getuid():
            raise Unavailable("the files that a container makes here would not be yours. Use an engine on this machine")
    found = {key: value for key, _, value in (line.partition("=") for line in text.splitlines())}
    for key in ("memory", "cpus"):
        is_limited = found.get(key, "").isdigit() and int(found[key]) <= _NO_LIMIT
        if getattr(spec, key) and not is_limited:
            cause = "without root that takes cgroups v2, with the cpu and memory controllers delegated"
            raise Unavailable(f"a container's {key} can't be limited here: {cause}. Or remove the limit", EDIT_CONFIG)
    return isolation
