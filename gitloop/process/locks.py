"""File locks. The kernel frees them when their holder dies, so none is ever stale."""

import fcntl
import math
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from gitloop import files, progress

_CHILDREN_STOP = 10.0


class _Held(threading.local):
    def __init__(self) -> None:
        self.descriptors: dict[Path, int] = {}


_held = _Held()


def held() -> tuple[int, ...]:
    """This thread's locks. Children inherit them, so a killed gitloop's locks last until its children have stopped."""
    return tuple(_held.descriptors.values())


@contextmanager
def as_input() -> Iterator[int]:
    """The `held` locks, in transit on a socket that a child gets as its input and never reads.

    They last as long as that child. Its own children don't inherit them, if they are given another input, as hooks are.
    """
    import socket

    sender, receiver = socket.socketpair()
    with receiver:
        with sender:
            if held():
                socket.send_fds(sender, [b"\n"], held())
        yield receiver.fileno()


@contextmanager
def attempt(path: Path, *, wait: bool = False, sign: bool = True) -> Iterator[bool]:
    """Hold the lock if it is free, and yield whether it was."""
    from filelock import lock_descriptor, unlock_descriptor  # slow to import, and readers take no locks

    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        while won := lock_descriptor(descriptor, blocking=wait, poll_interval=0.01):
            if os.fstat(descriptor).st_nlink:
                break
            # Its last holder deleted the file, so lock the new one.
            deleted = descriptor
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            os.close(deleted)
        if not won:
            yield False
            return
        if sign:
            os.pwrite(descriptor, b"%10d" % os.getpid(), 0)
        _held.descriptors[path] = descriptor
        try:
            yield True
        finally:
            del _held.descriptors[path]
            unlock_descriptor(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def hold(path: Path, waiting: str = "") -> Iterator[None]:
    """Wait for the lock, saying `waiting` if it is taken. A thread may nest it."""
    if path in _held.descriptors:
        yield
        return
    if waiting and is_locked(path):
        progress.say(waiting)
    with attempt(path, wait=True):
        yield


@contextmanager
def share(path: Path, *, alone: bool) -> Iterator[None]:
    """Wait until the lock can be held beside others, or `alone`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:  # NFS shares a lock only among readers, and gives it alone only to a writer
        # Whoever waits to be alone holds the turnstile, or a stream of sharers would keep them out for ever.
        with attempt(path.with_suffix(".turnstile"), wait=True):
            fcntl.flock(file, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        _held.descriptors[path] = file.fileno()
        try:
            yield
        finally:
            del _held.descriptors[path]


@contextmanager
def reclaim(path: Path) -> Iterator[bool]:
    """Hold the lock unless a living gitloop has it. A dead one's children get a moment to stop."""
    deadline = time.monotonic() + _CHILDREN_STOP
    while True:
        with attempt(path) as won:
            if won or _holder_lives(path) or time.monotonic() > deadline:
                yield won
                return
        time.sleep(0.02)


def _holder_lives(path: Path) -> bool:
    try:
        return lives(int(path.read_bytes()))
    except (ValueError, FileNotFoundError):
        return False


def lives(pid: int, since: float = math.inf) -> bool:
    """One that began after `since` has only been given the same pid."""
    import psutil

    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() < since + 2
    except psutil.NoSuchProcess:
        return False


def delete(path: Path) -> None:
    """Unless another holds it. For the locks of things that come and go."""
    with nullcontext(True) if is_own(path) else attempt(path, sign=False) as won:
        if won:
            files.remove(path, within=path.parent)


def is_own(path: Path) -> bool:
    return path in _held.descriptors


def is_taken(path: Path) -> bool:
    """Whether some other living gitloop holds it. A dead one's children get a moment to stop."""
    deadline = time.monotonic() + _CHILDREN_STOP
    while not is_own(path) and is_locked(path):
        if _holder_lives(path) or time.monotonic() > deadline:
            return True
        time.sleep(0.02)
    return False


def is_locked(path: Path) -> bool:
    """By any process, this one too, at this instant. It only looks, and never creates the file."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def disown() -> None:
    """In a forked child: the parent's locks stay the parent's alone."""
    while _held.descriptors:
        os.close(_held.descriptors.popitem()[1])
