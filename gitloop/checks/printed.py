"""`report`: the tests that `go test -v` or `cargo test` names in its output. Neither can write JUnit XML."""

import re
from collections.abc import Iterator

from gitloop.checks.junit import Report

_GO_TEST = re.compile(r"\s*--- (PASS|FAIL|SKIP): (\S+) \(")
_GO_PACKAGE = re.compile(r"(?:ok  |FAIL)\t(\S+)")
_CARGO_PROGRAM = re.compile(r"\s*Running .*?([\w-]+)-[0-9a-f]{16}")
# A test's name has no space in it, unlike a doc test's, which holds a line number and so can't be followed.
_CARGO_TEST = re.compile(r"test (\S+)(?: - should panic)? \.\.\. (ok|FAILED|ignored)")
_UNEVENTFUL = re.compile(r"=== (RUN|PAUSE|CONT|NAME) |\s*--- PASS: |PASS$|test .* \.\.\. ok$")


def read(runner: str, lines: list[str]) -> Report:
    tests = list(_go(lines) if runner == "go" else _cargo(lines))

    def ending(*words: str) -> list[str]:
        return [name for name, word in tests if word in words]

    return Report(ending("PASS", "ok"), ending("FAIL", "FAILED"), skipped=tuple(ending("SKIP", "ignored")))


def eventful(lines: list[str]) -> list[str]:
    """Without those for each test that passes, which would push a failure out of sight."""
    return [line for line in lines if not _UNEVENTFUL.match(line)]


def _go(lines: list[str]) -> Iterator[tuple[str, str]]:
    """A package's name comes after its tests."""
    tests = []
    for line in lines:
        if test := _GO_TEST.match(line):
            tests.append(test)
        elif package := _GO_PACKAGE.match(line):
            yield from ((f"{package[1]}::{each[2]}", each[1]) for each in tests)
            tests = []


def _cargo(lines: list[str]) -> Iterator[tuple[str, str]]:
    program = ""
    for line in lines:
        if running := _CARGO_PROGRAM.match(line):
            program = running[1]
        elif test := _CARGO_TEST.match(line):
            yield f"{program}::{test[1]}", test[2]
