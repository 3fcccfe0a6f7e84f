"""A job's matrix: its entries, and which of their values describe the machine."""

import re
from collections.abc import Mapping
from itertools import islice, product
from typing import Any

from gitloop.toolchains.judge.tree import Tree
from gitloop.workflows.documents import items, table

MOST_ENTRIES = 256  # GitHub's own limit
_SHARD = r"(?i)shard|split|chunk|partition|batch|index|^(group|part)$"
_MACHINE = r"(?i)\b(os|platform|runner|arch|image|compiler|cc|cxx|toolchain|version)\b"
_VERSION = r"\d\.\d|\d\d|^\d(\.x)?$|py\d"
_CHANNEL = r"(?i)stable|oldstable|beta|nightly|latest|lts\b.*|head|gcc|clang"

Entry = dict[str, Any]


def entries(matrix: Mapping[str, Any]) -> list[Entry]:
    """By GitHub's rules: an `include` adds to each entry whose own values it doesn't contradict, or else is one."""
    axes = {key: items(values) for key, values in matrix.items() if key not in ("include", "exclude")}
    every = (dict(zip(axes, values, strict=True)) for values in islice(product(*axes.values()), MOST_ENTRIES * 16))
    excluded = list(map(table, items(matrix.get("exclude"))))
    own = [entry for entry in every if axes and not any(_is_part(each, entry) for each in excluded if each)]
    added = []
    for included in map(table, items(matrix.get("include"))):
        fitting = [entry for entry in own if all(entry[key] == included[key] for key in axes.keys() & included)]
        for entry in fitting:
            entry.update(included)
        added += [] if fitting else [included]
    return [*own, *added][:MOST_ENTRIES] or [{}]


def _is_part(part: Any, whole: Any) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(_is_part(value, whole.get(key)) for key, value in part.items())
    return bool(part == whole)


def machine(entry: Entry, tree: Tree) -> dict[str, str]:
    return {
        key: value
        for key, value in _flat(entry).items()
        if not re.search(_SHARD, key) and value and not tree.has(value)
        if re.search(_MACHINE, key.replace("_", "-")) or re.search(_VERSION, value) or re.fullmatch(_CHANNEL, value)
    }


def shard(entry: Entry) -> str:
    return " ".join(value for key, value in _flat(entry).items() if re.search(_SHARD, key))


def _flat(entry: Entry) -> dict[str, str]:
    inner = {f"{key}.{name}": each for key, value in entry.items() for name, each in table(value).items()}
    return {key: value for key, value in (entry | inner).items() if isinstance(value, str)}
