"""A port for each worktree, so that servers started side by side don't clash."""

import random
import socket
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from gitloop.errors import Blocked
from gitloop.git.repo import Repo

# Below the ports that Linux and macOS hand out themselves. The gaps leave room for PORT + 1 and so on.
_PORTS = range(20_000, 32_000, 10)
_GATES = 10
_OF_SERVICES = range(10_000, _PORTS.start, _PORTS.step)


def for_gate(repo: Repo, slot: int) -> int:
    own = _ring(repo)[slot if slot < _GATES else -slot]  # tasks count up, so more gates count down
    return _first_free(list(range(own, own + _PORTS.step)))


def for_task(repo: Repo, taken: Collection[int]) -> int:
    return _first_free([port for port in _ring(repo)[_GATES:] if port not in taken])


@contextmanager
def for_service() -> Iterator[int]:
    """It stays reserved, for any gitloop on this machine, though the service may take a while to listen on it.

    The reservation is a UDP socket at the end of the port's gap, which the kernel frees if this process dies.
    """
    for port in random.sample(_OF_SERVICES, len(_OF_SERVICES)):
        with socket.socket(type=socket.SOCK_DGRAM) as reservation:
            try:
                reservation.bind(("127.0.0.1", port + _OF_SERVICES.step - 1))
                _first_free([port])
            except (OSError, Blocked):
                continue
            yield port
            return
    raise Blocked("no-port", "No port is free for a service.", "git loop gc")


def _ring(repo: Repo) -> list[int]:
    """Each repository starts elsewhere, so that two on one machine seldom meet."""
    start = zlib.crc32(bytes(repo.common)) % len(_PORTS)
    return [*_PORTS[start:], *_PORTS[:start]]


def _first_free(ports: list[int]) -> int:
    for port in ports:
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
    raise Blocked("no-port", "No port is free for this worktree.", "git loop gc")
