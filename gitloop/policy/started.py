"""All that the policy's commands start, followed through shell scripts, Makefiles, package.json and task runners."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy import commands
from gitloop.policy.settings import Settings
from gitloop.policy.values import Command

MAKEFILES = ["GNUmakefile", "makefile", "Makefile"]
# Where these programs keep the commands that they run.
TASK_RUNNERS = {
    "tox": ["tox", "testenv*", "tool.tox"],
    "hatch": ["tool.hatch.envs"],
    "pdm": ["tool.pdm.scripts"],
    "poe": ["tool.poe"],
    "task": ["tool.taskipy"],
}
_NODE_MANAGERS = ("npm", "pnpm", "yarn", "bun")
# A package manager runs these, and their pre and post scripts, without being asked by name.
_IMPLIED = {
    "t": ["test"],
    **{verb: ["install", "prepare", "prepublish", "dependencies"] for verb in ("install", "ci", "i")},
}


def is_under(key: str, patterns: Sequence[str]) -> bool:
    """Whether a dotted key is one of these, or inside one."""
    return any(fnmatchcase(key, pattern) or fnmatchcase(key, f"{pattern}.*") for pattern in patterns)


def words(repo: Repo, tree: str, runs: Sequence[Command], files: Sequence[Settings]) -> set[str]:
    """Each word of those commands. Any of them may be a program's name, so the answer errs towards too many."""
    found: set[str] = set()
    pending = list(runs)
    followed: set[str] = set()
    while pending:
        command = pending.pop()
        own = {posixpath.basename(word) for word in commands.words(command)}
        if not own.isdisjoint(_NODE_MANAGERS):
            own |= {script for word in own for script in _IMPLIED.get(word, ())}
        found |= own
        further = {*_in_files(repo, tree, command, own), *_in_settings(files, found)} - followed
        followed |= further
        pending += further
    return found


def starts_script(started: set[str], name: str) -> bool:
    """Of package.json. `run-s test:*` and `concurrently npm:test:*` name several."""
    names = (name, name.removeprefix("pre"), name.removeprefix("post"))
    patterns = {word.removeprefix("npm:") for word in started if re.search(r"\w", word)}
    return any(fnmatchcase(each, pattern) for each in names for pattern in patterns)


def _in_settings(files: Sequence[Settings], started: set[str]) -> Iterator[str]:
    tables = [table for runner in started.intersection(TASK_RUNNERS) for table in TASK_RUNNERS[runner]]
    for settings in files:
        for key, value in settings.items():
            if key.startswith("scripts.") and starts_script(started, key.removeprefix("scripts.")):
                yield str(value)
            elif is_under(key, tables):
                yield " ".join(re.findall(r"[\w./:-]+", str(value)))


def _in_files(repo: Repo, tree: str, command: Command, own: set[str]) -> Iterator[str]:
    def text(path: str) -> str:
        return re.sub(r"(?m)^\s*#.*", "", os.fsdecode(trees.read(repo, tree, path) or b""))

    for path, role in commands.named_files(repo, tree, command).items():
        if role != "argument":
            yield text(path).replace("\0", "")
    if not own.isdisjoint(("make", "MAKE")):
        yield from _recipes(next(filter(None, map(text, MAKEFILES)), ""), own)


def _recipes(makefile: str, goals: set[str]) -> Iterator[str]:
    """The rules of these goals, or else the first rule, with the variables that they use."""
    rules = re.findall(r"(?m)^(\w[^:=\n]*):(?!=)(.*)((?:\n+\t.*)*)", makefile)
    for _, prerequisites, recipe in [rule for rule in rules if goals.intersection(rule[0].split())] or rules[:1]:
        if prerequisites.strip():
            yield f"make {prerequisites}"
        yield re.sub(r"\n\t[@+-]*", "\n", recipe)
        yield from _values(makefile, recipe, set())


def _values(makefile: str, text: str, seen: set[str]) -> Iterator[str]:
    """Of the variables in `text`, and of those in their values."""
    for name in set(re.findall(r"\$[({](\w+)", text)) - seen:
        seen.add(name)
        for value in re.findall(rf"(?m)^{name}\s*[:?+]*=(.*)", makefile):
            yield value
            yield from _values(makefile, value, seen)
