"""Start, find and stop the one dashboard of a repository."""

import os
import secrets
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import psutil

from gitloop import files
from gitloop.checks.run import log as logs
from gitloop.errors import Blocked, command
from gitloop.git import worktrees
from gitloop.git.repo import Repo
from gitloop.process import forks, locks
from gitloop.process.identity import Identity
from gitloop.records import encode

HOST = "127.0.0.1"
_START_TIMEOUT = 30.0
_LAST_LOOK = 1.5  # for an open page to see how a run ended


class Address(NamedTuple):
    port: int
    process: Identity
    token: str

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}/?token={self.token}"


def token_file(repo: Repo) -> Path:
    return repo.live / "serve" / "token"


def _address_file(repo: Repo) -> Path:
    return repo.live / "serve" / "address.json"


def find(repo: Repo) -> Address | None:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        port, process = msgspec.json.decode(_address_file(repo).read_bytes(), type=tuple[int, Identity])
        return Address(port, process, token_file(repo).read_text()) if process.find() else None
    return None


def serve(repo: Repo, target: str, port: int, announce: Callable[[Address, bool], None]) -> None:
    """Until it is interrupted; or at once, if another is running."""
    deadline = time.monotonic() + _START_TIMEOUT
    while not (running := find(repo)):
        with locks.attempt(repo.lock("serve")) as won:
            if won:
                return _serve(repo, target, port, announce)
        if time.monotonic() > deadline:
            raise Blocked("serve-failed", "Another dashboard holds the lock, but gives no address.", "git loop doctor")
        time.sleep(0.05)
    return announce(running, False)


def _serve(repo: Repo, target: str, port: int, announce: Callable[[Address, bool], None]) -> None:
    import uvicorn

    from gitloop.web.app import application

    # The caller may stand in a task's worktree, which goes when that lands.
    home = worktrees.main(repo)
    os.chdir(home.path if home else repo.common)
    token = secrets.token_urlsafe(32)
    try:
        files.write_atomically(token_file(repo), token.encode(), 0o600)
        with _listening(port) as listener:
            own = Address(listener.getsockname()[1], Identity.own(), token)
            app = application(Repo(repo.common, repo.common, home.path if home else None), target, own.port, token)
            files.write_atomically(_address_file(repo), encode(own[:2]), 0o600)
            announce(own, True)
            settings = uvicorn.Config(
                app,
                log_level="error",
                access_log=False,
                proxy_headers=False,
                server_header=False,
                ws="none",
                timeout_graceful_shutdown=2,
            )
            uvicorn.Server(settings).run([listener])
    finally:
        files.remove(token_file(repo).parent, within=repo.live)


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise Blocked(
            "no-port", f"Port {port} can't be used: {os.strerror(error.errno or 0)}.", "git loop serve"
        ) from None


def stop(repo: Repo) -> bool:
    running = find(repo)
    process = running.process.find() if running else None
    if not process:
        return False
    with suppress(psutil.NoSuchProcess):
        process.terminate()
    with locks.hold(repo.lock("serve")):
        return True


@contextmanager
def beside(repo: Repo, target: str, *, stays: bool) -> Iterator[Address]:
    """The running dashboard, or one in a child. Unless that `stays`, it ends with this block or this process."""
    running = find(repo)
    if running:
        yield running
        return
    output = logs.new_path(repo, "serve")

    def in_child() -> None:
        forks.redirect_output(output)
        repo.forget_handles()
        serve(repo, target, 0, lambda *_: None)

    child = forks.fork(in_child) if stays else forks.fork_dependent(in_child)
    while not (running := find(repo)):
        if child.ends_within(0.02) and not find(repo):
            raise Blocked("serve-failed", "The dashboard did not start.", command("cat", output))
    try:
        yield running
    finally:
        if not stays:
            time.sleep(_LAST_LOOK)
            child.cancel()
            child.wait()
