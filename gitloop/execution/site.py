"""Where work is to run, and whether it can. Local work that isn't isolated loads nothing more than this."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from gitloop.errors import Blocked, UsageError
from gitloop.execution import local
from gitloop.execution.job import OPEN, Exit, Job, Monitor, Sink, Walls
from gitloop.git.repo import Repo
from gitloop.policy.isolation import Isolation, Mode, Resources
from gitloop.records import digest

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
        message = f'"{address}" is no address of a Dask scheduler, such as tcp://HOST:8786 or tls://HOST:8786.'
        raise UsageError("bad-usage", f"{message} Mend --cluster or loop.cluster.", "git config loop.cluster")


def is_unreachable(error: BaseException) -> bool:
    return isinstance(error, Blocked) and error.code == UNREACHABLE


_found: dict[str, Walls] = {}


def prepare(repo: Repo, site: Site, needs: Iterable[Need]) -> list[Walls]:
    """Raises `Blocked` unless all can be met. An image stays the same for the life of this process."""
    keyed = [(digest([repo.common, site.cluster, need]), need) for need in needs]
    new = {key: need for key, need in keyed if key not in _found}
    if new and site.cluster:
        try:
            from gitloop.execution import cluster
        except ImportError:
            message = "A cluster needs gitloop's `cluster` extra, which is not installed. Add it, or work here."
            raise UsageError("no-extra", message, "pipx inject gitloop distributed") from None
        _found.update(zip(new, cluster.survey(site.cluster, list(new.values())), strict=True))
    else:
        _found.update({key: put_up(repo, need.spec) for key, need in new.items()})
    return [_found[key] for key, _ in keyed]


def put_up(repo: Repo, spec: Isolation) -> Walls:
    if spec.mode == "worktree":
        return OPEN
    from gitloop.execution import isolated

    return isolated.probe(repo, spec)


def run(job: Job, sink: Sink, monitor: Monitor | None = None) -> Exit:
    """Run `job` to its end on this machine, passing on its output. None of its processes outlives this call."""
    if not job.walls.isolates:
        return local.run(job, sink, monitor)
    from gitloop.execution import isolated

    return isolated.run(job, sink, monitor)
