"""What a Python project's files say should be installed, and from where."""

import posixpath
import re
from collections.abc import Iterable

from gitloop.toolchains.base import REGISTRY, Packages
from gitloop.toolchains.formats import is_under
from gitloop.toolchains.judge.tasks import texts_in
from gitloop.toolchains.judge.tree import Tree, upwards

_FILE = r"(^|/)([^/]*(requirements|constraints)[^/]*|requirements/.*)\.(txt|in)$"
_LISTS = ["project.*dependencies", "dependency-groups", "tool.uv.*dependencies", "tool.pdm.dev-dependencies"]
_LISTS += ["tool.hatch.envs.*dependencies", "options.*_require*"]
_LOCKED = ["project.*dependencies", "dependency-groups", "tool.uv.*dependencies", "tool.uv.sources"]
_INDEXES = ["tool.uv.*index*", "tool.uv.find-links", "tool.poetry.source", "tool.pdm.source"]
_OTHER_SOURCE = r"(?:tool\.uv\.sources|project\.scripts|tool\.poetry\.scripts)\.([^.]+).*"
_OF_POETRY = r"tool\.poetry\..*dependencies\.([^.]+)(?:\.(\w+))?"


def packages(tree: Tree, path: str) -> Packages | None:
    name = posixpath.basename(path)
    if re.search(_FILE, path):
        return _listed(tree.text(path).replace("\\\n", " ").splitlines())
    if name in ("uv.lock", "poetry.lock"):
        return _locked(tree.text(path))
    if name not in ("pyproject.toml", "setup.cfg"):
        return None
    settings = tree.settings(path)
    lists = (value for key, value in settings.items() if is_under(key, _LISTS))
    found = _listed(line for value in lists for text in texts_in(value) for line in text.splitlines())
    for key, value in settings.items():
        if source := re.fullmatch(_OTHER_SOURCE, key):
            _add(found.sources, source[1], f"{key} = {value}")
        elif is_under(key, _INDEXES):
            _add(found.sources, REGISTRY, f"{key} = {value}")
        elif (entry := re.fullmatch(_OF_POETRY, key)) and entry[2] in (None, "version", "git", "path", "url", "source"):
            _add(found.versions if entry[2] in (None, "version") else found.sources, entry[1], str(value))
    return found


def outdates_lock(before: Tree, after: Tree, path: str) -> bool:
    """Whether a manifest asks for other packages now, though uv's lock file stays as it was."""
    locks = (posixpath.join(folder, "uv.lock") for folder in upwards(posixpath.dirname(path)))
    lock = next(filter(after.entry, locks), None) if posixpath.basename(path) == "pyproject.toml" else None
    return bool(lock and before.entry(lock) == after.entry(lock) and _asked(before, path) != _asked(after, path))


def _asked(tree: Tree, path: str) -> set[tuple[str, str]]:
    lists = ((key, value) for key, value in tree.settings(path).items() if is_under(key, _LOCKED))
    return {(key, "".join(text.split()).lower()) for key, value in lists for text in texts_in(value)}


def _listed(lines: Iterable[str]) -> Packages:
    found = Packages({}, {})
    for raw in lines:
        line = re.sub(r"(^|\s)#.*|--hash[= ]\S+", "", raw).strip()
        if re.match(r"-[if]|--((extra-)?index-url|find-links|no-index)", line):
            _add(found.sources, REGISTRY, line)
        elif plain := re.fullmatch(r"(\w[\w.-]*)(?<!\.whl)(?<!\.gz) *(?:\[.*?\])? *([(<>=!~][^;]*)?(;.*)?", line):
            _add(found.versions, plain[1], plain[2] or "")
        elif named := re.match(r"(\w[\w.-]*) *(?:\[.*?\])? *@", line) or re.search(r"#egg=([\w.-]+)", line):
            _add(found.sources, named[1], line)
        elif not re.match(r"-[rc]|--(requirement|constraint)", line) and (last := re.findall(r"[\w.-]+", line)):
            _add(found.sources, re.sub(r"-\d.*|\.git$", "", last[-1]), line)  # a path or an address
    return found


def _locked(text: str) -> Packages:
    """Not parsed as TOML, which would take long."""
    sources: dict[str, str] = {}
    for entry in text.split("[[package]]\n")[1:]:
        name = re.match(r'name = "(.*)"', entry)
        source = re.search(r"(?m)^source = \{ (?!registry).*|^\[package\.source\](\n.+)*", entry)
        if name and source:
            _add(sources, name[1], source[0])
    return Packages({}, sources, is_lock=True)


def _add(table: dict[str, str], name: str, value: str) -> None:
    key = name if name == REGISTRY else re.sub(r"[-_.]+", "-", name).lower()
    table[key] = f"{table.get(key, '')} {value}".strip()
