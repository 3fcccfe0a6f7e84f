"""The shell script that starts a job's services, and then becomes the job.

They are processes of the job, so they share its sandbox, container and network, and the reaper ends them with it.
The script only leaves files that say how each is doing. `checks/services.py` reads them, and decides.
"""

import os
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from gitloop.execution.job import ReadyIsolation
from gitloop.policy.config import Service
from gitloop.policy.values import Command, exports

NOBODY = 65534
_CONNECT = "import socket, sys; sys.tracebacklimit = 0; socket.create_connection(('localhost', sys.argv[1]), 5)"


class Instance(NamedTuple):
    """One service of one job."""

    name: str
    service: Service
    port: int
    folder: Path

    @property
    def data(self) -> Path:
        return self.folder / "data"

    @property
    def output(self) -> Path:
        return self.folder / "output"

    @property
    def ready_output(self) -> Path:
        """Of the last try."""
        return self.folder / "ready-output"

    @property
    def ready(self) -> Path:
        """The script goes on once it exists."""
        return self.folder / "ready"

    @property
    def exit_status(self) -> Path:
        return self.folder / "exit-status"

    @property
    def variables(self) -> dict[str, str]:
        unique = f"{self.folder.parent.name}-{self.folder.name}"
        return {"GITLOOP_PORT": str(self.port), "GITLOOP_DATA": str(self.data), "GITLOOP_SERVICE": unique}

    @property
    def must_leave_root(self) -> bool:
        return self.service.unprivileged and os.geteuid() == 0


def around(argv: list[str], instances: Iterable[Instance], isolation: ReadyIsolation) -> list[str]:
    lines = [
        "gitloop_own_port=$GITLOOP_PORT",
        *(line for each in instances for line in _lines(each, isolation)),
        "GITLOOP_PORT=$gitloop_own_port",
        "unset GITLOOP_DATA GITLOOP_SERVICE",
        'exec "$@"',
    ]
    return ["/bin/sh", "-c", "\n".join(lines), "sh", *argv]


def _lines(instance: Instance, isolation: ReadyIsolation) -> list[str]:
    output, ready_output, ready, exit_status = (
        shlex.quote(str(path))
        for path in (instance.output, instance.ready_output, instance.ready, instance.exit_status)
    )
    start = shlex.join([*_as_nobody(instance, isolation), *_argv(instance.service.start)])
    probe = shlex.join(_argv(instance.service.ready or _port_probe(instance.port, isolation)))
    in_background = "</dev/null >/dev/null 2>&1 &"
    return [
        shlex.join(["export", *(f"{name}={value}" for name, value in instance.variables.items())]),
        exports(instance.service.variables),
        # $$ is the job. Once that has ended, the service is meant to.
        f"{{ (exec {start}) >>{output} 2>&1; status=$?; kill -0 $$ && echo $status >{exit_status}; }} {in_background}",
        f"{{ umask 077; until [ -e {ready} ] || (exec {probe}) >{ready_output}.new 2>&1; do",
        f"  mv {ready_output}.new {ready_output}; sleep 0.1",
        f"done; : >{ready}; }} {in_background}",
        f"until [ -e {ready} ]; do sleep 0.05; done",
    ]


def _argv(command: Command) -> list[str]:
    return ["/bin/sh", "-c", command] if isinstance(command, str) else command


def _as_nobody(instance: Instance, isolation: ReadyIsolation) -> list[str]:
    if not instance.must_leave_root:
        return []
    if isolation.isolates:  # there root has no right to change its user, but is nobody in a new namespace
        return ["unshare", "--user"]
    return ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


def _port_probe(port: int, isolation: ReadyIsolation) -> Command:
    if isolation.spec.mode == "container":  # which may have no Python. 0A is the state of a socket that listens
        return f"cat /proc/net/tcp /proc/net/tcp6 | grep -q ':{port:04X} [0:]* 0A'"
    return [sys.executable, "-I", "-S", "-c", _CONNECT, str(port)]
