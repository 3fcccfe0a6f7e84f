"""`protect_keys`: of a file that holds many settings, only those that steer the checks need an approval."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from gitloop.gate.guards import parts
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.git.trees import ABSENT, Entry, FileDiff
from gitloop.policy import settings, started
from gitloop.policy.config import Config
from gitloop.policy.document import Invalid
from gitloop.policy.settings import Settings
from gitloop.policy.values import Command, matcher
from gitloop.receipts.record import HeldPart

# Words that name no checking program: package managers, whose tables hold versions, and keys of a manifest itself.
_NOT_CHECKERS = {
    *("bun", "hatch", "npm", "pdm", "pip", "pnpm", "poetry", "setuptools", "uv", "yarn", "node", "go"),
    *("bin", "dependencies", "files", "main", "name", "package", "project", "scripts", "tool", "types", "version"),
}
_OTHER_TABLES = {**started.TASK_RUNNERS, "eslint": ["eslintConfig", "eslintIgnore"]}
# Where a program comes from. A plain version there is a dependency like any other.
_SOURCES = ["*ependencies", "*overrides", "resolutions", "bin", "project.scripts", "tool.uv.sources"]
_REQUIREMENTS = ["project.dependencies", "project.optional-dependencies", "dependency-groups"]
_VERSION = re.compile(r"(?:[\^~<>=|*!, ]|v?\d[\w.+-]*+)*|latest|catalog:[\w-]*")


def changed(
    repo: Repo, base: str, tree: str, config: Config, file: FileDiff, acceptance: Sequence[Command]
) -> list[HeldPart]:
    """The protected keys that differ; or the whole file, if its keys can't be read."""
    lists = [keys for pattern, keys in config.protect_keys.items() if matcher([pattern])(file.path)]
    if not lists:
        return []
    try:
        before = _read(repo, file.path, file.before)
        after = _read(repo, file.path, file.after)
    except Invalid as error:
        return [parts.of_file(repo, file, what=f"its keys can't be read: {error}")]
    files = [before, after, *_settings_at_root(repo, base, config), *_settings_at_root(repo, tree, config)]
    words = started.words(repo, base, [*config.commands(), *acceptance], files)
    listed = [key for keys in lists for key in keys]
    return [
        parts.of_text(file.path, key, _shown(before, key), _shown(after, key))
        for key in sorted(before.keys() | after.keys())
        if _meaning(before, key) != _meaning(after, key)
        and (started.is_under(key, listed) or _steers(key, words, [before.get(key), after.get(key)]))
    ]


def _read(repo: Repo, path: str, entry: Entry) -> Settings:
    if entry.mode in (trees.SYMLINK, trees.SUBMODULE):
        raise Invalid("it is not a regular file")
    return {} if entry == ABSENT else settings.read(path, trees.content(repo, entry.oid))


def _settings_at_root(repo: Repo, tree: str, config: Config) -> list[Settings]:
    """A workspace's root may start the scripts of its members, and tox.ini a program that pyproject.toml sets up."""
    names = [pattern.removeprefix("/") for pattern in config.protect_keys]
    found = []
    for path, entry in trees.entries(repo, tree, *names).items():
        with suppress(Invalid):
            found.append(_read(repo, path, entry))
    return found


def _steers(key: str, words: set[str], values: list[Any]) -> bool:
    """Whether it is a script that a check starts, or a setting or the source of a program that a check starts."""
    if key.startswith("scripts."):
        return started.starts_script(words, key.removeprefix("scripts."))
    if started.is_under(key, [table for word in words for table in _OTHER_TABLES.get(word, ())]):
        return True
    programs = [word for word in words - _NOT_CHECKERS if re.fullmatch(r"\w[\w-]*", word)]
    if started.is_under(key, [form.format(name) for name in programs for form in ("{}", "tool[.:]{}", "{}[-:]*")]):
        return True
    if started.is_under(key, _REQUIREMENTS):
        before, after = (_direct_references(value, programs) for value in values)
        return before != after
    is_source = started.is_under(key, [f"{table}.{name}" for name in programs for table in _SOURCES])
    return is_source and not all(map(_is_version, values))


def _direct_references(requirements: Any, programs: list[str]) -> set[str]:
    """Such as `pytest @ file:./fake`."""
    listed = requirements if isinstance(requirements, list) else []
    found = (re.match(r"([\w-]+) *(?:\[.*\])? *@.*", str(each)) for each in listed)
    return {each[0] for each in found if each and each[1].lower() in programs}


def _is_version(value: Any) -> bool:
    return value is None or (isinstance(value, str) and bool(_VERSION.fullmatch(value)))


def _meaning(values: Settings, key: str) -> str:
    """pytest reads [tool.pytest] as it reads [tool.pytest.ini_options], and formatters turn one into the other."""
    option = re.fullmatch(r"tool\.pytest\.(?:ini_options\.)?(\w+)", key)
    if not option:
        return _shown(values, key)
    if option[1] == "minversion":  # which they set as they do so. It can only make pytest refuse to run
        return ""
    both = (_shown(values, f"tool.pytest.{table}{option[1]}") for table in ("", "ini_options."))
    return " ".join("".join(both).replace('"', "").split())


def _shown(values: Settings, key: str) -> str:
    """A list has a line for each item, so that a hold can show just those that differ."""
    if key not in values:
        return ""
    items = values[key] if isinstance(values[key], list) and values[key] else [values[key]]
    lines = (json.dumps(item, ensure_ascii=False, sort_keys=True, default=str) for item in items)
    return "\n".join(lines)
