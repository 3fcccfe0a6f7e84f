"""Run a command on this machine, under the reaper."""

import marshal
import os
import selectors
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import IO, cast

from gitloop import process, progress
from gitloop.execution.job import Exit, Job, Monitor, Sink
from gitloop.process import locks, signals
from gitloop.process.clock import Stopwatch

REAPER = Path(process.__file__).with_name("reaper.py")
_TICK = 0.2


class _Reaper:
    """It waits for its job, and ends by itself if it gets none."""

    def __init__(self) -> None:
        self.locks = locks.held()
        self.report, self.report_end = os.pipe()
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", REAPER],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=(self.report_end, *self.locks),
                start_new_session=True,
            )
        except BaseException:
            os.close(self.report)
            raise
        finally:
            os.close(self.report_end)
        self.input = cast(IO[bytes], self.process.stdin)  # closing it stops the job
        self.output = cast(IO[bytes], self.process.stdout)


class _Spare(threading.local):
    reaper: _Reaper | None = None


_spare = _Spare()


@contextmanager
def reaper_ready() -> Iterator[None]:
    """Start the next job's reaper now, so that Python's start goes on beside the job's preparation."""
    _spare.reaper = _Reaper()
    try:
        yield
    finally:
        unused, _spare.reaper = _spare.reaper, None
        if unused:
            with signals.uninterrupted():
                unused.process.communicate()
                os.close(unused.report)


def _take_reaper() -> _Reaper:
    spare = _spare.reaper
    if not spare or spare.locks != locks.held():
        return _Reaper()
    _spare.reaper = None
    return spare


def run(job: Job, sink: Sink, monitor: Monitor | None = None) -> Exit:
    clock = Stopwatch()
    reaper = _take_reaper()
    with open(reaper.report, "rb") as report:
        try:
            streams = str(job.stdin), str(job.stderr or "")
            sent = (job.argv, str(job.cwd), job.env, *streams, reaper.report_end, locks.held(), _psutil_folder())
            marshal.dump(sent, reaper.input)
            reaper.input.flush()
            stopped = _copy_output(reaper, job, sink, monitor, clock)
        finally:
            with signals.uninterrupted():
                reaper.input.close()
                reaper.output.close()
                reaper.process.wait()
        answer = report.read()
    outcome = marshal.loads(answer) if answer else "its supervisor was killed"
    duration = round(clock.read() * 1000)
    return Exit(None, duration, error=outcome) if isinstance(outcome, str) else Exit(outcome, duration, stopped)


def interrupt(reaper: int) -> None:
    """Send Ctrl-C to the job. bubblewrap would die of it, and not pass it on."""
    import psutil

    with suppress(psutil.Error, OSError):
        waiting = psutil.Process(reaper).children()
        while waiting:
            each = waiting.pop()
            if each.name() == "bwrap":
                waiting += each.children()
            else:
                os.killpg(os.getpgid(each.pid), signal.SIGINT)


def _psutil_folder() -> str:
    spec = find_spec("psutil")
    assert spec
    assert spec.origin
    return str(Path(spec.origin).parent.parent)


def _copy_output(reaper: _Reaper, job: Job, sink: Sink, monitor: Monitor | None, clock: Stopwatch) -> str:
    """Copy output until the reaper reports; return why the job was stopped, if it was."""
    output, report = reaper.output.fileno(), reaper.report
    stopped = ""
    heard = clock.read()
    watched = -_TICK
    with selectors.DefaultSelector() as selector:
        selector.register(output, selectors.EVENT_READ)
        selector.register(report, selectors.EVENT_READ)
        while True:
            ready = [key.fd for key, _ in selector.select(_TICK)]
            now = clock.read()
            if output in ready:
                chunk = os.read(output, 1 << 16)
                if chunk:
                    sink(chunk)
                    heard = now
                else:
                    selector.unregister(output)
            elif report in ready:
                return stopped
            if not stopped and report not in ready and now - watched >= _TICK:
                watched = now
                progress.tick()
                if now > job.timeout:
                    stopped = "timeout"
                elif monitor:
                    stopped = monitor(reaper.process.pid, now - heard)
                if stopped:
                    reaper.input.close()
