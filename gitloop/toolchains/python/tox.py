"""tox: the environments that a call runs, and their commands."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import product
from string import Template
from typing import Any

from gitloop.policy.document import Invalid
from gitloop.toolchains import formats, versions
from gitloop.toolchains.formats import is_under
from gitloop.toolchains.judge import tasks
from gitloop.toolchains.judge.tool import Call
from gitloop.toolchains.judge.tree import Tree
from gitloop.toolchains.judge.walk import Part, Walk

_FILES = ("tox.ini", "tox.toml", "setup.cfg", "pyproject.toml")
_ENVIRONMENT = r"(?:testenv:|(?:tool\.tox\.)?env\.)(.+?)\.[a-z_]+(?:\.[A-Z]\w*)?"
_PYTHON = r"(?:^|-)((?:py|pypy|cpython)[\d.]*t?|\d\.\d+t?)(?=-|$)"
_CHOOSING = r" (?:-e ?|--env[ =])(\S+)"
# A gate runs one environment at a time, and makes it and the package itself.
_ONLY_FOR_CI = r" (--installpkg[ =]\S+|--py[ =]\S+|--skip-pkg-install|(-p|--parallel)([ =](\d+|auto|all))?|-v+)(?= |$)"
_ONLY_FOR_CI += r"| --skip-missing-interpreters([ =](true|false))?"
_BY_GROUP = r" (-f|-m)((?: [\w.][\w.-]*)+)"
_MOST_ENVIRONMENTS = 1000


class Environments:
    """The settings of each, from whichever file."""

    def __init__(self, tree: Tree, folder: str) -> None:
        self.keys: dict[str, Any] = {}
        self.is_ini = True
        for name in _FILES:
            found = tree.readable_settings(posixpath.join(folder, name))
            if legacy := found.get("tool.tox.legacy_tox_ini"):
                with suppress(Invalid):
                    found = formats.read("tox.ini", str(legacy).encode(errors="replace"))
            elif name.endswith(".toml"):
                start = "" if name == "tox.toml" else "tool.tox."
                found = {_as_ini(key.removeprefix(start)): each for key, each in found.items() if key.startswith(start)}
                self.is_ini &= not found or bool(self.keys)
            own = {key.replace("tox:tox.", "tox."): each for key, each in found.items()}
            if not self.keys and any(re.match("tox|testenv", key) for key in own):
                self.keys = own

    def setting(self, name: str, pattern: str) -> Any:
        """The environment's own, or else that of all."""
        found = {}
        for key, value in self.keys.items():
            section, _, option = key.rpartition(".")
            if re.fullmatch(pattern, option) and (
                section == "testenv" or name in _names(section.partition("testenv:")[2])
            ):
                found[section != "testenv"] = value
        value = found.get(True, found.get(False))
        return _for_factors(value, name) if isinstance(value, str) else value

    def default(self) -> list[str]:
        listed = next((value for key, value in self.keys.items() if re.fullmatch(r"tox\.env_?list", key)), "")
        return _names(listed) if isinstance(listed, str) else [each for each in listed if isinstance(each, str)]

    def for_ci(self, *, with_others: bool) -> list[str]:
        """Those of the default list that are for a version of Python; and those others that a plugin chooses."""
        lines = "\n".join(str(self.keys.get(key) or "") for key in ("gh-actions.python", "gh.python"))
        of_plugin = set(_names(re.sub(r"(?m)^.*[:=]", "", lines)))
        return [
            name
            for name in self.default()
            if re.search(_PYTHON, name) or (with_others and (not of_plugin or of_plugin & {name, *name.split("-")}))
        ]

    def in_group(self, option: str, words: list[str]) -> list[str]:
        """With all these factors, or with one of these labels."""
        sections = (key.rpartition(".")[0].partition(":")[2] for key in self.keys if key.startswith("testenv:"))
        every = dict.fromkeys([*self.default(), *(name for section in sections for name in _names(section))])
        if option == "-f":
            return [name for name in every if set(words) <= set(name.split("-"))]
        return [name for name in every if set(words) & set(re.findall(r"\w+", str(self.setting(name, "labels"))))]


