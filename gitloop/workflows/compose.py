"""The containers that `docker compose up` or `docker run -d` starts."""

import posixpath
import re
import shlex
from collections.abc import Collection
from typing import Any

from gitloop.policy.document import Invalid
from gitloop.toolchains import formats
from gitloop.toolchains.judge.tree import Tree, inside, upwards
from gitloop.workflows import dotenv, stores
from gitloop.workflows.model import Container

_Options = dict[str, list[str]]
_Described = dict[str, Any]  # one entry under `services:`

_DEFAULT_FILES = ("compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml")
_STARTS_NOTHING = {"down", "stop", "kill", "rm", "logs", "ps", "pull", "images", "config", "version", "info", "inspect"}
_LONG_NAMES = {"-d": "--detach", "-e": "--env", "-f": "--file", "-h": "--hostname"}
_COMPOSE_FLAGS = {"--compatibility", "--verbose", "--no-ansi", "--version", "-v"}
_UP_FLAGS = {"--detach", "--wait", "--build", "--no-build", "--no-deps", "--no-color", "--no-recreate", "--quiet-pull"}
_UP_FLAGS |= {"--force-recreate", "--always-recreate-deps", "--remove-orphans", "--renew-anon-volumes", "-V", "-y"}
_RUN_FLAGS = {"--detach", "--rm", "--init", "--privileged", "--read-only", "--interactive", "--tty", "--quiet"}
_RUN_FLAGS |= {"-i", "-t", "-q", "-P", "--publish-all", "--no-healthcheck"}


def containers(tree: Tree, folder: str, words: list[str]) -> list[Container] | None:
    """Those that a command starts. None unless all that it does is to start or stop them, from ready-made images."""
    try:
        match words[1:] if words[:1] == ["sudo"] else words:
            case ["docker" | "podman", "compose", *rest] | ["docker-compose" | "podman-compose", *rest]:
                return _of_compose(tree, folder, rest)
            case ["docker" | "podman", "run", *rest] | ["docker" | "podman", "container", "run", *rest]:
                return _of_run(tree, folder, rest)
            case ["docker" | "podman", action, *_] if action in _STARTS_NOTHING:
                return []
    except Invalid:
        return None
    return None


def data_stores(tree: Tree) -> list[Container]:
    """Those of the default compose file."""
    try:
        described = _project(tree, "", {})
        return [
            _container(name, each)
            for name, each in described.items()
            if _is_ready_made(each) and not each.get("profiles") and stores.of(each["image"])
        ]
    except Invalid:
        return []


def _split(words: list[str], flags: Collection[str]) -> tuple[_Options, list[str]]:
    """The leading options, and the rest. Any option but the `flags` takes a value."""
    options: _Options = {}
    rest = list(words)
    while rest and rest[0].startswith("-"):
        word = rest.pop(0)
        is_long = word.startswith("--")
        name, value = word.partition("=")[::2] if is_long else (word[:2], word[2:].removeprefix("="))
        name = _LONG_NAMES.get(name, name)
        if name in flags and value and not is_long:  # as in -dp
            rest.insert(0, f"-{value}")
        elif name not in flags and rest and not value:
            value = rest.pop(0)
        options.setdefault(name, []).append(value)
    return options, rest


def _of_run(tree: Tree, folder: str, words: list[str]) -> list[Container] | None:
    options, rest = _split(words, _RUN_FLAGS)
    if "--detach" not in options or "--entrypoint" in options or not rest or not _is_image(rest[0]):
        return None
    image, *arguments = rest
    hosts = [*options.get("--name", ()), *options.get("--hostname", ()), *options.get("--network-alias", ())]
    from_files = _from_files(tree, folder, options.get("--env-file", []))
    return [
        Container(
            name=hosts[0] if hosts else posixpath.basename(stores.repository(image)),
            image=image,
            source="docker run",
            variables=from_files | _variables(options.get("--env"), {}),
            ports=[*options.get("-p", ()), *options.get("--publish", ())],
            hosts=hosts,
            arguments=arguments,
        )
    ]


