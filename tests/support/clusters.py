"""A real Dask scheduler on loopback, and nodes that can't see the repository."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil

DASK = str(Path(sys.executable).with_name("dask"))  # a node may have another PATH


class Cluster:
    def __init__(self, folder, hidden, env, protocol="tcp"):
        self.folder, self.hidden, self.env, self.nodes, self.processes = folder, hidden, env, {}, []
        self.quiet = ["--no-dashboard", "--dashboard-address=127.0.0.1:0", "--host=127.0.0.1"]
        described = folder / "scheduler.json"
        self.scheduler = self._start(
            "scheduler",
            ["dask", "scheduler", *self.quiet, "--port=0", f"--protocol={protocol}", f"--scheduler-file={described}"],
        )
        self._wait(lambda: described.exists() and described.read_text().rstrip().endswith("}"))
        self.address = json.loads(described.read_text())["address"]

    def _start(self, name, argv, **env):
        home = self.folder / name
        home.mkdir()
        with (self.folder / f"{name}.log").open("w") as log:
            env = self.env | {"HOME": str(home), "NODE": name, "SHARED": str(self.folder)} | env
            self.processes.append(
                subprocess.Popen(argv, cwd=home, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            )
        return self.processes[-1]

    def _wait(self, condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline, [each.read_text() for each in self.folder.glob("*.log")]
            time.sleep(0.05)

    def add(self, *names, options=(), **env):
        blind = [shutil.which("bwrap"), "--dev-bind", "/", "/", "--tmpfs", str(self.hidden)]
        for name in names:
            own = ["--no-nanny", "--nthreads=1", f"--name={name}", f"--local-directory={self.folder / name}", *options]
            self.nodes[name] = self._start(name, [*blind, DASK, "worker", self.address, *self.quiet, *own], **env)
        self._wait(lambda: all("Registered to" in (self.folder / f"{name}.log").read_text() for name in names))
        return self

    def kill(self, process):
        if process.poll() is None:
            for each in psutil.Process(process.pid).children() if process is not self.scheduler else ():
                each.kill()
            process.kill()
            process.wait()

    def close(self):
        for process in reversed(self.processes):
            self.kill(process)


def warn_and_fail(session):
    """A request for a node, as is the next."""
    session.warn("The disk is filling")
    raise OSError("The disk is full")


def interrupt(session):
    raise KeyboardInterrupt
