"""Give a check the services that stand for its job's containers, and point it at them."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from gitloop.policy import commands
from gitloop.policy.config import Check, Service
from gitloop.toolchains.judge.tree import Tree
from gitloop.workflows import services
from gitloop.workflows.model import Container
from gitloop.workflows.services import ServiceDraft
from gitloop.workflows.taken import JobCommand, Uncovered


class Served(NamedTuple):
    check: Check
    services: dict[str, Service]
    lacks: dict[str, Uncovered]


def addresses(parts: list[JobCommand], tree: Tree) -> dict[str, str]:
    """The variables that a service replaces, whichever part has them."""
    every = {name: value for each in parts for name, value in each.variables.items()}
    found = filter(None, (services.draft(each, every, tree).service for each in parts[-1].containers))
    return {name: every[name] for service in found for name in service.variables if name in every}


def by(check: Check, containers: list[Container], tree: Tree) -> Served:
    found = dict(_service_drafts(containers, check.variables, tree))
    started = {name: each.service for name, (_, each) in found.items() if each.service}
    lacks = {
        name: Uncovered(f"service {name}", container.source, each.lacks)
        for name, (container, each) in found.items()
        if each.lacks
    }
    for name, service in started.items():
        check, started[name] = _with_own_address(check, found[name][0], service)
    given = {name for service in started.values() for name in service.variables}
    variables = {name: value for name, value in check.variables.items() if name not in given}
    return Served(replace(check, services=list(started), variables=variables), started, lacks)


def _port_variable(container: Container) -> str:
    return re.sub(r"\W", "_", f"PORT_OF_{container.name}".upper(), flags=re.ASCII)


def _service_drafts(
    containers: list[Container], variables: dict[str, str], tree: Tree
) -> Iterator[tuple[str, tuple[Container, ServiceDraft]]]:
    """One variable may hold the addresses of several. Each then builds on the value that the one before it gave."""
    alone = [services.draft(each, variables, tree).service for each in containers]
    counts = Counter(name for service in filter(None, alone) for name in service.variables)
    for container in containers:
        found = services.draft(container, variables, tree)
        own = found.service.variables if found.service else {}
        shared = {name: value for name, value in own.items() if counts[name] > 1 and "://" in value}
        if found.service and shared:
            port = _port_variable(container)
            variables = variables | {
                name: re.sub(r"\$\{?GITLOOP_PORT\}?", f"${{{port}}}", each) for name, each in shared.items()
            }
            found = found._replace(service=replace(found.service, variables=own | {port: "$GITLOOP_PORT"}))
        yield container.name, (container, found)


def _with_own_address(check: Check, container: Container, service: Service) -> tuple[Check, Service]:
    """A port in the command itself would lead to whatever listens there on this machine."""
    variable = _port_variable(container)
    ports = "|".join(services.ports_of(container)) or "(?!)"
    hosts = "|".join(map(re.escape, container.hosts)) or "(?!)"

    def changed(text: str) -> str:
        text = re.sub(rf"(-h ?|--host[= ]|@|://)(?:{hosts})(?![\w.@-]|:[^\d])", r"\g<1>127.0.0.1", text)
        return re.sub(rf"(?<![\w.])(?:{ports})(?![\w.])", f"${{{variable}}}", text)

    run = changed(check.run) if isinstance(check.run, str) else list(map(changed, check.run))
    check = replace(check, run=run, rerun=changed(check.rerun) if isinstance(check.rerun, str) else check.rerun)
    is_used = variable in commands.text(run)
    return check, replace(service, variables=service.variables | {variable: "$GITLOOP_PORT"}) if is_used else service
