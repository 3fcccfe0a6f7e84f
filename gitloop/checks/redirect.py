"""Point a check's environment away from the user's checkouts, so that it tests the candidate's code.

The check's own text is never changed.
"""

import os
import re
import shlex
import shutil
from pathlib import Path
from string import Template

from gitloop import files
from gitloop.checks import venvs
from gitloop.errors import Blocked
from gitloop.git.worktrees import Worktree
from gitloop.policy import commands
from gitloop.policy.config import EDIT_CONFIG
from gitloop.policy.values import Command

SITE = Path(__file__).with_name("site")
_SEARCH_PATHS = (
    *("PATH", "NODE_PATH", "PERL5LIB", "RUBYLIB", "MYPYPATH"),
    *("GOWORK", "UV_PROJECT", "UV_WORKING_DIR", "UV_WORKING_DIRECTORY", "MAKEFILES", "VPATH"),
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_LIBRARY_PATH"),
)
_RECIPES = (("make", "Makefile"), *((program, "package.json") for program in ("npm", "pnpm", "yarn", "bun")))
_PYTHONS = ("python", "python3", "pytest")
_SETS_PYTHONPATH = re.compile(r"\bPYTHONPATH=(?!\S*\$\{?PYTHONPATH)(\S*)")
_WRAPPER = """#!/bin/sh
case ":${{PYTHONPATH-}}:" in *:{site}:*) ;; *) export PYTHONPATH={site}"${{PYTHONPATH:+:$PYTHONPATH}}" ;; esac
exec {program} "$@"
"""


def to_gate(env: dict[str, str], checkouts: list[Worktree], gate: Path) -> dict[str, str]:
    """Python's imports are redirected from inside, by `site/sitecustomize.py`; other search paths here."""
    roots = sorted((checkout.path for checkout in checkouts), key=lambda path: -len(path.parts))

    def moved(entry: str) -> str:
        path = Path(entry).resolve()
        root = next((root for root in roots if os.path.isabs(entry) and path.is_relative_to(root)), None)
        return str(gate / path.relative_to(root)) if root and (gate / path.relative_to(root)).exists() else entry

    env = env | {
        name: os.pathsep.join(map(moved, env[name].split(os.pathsep))) for name in _SEARCH_PATHS if name in env
    }
    others = [entry for entry in env.get("PYTHONPATH", "").split(os.pathsep) if entry and entry != str(SITE)]
    return env | {
        "PYTHONPATH": os.pathsep.join([str(SITE), *others]),
        "GITLOOP_SITE": str(SITE),
        "GITLOOP_REDIRECT": "\n".join(map(str, [gate, *roots])),
    }


def for_command(env: dict[str, str], command: Command, gate: Worktree) -> dict[str, str]:
    """The gate's environment, with what this command needs of Python."""
    words = _words_with_scripts(command, gate.path)
    for program in (word for word in commands.words(command) if "/" in word and not os.path.isabs(word)):
        environment = (gate.path / program).parent.parent
        if os.path.isfile(environment / "pyvenv.cfg") and environment.resolve().is_relative_to(gate.path):
            # Tests often start the project's own programs by name.
            return env | {"VIRTUAL_ENV": str(environment), "PATH": _prepended(environment / "bin", env)}
    on_path = (Path(entry).parent for entry in os.get_exec_path(env))
    checkouts = _other_checkouts(env)
    if _settings(words) or any(venvs.editable_sources(environment, checkouts) for environment in on_path):
        return env | {"PATH": _prepended(_write_wrappers(env, words, gate), env)}
    return env


def _other_checkouts(env: dict[str, str]) -> list[Path]:
    gate, *checkouts = map(Path, env["GITLOOP_REDIRECT"].split("\n"))
    return [path for path in checkouts if path != gate]


def _settings(words: list[str]) -> list[str]:
    """What they set PYTHONPATH to, where that drops what it held."""
    return [value for word in words for value in _SETS_PYTHONPATH.findall(word)]


def _prepended(folder: Path, env: dict[str, str]) -> str:
    return os.pathsep.join([str(folder), *os.get_exec_path(env)])


def _words_with_scripts(command: Command, root: Path) -> list[str]:
    """Its words, and those of the shell scripts, Makefile or package.json that it starts."""
    words = commands.words(command)
    scripts = [root / word for word in words if os.path.isfile(root / word) and _is_shell_script(root / word)]
    scripts += [root / name for program, name in _RECIPES if program in words and os.path.isfile(root / name)]
    return [*words, *(word for path in scripts for word in commands.words(path.read_text(errors="replace")))]


def _is_shell_script(path: Path) -> bool:
    return path.suffix == ".sh" or bool(re.match(rb"#!.*sh\b", _first_line(path)))


def _first_line(path: Path) -> bytes:
    if not os.access(path, os.R_OK):
        return b""
    with path.open("rb") as file:
        return file.readline(200)


def _write_wrappers(env: dict[str, str], words: list[str], gate: Worktree) -> Path:
    """`PYTHONPATH=src pytest` would switch the redirection off. These stand first on PATH, and switch it on again."""
    folder = gate.git_dir / "gitloop-bin"
    files.remove(folder, within=gate.git_dir)
    folder.mkdir()
    for name in {*_PYTHONS, *(word for word in words if re.fullmatch(r"\w[\w.-]{0,99}", word))}:
        program = shutil.which(name, path=env.get("PATH"))
        if program and (name.startswith("python") or _first_line(Path(program)).startswith(b"#!")):
            text = _WRAPPER.format(site=shlex.quote(str(SITE)), program=shlex.quote(program))
            files.write_atomically(folder / name, os.fsencode(text), 0o777)
    return folder


def refuse_if_checkout_is_imported(env: dict[str, str], command: Command, gate: Path) -> None:
    """A Python that is named by its path bypasses the wrappers. No verdict is better than a wrong one."""
    words = _words_with_scripts(command, gate)
    checkouts = _other_checkouts(env)
    settings = _settings(words)
    if not settings:
        return
    searched = {os.path.normpath(entry) for value in settings for entry in value.split(os.pathsep) if entry}
    named = [Template(word).safe_substitute(env) for word in words]
    for program in (gate / os.path.expanduser(word) for word in named if re.search("/bin/[^/]+$", word)):
        for source in venvs.editable_sources(program.parent.parent, checkouts):
            root = max(filter(source.is_relative_to, checkouts), key=lambda path: len(path.parts))
            # An install names either the folder to search, or a package in it.
            folder = source.parent if (source / "__init__.py").exists() else source
            if os.path.relpath(folder, root) not in searched:
                message = (
                    f"it sets PYTHONPATH, so {program} would import {source} in place of the candidate. "
                    "Add :$PYTHONPATH to that setting"
                )
                raise Blocked("check-error", message, EDIT_CONFIG)
