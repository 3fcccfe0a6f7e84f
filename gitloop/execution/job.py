"""A command to run, its isolation, and how it ended."""

import os
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gitloop.git.repo import Repo
from gitloop.policy.isolation import Isolation

Sink = Callable[[bytes], None]
# Called five times a second with the pid that the job runs under and the seconds since its last output.
# Returns a reason to stop the job, or "".
Monitor = Callable[[int, float], str]


class ReadyIsolation(NamedTuple):
    """An isolation that has been found to work."""

    spec: Isolation
    image_digest: str | None = None

    @property
    def isolates(self) -> bool:
        return self.spec.mode != "worktree"

    @property
    def for_setup(self) -> "ReadyIsolation":
        """Setup fetches dependencies."""
        return self._replace(spec=replace(self.spec, network=True)) if self.isolates else self

    def stamp(self) -> dict[str, Any]:
        """What a receipt says of it."""
        return {"isolation": self.spec.mode, "image": self.spec.image, "image_digest": self.image_digest}


NO_ISOLATION = ReadyIsolation(Isolation(mode="worktree"))


class Job(Struct, frozen=True, kw_only=True):
    repo: Repo
    isolation: ReadyIsolation
    command: str | list[str]
    cwd: Path
    env: dict[str, str]
    timeout: float
    stdin: Path = Path(os.devnull)
    stderr: Path | None = None  # to keep it out of the output
    scratch: Path | None = None  # a folder that the caller shares with it
    shared: tuple[Path, ...] = ()  # more folders that it may write to, if it is isolated
    search_paths: tuple[str, ...] = ()  # the variables that list folders of this machine

    @property
    def argv(self) -> list[str]:
        return ["/bin/sh", "-c", self.command] if isinstance(self.command, str) else self.command


class Exit(Struct, frozen=True):
    status: int | None  # negative: ended by that signal. None: it never started
    duration_ms: int
    stopped: str = ""  # why gitloop ended it: "timeout", or what the monitor said
    error: str = ""

    @property
    def failure(self) -> str:
        """In words; empty for exit 0."""
        if self.status is not None and self.status < 0:
            return f"killed by signal {-self.status}, {signal.strsignal(-self.status)}"
        if not self.status:
            return self.error
        return f"exit {self.status}, {self.error}" if self.error else f"exit {self.status}"


def whereabouts(isolation: str, image: str | None, node: str | None) -> str:
    """For a failure, which may be due to what can't be seen or written there."""
    notes = []
    if isolation == "sandbox":
        notes.append("in a sandbox, which has its own /tmp, and where HOME is read-only but for `writable`")
    elif isolation == "container":
        notes.append(f"in a container of {image}")
    if node:
        notes.append(f"on the node {node}, which gets only the copies and variables under [cluster]")
    return f" (it ran {'; '.join(notes)})" if notes else ""
