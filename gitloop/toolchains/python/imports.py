"""Make Python import the worktree's own code, though an editable install names one of the user's checkouts."""

import os
import re
import shlex
import shutil
from collections.abc import Collection, Container, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from string import Template

from gitloop import files
from gitloop.errors import Blocked
from gitloop.git import worktrees
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.policy import commands
from gitloop.policy.config import EDIT_CONFIG
from gitloop.policy.values import Command
from gitloop.toolchains.base import Variables

SITE = Path(__file__).with_name("site")
_PYTHONS = ("python", "python3", "pytest")
_SETS_PYTHONPATH = r"\bPYTHONPATH=(?!\S*\$\{?PYTHONPATH)(\S*)"
_IGNORES_PYTHONPATH = r"python[\d.]* -\w*[IE]\b"
_WRAPPER = """#!/bin/sh
case ":${{PYTHONPATH-}}:" in *:{site}:*) ;; *) export PYTHONPATH={site}"${{PYTHONPATH:+:$PYTHONPATH}}" ;; esac
exec {program} "$@"
"""


def to_gate(env: Variables, checkouts: list[Path], gate: Path) -> Variables:
    """Imports are redirected from inside, by `site/sitecustomize.py`."""
    others = [entry for entry in env.get("PYTHONPATH", "").split(os.pathsep) if entry and entry != str(SITE)]
    return env | {
        "PYTHONPATH": os.pathsep.join([str(SITE), *others]),
        "GITLOOP_SITE": str(SITE),
        "GITLOOP_REDIRECT": "\n".join(map(str, [gate, *checkouts])),
    }


def for_command(env: Variables, command: Command, words: list[str], gate: Worktree) -> Variables:
    for program in (word for word in commands.words(command) if "/" in word and not os.path.isabs(word)):
        venv = (gate.path / program).parent.parent
        if os.path.isfile(venv / "pyvenv.cfg") and venv.resolve().is_relative_to(gate.path):
            # Tests often start the project's own programs by name.
            return env | {"VIRTUAL_ENV": str(venv), "PATH": _prepended(venv / "bin", env)}
    on_path = (Path(entry).parent for entry in os.get_exec_path(env))
    checkouts = _other_checkouts(env)
    if _settings(words) or any(_editable_sources(venv, checkouts) for venv in on_path):
        return env | {"PATH": _prepended(_write_wrappers(env, words, gate), env)}
    return env


def refuse_if_checkout_is_used(env: Variables, words: list[str], gate: Path) -> None:
    """A Python that is named by its path bypasses the wrappers. No verdict is better than a wrong one."""
    checkouts = _other_checkouts(env)
    for python, option in pairwise(words):
        found = re.search(_IGNORES_PYTHONPATH, f"{python} {option}") and _program(python, env, gate)
        for source in _editable_sources(found.parent.parent, checkouts) if found else ():
            cause = f"with {option}, {python} would import {source} in place of the candidate"
            raise Blocked(
                "check-error", f"{cause}. Leave that option out, or install the project in `setup`", EDIT_CONFIG
            )
    settings = _settings(words)
    if not settings:
        return
    searched = {os.path.normpath(entry) for value in settings for entry in value.split(os.pathsep) if entry}
    named = [Template(word).safe_substitute(env) for word in words]
    for program in (gate / os.path.expanduser(word) for word in named if re.search("/bin/[^/]+$", word)):
        for source in _editable_sources(program.parent.parent, checkouts):
            root = max(filter(source.is_relative_to, checkouts), key=lambda path: len(path.parts))
            # An install names either the folder to search, or a package in it.
            folder = source.parent if (source / "__init__.py").exists() else source
            if os.path.relpath(folder, root) not in searched:
                cause = f"it sets PYTHONPATH, so {program} would import {source} in place of the candidate"
                raise Blocked("check-error", f"{cause}. Add :$PYTHONPATH to that setting", EDIT_CONFIG)


def _program(word: str, env: Variables, gate: Path) -> Path | None:
    name = os.path.expanduser(Template(word).safe_substitute(env))
    found = name if "/" in name else shutil.which(name, path=env.get("PATH"))
    return gate / found if found else None


def risks(text: str) -> Iterator[str]:
    if re.search(_IGNORES_PYTHONPATH, text):
        yield "has Python ignore PYTHONPATH, so an editable install could make it test your checkout"


def warnings(repo: Repo, task: Worktree) -> Iterator[str]:
    for venv in (marker.parent for marker in task.path.glob("*/pyvenv.cfg")):
        others = [each.path for each in worktrees.every(repo) if each != task]
        for source in _editable_sources(venv, others):
            if not task.holds(source):
                yield (
                    f"The Python in {venv.name} imports {source}, not this task's files. "
                    "Have `setup` make that environment, in place of `copy`."
                )


def is_installed_program(path: str, copied: Container[str]) -> bool:
    folder = Path(path).parent
    return folder.name == "bin" and str(folder.with_name("pyvenv.cfg")) in copied


def _editable_sources(venv: Path, checkouts: Collection[Path]) -> list[Path]:
    """The folders in these checkouts that its editable installs import from."""
    found = []
    for site in venv.glob("lib/python*/site-packages"):
        written = [*site.glob("*.pth"), *site.glob("*.egg-link"), *site.glob("_*.py")]
        for path in written:
            with suppress(OSError):
                text = os.fsdecode(path.read_bytes())
                found += re.findall(r"""^/.*|(?<=['"])/[^'"\n]*""", text, re.MULTILINE)
    paths = dict.fromkeys(Path(each.rstrip()) for each in found)
    inside = (path for path in paths if any(map(path.is_relative_to, checkouts)))
    return [path for path in inside if "site-packages" not in path.parts]


def _other_checkouts(env: Variables) -> list[Path]:
    gate, *checkouts = map(Path, env["GITLOOP_REDIRECT"].split("\n"))
    return [path for path in checkouts if path != gate]


def _settings(words: list[str]) -> list[str]:
    """What they set PYTHONPATH to, where that drops what it held."""
    return [value for word in words for value in re.findall(_SETS_PYTHONPATH, word)]


def _prepended(folder: Path, env: Variables) -> str:
    return os.pathsep.join([str(folder), *os.get_exec_path(env)])


def _write_wrappers(env: Variables, words: list[str], gate: Worktree) -> Path:
    """`PYTHONPATH=src pytest` would switch the redirection off. These stand first on PATH, and switch it on again."""
    folder = gate.git_dir / "gitloop-bin"
    files.remove(folder, within=gate.git_dir)
    folder.mkdir()
    for name in {*_PYTHONS, *(word for word in words if re.fullmatch(r"\w[\w.-]{0,99}", word))}:
        program = shutil.which(name, path=env.get("PATH"))
        if program and (name.startswith("python") or commands.shebang(Path(program))):
            text = _WRAPPER.format(site=shlex.quote(str(SITE)), program=shlex.quote(program))
            files.write_atomically(folder / name, os.fsencode(text), 0o777)
    return folder
