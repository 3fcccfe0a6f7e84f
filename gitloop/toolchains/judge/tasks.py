"""Named tasks, of which only those count that a call reaches."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from gitloop.toolchains.judge.tool import Call
from gitloop.toolchains.judge.walk import Part, Walk

_ONE_COMMAND = r"""(?:[^;|&\n#()`\\'"]|'[^']*'|"[^"\\`]*")++"""
_PROGRAM_AND_PLAIN_WORDS = r"[\w./-]+( [^$]*)?"
_CHANGE_THE_SHELL = """. alias builtin cd command declare enable eval exec exit export getopts hash kill let local
mapfile popd printf pushd read readarray readonly return set shift shopt source time trap typeset ulimit umask unalias
unset"""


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
    # In a sequence, a task's name stands first or alone.
    texts = {
        name: " ".join(text.partition(" ")[0] if walk.is_exact else text for text in texts_in(task))
        for name, task in tasks.items()
    }
    for name in reached(asked, texts):
        walk.parts[path, f"{table}.{name}"] = Part(tasks.get(name), frozenset([path]))
        for text in texts_in(tasks.get(name)):
            if not (walk.is_exact and text in tasks and text != name):
                walk.shell(text, call)


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)


def only_adds_steps(before: str | None, after: str | None) -> bool:
    """`a && b` fails whenever one of them does. A step in front of another must also leave the shell as it was."""
    if not before or not after:
        return False
    if after.startswith(f"{before} && "):
        return not re.search(r"[;|\n#]|(?<!&)&(?!&)", after.removeprefix(before))
    remaining = deque(step.strip() for step in before.split("&&"))
    for step in map(str.strip, after.split("&&")):
        if not re.fullmatch(_ONE_COMMAND, step):
            return False
        if remaining and step == remaining[0]:
            remaining.popleft()
        elif not re.fullmatch(_PROGRAM_AND_PLAIN_WORDS, step) or step.split()[0] in _CHANGE_THE_SHELL.split():
            return False
    return not remaining
