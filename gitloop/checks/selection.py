"""Tell a check's `rerun` command which tests to run. Their names are users' text, so no shell ever parses them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gitloop.policy.config import Check

PATTERN = "GITLOOP_TEST_PATTERN"
_BETWEEN_NAMES = re.compile("::| > | \u203a ")  # of a group and of what is in it


class Selection(NamedTuple):
    """Tests as the check's report names them; or, where those aren't known yet, files."""

    tests: tuple[str, ...] = ()
    files: tuple[str, ...] = ()


def command(check: Check, selection: Selection, root: Path) -> list[str] | None:
    """`rerun`, with the selection as its arguments. None if none of it is in this worktree."""
    assert check.rerun
    if selection.tests:
        found = [word for test in selection.tests for word in _arguments(check, test, root)]
    else:
        found = [name for name in selection.files if (root / name).is_file()]
    if not found:
        return None
    if not selection.tests and check.report == "cargo":  # which takes no files
        found = []
    words = [f"./{word}" if word.startswith("-") else word for word in dict.fromkeys(found)]
    return ["/bin/sh", "-c", check.rerun, "sh", *words] if isinstance(check.rerun, str) else [*check.rerun, *words]


def pattern(check: Check, selection: Selection) -> str:
    """A regular expression for the end of those tests' names, as Go and JavaScript read it. Empty matches all."""
    names = [name for test in selection.tests for name in _names_in(check, test)]
    escaped = (re.sub(r"[.*+?^${}()|\[\]\\]", r"\\\g<0>", name) for name in dict.fromkeys(names))
    return f"(?:{'|'.join(escaped)})$" if names else ""


def _names_in(check: Check, test: str) -> list[str]:
    if check.report == "go":  # a subtest runs only with its parent
        return [test.partition("::")[2].partition("/")[0]]
    return _BETWEEN_NAMES.split(test.replace("\0", ""))


def _arguments(check: Check, test: str, root: Path) -> Iterator[str]:
    owner, _, name = test.replace("\0", "").partition("::")
    if check.report == "cargo":
        yield name
    elif check.report == "jest" or re.search(r"\.[cm]?[jt]sx?$", owner):  # Jest and Vitest begin with the file
        yield from [owner] if os.path.isfile(root / owner) else []
    elif check.junit and "pytest" in str(check.rerun):
        yield from _for_pytest(owner, name, root)
    else:
        yield test.replace("\0", "")


def _for_pytest(owner: str, name: str, root: Path) -> Iterator[str]:
    """Its report says `tests.test_cart.TestSum::test_empty[0]`, and it runs nothing if one argument is not found."""
    parts = owner.split(".")
    function = name.partition("[")[0]  # another change may renumber the cases
    for length in range(len(parts), 0, -1):
        path = "/".join(parts[:length]) + ".py"
        if not os.path.isfile(root / path):
            continue
        text = (root / path).read_text(errors="replace")
        classes = parts[length:]
        if not function or not function.isidentifier():  # an error while loading the file, or a doctest
            yield path
        elif all(re.search(rf"\b{re.escape(word)}\b", text) for word in (*classes, function)):
            yield "::".join([path, *classes, function])
        elif classes and re.search(rf"\b{re.escape(classes[0])}\b", text):  # it may be inherited
            yield f"{path}::{classes[0]}"
        return