def _of_compose(tree: Tree, folder: str, words: list[str]) -> list[Container] | None:
    options, rest = _split(words, _COMPOSE_FLAGS)
    if not rest or rest[0] in _STARTS_NOTHING:
        return []
    action, *rest = rest
    of_up: _Options = {}
    named = []
    while rest:  # options may follow the names
        more, rest = _split(rest, _UP_FLAGS)
        of_up |= more
        named += rest[:1]
        rest = rest[1:]
    if action != "start" and (action != "up" or of_up.keys().isdisjoint({"--detach", "--wait"})):
        return None
    described = _project(tree, folder, options)
    profiles = {"", *options.get("--profile", ())}
    started = named or [name for name, each in described.items() if profiles & {*_names(each.get("profiles") or [""])}]
    for name in started:  # it grows
        if name not in described or not _is_ready_made(described[name]):
            return None
        needed = [] if "--no-deps" in of_up else _names(described[name].get("depends_on"))
        started += [each for each in needed if each not in started]
    return [_container(name, described[name]) for name in dict.fromkeys(started)] or None


def _project(tree: Tree, folder: str, options: _Options) -> dict[str, _Described]:
    """Its services, with each file laid over those before it. Raises `Invalid`."""
    paths = [inside(folder, each) or "" for each in options.get("--file", ())] or _default_files(tree, folder)
    if not paths or not all(map(tree.entry, paths)):
        raise Invalid("its compose file is not tracked")
    home = posixpath.dirname(paths[0])
    if "--project-directory" in options:
        home = inside(folder, options["--project-directory"][-1]) or ""
    given = options.get("--env-file")
    values = _from_files(tree, folder, given) if given else _from_files(tree, home, [".env"])
    merged: dict[str, _Described] = {}
    for path in paths:
        for name, each in _table(_table(formats.parse_yaml(tree.content(path))).get("services")).items():
            new = _filled(_table(each), values)
            old = merged.get(str(name), {"source": path})
            env_files = [
                _table(one).get("path") if isinstance(one, dict) else one for one in _list(new.get("env_file"))
            ]
            joined = {
                "env_file": old.get("env_file", {}) | _from_files(tree, home, _names(env_files)),
                "environment": old.get("environment", {}) | _variables(new.get("environment"), values),
                "ports": [*old.get("ports", ()), *map(_port, _list(new.get("ports")))],
                "depends_on": [*old.get("depends_on", ()), *_names(new.get("depends_on"))],
            }
            merged[str(name)] = old | new | joined
    return merged


def _default_files(tree: Tree, folder: str) -> list[str]:
    for above in upwards(folder):
        for path in filter(tree.entry, (posixpath.join(above, name) for name in _DEFAULT_FILES)):
            overrides = (f"{posixpath.splitext(path)[0]}.override.{end}" for end in ("yml", "yaml"))
            return [path, *list(filter(tree.entry, overrides))[:1]]
    return []


def _is_ready_made(described: _Described) -> bool:
    return _is_image(described.get("image")) and not any(map(described.get, ("build", "extends", "entrypoint")))


def _is_image(name: object) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(r"\w[\w./:@-]*", name))


def _container(name: str, described: _Described) -> Container:
    command = described.get("command")
    try:
        arguments = shlex.split(command) if isinstance(command, str) else _names(command)
    except ValueError as error:
        raise Invalid(str(error)) from None
    return Container(
        name=name,
        image=described["image"],
        source=described["source"],
        variables=described["env_file"] | described["environment"],
        ports=list(dict.fromkeys(described["ports"])),
        hosts=[name, *(str(described[key]) for key in ("container_name", "hostname") if described.get(key))],
        arguments=arguments,
    )


def _from_files(tree: Tree, folder: str, names: list[str]) -> dict[str, str]:
    return dotenv.parse("\n".join(tree.text(inside(folder, name) or "") for name in names))


def _variables(given: Any, values: dict[str, str]) -> dict[str, str]:
    """From a table, or a list of NAME=value. A name alone takes its value from `values`."""
    if not isinstance(given, dict):
        given = {name: value if sign else None for name, sign, value in (each.partition("=") for each in _names(given))}
    found = {str(name): values.get(name) if value is None else value for name, value in given.items()}
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in found.items()
        if value is not None
    }


def _port(given: Any) -> str:
    if isinstance(given, dict):
        return ":".join(str(given[key]) for key in ("published", "target") if given.get(key))
    return str(given)


def _filled(value: Any, values: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(each, values) for key, each in value.items()}
    if isinstance(value, list):
        return [_filled(each, values) for each in value]
    return dotenv.filled(value.replace("\0", ""), values) if isinstance(value, str) else value


def _table(value: Any) -> dict[Any, Any]:
    if value is not None and not isinstance(value, dict):
        raise Invalid("a table was expected")
    return value or {}


def _list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | dict) else [value]


def _names(value: Any) -> list[str]:
    return list(map(str, _list(value)))
