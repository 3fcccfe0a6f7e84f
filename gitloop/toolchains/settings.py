"""A project's settings files, and which of their keys steer the checks."""

import os
import posixpath
import re
from collections.abc import Sequence
from typing import Any

from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy import commands
from gitloop.policy.values import Command
from gitloop.toolchains import TOOLCHAINS, formats
from gitloop.toolchains.base import Settings, Started, is_under


def read(path: str, content: bytes) -> Settings:
    """Raises `Invalid`."""
    name = posixpath.basename(path)
    text = content.decode("utf-8-sig", errors="replace")
    for each in TOOLCHAINS:
        if (settings := each.read(name, text)) is not None:
            return settings
    return formats.read(name, content)


def differing_keys(before: Settings, after: Settings) -> list[str]:
    return [key for key in sorted(before.keys() | after.keys()) if _meaning(before, key) != _meaning(after, key)]


def _meaning(settings: Settings, key: str) -> str:
    for each in TOOLCHAINS:
        if (meaning := each.meaning(settings, key)) is not None:
            return meaning
    return formats.shown(settings, key)


def started_words(repo: Repo, tree: str, runs: Sequence[Command], files: Sequence[Settings]) -> set[str]:
    """Each word of those commands, and of the scripts and recipes that they start.

    Any of them may be a program's name, so the answer errs towards too many.
    """

    def text_of(path: str) -> str:
        return re.sub(r"(?m)^\s*#.*", "", os.fsdecode(trees.read(repo, tree, path) or b""))

    found: set[str] = set()
    pending = list(runs)
    followed: set[str] = set()
    while pending:
        command = pending.pop()
        own = {posixpath.basename(word) for word in commands.words(command)}
        found |= own
        further = {text_of(path).replace("\0", "") for path in commands.scripts(repo, tree, command)}
        for each in TOOLCHAINS:
            further.update(each.follow(Started(own, found, files, text_of)))
        pending += further - followed
        followed |= further
    return found


def steers(key: str, before: Any, after: Any, started: set[str]) -> bool:
    """Whether it is a script that a check starts, or a setting or the source of a program that a check starts."""
    not_checkers = {word for each in TOOLCHAINS for word in (*each.installers, *each.own_keys)}
    programs = [word for word in started - not_checkers if re.fullmatch(r"\w[\w-]*", word)]
    if is_under(key, (form.format(program) for program in programs for form in ("{}", "tool[.:]{}", "{}[-:]*"))):
        return True
    for each in TOOLCHAINS:
        if (answer := each.steers(key, before, after, started, programs)) is not None:
            return answer
    sources = (f"{table}.{program}" for each in TOOLCHAINS for table in each.sources for program in programs)
    return is_under(key, sources) and not (_is_version(before) and _is_version(after))


def _is_version(value: Any) -> bool:
    """Then the program is a dependency like any other."""
    version = r"(?:[\^~<>=|*!, ]|v?\d[\w.+-]*+)*|latest|catalog:[\w-]*"
    return value is None or (isinstance(value, str) and bool(re.fullmatch(version, value)))
