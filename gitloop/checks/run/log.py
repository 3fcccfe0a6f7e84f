"""A command's output, redacted on its way to a file. Memory and disk stay bounded however much it prints."""

import hashlib
import re
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from msgspec.structs import replace

from gitloop import files, progress
from gitloop.checks.run.redact import Redactor, without_escapes
from gitloop.execution import here
from gitloop.execution.job import Exit, Job, Monitor
from gitloop.git import private
from gitloop.git.repo import Repo
from gitloop.records import new_id
from gitloop.toolchains import environment

HEAD = 16 << 20  # a log keeps this much of the start,
END = 1 << 20  # and this much of the end
READ_WHOLE = 128 << 20  # in place of HEAD, for output that is read as a report
_HELD = 32 << 10
_TAIL_LINES = 40
_TAIL_BYTES = 4000
_KEPT_LOGS = 500
_KEPT_BYTES = 512 << 20


class Logged(NamedTuple):
    exit: Exit
    path: Path
    digest: str
    tail: str
    is_cut: bool = False  # then the log lacks a part of the output


class _Writer:
    def __init__(self, file: BinaryIO, redactor: Redactor, show: Callable[[str], None], head: int = HEAD) -> None:
        self.head = head
        self.file = file
        self.redactor = redactor
        self.show = show
        self.hash = hashlib.sha256()
        self.tail = b""
        self.pending = b""
        self.received = 0
        self.overflow: deque[bytes] = deque()
        self.overflow_size = 0
        self.skipped = 0

    def feed(self, chunk: bytes) -> None:
        if self.received > self.head:
            self.overflow.append(chunk)
            self.overflow_size += len(chunk)
            while self.overflow_size - len(self.overflow[0]) >= END:
                dropped = len(self.overflow.popleft())
                self.overflow_size -= dropped
                self.skipped += dropped
            return
        self.received += len(chunk)
        self.pending += chunk
        cut = self.redactor.safe_cut(self.pending, _HELD)
        if cut:
            self.write(self.redactor.redact(self.pending[:cut]))
            self.pending = self.pending[cut:]

    def write(self, data: bytes) -> None:
        self.file.write(data)
        self.file.flush()
        self.hash.update(data)
        self.tail = (self.tail + data)[-_TAIL_BYTES:]
        self.show(self.tail.rstrip().rpartition(b"\n")[2].decode(errors="replace"))

    def close(self) -> None:
        rest = b"".join(self.overflow)
        if not self.skipped:
            self.write(self.redactor.redact(self.pending + rest))
            return
        self.write(b"\n[gitloop left out about %d bytes]\n" % (self.skipped + len(self.pending) + _HELD))
        # The start may be the second half of a secret, which can no longer be recognised.
        self.write(self.redactor.redact(rest)[_HELD:])


def run(
    path: Path,
    job: Job,
    redactor: Redactor,
    label: str,
    monitor: Monitor | None = None,
    translate: Callable[[bytes], bytes] = bytes,
    head: int = HEAD,
) -> Logged:
    job = replace(job, search_paths=environment.search_paths())
    with path.open("ab") as file, progress.activity(label) as show:
        writer = _Writer(file, redactor, show, head)
        try:
            exit = here.run(job, lambda chunk: writer.feed(translate(chunk)), monitor)
            if job.stderr and job.stderr.exists() and exit.failure:  # otherwise it is an agent's chatter
                with job.stderr.open("rb") as errors:
                    writer.feed(b"\n" + errors.read(END))
        finally:
            writer.close()
    return Logged(exit, path, writer.hash.hexdigest(), tail_of(lines_of(writer.tail)), is_cut=bool(writer.skipped))


def with_addition(logged: Logged, addition: bytes) -> Logged:
    """`addition` is redacted already. The tail shows how it begins."""
    with logged.path.open("a+b") as file:
        file.write(b"\n" + addition)
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    shown = "\n".join(lines_of(addition[:_TAIL_BYTES])[:_TAIL_LINES])
    return logged._replace(digest=digest, tail=f"{logged.tail}\n{shown}".lstrip("\n"))


def lines_of(output: bytes) -> list[str]:
    text = without_escapes(output.decode(errors="replace"))
    # A progress bar redraws its line after each carriage return.
    return [line.rstrip("\r").rpartition("\r")[2] for line in text.rstrip().split("\n")]


def tail_of(lines: list[str]) -> str:
    return "\n".join(lines[-_TAIL_LINES:])[-_TAIL_BYTES:]


def new_path(repo: Repo, name: str) -> Path:
    folder = repo.live / "logs"
    private.make_closed_folder(repo, folder)
    total = 0
    logs = sorted(folder.iterdir(), reverse=True)
    for count, old in enumerate(logs):
        with suppress(FileNotFoundError):
            total += old.stat().st_size
            if count >= _KEPT_LOGS or total > _KEPT_BYTES:
                files.remove(old, within=folder)
    # Never before the newest, or after the clock was set back the new logs would be the first to go.
    stamp = max([time.strftime("%Y%m%d-%H%M%S", time.gmtime()), *(_after(each.name) for each in logs[:1])])
    return folder / f"{stamp}-{re.sub(r'[^A-Za-z0-9_.-]+', '-', name)}-{new_id()[:6]}.log"


def _after(name: str) -> str:
    found = re.match(r"(\d{8})-(\d{6})", name)
    return f"{found[1]}-{int(found[2]) + 1:06}" if found else ""
