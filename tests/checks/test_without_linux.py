"""The code that other systems take, run on Linux."""

import marshal
import os
import subprocess
import sys

import psutil
from harness import is_running

from gitloop.process import identity, reaper


def test_an_identity_does_not_rest_on_a_boot_time_that_moves(monkeypatch):
    monkeypatch.setattr(identity, "_boot", lambda: "")
    process = psutil.Process()
    before = identity.Identity.of(process)
    booted = psutil.boot_time()
    monkeypatch.setattr(psutil, "boot_time", lambda: booted + 3600)
    assert identity.Identity.of(process) == before
    assert before.find()


def test_a_background_command_ends_with_its_check(tmp_path):
    start = f"import runpy, sys; sys.platform = 'darwin'; runpy.run_path({reaper.__file__!r}, run_name='__main__')"
    _, report = os.pipe()
    command = ["sh", "-c", "sleep 0.02; (sleep 60 & echo $! > pid)"]
    job = (command, str(tmp_path), dict(os.environ), os.devnull, None, report, [], "")
    with subprocess.Popen(
        [sys.executable, "-c", f"import psutil; {start}"], stdin=subprocess.PIPE, pass_fds=[report]
    ) as process:
        process.stdin.write(marshal.dumps(job))
        process.stdin.flush()
        assert process.wait(30) == 0
    assert not is_running((tmp_path / "pid").read_text())
