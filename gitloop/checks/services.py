"""Run a job with its services: each has a port and data of its own, is ready before the job, and ends with it."""

import math
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gitloop import progress
from gitloop.checks import service_data, service_script
from gitloop.checks.service_data import Stop
from gitloop.checks.service_script import NOBODY, Instance
from gitloop.execution import ports
from gitloop.execution.job import Exit, Job, Monitor
from gitloop.policy.config import Service
from gitloop.policy.values import seconds
from gitloop.process.clock import Stopwatch

_KEPT_OUTPUT = 256 << 10

Redact = Callable[[bytes], bytes]


class Failure(NamedTuple):
    instance: Instance
    reason: str
    output: bytes  # redacted
    status: int | None  # of its `start`, if that has ended
    was_in_use: bool  # the job's own command had begun


@contextmanager
def prepared(services: Mapping[str, Service], job: Job, redact: Redact) -> Iterator["Served"]:
    """Afterwards their `stop` commands run, and their data is deleted."""
    if not services:
        yield Served(job, [], job.timeout, redact)
        return
    folder = service_data.new_path()
    with ExitStack() as stack:
        instances = [
            Instance(name, service, stack.enter_context(ports.for_service()), folder / str(number))
            for number, (name, service) in enumerate(services.items(), 1)
        ]
        # Nothing outlives an isolated job, and none of its commands may run outside.
        stops = [Stop(each.name, each.service.stop, each.variables) for each in instances if each.service.stop]
        stack.enter_context(service_data.made(job.repo, folder, [] if job.isolation.isolates else stops))
        for each in instances:
            each.data.mkdir(mode=0o700, parents=True)
            each.folder.chmod(0o711)
            each.output.touch(0o600)
            if each.must_leave_root and not job.isolation.isolates:
                os.chown(each.data, NOBODY, NOBODY)
        command = service_script.around(job.argv, instances, job.isolation)
        yield Served(replace(job, command=command, timeout=math.inf, shared=(folder,)), instances, job.timeout, redact)


class Served:
    """Run its `job` with one of its monitors. Each service has its timeout to get ready, and then the job its own."""

    def __init__(self, job: Job, instances: list[Instance], timeout: float, redact: Redact) -> None:
        self.job = job
        self.given_up: list[Failure] = []  # those that a worker went on without
        self._instances = list(instances)
        self._starting = list(instances)
        self._timeout = timeout
        self._redact = redact
        self._clock = Stopwatch()  # since the last one got ready
        self._failure: Failure | None = None

    def check_monitor(self) -> Monitor | None:
        """A check is stopped, or never begins, if a service fails."""

        def monitor(pid: int, silent: float) -> str:
            self._failure = self._look()
            if self._failure:
                return "service"
            return "timeout" if self._worked() > self._timeout else ""

        return monitor if self._instances else None

    def worker_monitor(self, own: Monitor) -> Monitor:
        """A worker goes on without a service that fails, since it may be there to repair it."""

        def monitor(pid: int, silent: float) -> str:
            if failure := self._look():
                self._go_on_without(failure)
            worked = self._worked()
            return "timeout" if worked > self._timeout else own(pid, min(silent, worked))

        return monitor if self._instances else own

    def failure(self, exit: Exit) -> Failure | None:
        if exit.stopped:  # all were stopped at once, so a service may have ended just before the check
            return self._failure
        found = self._look()
        if not found and self._starting and (exit.status or 0) < 0:  # as by a `kill 0` in its script
            return self._failed(self._starting[0], f"did not get ready ({exit.failure})")
        return found

    def output(self) -> bytes:
        return b"\n".join(
            b'[service "%s"]\n%s' % (each.name.encode(), self._read(each.output)) for each in self._instances
        )

    def _worked(self) -> float:
        return 0 if self._starting else self._clock.read()

    def _look(self) -> Failure | None:
        while self._starting and os.path.lexists(self._starting[0].ready):
            del self._starting[0]
            self._clock = Stopwatch()
        for each in self._instances:
            status = _end_of(each.exit_status).strip()[:3]
            if status.isdigit():
                when = "before it was ready" if each in self._starting else "while it was in use"
                hint = "" if int(status) else ". Its start command must stay in the foreground"
                return self._failed(each, f"ended {when} (exit {int(status)}){hint}", int(status))
        if self._starting and self._clock.read() > seconds(timeout := self._starting[0].service.timeout):
            unit = "" if isinstance(timeout, str) else " s"
            return self._failed(self._starting[0], f"was not ready after {timeout}{unit}")
        return None

    def _failed(self, instance: Instance, what: str, status: int | None = None) -> Failure:
        output = self._read(instance.output)
        if status is None and (of_ready := self._read(instance.ready_output)):
            output += b"\n[ready] " + of_ready
        reason = f'the service "{instance.name}" {what}'
        return Failure(instance, reason, output.strip(), status, was_in_use=not self._starting)

    def _go_on_without(self, failure: Failure) -> None:
        progress.warn(f"the worker goes on, though {failure.reason}. The output will be in the worker's log")
        self.given_up.append(failure)
        self._instances.remove(failure.instance)
        with suppress(OSError):
            os.close(os.open(failure.instance.ready, os.O_CREAT | os.O_EXCL, 0o600))

    def _read(self, path: Path) -> bytes:
        end = _end_of(path)
        # If it was cut, its start may be the second half of a secret, which can no longer be recognised.
        return self._redact(end)[_KEPT_OUTPUT // 8 if len(end) == _KEPT_OUTPUT else 0 :].rstrip()


def _end_of(path: Path) -> bytes:
    """An isolated job can put a link or a pipe in the file's place."""
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        info = os.fstat(file.fileno())
        if stat.S_ISREG(info.st_mode) and not path.parent.is_symlink():
            file.seek(max(info.st_size - _KEPT_OUTPUT, 0))
            return file.read(_KEPT_OUTPUT)
    return b""
