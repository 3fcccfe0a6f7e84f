"""Named tasks, of which only those count that a call reaches."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from gitloop.toolchains.judge.tool import Call
from gitloop.toolchains.judge.walk import Part, Walk


def reached(asked: Iterable[str], texts: Mapping[str, str]) -> set[str]:
    """Those that are asked for, and those that their texts mention."""
    found = set(asked)
    pending = list(found)
    while pending:
        text = texts.get(pending.pop(), "")
        mentioned = {*re.findall(r"[\w:-]*\w", text), *re.findall(r"[\w-]+", text)} & texts.keys() - found
        found |= mentioned
        pending += mentioned
    return found


def follow_table(walk: Walk, call: Call, path: str, table: str) -> None:
    """Each key in the table is a task, with a command or settings of its own."""
    tasks: dict[str, dict[str, Any]] = {}
    for key, value in walk.tree.readable_settings(path).items():
        if key.startswith(f"{table}."):
            name, _, rest = key.removeprefix(f"{table}.").partition(".")
            if rest not in ("help", "desc", "summary"):
                tasks.setdefault(name, {})[rest] = value
    asked = call.operands or ["default"]
    asked += ["_", *(f"{when}_{name}" for name in asked for when in ("pre", "post"))]
    for name in reached(asked, {name: " ".join(texts_in(task)) for name, task in tasks.items()}):
        walk.parts[path, f"{table}.{name}"] = Part(tasks.get(name), frozenset([path]))
        for text in texts_in(tasks.get(name)):
            walk.shell(text, call)


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)


def only_adds_steps(before: str | None, after: str | None) -> bool:
    """`a && b` fails whenever `a` does."""
    if not before or not after or not after.startswith(f"{before} && "):
        return False
    return not re.search(r"[;|\n#]|(?<!&)&(?!&)", after.removeprefix(before))
