"""Run a job in a container, with podman or docker."""

import csv
import io
import json
import os
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from gitloop import files, progress
from gitloop.errors import command
from gitloop.execution.job import Job
from gitloop.execution.mounts import Mount, Unavailable
from gitloop.git.repo import Repo
from gitloop.policy.isolation import Container
from gitloop.policy.values import size_in_bytes
from gitloop.process import locks, signals
from gitloop.records import new_id

ENGINES = ("podman", "docker")
DID_NOT_START = 125
FIX = "Its limits must leave it room, its image needs /bin/sh, and a named runtime must be installed"
# Prints the limits that the kernel really has for it, under cgroups v2 or v1.
SHOW_LIMITS = """cd /sys/fs/cgroup
show() { name=$1; shift; for f; do [ -r "$f" ] && read -r value _ < "$f" && echo "$name=$value" && break; done; }
show memory memory.max memory/memory.limit_in_bytes; show cpus cpu.max cpu/cpu.cfs_quota_us; true"""
_TIMEOUT = 60


def engine_for(spec: Container) -> str:
    choices = [spec.engine] if spec.engine else ENGINES
    for engine in choices:
        if shutil.which(engine):
            return engine
    raise Unavailable(f"a container needs {' or '.join(choices)} on PATH. Install it", "git loop doctor")


def _ask(engine: str, *args: str) -> str:
    try:
        done = subprocess.run(
            [engine, *args],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_TIMEOUT,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise Unavailable(f"{engine} gave no answer in {_TIMEOUT} s", f"{engine} info") from None
    if done.returncode:
        raise Unavailable(f"{engine} {args[0]} failed: {done.stderr.strip()[-500:]}", f"{engine} info")
    return done.stdout.strip()


def digest_of(spec: Container) -> str:
    """Nothing is pulled: an image that changes by itself would change what a pass means."""
    engine = engine_for(spec)
    try:
        found = _ask(engine, "image", "inspect", "--format", "{{.Id}}", spec.image or "")
    except Unavailable as error:
        _ask(engine, "ps", "-q")  # or it is the engine that doesn't answer
        message = f"the image {spec.image} must be pulled or built first ({error.message})"
        raise Unavailable(message, command(engine, "pull", spec.image)) from None
    return f"sha256:{found.removeprefix('sha256:')}"


@cache
def _as_caller(engine: str) -> list[str]:
    """So that the files it makes are the caller's."""
    same = [f"--user={os.getuid()}:{os.getgid()}"]
    if "podman" in _ask(engine, "--version").lower():  # it may be installed under docker's name
        return [*same, "--userns=keep-id"] if os.getuid() else same
    return ["--user=0:0"] if "rootless" in _ask(engine, "info", "--format", "{{.SecurityOptions}}") else same


def _bind(mount: Mount) -> str:
    fields = ["type=bind", f"source={mount.source}", f"target={mount.path}"]
    if not mount.writable:
        fields.append("readonly")
    line = io.StringIO()
    csv.writer(line).writerow(fields)  # the engines read it as CSV, so a comma in a path needs quotes
    return f"--mount={line.getvalue().rstrip()}"


@contextmanager
def leased(job: Job, mounts: list[Mount]) -> Iterator[list[str]]:
    """The command that runs the job. Its container is gone afterwards, or else by the next `sweep`."""
    engine = engine_for(job.isolation.spec)
    name = f"gitloop-{new_id()}"
    sweep(job.repo)  # a dead gitloop's container may still be writing in this worktree
    lease = _leases(job.repo) / f"{name}.{engine}"
    argv = [engine, "run", "--rm", "-i", "--pull=never", f"--name={name}", "--log-driver=none", *_as_caller(engine)]
    argv.append("--stop-timeout=0")  # or podman's `rm -f` would wait for it
    argv += [f"--label=gitloop.host={socket.gethostname()}", f"--label=gitloop.lease={lease}"]
    argv += ["--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--security-opt=label=disable"]
    argv += ["--tmpfs=/tmp:rw,exec,mode=1777", *map(_bind, mounts), f"--workdir={job.cwd}", f"--env=HOME={job.scratch}"]
    argv += _variables(job)
    argv += _network_and_limits(job.isolation.spec)
    with locks.hold(lease):
        try:
            yield [*argv, "--entrypoint=/bin/sh", job.isolation.image_digest or "", "-c", 'exec "$@"', "sh", *job.argv]
        finally:
            with signals.uninterrupted():
                try:
                    _ask(engine, "rm", "-f", name)
                    files.remove(lease, within=lease.parent)
                except Unavailable as error:
                    progress.warn(f"the container {name} stays until `git loop gc`: {error.message}")


def _variables(job: Job) -> list[str]:
    """By name alone, so that no value shows in the list of processes."""
    own = (name for name, value in job.env.items() if name.startswith("GITLOOP_") or value != os.environ.get(name))
    passed = [*(each for each in own if each not in job.search_paths), *(job.isolation.spec.env or ())]
    return [f"--env={each}" for each in dict.fromkeys(passed) if each in job.env]


def _network_and_limits(spec: Container) -> list[str]:
    options = []
    if spec.network is False:
        options.append("--network=none")
    elif not spec.runtime:  # a VM can't share the host's network, so a named runtime gets the engine's own
        options.append("--network=host")
    if spec.runtime:
        options.append(f"--runtime={spec.runtime}")
    if spec.cpus:
        options.append(f"--cpus={spec.cpus}")
    if spec.memory:
        size = size_in_bytes(spec.memory)
        options += [f"--memory={size}", f"--memory-swap={size}"]
    return options


def _leases(repo: Repo) -> Path:
    return repo.live / "containers"


def sweep(repo: Repo, *engines: str, dry_run: bool = False) -> list[str]:
    """Remove gitloop's containers whose lease nobody holds. Only `engines` and those of lapsed leases are asked."""
    lapsed = [path for path in _leases(repo).glob("gitloop-*") if not locks.is_taken(path)]
    removed = []
    for engine in ENGINES:
        if engine not in engines and not any(path.suffix == f".{engine}" for path in lapsed):
            continue
        for each in _ask(engine, "ps", "-aq", f"--filter=label=gitloop.host={socket.gethostname()}").split():
            with suppress(Unavailable, PermissionError):  # gone meanwhile, or another user's
                labels = json.loads(_ask(engine, "inspect", "--format", "{{json .Config.Labels}}", each))
                lease = Path(labels["gitloop.lease"])
                if not locks.is_taken(lease):
                    if not dry_run:
                        _ask(engine, "rm", "-f", each)
                    removed.append(lease.stem)
    if not dry_run:
        for path in lapsed:
            files.remove(path, within=repo.live)
    return removed
