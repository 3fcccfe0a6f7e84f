"""Tell a check's `rerun` command which tests to run. Their names are users' text, so no shell ever parses them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from gitloop.policy.config import Check
from gitloop.policy.values import Command

PATTERN = "GITLOOP_TEST_PATTERN"
_BETWEEN_NAMES = re.compile("::| > | \u203a ")  # of a group and of what is in it


class Selection(NamedTuple):
    """Tests as the check's report names them; or, where those aren't known yet, files."""

    tests: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    all_cases: bool = False  # of a pytest function or class, for a commit on which an id is not found
    only_lists: bool = False  # pytest names all its tests, and runs none


def is_pytest(check: Check) -> bool:
    return bool(check.junit) and "pytest" in str(check.rerun)


def listed_tests(lines: list[str]) -> list[str] | None:
    """What `only_lists` printed, by the names that the report gives them. None unless that is all of them."""
    ids = [line for line in lines if re.match(r"[^\s:]+::", line)]
    if not any(re.match(rf"{len(ids)}(/\d+)? tests? collected(?!.*error)", line) for line in lines):
        return None
    names = []
    for each in ids:
        function, bracket, case = each.partition("[")
        path, *classes, name = function.split("::")
        names.append(f"{'.'.join([path.removesuffix('.py').replace('/', '.'), *classes])}::{name}{bracket}{case}")
    return names


def spread(tests: Iterable[str], most: int) -> tuple[str, ...]:
    """A sample from as many files and classes as it can reach, since those are likelier to have different causes."""
    by_owner = defaultdict(list)
    for test in tests:
        by_owner[test.partition("::")[0]].append(test)
    owners = list(by_owner.values())
    if len(owners) > most:
        return tuple(owners[place * len(owners) // most][0] for place in range(most))
    return tuple(islice(filter(None, chain.from_iterable(zip_longest(*owners))), most))


def command(check: Check, selection: Selection, root: Path) -> list[str] | None:
    """`rerun`, with the selection as its arguments. None if none of it is in this worktree."""
    assert check.rerun
    if selection.only_lists:
        return _with_arguments(check.rerun, ["--collect-only", "--verbosity=-1"])
    if selection.tests:
        found = [word for test in selection.tests for word in _arguments(check, test, root, selection.all_cases)]
    else:
        found = [name for name in selection.files if (root / name).is_file()]
    if not found:
        return None
    if not selection.tests and check.report == "cargo":  # which takes no files
        found = []
    # A name must not pass for an option, nor for pytest's @FILE of options.
    words = [f"./{word}" if word.startswith(("-", "@")) else word for word in dict.fromkeys(found)]
    return _with_arguments(check.rerun, words)


def _with_arguments(rerun: Command, words: list[str]) -> list[str]:
    return ["/bin/sh", "-c", rerun, "sh", *words] if isinstance(rerun, str) else [*rerun, *words]


def pattern(check: Check, selection: Selection) -> str:
    """A regular expression for the end of those tests' names, as Go and JavaScript read it. Empty matches all."""
    names = [name for test in selection.tests for name in _names_in(check, test)]
    escaped = (re.sub(r"[.*+?^${}()|\[\]\\]", r"\\\g<0>", name) for name in dict.fromkeys(names))
    return f"(?:{'|'.join(escaped)})$" if names else ""


def _names_in(check: Check, test: str) -> list[str]:
    if check.report == "go":  # a subtest runs only with its parent
        return [test.partition("::")[2].partition("/")[0]]
    return _BETWEEN_NAMES.split(test.replace("\0", ""))


def _arguments(check: Check, test: str, root: Path, all_cases: bool) -> Iterator[str]:
    owner, _, name = test.replace("\0", "").partition("::")
    if check.report == "cargo":
        yield name
    elif check.report == "jest" or re.search(r"\.[cm]?[jt]sx?$", owner):  # Jest and Vitest begin with the file
        yield from [owner] if os.path.isfile(root / owner) else []
    elif is_pytest(check):
        yield from _for_pytest(owner, name.partition("[")[0] if all_cases else name, root, all_cases)
    else:
        yield test.replace("\0", "")


def _for_pytest(owner: str, name: str, root: Path, all_cases: bool) -> Iterator[str]:
    """Its report says `tests.test_cart.TestSum::test_empty[0]`, and it runs nothing if one argument is not found."""
    parts = owner.split(".")
    function = name.partition("[")[0]
    for length in range(len(parts), 0, -1):
        path = "/".join(parts[:length]) + ".py"
        if not os.path.isfile(root / path):
            continue
        text = (root / path).read_text(errors="replace")
        classes = parts[length:]
        if not function or not function.isidentifier():  # an error while loading the file, or a doctest
            yield path
        elif all(re.search(rf"\b{re.escape(word)}\b", text) for word in (*classes, function)):
            yield "::".join([path, *classes, name])
        elif classes and re.search(rf"\b{re.escape(classes[0])}\b", text):  # it may be inherited
            yield f"{path}::{classes[0]}" if all_cases else "::".join([path, *classes, name])
        return
