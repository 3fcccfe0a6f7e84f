"""Run a job in a bubblewrap sandbox: it sees this machine, and can't change it."""

import os
import shutil
import stat
import sys
from pathlib import Path

from gitloop import files
from gitloop.execution.job import Job
from gitloop.execution.mounts import Mount, Unavailable
from gitloop.git import mirror

# The sockets in these, such as docker's, ssh-agent's and the session bus, would lead out again.
_PRIVATE = [Path(each).resolve() for each in ("/tmp", "/var/tmp", "/run")]
FIX = "It needs unprivileged user namespaces, which some containers and AppArmor profiles forbid"


def wrap(job: Job, mounts: list[Mount]) -> list[str]:
    program = shutil.which("bwrap")
    if not program:
        cause = "bwrap is not on PATH. Install bubblewrap" if sys.platform == "linux" else 'Use "container" here'
        raise Unavailable(f"a sandbox needs bubblewrap, on Linux. {cause}", "git loop doctor")
    argv = [program, "--unshare-all", "--new-session", "--cap-drop", "ALL", "--ro-bind", "/", "/"]
    if job.isolation.spec.network is not False:
        argv.append("--share-net")
    argv += ["--dev", "/dev", "--proc", "/proc", "--ro-bind-try", "/proc/sys", "/proc/sys"]
    for folder in filter(Path.is_dir, _PRIVATE):
        argv += ["--tmpfs", str(folder)]
    for path in (*_still_needed(job), *_dependencies(job)):
        argv += ["--ro-bind-try", str(path.resolve()), str(path)]
    for mount in mounts:
        argv += ["--bind" if mount.writable else "--ro-bind", str(mount.source), str(mount.path)]
    argv += ["--setenv", "TMPDIR", "/tmp", "--chdir", str(job.cwd)]
    # Through a shell, so that a missing program is 127, and can be told from a failure.
    return [*argv, "--", "/bin/sh", "-c", 'exec "$@"', "sh", *job.argv]


def _dependencies(job: Job) -> list[Path]:
    """Of a repository that lies in a private folder itself: what it names beside it, unless that holds a socket."""
    private = [folder for folder in (*_PRIVATE, Path("/dev/shm")) if folder in job.cwd.parents]
    linked = {path: path.resolve() for path in mirror.linked_from(job.repo, job.cwd)}
    return [
        path
        for path, real in linked.items()
        if any(folder in real.parents for folder in private)
        and not real.is_relative_to(job.cwd)
        and not any(stat.S_ISSOCK(info.st_mode) for _, info in files.walk(real.parent, real.name))
    ]


def _still_needed(job: Job) -> list[Path]:
    """What the private folders would hide."""
    programs = [Path(each) for each in job.env.get("PATH", "").split(os.pathsep)]
    paths = [*programs, *(each.parent for each in programs if each.name in ("bin", ".bin")), Path(job.argv[0])]
    paths += [
        Path(job.env.get("HOME", "")),
        Path(sys.prefix),
        Path(sys.base_prefix),  # a virtual environment only links to its interpreter
        Path(__file__).parents[1],
        Path("/etc/resolv.conf").resolve(),
    ]
    hidden = {path for path in paths if any(folder in path.parents for folder in _PRIVATE)}
    return sorted(path for path in hidden if hidden.isdisjoint(path.parents))
