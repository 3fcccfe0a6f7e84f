"""pytest. Its report says `tests.test_cart.TestSum::test_empty[0]` for `tests/test_cart.py::TestSum::test_empty[0]`."""

import os
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from gitloop.source.ids import TestId
from gitloop.toolchains.runners.base import Runner


class Pytest(Runner):
    name = "pytest"
    runs_files_alone = True
    refuses_missing_tests = True
    listing_arguments = ("--collect-only", "--verbosity=-1")

    def is_started_by(self, words: list[str]) -> bool:
        is_program = re.fullmatch(r"py\.?test(-[\d.]+)?", words[0])
        return bool(is_program) or ("-m", "pytest") in pairwise(words)

    def arguments(self, test: TestId, root: Path) -> Iterator[str]:
        path, classes = _locate(test, root)
        function = test.name.partition("[")[0]
        if not path:
            return
        if not function.isidentifier():  # an error while loading the file, or a doctest
            yield path
        elif _mentions(root / path, classes[0] if classes else function):  # a class may inherit the test
            yield "::".join([path, *classes, test.name])

    def all_cases(self, test: TestId, root: Path) -> Iterator[str]:
        path, classes = _locate(test, root)
        function = test.name.partition("[")[0]
        for argument in self.arguments(TestId.of(test.owner, function), root):
            may_be_inherited = path and argument != path and not _mentions(root / path, *classes, function)
            yield f"{path}::{classes[0]}" if may_be_inherited else argument

    def listed_tests(self, lines: list[str]) -> list[TestId] | None:
        listed = [line for line in lines if re.match(r"[^\s:]+::", line)]
        if not any(re.match(rf"{len(listed)}(/\d+)? tests? collected(?!.*error)", line) for line in lines):
            return None
        return [_as_reported(argument) for argument in listed]


def _locate(test: TestId, root: Path) -> tuple[str | None, list[str]]:
    """Its file, and the classes that it is in."""
    parts = test.owner.split(".")
    for length in range(len(parts), 0, -1):
        path = "/".join(parts[:length]) + ".py"
        if os.path.isfile(root / path):
            return path, parts[length:]
    return None, []


def _mentions(file: Path, *names: str) -> bool:
    text = file.read_text(errors="replace")
    return all(re.search(rf"\b{re.escape(name)}\b", text) for name in names)


def _as_reported(argument: str) -> TestId:
    place, bracket, case = argument.partition("[")
    path, *classes, function = place.split("::")
    module = path.removesuffix(".py").replace("/", ".")
    return TestId.of(".".join([module, *classes]), f"{function}{bracket}{case}")
