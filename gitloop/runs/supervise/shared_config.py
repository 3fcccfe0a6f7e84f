"""All worktrees share git's config. Which of its changes are a worker's, and how to put them back."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from gitloop.errors import command
from gitloop.git.config_file import Setting, encode, values
from gitloop.runs.supervise.trace import Command

_REMOVES = ("--unset", "--unset-all", "--remove-section", "--rename-section")
_BY_TOOLS = re.compile(r"(lfs|filter\.lfs|submodule)\..*|remote\..*\.gh-resolved")  # as they go about their work


def is_for_hooks(key: str) -> bool:
    return key == "core.hookspath" or key.startswith("hook.")


def changed_by(
    commands: Sequence[Command], before: list[Setting], now: list[Setting], branch: str
) -> list[tuple[str, str]]:
    """The scopes and keys that differ, where one of the commands explains it. For hooks, every scope counts."""
    found = []
    for scope, key in dict.fromkeys((each.scope, each.key) for each in [*before, *now]):
        if _BY_TOOLS.fullmatch(key) or key.rpartition(".")[0] == f"branch.{branch}":
            continue
        old, new = (_values(settings, scope, key) for settings in (before, now))
        is_shared = scope == "local" or is_for_hooks(key)
        if is_shared and old != new and any(_explains(each, key, new) for each in commands if each.succeeded):
            found.append((scope, key))
    return found


def _values(settings: list[Setting], scope: str, key: str) -> list[str | None]:
    return values((each for each in settings if each.scope == scope), key)


def _explains(ran: Command, key: str, new: list[str | None]) -> bool:
    words = [word.lower() for word in ran.operands]
    section = key.rpartition(".")[0].lower()
    if ran.name == "remote" and ran.has("add", "remove", "rm", "rename", "set-url", "set-branches"):
        return any(section == f"remote.{word}" for word in words[1:])
    if ran.name != "config":
        return False
    if ran.has(*_REMOVES, *(word.removeprefix("--") for word in _REMOVES)):
        return key.lower() in words or section in words
    if key.lower() not in words or ran.has("get", "--get", "--get-all", "--get-regexp"):
        return False
    given = ran.args[[word.lower() for word in ran.args].index(key.lower()) + 1 :]
    return any(value in new for value in given) or (bool(given) and ran.has("--bool", "--int", "--type"))


def copy_of(changed: list[tuple[str, str]], before: list[Setting]) -> bytes:
    """Their earlier values, as a config file. A key that stands alone means true."""
    earlier = (each for each in before if (each.scope, each.key) in changed)
    return encode(each._replace(value="true") if each.value is None else each for each in earlier)


def commands_to_put_back(changed: list[tuple[str, str]], before: list[Setting], copy: Path) -> Iterator[str]:
    """They go into a receipt. Any value may be private, so they read it from `copy`."""
    for scope, key in changed:
        config = ("git", "config", *([] if scope == "local" else [f"--{scope}"]))
        old = _values(before, scope, key)
        if not old:
            yield command(*config, "--unset-all", key)
        for number in range(len(old)):
            start = command(*config, "--add" if number else "--replace-all", key)
            line = f" | sed -n {number + 1}p" if len(old) > 1 else ""
            yield f'{start} "$({command("git", "config", "-f", copy, "--get-all", key)}{line})"'
