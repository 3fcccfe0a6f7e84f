"""What a toolchain can tell gitloop. All but its names and `detect` has a default, for a toolchain that needs none."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.git.worktrees import Worktree
from gitloop.policy.values import Command
from gitloop.toolchains.formats import Settings
from gitloop.toolchains.judge.tool import Call, Tool
from gitloop.toolchains.judge.tree import Tree
from gitloop.toolchains.judge.walk import Walk
from gitloop.toolchains.kinds import Kind
from gitloop.toolchains.project import Project
from gitloop.toolchains.runners.base import Runner

Variables = dict[str, str]
REGISTRY = "the registry"


class Evidence(IntEnum):
    """That a toolchain's check is the one that tests the project. Only those with the best are written."""

    SETTINGS_ONLY = 1  # its manifest is there, but may only configure a tool
    WRAPPER = 2  # its command probably starts another toolchain's, which says more about the tests
    TESTS = 3


class Detected(Struct, kw_only=True):
    """What `init` writes for a toolchain. A field with the name of a key in the config is that key's value."""

    run: str
    tests: list[str]
    regenerate: dict[str, str] = {}
    runner: str | None = None
    junit: str | None = None
    report: str | None = None
    rerun: str | None = None
    variables: dict[str, str] = {}
    setup: str | None = None
    fuller_setup: str | None = None  # to try if the tests fail with `setup`
    setup_inputs: list[str] | None = []  # None: setup builds from the sources
    keep: list[str] = []
    covers: list[str] = []  # the folders below the root that hold a project of their own, and that `run` tests too
    environment: str | None = None  # the folder that setup makes, if a command uses it only by naming it
    evidence: Evidence = Evidence.TESTS


class Use(NamedTuple):
    """What one check from CI starts."""

    project: Project
    tree: Tree
    direct: list[Call]  # those that stand in the check itself
    calls: list[Call]
    installs: list[Call]  # all that the installs before it start
    requirements: list[str]  # the lists of packages that those read
    machine: Mapping[str, str]  # the versions that its job sets up
    all_of_ci: list[Call]  # of every job


class Needs(Struct):
    """What a check from CI needs in a worktree, which CI's machine gave it."""

    first: list[str] = []  # setup, before the job's installs
    last: list[str] = []  # and after them
    inputs: list[str] | None = []  # of all its setup. None: it builds from the sources
    folders_on_path: list[str] = []
    variables: dict[str, str] = {}
    keep: list[str] = []


class Packages(NamedTuple):
    """What one file says should be installed."""

    versions: dict[str, str]  # by the package's name
    sources: dict[str, str]  # of those that don't come from the registry. Under `REGISTRY`, that is another too
    is_lock: bool = False  # it follows from other files, so only its sources count


class Loosening(NamedTuple):
    """A difference that may let a check pass where it would have failed."""

    path: str
    what: str = ""  # a key, or another part. Without one, the whole file
    before: str | None = None  # without these, the file is shown
    after: str | None = None


