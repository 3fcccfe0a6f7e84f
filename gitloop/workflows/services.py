"""Draft a `[services.NAME]` table from a container that CI or a compose file starts."""

import re
import shlex
import shutil
import subprocess
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from gitloop.policy.config import Service
from gitloop.toolchains.judge.tree import Tree
from gitloop.workflows import addresses, dotenv, stores
from gitloop.workflows.model import Container
from gitloop.workflows.stores import HOST, PORT, Store

_ENGINES = ("docker", "podman")
_ENGINE_TIMEOUT = 15
_WITH_A_PULL = "10m"


class ServiceDraft(NamedTuple):
    service: Service | None
    lacks: str  # why there is none, or why it can't start yet


def draft(container: Container, variables: dict[str, str], tree: Tree) -> ServiceDraft:
    """`variables` are those of CI's job, with `$` as in a check's `variables`."""
    store = stores.of(container.image)
    from_file = {name: stores.escaped(value) for name, value in dotenv.parse(tree.text(".env")).items()}
    given = from_file | {name: _filled(value, variables) for name, value in variables.items()}
    given = {name: value for name, value in given.items() if re.fullmatch(r"(?!GITLOOP_)[A-Za-z_]\w*", name, re.ASCII)}
    pointed = addresses.pointed_at(container, store, given)
    standard = store.variables(container) if store else {}
    own = pointed.variables | {name: value for name, value in standard.items() if not given.get(name)}
    service = store.program(container) if store and store.program else None
    if service:
        return ServiceDraft(replace(service, variables=own), "")
    ports = pointed.ports or ([store.port] if store else [])
    engine = _engine()
    if engine and len(ports) == 1:
        return ServiceDraft(replace(_in_container(engine, container, store, ports[0]), variables=own), "")
    lacks = _why_not(container, store, ports, has_engine=bool(engine))
    if not store:
        return ServiceDraft(None, lacks)
    # Without a service, the tests would find the developer's own database on the usual port.
    message = shlex.quote(f"Fill in this service's start command: {lacks}")
    return ServiceDraft(Service(f"echo {message}; exit 127", variables=own), lacks)


def ports_of(container: Container) -> list[str]:
    """On which a job may reach it."""
    store = stores.of(container.image)
    return [
        *(number for port in container.ports for number in port.split(":") if number.isdigit()),
        *([str(store.port)] if store else []),
    ]


def _filled(value: str, variables: dict[str, str]) -> str:
    """A service's variables are set before the check's, so they can't refer to those."""
    return re.sub(r"\$\$|\$(\w+)|\$\{(\w+)\}", lambda found: variables.get(found[1] or found[2], found[0]), value)


def _why_not(container: Container, store: Store | None, ports: list[int], *, has_engine: bool) -> str:
    image = container.image
    if not has_engine and store and store.program:
        return f"{image} needs {store.title} installed, or Docker or podman running"
    if not has_engine:
        return f"{image} needs Docker or podman running"
    if ports:
        return f"{image} is used on {len(ports)} ports, and a service has one"
    return f"no variable points at {image}, so the check would not find it on another port"


def _in_container(engine: str, container: Container, store: Store | None, port: int) -> Service:
    settings = [word for name, value in container.variables.items() for word in ("-e", f"{name}={value}")]
    registry, slash, _ = container.image.partition("/")
    is_short = not (slash and re.search(r"[.:]|^localhost$", registry))
    image = f"docker.io/{container.image}" if is_short and engine == "podman" else container.image  # or it would ask
    start = f"exec {engine} run --rm --stop-timeout 0 --name $GITLOOP_SERVICE -p {HOST}:{PORT}:{port}"
    # The engine accepts connections before the server does, so the port is looked at from inside.
    listens = f"cat /proc/net/tcp /proc/net/tcp6 | grep -q ':{port:04X} [0:]* 0A'"
    return Service(
        f"{start} {shlex.join([*settings, image, *container.arguments])}",
        ready=f"{engine} exec $GITLOOP_SERVICE {store.ready if store and store.ready else listens}",
        timeout=_WITH_A_PULL,
        stop=f"{engine} rm -fv $GITLOOP_SERVICE",
    )


def _engine() -> str | None:
    return next((name for name in _ENGINES if (path := shutil.which(name)) and _answers(path)), None)


@cache
def _answers(client: str) -> bool:
    """A client may be installed without its engine."""
    try:
        asked = subprocess.run([client, "ps"], stdin=subprocess.DEVNULL, capture_output=True, timeout=_ENGINE_TIMEOUT)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return asked.returncode == 0
