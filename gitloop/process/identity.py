"""A pid is reused; a pid with its start time names one process for good."""

import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

_TIMEOUT = 10.0


@cache
def _boot() -> str:
    linux = Path("/proc/sys/kernel/random/boot_id")
    return linux.read_text()[:8] if linux.exists() else str(round(psutil.boot_time()))


class Identity(NamedTuple):
    pid: int
    started: int  # hundredths of a second after boot, which a change of the clock doesn't move
    boot: str

    @classmethod
    def of(cls, process: psutil.Process) -> "Identity":
        return cls(process.pid, round((process.create_time() - psutil.boot_time()) * 100), _boot())

    @classmethod
    def own(cls) -> "Identity":
        return cls.of(psutil.Process())

    def find(self) -> psutil.Process | None:
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if Identity.of(process) == self and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None


def end(identities: list[Identity]) -> bool:
    """Kill those of gitloop's processes that still run, with their descendants; return whether all are gone."""
    deadline = time.monotonic() + _TIMEOUT
    known = set(identities)
    while alive := list(filter(None, (identity.find() for identity in known))):
        if time.monotonic() > deadline:
            return False
        for process in alive:
            with suppress(psutil.Error):
                process.suspend()  # so that it starts no child between the look and the kill
                known |= set(map(Identity.of, process.children(recursive=True)))
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.01)
    return True
