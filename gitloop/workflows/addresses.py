"""Find the variables that point at a container, and point them at a service instead."""

import re
from typing import NamedTuple

from gitloop.workflows.model import Container
from gitloop.workflows.stores import HOST, PORT, Store

_LOCAL = ("localhost", "127.0.0.1", "0.0.0.0", "[::1]", "::1")
_NAME = r"\[::1\]|[\w.-]+"
_IN_A_URL = re.compile(
    rf"(?P<start>(?P<scheme>[\w+:]+)://(?:[^/\s]*@)?)(?P<host>{_NAME})(?::(?P<port>\d+))?(?![^/?#;,\s])"
)
_WITH_A_PORT = re.compile(rf"(?<![^\s,;=(])(?P<host>{_NAME}):(?P<port>\d+)(?![^\s,;)/])")
_HOST_KEY = re.compile(rf"\b((?:host|server)=)({_NAME})", re.IGNORECASE)
_PORT_KEY = re.compile(r"\b(port=)(\d+)", re.IGNORECASE)
_HOST_VARIABLE = re.compile(r"(.*?)(?:HOST|HOSTNAME|SERVER|ADDR|ADDRESS)")


class Pointed(NamedTuple):
    variables: dict[str, str]  # with the service's address
    ports: list[int]  # the container's own, at which they pointed


def published(container: Container) -> dict[int, int]:
    """The container's own ports, by those under which localhost has them."""
    found = (re.fullmatch(r"(?:.*:)??(?:(\d+):)?(\d+)(?:/tcp)?", each) for each in container.ports)
    return {int(each[1] or each[2]): int(each[2]) for each in found if each}


def pointed_at(container: Container, store: Store | None, variables: dict[str, str]) -> Pointed:
    finder = _Finder(container, store)
    changed = {name: new for name, value in variables.items() if (new := finder.in_value(value)) != value}
    return Pointed(changed | finder.in_pairs(variables), list(dict.fromkeys(finder.ports)))


class _Finder:
    def __init__(self, container: Container, store: Store | None) -> None:
        self.hosts = container.hosts
        self.store = store
        self.published = published(container) or ({store.port: store.port} if store else {})
        self.ports: list[int] = []

    def reaches(self, host: str, port: str | None, hint: str) -> bool:
        """Without a port, localhost counts only if the `hint`, a scheme or a name, is one of this kind of store."""
        usual = self.store.port if self.store else None
        if host in self.hosts:
            own = int(port) if port else usual or {"http": 80}.get(hint) or next(iter(self.published.values()), None)
        elif host in _LOCAL and port:
            own = self.published.get(int(port))
        elif host in _LOCAL and self.store and re.search(rf"(?<![a-z])({self.store.words})", hint.lower()):
            own = self.published.get(self.store.port)
        else:
            own = None
        if own:
            self.ports.append(own)
        return bool(own)

    def in_value(self, value: str) -> str:
        def moved(found: re.Match[str]) -> str:
            parts = found.groupdict()
            if self.reaches(parts["host"], parts["port"], parts.get("scheme", "")):
                return f"{parts.get('start', '')}{HOST}:{PORT}"
            return found[0]

        value = _WITH_A_PORT.sub(moved, _IN_A_URL.sub(moved, value))
        host, port = _HOST_KEY.search(value), _PORT_KEY.search(value)
        if host and port and self.reaches(host[2], port[2], ""):
            return _PORT_KEY.sub(rf"\g<1>{PORT}", _HOST_KEY.sub(rf"\g<1>{HOST}", value))
        return value

    def in_pairs(self, variables: dict[str, str]) -> dict[str, str]:
        """As DB_HOST and DB_PORT, of which one may be missing."""
        hosts = {
            name: f"{found[1]}PORT"
            for name, value in variables.items()
            if (found := _HOST_VARIABLE.fullmatch(name)) and value
        }
        changed: dict[str, str] = {}
        for name, of_port in hosts.items():
            port = variables.get(of_port, "")
            if re.fullmatch(r"\d*", port) and self.reaches(variables[name], port, name):
                changed |= {name: HOST, of_port: PORT}
        for name, port in variables.items():
            is_alone = name.endswith("PORT") and name not in hosts.values()
            if is_alone and port.isdecimal() and self.reaches(HOST, port, name):
                changed[name] = PORT
        return changed
