"""Run a command on this machine, under the reaper."""

import marshal
import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import msgspec

from gitloop import process
from gitloop.process import locks, signals

REAPER = Path(process.__file__).with_name("reaper.py")


class Job(msgspec.Struct, frozen=True):
    command: str | list[str]
    cwd: Path
    env: dict[str, str]
    timeout: float
    stdin: Path = Path(os.devnull)
    stderr: Path | None = None  # to keep it out of the output


class Exit(msgspec.Struct, frozen=True):
    status: int | None  # negative: ended by that signal. None: it never started
    duration_ms: int
    stopped: str = ""  # why gitloop ended it: "timeout", or what the monitor said
    error: str = ""

    @property
    def failure(self) -> str:
        """In words; empty for exit 0."""
        if self.status is not None and self.status < 0:
            return f"killed by signal {-self.status}, {signal.strsignal(-self.status)}"
        return f"exit {self.status}" if self.status else self.error


# Called five times a second with the pid that the job runs under and the seconds since its last output.
# Returns a reason to stop the job, or "".
Monitor = Callable[[int, float], str]
_TICK = 0.2


def run(job: Job, sink: Callable[[bytes], None], monitor: Monitor | None = None) -> Exit:
    """Run `job` to its end, passing on its output as it comes. None of its processes outlives this call."""
    argv = ["/bin/sh", "-c", job.command] if isinstance(job.command, str) else job.command
    began = time.monotonic()
    report, report_end = os.pipe()
    with open(report, "rb") as verdict:
        try:
            reaper = subprocess.Popen(
                [sys.executable, "-I", "-S", REAPER],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=(report_end, *locks.held()),
                start_new_session=True,
            )
        finally:
            os.close(report_end)
        assert reaper.stdin and reaper.stdout

        def watch(silent: float) -> str:
            return (
                "timeout" if time.monotonic() - began > job.timeout else monitor(reaper.pid, silent) if monitor else ""
            )

        try:
            streams = str(job.stdin), str(job.stderr or "")
            marshal.dump((argv, str(job.cwd), job.env, *streams, report_end, locks.held(), _psutil()), reaper.stdin)
            reaper.stdin.flush()
            stopped = _pump(reaper.stdout.fileno(), report, sink, watch, reaper.stdin.close)
        finally:
            with signals.uninterrupted():
                reaper.stdin.close()
                reaper.stdout.close()
                reaper.wait()
        answer = verdict.read()
    outcome = marshal.loads(answer) if answer else "its supervisor was killed"
    duration = round((time.monotonic() - began) * 1000)
    return Exit(None, duration, error=outcome) if isinstance(outcome, str) else Exit(outcome, duration, stopped)


def _psutil() -> str:
    spec = find_spec("psutil")
    assert spec and spec.origin
    return str(Path(spec.origin).parent.parent)


def _pump(
    output: int, report: int, sink: Callable[[bytes], None], watch: Callable[[float], str], stop: Callable[[], None]
) -> str:
    """Copy output until the reaper reports; return why the job was stopped, if it was."""
    stopped, heard, watched = "", time.monotonic(), 0.0
    with selectors.DefaultSelector() as selector:
        selector.register(output, selectors.EVENT_READ)
        selector.register(report, selectors.EVENT_READ)
        while True:
            ready = [key.fd for key, _ in selector.select(_TICK)]
            now = time.monotonic()
            if output in ready:
                if chunk := os.read(output, 1 << 16):
                    sink(chunk)
                    heard = now
                else:
                    selector.unregister(output)
            elif report in ready:
                return stopped
            if not stopped and report not in ready and now - watched >= _TICK:
                watched = now
                if stopped := watch(now - heard):
                    stop()
