"""Tell a check which of its tests to run. Their names are users' text, so no shell ever parses them."""

import os
import re
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gitloop import toolchains
from gitloop.policy.config import Check
from gitloop.source.ids import TestId
from gitloop.toolchains.runners.base import Runner

PATTERN = "GITLOOP_TEST_PATTERN"
_MOST_NAMED = 50


class Mode(Enum):
    RUN = auto()
    ALL_CASES = auto()  # of each test, for a commit on which its id is not found
    LIST = auto()  # the runner names all its tests, and runs none


class Selection(NamedTuple):
    """Tests as the check's report names them; or, where those aren't known yet, files."""

    tests: tuple[TestId, ...] = ()
    files: tuple[str, ...] = ()
    mode: Mode = Mode.RUN


def can_list(check: Check) -> bool:
    return _can_choose(check) and bool(toolchains.runner_of(check).listing_arguments)


def can_run_files_alone(check: Check) -> bool:
    return _can_choose(check) and toolchains.runner_of(check).runs_files_alone


def _can_choose(check: Check) -> bool:
    return bool(check.rerun) and check.names_its_tests


def narrowed(check: Check, runner: Runner, names: Sequence[str]) -> Check:
    """For a check without `rerun`: one that runs little more than the tests of these names, if variables can say so."""
    variables = runner.narrowing(names) if 0 < len(names) <= _MOST_NAMED else {}
    if not variables or not variables.keys().isdisjoint([*check.variables, *check.env]):
        return check
    # A known failure that doesn't run must not be taken for one that passes.
    return replace(check, variables=check.variables | variables, known_failures=[])


def spread(tests: Iterable[TestId], most: int) -> tuple[TestId, ...]:
    """A sample from as many files and classes as it can reach, since those are likelier to have different causes."""
    from more_itertools import map_reduce, roundrobin, take

    groups = list(map_reduce(tests, lambda test: test.owner).values())
    if len(groups) > most:
        groups = [groups[place * len(groups) // most] for place in range(most)]  # evenly spaced
    return tuple(take(most, roundrobin(*groups)))


def command(check: Check, selection: Selection, root: Path) -> list[str] | None:
    """`rerun`, with the selection as its arguments. None if none of it is in this worktree."""
    runner = toolchains.runner_of(check)
    folder = root / check.folder
    if selection.mode is Mode.LIST:
        return _with_arguments(check, runner.listing_arguments)
    files = [os.path.relpath(root / name, folder) for name in selection.files if (root / name).is_file()]
    if selection.tests and runner.ids_lack_files:
        return _with_arguments(check, _as_operands(files))
    if selection.tests:
        choose = runner.all_cases if selection.mode is Mode.ALL_CASES else runner.arguments
        arguments = [word for test in _without_nul(selection) for word in choose(test, folder)]
        return _with_arguments(check, _as_operands(arguments)) if arguments else None
    return _with_arguments(check, _as_operands(runner.file_arguments(files))) if files else None


def pattern(check: Check, selection: Selection) -> str:
    """A regular expression for the end of those tests' names, as Go and JavaScript read it. Empty matches all."""
    runner = toolchains.runner_of(check)
    names = [name for test in _without_nul(selection) for name in runner.names_in(test)]
    escaped = (re.sub(r"[.*+?^${}()|\[\]\\]", r"\\\g<0>", name) for name in dict.fromkeys(names))
    return f"(?:{'|'.join(escaped)})$" if names else ""


def _without_nul(selection: Selection) -> list[TestId]:
    """No argument or variable can hold one."""
    return [TestId(test.replace("\0", "")) for test in selection.tests]


def _as_operands(words: list[str]) -> list[str]:
    """A name must not pass for an option, nor for an @FILE of options."""
    return [f"./{word}" if word.startswith(("-", "@")) else word for word in dict.fromkeys(words)]


def _with_arguments(check: Check, words: Iterable[str]) -> list[str]:
    assert check.rerun
    rerun = check.from_root(check.rerun)
    program = rerun
    if isinstance(rerun, str):
        program = ["/bin/sh", "-c", rerun if isinstance(check.rerun, str) else f'{rerun} "$@"', "sh"]
    return [*program, *map(str, words)]  # a job takes only plain text, and an id may be among them
