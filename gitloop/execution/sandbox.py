"""Shut a job in with bubblewrap: it sees this machine, and can't change it."""

import os
import shutil
import sys
from pathlib import Path

from gitloop.execution.job import Job
from gitloop.execution.mounts import Mount, Unavailable

# The sockets in these, such as docker's, ssh-agent's and the session bus, would lead out again.
_PRIVATE = [Path(each).resolve() for each in ("/tmp", "/var/tmp", "/run")]
FIX = "It needs unprivileged user namespaces, which some containers and AppArmor profiles forbid"


def wrap(job: Job, mounts: list[Mount]) -> list[str]:
    if not (program := shutil.which("bwrap")):
        cause = "bwrap is not on PATH. Install bubblewrap" if sys.platform == "linux" else 'Use "container" here'
        raise Unavailable(f"a sandbox needs bubblewrap, on Linux. {cause}", "git loop doctor")
    argv = [program, "--unshare-all", "--new-session", "--cap-drop", "ALL", "--ro-bind", "/", "/"]
    argv += ["--share-net"] * (job.isolation.spec.network is not False)
    argv += ["--dev", "/dev", "--proc", "/proc", "--ro-bind-try", "/proc/sys", "/proc/sys"]
    argv += [word for folder in _PRIVATE if folder.is_dir() for word in ("--tmpfs", str(folder))]
    argv += [word for path in _still_needed(job) for word in ("--ro-bind-try", str(path.resolve()), str(path))]
    argv += [
        word
        for each in mounts
        for word in ("--bind" if each.writable else "--ro-bind", str(each.source), str(each.path))
    ]
    # Through a shell, so that a missing program is 127, and can be told from a failure.
    return [
        *argv,
        "--setenv",
        "TMPDIR",
        "/tmp",
        "--chdir",
        str(job.cwd),
        "--",
        "/bin/sh",
        "-c",
        'exec "$@"',
        "sh",
        *job.argv,
    ]


def _still_needed(job: Job) -> list[Path]:
    """What the private folders would hide."""
    programs = [Path(each) for each in job.env.get("PATH", "").split(os.pathsep)]
    paths = [*programs, *(each.parent for each in programs if each.name in ("bin", ".bin")), Path(job.argv[0])]
    paths += [
        Path(job.env.get("HOME", "")),
        Path(sys.prefix),
        Path(__file__).parents[1],
        Path("/etc/resolv.conf").resolve(),
    ]
    hidden = {path for path in paths if any(folder in path.parents for folder in _PRIVATE)}
    return sorted(path for path in hidden if hidden.isdisjoint(path.parents))
