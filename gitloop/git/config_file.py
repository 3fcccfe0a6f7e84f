"""git's config as a list of settings, and such a list as a file."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from gitloop.git.cli import Git


class Setting(NamedTuple):
    key: str
    value: str | None  # a key that stands alone has none
    scope: str = "local"

    @property
    def is_local(self) -> bool:
        return self.scope in ("local", "worktree")


def read(git: Git) -> list[Setting]:
    """In git's order, with what the files include, and without what `git -c` sets."""
    fields = git.fields("config", "-z", "--list", "--show-scope")
    found = []
    for scope, entry in zip(fields[::2], fields[1::2], strict=True):
        key, has_value, value = entry.partition("\n")
        if scope != "command":
            found.append(Setting(key, value if has_value else None, scope))
    return found


def values(settings: Iterable[Setting], key: str) -> list[str | None]:
    return [each.value for each in settings if each.key == key]


def encode(settings: Iterable[Setting]) -> bytes:
    lines = []
    previous = None
    for key, value, _ in settings:
        prefix, _, name = key.rpartition(".")
        section, has_subsection, subsection = prefix.partition(".")
        if prefix != previous:
            lines.append(f"[{section} {_quoted(subsection)}]" if has_subsection else f"[{section}]")
        lines.append(f"\t{name}" if value is None else f"\t{name} = {_quoted(value)}")
        previous = prefix
    return os.fsencode("\n".join([*lines, ""]))


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'
