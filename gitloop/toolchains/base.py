"""What a toolchain can tell gitloop. All but its names and `detect` has a default, for a toolchain that needs none."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from enum import IntEnum
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.policy.values import Command
from gitloop.toolchains.project import Project
from gitloop.toolchains.runners.base import Runner

Variables = dict[str, str]
Settings = dict[str, Any]  # of one file, by their dotted keys


class Evidence(IntEnum):
    """That a toolchain's check is the one that tests the project. Only those with the best are written."""

    SETTINGS_ONLY = 1  # its manifest is there, but may only configure a tool
    WRAPPER = 2  # its command probably starts another toolchain's, which says more about the tests
    TESTS = 3


class Detected(Struct, kw_only=True):
    """What `init` writes for a toolchain. A field with the name of a key in the config is that key's value."""

    run: str
    tests: list[str]
    protect: list[str] = []
    protect_keys: dict[str, list[str]] = {}
    regenerate: dict[str, str] = {}
    runner: str | None = None
    junit: str | None = None
    report: str | None = None
    rerun: str | None = None
    setup: str | None = None
    setup_inputs: list[str] | None = []  # None: setup builds from the sources
    keep: list[str] = []
    covers: list[str] = []  # the folders below the root that hold a project of their own, and that `run` tests too
    environment: str | None = None  # the folder that setup makes, if a command uses it only by naming it
    evidence: Evidence = Evidence.TESTS


class Started(NamedTuple):
    """A step in following the policy's commands to all that they start."""

    own: set[str]  # the words of one command
    so_far: set[str]  # and of all that have been followed
    settings: Sequence[Settings]  # of the files that `protect_keys` names
    text_of: Callable[[str], str]  # a tracked file, without its comments


class Toolchain(ABC):
    name: str  # of its check, and in the `detected` of `init`
    title: str  # in a sentence
    runners: Sequence[Runner] = ()
    launchers: Sequence[str] = ()  # programs that start the command in their arguments
    linters: Sequence[str] = ()

    # For `init` and `doctor`

    manifests: Sequence[str] = ()  # the files that make a folder a project
    always_protected: Sequence[str] = ()  # all of these if one is there, whichever toolchain gives the check
    root_only_check: str | None = None  # a regular expression for a command that leaves out a workspace's members

    @abstractmethod
    def detect(self, project: Project) -> Detected | None:
        """Its usual check and setup, if the project uses it."""

    def has_tests(self, project: Project, member: str) -> bool:
        """Whether some check should test the project in that folder."""
        return True

    # What its tools write

    locks: Sequence[str] = ()  # patterns. A conflict in one is never resolved by joining lines
    installs: Sequence[str] = ()  # the names of folders that hold dependencies
    install_markers: Sequence[str] = ()  # files that show a folder of any name to be one
    bytecode: Sequence[str] = ()  # the names of folders that go stale unnoticed, so that no gate keeps them
    builds: Sequence[str] = ()  # the usual names of folders of build output
    with_own_path: Sequence[str] = ()  # regular expressions for installed files that hold their checkout's path
    found_from_below: Sequence[str] = ()  # names that the tools look for in all folders above their own

    def packages_beside(self, programs: Path) -> Iterable[Path]:
        """What is installed with the programs in this folder of PATH."""
        return ()

    # The variables that a check gets

    switches: Sequence[str] = ()  # regular expressions for the start of NAME=value, if that may switch checking off

    # Keeping a command to its own worktree's code

    search_paths: Sequence[str] = ()  # variables that list folders, which are pointed from a checkout to the gate
    shared_folders: Sequence[str] = ()  # variables that are unset if they name a folder outside the worktree
    build_folder_settings: Sequence[str] = ()  # regular expressions for what stands before one in a command

    def kept_apart(self, env: Variables, root: Path) -> Variables:
        """With build folders of the worktree's own, where the user's settings would have all worktrees share one."""
        return env

    def to_gate(self, env: Variables, checkouts: list[Path], gate: Path) -> Variables:
        """For what `search_paths` can't redirect."""
        return env

    def for_command(self, env: Variables, command: Command, words: list[str], gate: Worktree) -> Variables:
        """With what just this command needs. `words` are its own, and those of the scripts that it starts."""
        return env

    def refuse_if_checkout_is_used(self, env: Variables, words: list[str], gate: Path) -> None:
        """Raise `Blocked` if a command with these words would test a checkout's code in spite of all that."""
        return

    def risks(self, text: str) -> Iterable[str]:
        """What `doctor` says of a command or a script with this text."""
        return ()

    def warnings(self, repo: Repo, task: Worktree) -> Iterable[str]:
        """For a task's worktree that has just been set up."""
        return ()

    def is_installed_program(self, path: str, copied: Container[str]) -> bool:
        """Of the files that `copy` brings. If it is a link, it stays one. If it holds its path, that is rewritten."""
        return False

    # Which settings steer a check, for `protect_keys`

    installers: Sequence[str] = ()  # programs that check nothing, and whose settings hold versions
    own_keys: Sequence[str] = ()  # keys of a manifest itself, which a word in a command doesn't make a program's
    sources: Sequence[str] = ()  # tables that say where a program comes from, under its name
    recipes: Mapping[str, str] = {}  # the file in which each of these programs finds the commands that it runs

    def read(self, name: str, text: str) -> Settings | None:
        """A file in a format of the toolchain's own. TOML, JSON and INI need no reader."""
        return None

    def follow(self, started: Started) -> Iterable[str]:
        """The further commands that its programs would run."""
        return ()

    def steers(self, key: str, before: Any, after: Any, words: set[str], programs: list[str]) -> bool | None:
        """For a key of its own kind: whether this change alters what the checks start.

        `programs` are those of the checks' `words` that may check something.
        """
        return None

    def meaning(self, settings: Settings, key: str) -> str | None:
        """What to compare, for a key that can be written in several ways."""
        return None


def is_under(key: str, patterns: Iterable[str]) -> bool:
    """Whether a dotted key is one of these, or inside one."""
    return any(fnmatchcase(key, pattern) or fnmatchcase(key, f"{pattern}.*") for pattern in patterns)


def is_outside(folder: str, root: Path) -> bool:
    return not (root / folder).resolve().is_relative_to(root)
