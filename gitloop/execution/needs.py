"""Find out whether a site can give workers and checks what they need."""

from collections.abc import Iterable

from gitloop.errors import UsageError
from gitloop.execution.here import probe_isolation
from gitloop.execution.job import ReadyIsolation
from gitloop.execution.site import Need, Site
from gitloop.git.repo import Repo
from gitloop.records import digest

_found: dict[str, ReadyIsolation] = {}


def prepare(repo: Repo, site: Site, needs: Iterable[Need]) -> list[ReadyIsolation]:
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
        _found.update({key: probe_isolation(repo, need.spec) for key, need in new.items()})
    return [_found[key] for key, _ in keyed]
