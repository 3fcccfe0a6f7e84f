"""TOML, JSON and INI files as dotted keys and their values."""

import io
import json
from collections.abc import Iterable, Iterator
from typing import Any

from gitloop.policy import document
from gitloop.policy.document import Invalid
from gitloop.toolchains.base import Settings


def read(name: str, content: bytes) -> Settings:
    """Raises `Invalid`. Order, layout and comments make no difference to the result."""
    if name.endswith(".toml"):
        return _flat(document.parse_toml(content))
    if name.endswith(".json"):
        return _flat(document.parse_json(content))
    if name.endswith((".ini", ".cfg")):
        return _flat(_ini(content.decode("utf-8-sig", errors="replace")))
    raise Invalid("it is not a TOML, JSON, INI or go.mod file")


def shown(settings: Settings, key: str) -> str:
    """A list has a line for each item, so that a hold can show just those that differ."""
    if key not in settings:
        return ""
    value = settings[key]
    items = value if isinstance(value, list) and value else [value]
    return "\n".join(json.dumps(item, ensure_ascii=False, sort_keys=True, default=str) for item in items)


def _flat(value: Any) -> Settings:
    flat: Settings = {}
    for key, leaf in _leaves("", value):
        if key in flat:  # {"a": {"b": 1}, "a.b": 2}
            raise Invalid(f"two keys are both called {key}")
        flat[key] = leaf
    return flat


def _leaves(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """An empty table is one too: an empty [pytest] makes pytest ignore its settings in other files."""
    if not isinstance(value, dict) or not value:
        yield key, value
        return
    for name, inner in value.items():
        yield from _leaves(f"{key}.{name}" if key else name, inner)


def _ini(text: str) -> dict[str, dict[str, str]]:
    """pytest also ends a line at characters such as a form feed, and coverage and tox don't."""
    sections = _sections(io.StringIO(text, newline=None))
    if sections != _sections(text.splitlines()):
        raise Invalid("it has a character, such as a form feed, that only some programs take for the end of a line")
    return sections


def _sections(lines: Iterable[str]) -> dict[str, dict[str, str]]:
    import configparser

    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_file(lines, "the file")
    except configparser.Error as error:
        raise Invalid(f"not valid INI: {error}") from None
    return {name: {key: value.strip() for key, value in parser.items(name)} for name in parser.sections()}