def _as_ini(key: str) -> str:
    if key.startswith(("env_run_base.", "env.")):
        return re.sub(r"^env\.", "testenv:", key.replace("env_run_base", "testenv"))
    return f"tox.{key}"


def _names(text: str) -> list[str]:
    """`py{311,312}, lint` is three."""
    names: list[str] = []
    for item in re.findall(r"(?:\{[^{}]*\}|[^\s,{}])+", re.sub("#.*", "", text)):
        parts = re.split(r"\{(.*?)\}", item, flags=re.DOTALL)
        choices = [_choices(part) if place % 2 else [part] for place, part in enumerate(parts)]
        names += ("".join(each) for each, _ in zip(product(*choices), range(_MOST_ENVIRONMENTS), strict=False))
    return names


def _choices(text: str) -> Iterator[str]:
    for choice in map(str.strip, text.split(",")):
        span = re.fullmatch(r"(\d{1,3})-(\d{1,3})", choice)
        yield from map(str, range(int(span[1]), int(span[2]) + 1)) if span else [choice]


def _for_factors(text: str, name: str) -> str:
    """Without the lines that begin with a condition, such as `lint,!py39:`, which this environment doesn't meet."""

    def kept(found: re.Match[str]) -> str:
        conditions = (each.split("-") for each in _names(found[1]))
        factors = name.split("-")
        is_met = any(all((part.lstrip("!") in factors) != part.startswith("!") for part in each) for each in conditions)
        return found[2] if is_met else ""

    return re.sub(r"(?m)^[ \t]*((?:\{[\w.!, -]*\}|[\w.!,-])+): +(.*)", kept, text)


def pieces(words: list[str], tree: Tree, folder: str, variables: Mapping[str, str]) -> list[list[str]]:
    """One call for each environment. Of the default list's versions of Python, only the nearest counts."""
    own, dashes, arguments = re.sub(" --$", " -- ", " ".join(words)).partition(" -- ")
    environments = Environments(tree, folder)
    chosen = ",".join(re.findall(_CHOOSING, own)) or variables.get("TOXENV") or variables.get("TOX_ENV") or ""
    chosen = Template(re.sub("[\"']", "", chosen)).safe_substitute(variables)
    if "$" in chosen or re.search(r" (--notest|--version|-c|--conf)( |$)", own.partition("tox")[2]):
        return [words]
    names = _names(chosen)
    if by_group := re.search(_BY_GROUP, own[own.index("tox") :]):
        own = own.replace(by_group[0], "")
        names = _nearest(environments.in_group(by_group[1], by_group[2].replace("-", " ").split()))
        if not names:
            return [words]
    if not names:
        names = _nearest(environments.for_ci(with_others=" --py" not in own) or ["py"])
    launcher, program, options = re.split(r"(\btox)(?!.*\btox(?= |$))(?= |$)", own, maxsplit=1)
    start = (
        launcher + program + re.sub(f"{_CHOOSING}|{_ONLY_FOR_CI}", "", re.sub(r"^ (p|run-parallel)\b", " run", options))
    )

    def piece(name: str) -> list[str]:
        is_ignored = str(environments.setting(name, "ignore_outcome")).lower() == "true"
        return f"{start} -e {name}{dashes}{arguments}{' || true' * is_ignored}".rstrip().split(" ")

    return list(map(piece, names))


def _nearest(names: list[str]) -> list[str]:
    """Of those for a version of Python, only the nearest version's."""
    pythons = {name: found[1] for name in names if (found := re.search(_PYTHON, name))}
    gaps = {python: versions.gap(python, versions.here(versions.PYTHON)) for python in pythons.values()}
    nearest = min(gaps, key=gaps.__getitem__, default="")
    here = "py" if gaps.get(nearest, 0) >= 0.9 else nearest  # if that version is not here, whichever is
    return [
        name.replace(nearest, here) if name in pythons else name
        for name in names
        if pythons.get(name, nearest) == nearest
    ]


