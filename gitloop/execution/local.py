"""Run a command on this machine, under the reaper."""

import marshal
import os
import selectors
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


class Exit(msgspec.Struct, frozen=True):
    status: int | None  # negative: ended by that signal. None: it never started
    duration_ms: int
    timed_out: bool = False
    error: str = ""


def run(job: Job, sink: Callable[[bytes], None]) -> Exit:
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
        try:
            marshal.dump((argv, str(job.cwd), job.env, os.devnull, report_end, locks.held(), _psutil()), reaper.stdin)
            reaper.stdin.flush()
            timed_out = _pump(reaper.stdout.fileno(), report, sink, began + job.timeout, reaper.stdin.close)
        finally:
            with signals.uninterrupted():
                reaper.stdin.close()
                reaper.stdout.close()
                reaper.wait()
        answer = verdict.read()
    outcome = marshal.loads(answer) if answer else "its supervisor was killed"
    duration = round((time.monotonic() - began) * 1000)
    return Exit(None, duration, error=outcome) if isinstance(outcome, str) else Exit(outcome, duration, timed_out)


def _psutil() -> str:
    spec = find_spec("psutil")
    assert spec and spec.origin
    return str(Path(spec.origin).parent.parent)


def _pump(output: int, report: int, sink: Callable[[bytes], None], deadline: float, stop: Callable[[], None]) -> bool:
    """Copy output until the reaper reports; return whether the time ran out."""
    timed_out = False
    with selectors.DefaultSelector() as selector:
        selector.register(output, selectors.EVENT_READ)
        selector.register(report, selectors.EVENT_READ)
        while True:
            ready = [key.fd for key, _ in selector.select(0.2)]
            if output in ready:
                if chunk := os.read(output, 1 << 16):
                    sink(chunk)
                else:
                    selector.unregister(output)
            elif report in ready:
                return timed_out
            if not timed_out and report not in ready and time.monotonic() > deadline:
                timed_out = True
                stop()