class Toolchain(ABC):
    name: str  # of its check, and in the `detected` of `init`
    title: str  # in a sentence
    runners: Sequence[Runner] = ()
    launchers: Sequence[str] = ()  # programs that start the command in their arguments
    linters: Sequence[str] = ()

    # For `init` and `doctor`

    manifests: Sequence[str] = ()  # the files that make a folder a project
    root_only_check: str | None = None  # a regular expression for a command that leaves out a workspace's members

    @abstractmethod
    def detect(self, project: Project) -> Detected | None:
        """Its usual check and setup, if the project uses it."""

    def has_tests(self, project: Project, member: str) -> bool:
        """Whether some check should test the project in that folder."""
        return True

    # For reading a project's CI

    # A regular expression for the start of each kind of command. Its words are joined by spaces, and its program has
    # no folder. One that only starts others, such as a launcher or a task runner, has no kind of its own.
    commands: Mapping[Kind, str] = {}
    task_runners: Sequence[str] = ()  # programs whose operands are names that the project chose
    builds_by_default: Sequence[str] = ()  # those whose default task is taken for a build
    own_status: Sequence[str] = ()  # those that don't exit with the status of the command that failed
    actions: Mapping[str, Callable[[Mapping[str, str]], str]] = {}  # what a GitHub action runs, given its inputs
    downloads: Mapping[str, str] = {}  # how to get each of its programs, such as "install Go"
    lacking_package: str | None = None  # a regular expression for the name of one, in the output of tests
    wrong_versions: Mapping[str, str] = {}  # what to say, by a regular expression for output that asks for another

    def for_gate(self, words: list[str]) -> list[str]:
        """A command of CI's, changed to stay in the worktree; [] if it isn't needed there. Words keep their quotes."""
        return words

    def pieces(self, words: list[str], tree: Tree, folder: str, variables: Mapping[str, str]) -> list[list[str]]:
        """The commands that do its work, if it runs several checks that stand alone."""
        return [words]

    def needs(self, use: Use) -> Needs | None:
        """None gives the check what `detect` says, if it uses this toolchain."""
        return None

    def without_scripts(self, install: str) -> str | None:
        """If that is its usual install: the same, without running the project's own scripts."""
        return None

    def as_of(self, day: str, commands: str, project: Project) -> Variables:
        """With these, the commands install no package that is newer. None are needed where a lock file decides."""
        return {}

    def dated_setup(self, steps: list[str]) -> list[str]:
        """With an installer that heeds the variables of `as_of`."""
        return steps

    def with_report(self, usual: Detected, words: list[str], use: Use) -> Detected:
        """Tests that CI runs with these words, changed so that they are named, and can be run again by name."""
        return usual

    def instead(self, call: Call, tree: Tree) -> list[str]:
        """Commands that do a part of this call's work, for where it can't pass."""
        return []

    def linters_without_ci(self, project: Project, tree: Tree) -> dict[str, str]:
        """Commands that the project's files ask of every change, whatever CI runs. Each with that file."""
        return {}

    def usual_linters(self, project: Project) -> dict[str, str]:
        """The same for its scripts that CI probably runs, for where its steps can't be read."""
        return {}

    def migration_checks(self, project: Project, run: str) -> Iterable[tuple[str, list[str]]]:
        """Commands that fail if two migrations follow one, strictest first, by the file in whose folder they run.

        `run` is the command of the tests, whose programs they use.
        """
        return ()

    # What its tools write

    locks: Sequence[str] = ()  # patterns. A conflict in one is never resolved by joining lines
    installs: Sequence[str] = ()  # the names of folders that hold dependencies
    install_markers: Sequence[str] = ()  # files that show a folder of any name to be one
    bytecode: Sequence[str] = ()  # the names of folders that go stale unnoticed, so that no candidate's check gets them
    builds: Sequence[str] = ()  # the usual names of folders of build output
    with_own_path: Sequence[str] = ()  # regular expressions for installed files that hold their checkout's path
    found_from_below: Sequence[str] = ()  # names that the tools look for in all folders above their own

    def source_of(self, bytecode: str) -> str | None:
        """The one file from which this file in a folder of `bytecode` was compiled."""
        return None

    def packages_beside(self, programs: Path) -> Iterable[Path]:
        """What is installed with the programs in this folder of PATH."""
        return ()

    # The variables that a check gets

    switches: Sequence[str] = ()  # regular expressions for the start of NAME=value, if that may switch checking off
    for_checks: Mapping[str, str] = {}  # set for every check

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

    # The judge: what decides a check's verdict, apart from the code under test

    tools: Sequence[Tool] = ()  # those whose settings aren't where most tools have theirs, or that start others
    recipes: Mapping[str, str] = {}  # the file in which each of these programs finds the commands that it runs

    def read(self, name: str, text: str) -> Settings | None:
        """A file in a format of the toolchain's own. TOML, JSON, YAML and INI need no reader."""
        return None

    def packages(self, tree: Tree, path: str) -> Packages | None:
        """If the file is one of its lists of packages. Raises `Invalid`."""
        return None

    def loosenings(self, walk: Walk, after: Tree, file: FileDiff) -> Iterable[Loosening]:
        """Those that are neither in a script nor in a tool's settings. `walk` went through the tree before."""
        return ()

    def meaning(self, settings: Settings, key: str) -> str | None:
        """What to compare, for a key that can be written in several ways."""
        return None


def is_outside(folder: str, root: Path) -> bool:
    return not (root / folder).resolve().is_relative_to(root)
