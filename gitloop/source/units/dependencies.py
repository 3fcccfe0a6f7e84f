"""requirements.txt and go.mod, where each line is one dependency."""

import re

from gitloop.source.units.span import Kind, Span, Unreadable

_REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(?:$|[\[(<>=!~;@]|\s#)")
_MODULE = re.compile(r"(?:require\s+)?(\S+)\s+v\d\S*\s*(?://.*)?")


def python_name(requirement: str) -> str | None:
    """In the one spelling that installers compare."""
    found = _REQUIREMENT.match(requirement.strip())
    return re.sub(r"[-_.]+", "-", found[1]).lower() if found else None


def read_requirements(path: str, source: bytes) -> list[Span]:
    lines = [line.strip() for line in source.decode().split("\n")]
    if any(line.endswith("\\") for line in lines):
        raise Unreadable  # it has hashes, so a tool wrote it
    return [_line(number, python_name(line)) for number, line in enumerate(lines) if line and line[0] != "#"]


def read_go_mod(path: str, source: bytes) -> list[Span]:
    found = []
    block = ""
    for number, line in enumerate(map(str.strip, source.decode().split("\n"))):
        if not line or line.startswith("//"):
            continue
        if line.endswith("(") or line == ")":
            block = line[:-1].strip()
        module = _MODULE.fullmatch(line) if (block or line.split()[0]) == "require" else None
        found.append(_line(number, module[1] if module else None))
    return found


def _line(number: int, name: str | None) -> Span:
    return Span(number, number, Kind.KEY, [name], sort_key=name) if name else Span(number, number)
