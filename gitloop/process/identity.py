"""A pid is reused; a pid with its start time names one process for good."""

import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

_TIMEOUT = 10.0
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


@cache
def _boot() -> str:
    """Empty where there is no id for it."""
    return _BOOT_ID.read_text()[:8] if _BOOT_ID.exists() else ""


class Identity(NamedTuple):
    pid: int
    started: int  # in hundredths of a second, from a moment that a change of the clock doesn't move
    boot: str

    @classmethod
    def of(cls, process: psutil.Process) -> "Identity":
        # Linux keeps a process's start as time since boot. macOS keeps the date, and moves the boot with the clock.
        since = psutil.boot_time() if _boot() else 0
        return cls(process.pid, round((process.create_time() - since) * 100), _boot())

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
