"""TOML, JSON, YAML and INI files as dotted keys and their values."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from gitloop.policy import document
from gitloop.policy.document import Invalid

Settings = dict[str, Any]  # of one file, by their dotted keys
_MOST_VALUES = 200_000


def read(name: str, content: bytes) -> Settings:
    """Raises `Invalid`. Order, layout and comments make no difference to the result."""
    if name.endswith(".toml"):
        return flat(document.parse_toml(content))
    if name.endswith(".json"):
        return flat(document.parse_json(content))
    if name.endswith((".ini", ".cfg")):
        return flat(_ini(content.decode("utf-8-sig", errors="replace")))
    raise Invalid("it is not a TOML, JSON, INI or go.mod file")


def is_under(key: str, patterns: Iterable[str]) -> bool:
    """Whether a dotted key is one of these, or inside one."""
    return any(fnmatchcase(key, pattern) or fnmatchcase(key, f"{pattern}.*") for pattern in patterns)


def parse_yaml(content: bytes, load: Callable[[bytes], Any] | None = None) -> Any:
    """Raises `Invalid`."""
    import yaml

    try:
        value = (load or yaml.safe_load)(content)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise Invalid(f"not valid YAML: {' '.join(str(error).split())}") from None
    pending = [value]
    for _ in range(_MOST_VALUES):  # aliases can make a short file endless
        if not pending:
            document.refuse_if_deep(value)
            return value or {}
        each = pending.pop()
        pending += each.values() if isinstance(each, dict) else each if isinstance(each, list) else ()
    raise Invalid("it holds too many values")


def parse_json_with_comments(content: bytes) -> Any:
    """Raises `Invalid`."""
    for extra in (rb"//[^\n]*|/\*.*?\*/", rb",(?=\s*[\]}])"):
        content = re.sub(rb'("(?:\\.|[^"\\])*+")|' + extra, lambda found: found[1] or b" ", content, flags=re.DOTALL)
    return document.parse_json(content)


def shown(settings: Settings, key: str) -> str:
    """A list has a line for each item, so that a hold can show just those that differ."""
    if key not in settings:
        return ""
    value = settings[key]
    items = value if isinstance(value, list) and value else [value]
    return "\n".join(
        json.dumps(item, ensure_ascii=False, sort_keys=True, default=str) for item in map(_with_text_keys, items)
    )


def _with_text_keys(value: Any) -> Any:
    """YAML's may be numbers too, which can't be sorted with text."""
    if isinstance(value, dict):
        return {str(key): _with_text_keys(each) for key, each in value.items()}
    return list(map(_with_text_keys, value)) if isinstance(value, list) else value


def flat(value: Any) -> Settings:
    found: Settings = {}
    for key, leaf in _leaves("", value):
        if key in found:  # {"a": {"b": 1}, "a.b": 2}
            raise Invalid(f"two keys are both called {key}")
        found[key] = leaf
    return found


def _leaves(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """An empty table is one too: an empty [pytest] makes pytest ignore its settings in other files."""
    if not isinstance(value, dict) or not value:
        yield key, value
        return
    for name, inner in value.items():
        yield from _leaves(f"{key}.{name}" if key else str(name), inner)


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
