"""Where work is to run: on this machine or on a cluster, and with how much isolation."""

import re
from typing import NamedTuple

from msgspec import Struct

from gitloop.errors import Blocked, UsageError
from gitloop.git.repo import Repo
from gitloop.policy.isolation import Isolation, Mode, Resources

UNREACHABLE = "cluster-unreachable"
LOCAL = "local"


class Site(Struct, frozen=True, omit_defaults=True):
    isolation: Mode | None = None  # the least that all its work gets
    cluster: str | None = None


HERE = Site()


class Need(NamedTuple):
    """What one worker or check asks of a machine."""

    spec: Isolation
    resources: Resources
    program: str | None = None


def choose(repo: Repo, cluster: str | None = None, isolation: Mode | None = None) -> Site:
    if cluster not in (None, "", LOCAL):
        validate_address(cluster or "")
    address = repo.setting("loop.cluster") if cluster is None else cluster
    return Site(None if isolation == "worktree" else isolation, None if address in ("", LOCAL) else address)


def validate_address(address: str) -> None:
    found = re.fullmatch(r"(?:(?:tcp|tls|wss?|ucx)://)?(?:[\w.-]+|\[[\w:.%]+\]):([0-9]{1,5})", address)
    if not found or not 0 < int(found[1]) < 1 << 16:
        message = f'"{address}" is not the address of a Dask scheduler, such as tcp://HOST:8786 or tls://HOST:8786.'
        raise UsageError(
            "bad-usage", f"{message} Fix the address given to --cluster or loop.cluster.", "git config loop.cluster"
        )


def is_unreachable(error: BaseException) -> bool:
    return isinstance(error, Blocked) and error.code == UNREACHABLE
