"""Keep a command to its own worktree's code, whichever toolchains it uses. Its text is never changed."""

import os
import re
from collections.abc import Container, Iterator, Mapping
from pathlib import Path

from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.policy import commands
from gitloop.policy.values import Command
from gitloop.toolchains import TOOLCHAINS, artifacts
from gitloop.toolchains.base import Variables, is_outside

_SEARCH_PATHS = ["PATH", "PERL5LIB"]
_SEARCH_PATHS += ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_LIBRARY_PATH"]  # of C compilers
_SEARCH_PATHS += [name for each in TOOLCHAINS for name in each.search_paths]
_OUTSIDE = r"""["']?(/|~|\.\.|\$HOME)"""
# Of shells, and of tools that have no toolchain here.
_SWITCHES = ["(BASH_ENV|BASHOPTS|SHELLOPTS|SHELLCHECK_OPTS)=", "BASH_FUNC_"]
_SWITCHES += [pattern for each in TOOLCHAINS for pattern in each.switches]
ALWAYS_SET = {"CI": "true"}  # without it, tools write the snapshots that are missing, and accept a test marked `only`
ALWAYS_SET |= {name: value for each in TOOLCHAINS for name, value in each.for_checks.items()}


def as_checks_get(env: Mapping[str, str], declared: Container[str]) -> Variables:
    """Without the variables that may switch a tool's checking off, unless the check's `env` has `declared` them."""
    switch = re.compile("|".join(_SWITCHES), re.DOTALL)
    kept = {name: value for name, value in env.items() if name in declared or not switch.match(f"{name}={value}")}
    return kept | ALWAYS_SET


def kept_apart(env: Variables, root: Path) -> Variables:
    """With build folders of the worktree's own. Caches that go by content can stay shared."""
    for each in TOOLCHAINS:
        shared = [name for name in each.shared_folders if name in env and is_outside(env[name], root)]
        env = each.kept_apart({name: value for name, value in env.items() if name not in shared}, root)
    return env


def to_gate(env: Variables, checkouts: list[Worktree], gate: Path) -> Variables:
    """What leads into one of the user's checkouts leads to the gate's copy instead."""
    innermost_first = sorted((checkout.path for checkout in checkouts), key=lambda path: -len(path.parts))

    def moved(entry: str) -> str:
        path = Path(entry).resolve()
        root = next((root for root in innermost_first if os.path.isabs(entry) and path.is_relative_to(root)), None)
        return str(gate / path.relative_to(root)) if root and (gate / path.relative_to(root)).exists() else entry

    paths = {name: os.pathsep.join(map(moved, env[name].split(os.pathsep))) for name in _SEARCH_PATHS if name in env}
    env = env | paths
    for each in TOOLCHAINS:
        env = each.to_gate(env, innermost_first, gate)
    return env


def search_paths() -> tuple[str, ...]:
    """The variables that hold paths of this machine for a check. A container has its own."""
    always_set = to_gate({}, [], Path())
    return tuple(dict.fromkeys([*_SEARCH_PATHS, *always_set]))


def for_check(env: Variables, command: Command, gate: Worktree) -> Variables:
    """`env`, from `to_gate`, with what this command needs. Raises `Blocked` if it would still use a checkout."""
    words = _words_with_scripts(command, gate.path)
    for each in TOOLCHAINS:
        each.refuse_if_checkout_is_used(env, words, gate.path)
    return _for_command(env, command, words, gate)


def for_worker(env: Variables, command: Command, task: Worktree) -> Variables:
    """The same, but never refused: a worker gives no verdict."""
    return _for_command(env, command, _words_with_scripts(command, task.path), task)


def _for_command(env: Variables, command: Command, words: list[str], worktree: Worktree) -> Variables:
    for each in TOOLCHAINS:
        env = each.for_command(env, command, words, worktree)
    return env


def warnings(repo: Repo, task: Worktree) -> list[str]:
    return [warning for each in TOOLCHAINS for warning in each.warnings(repo, task)]


def risks(text: str) -> Iterator[str]:
    """What a command or a script with this text does that can't be corrected."""
    for each in TOOLCHAINS:
        yield from each.risks(text)
    if any(re.search(setting + _OUTSIDE, text) for each in TOOLCHAINS for setting in each.build_folder_settings):
        yield "names a build folder outside the worktree, so it may test another worktree's build"


def installed_in(programs: Path) -> list[str]:
    """The names of the programs in a folder of PATH, and of the packages that they came with."""
    packages = (package for each in TOOLCHAINS for package in each.packages_beside(programs))
    return sorted(path.name for path in (*programs.glob("*"), *packages) if path.name not in artifacts.BYTECODE)


def _words_with_scripts(command: Command, root: Path) -> list[str]:
    """Its words, and those of the shell scripts and the files of recipes that it starts."""
    words = commands.words(command)
    scripts = [root / word for word in words if os.path.isfile(root / word) and _is_shell_script(root / word)]
    recipes = {program: name for toolchain in TOOLCHAINS for program, name in toolchain.recipes.items()}
    scripts += [root / name for program, name in recipes.items() if program in words and os.path.isfile(root / name)]
    return [*words, *(word for path in scripts for word in commands.words(path.read_text(errors="replace")))]


def _is_shell_script(path: Path) -> bool:
    return path.suffix == ".sh" or bool(re.search(rb"sh\b", commands.shebang(path)))
