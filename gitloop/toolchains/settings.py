"""A project's settings files, in whichever format."""

import posixpath
import re
from contextlib import suppress

from gitloop.policy.document import Invalid
from gitloop.toolchains import TOOLCHAINS, formats
from gitloop.toolchains.formats import Settings
from gitloop.toolchains.judge import programs


def read(path: str, content: bytes) -> Settings:
    """Raises `Invalid`."""
    name = posixpath.basename(path)
    text = content.decode("utf-8-sig", errors="replace")
    for each in TOOLCHAINS:
        if (settings := each.read(name, text)) is not None:
            return settings
    return formats.read(name, content)


def read_any(path: str, content: bytes) -> Settings:
    """Also a file that may have no keys, whose one value is then its text. Raises `Invalid`."""
    name = posixpath.basename(path)
    suffix = posixpath.splitext(name)[1]
    text = content.decode("utf-8-sig", errors="surrogateescape")
    for each in TOOLCHAINS:
        if (settings := each.read(name, text)) is not None:
            return settings
    if suffix in (".toml", ".ini", ".cfg"):
        return formats.read(name, content)
    if suffix in (".json", ".jsonc"):
        return formats.flat(formats.parse_json_with_comments(content))
    if suffix in (".yaml", ".yml"):
        return formats.flat(formats.parse_yaml(content))
    if re.fullmatch(r"\.[cm]?[jt]s", suffix):
        from gitloop.source import object_literals  # it loads the parsers

        return object_literals.settings(path, text)
    if suffix in (".py", ".sh"):
        return {"": programs.meaning(path, text)}
    comment = "#" if _is_list(name) else r"\s*(#(?![!\[])|;)"
    lines = [line.rstrip() for line in text.split("\n") if line.strip() and not re.match(comment, line)]
    if _is_list(name):
        return {"ignore": lines}
    with suppress(Invalid):
        return _by_its_looks(content, lines)
    return {"": lines}


def _is_list(name: str) -> bool:
    return bool(re.search(r"ignore(\.txt)?$", name))


def _by_its_looks(content: bytes, lines: list[str]) -> Settings:
    """For a name such as .toolrc, which tells no format."""
    first = lines[0] if lines else ""
    if first.startswith(("{", "//", "/*")):
        return formats.flat(formats.parse_json_with_comments(content))
    if first.startswith("["):
        return formats.read(".ini", content)
    if re.match(r"[\w-]+:( |$)|---", first):
        return formats.flat(formats.parse_yaml(content))
    return {
        key.removeprefix("_."): value for key, value in formats.read(".ini", b"[_]\n" + content).items() if key != "_"
    }


def differing_keys(before: Settings, after: Settings) -> list[str]:
    return [key for key in sorted(before.keys() | after.keys()) if _meaning(before, key) != _meaning(after, key)]


def _meaning(settings: Settings, key: str) -> str:
    for each in TOOLCHAINS:
        if (meaning := each.meaning(settings, key)) is not None:
            return meaning
    return formats.shown(settings, key)