def variables_for(call: Call, tree: Tree) -> dict[str, str]:
    """An environment that is skipped would pass. One that asks for a Python that isn't here gets this machine's."""
    environments = Environments(tree, call.folder)
    variables = {"TOX_SKIP_MISSING_INTERPRETERS": "false"}
    for name in call.option("-e"):
        wanted = " ".join(tasks.texts_in(environments.setting(name, "base_?python")))
        if re.fullmatch(r"python\d\.\d+", wanted) and not versions.here(f"{wanted} --version"):
            section = f"testenv:{name}" if environments.is_ini else f"env.{name}"
            variables["TOX_OVERRIDE"] = f"{section}.base_python=python3"
    return variables


def follow(walk: Walk, call: Call) -> None:
    """An environment counts if the call, the default list or another's settings mention one of its factors."""
    asked = call.option("-e", "--env") + [word[2:] for word in call.words if re.match(r"-e\w", word)]
    is_any = bool(call.option("-m", "-f")) or any("$" in word for word in asked)
    is_exact = bool(asked) and not is_any
    for path in (posixpath.join(call.folder, name) for name in _FILES):
        settings = walk.tree.readable_settings(path)
        tables = ["tox", "tox:tox", "testenv*", "tool.tox"] if not path.endswith("tox.toml") else ["*"]
        own = {key: value for key, value in settings.items() if is_under(key, tables)}
        listed = [key for key in own if re.search(r"env_?list$", key)]
        of = {key: found[1] for key in own if (found := re.fullmatch(_ENVIRONMENT, key))}
        chosen = asked or [str(own[key]) for key in listed]
        mentioned = " ".join([*chosen, *re.findall(r"\{\[testenv:(.*?)\]", str(own))])
        words = set(re.findall(r"[a-z]+", mentioned))
        is_all = is_any or not (asked or listed)
        counted = {
            key: value
            for key, value in own.items()
            if (key not in of or is_all or not words.isdisjoint(re.findall(r"[a-z]+", of[key])))
            and not re.search(r"\.(description|min_?version|labels)$", key)
            and not (asked and key in listed)
        }
        name = f"tox {' '.join(asked)}".strip()
        walk.parts[path, name] = Part(counted, frozenset([path]))
        for key, value in counted.items():
            if re.search(r"\.(commands\w*|legacy_tox_ini)$", key) and not is_exact:
                _follow_commands(walk, call, value)
            elif key.endswith(".deps"):
                named = re.findall(r"-[rc] *(?:\{\w+\}/)?([\w./-]+)", str(value))
                walk.requirements.update(path for word in named for path in walk.files(word, call))
    if is_exact:
        _follow_environments(walk, call, _names(",".join(asked)))


def _follow_environments(walk: Walk, call: Call, names: list[str]) -> None:
    environments = Environments(walk.tree, call.folder)

    def referenced(found: re.Match[str]) -> str:
        return str(environments.keys.get(f"{found[1]}.{found[2]}", ""))

    for name in names:
        for key in ("commands_pre", "commands", "commands_post"):
            value = environments.setting(name, key) or ""
            _follow_commands(
                walk, call, re.sub(r"\{\[(.*?)\](\w+)\}", referenced, value) if isinstance(value, str) else value
            )
    if len(names) == 1 and not environments.setting(names[0], "ignore_errors"):
        walk.in_order.add(call)


def _follow_commands(walk: Walk, call: Call, value: object) -> None:
    lines = [" ".join(_words(each)) for each in value] if isinstance(value, list) else [str(value)]
    text = re.sub(r"\{(env_?python|base_?python)\}", "python", "\n".join(lines))
    text = re.sub(
        r"\{(?:posargs:?|env:\w+:)([^{}]*)\}|\{(?:tox_?root|toxinidir|env_?bin_?dir)\}(?:/|\{/\})", r"\1", text
    )
    text = re.sub(r"(?m)^\s*([\w!,{}-]+: +|commands\w* *= *)?", "", text.replace("{homedir}", "~"))
    walk.shell(re.sub(r"(?m)^! *", "", re.sub(r"(?m)^- +([^\\\n]*)$", r"\1 || true", text)), call)


def _words(value: object) -> Iterator[str]:
    """In TOML, a table stands for what is filled in, with its default."""
    if isinstance(value, dict):
        yield from _words(value.get("default"))
    elif isinstance(value, list):
        yield from (word for each in value for word in _words(each))
    elif isinstance(value, str):
        yield value
