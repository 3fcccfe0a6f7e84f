"""`report`: the tests that `go test -v`, `cargo test` or Jest names in its output. None writes JUnit XML by itself."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, islice, takewhile

from gitloop.checks.junit import Report

_GO_TEST = re.compile(r"\s*--- (PASS|FAIL|SKIP): (\S+) \(")
_GO_PACKAGE = re.compile(r"(?:ok  |FAIL)\t(\S+)")
_GO_TURN = re.compile(r"=== (?:RUN|CONT|NAME) +(\S+)")
_GO_MESSAGE = re.compile(r" {4,}(?:\S+\.go:\d+: )?(.*)|(panic: .*)")
_CARGO_OUTPUT = re.compile(r"---- (\S+) stdout ----")
_CARGO_MESSAGE = re.compile(r"(?:panicked at .*:\n|^(?=Error: ))((?:(?!stack backtrace:|note: ).+\n)*)", re.MULTILINE)
_CARGO_PROGRAM = re.compile(r"\s*Running .*?([\w-]+)-[0-9a-f]{16}")
# A test's name has no space in it, unlike a doc test's, which holds a line number and so can't be followed.
_CARGO_TEST = re.compile(r"test (\S+)(?: - should panic)? \.\.\. (ok|FAILED|ignored)")
_UNEVENTFUL = re.compile(r"=== (RUN|PAUSE|CONT|NAME) |\s*--- PASS: |PASS$|test .* \.\.\. ok$")
_JEST_FILE = re.compile(r"\s*(?:PASS|FAIL)\s+(?:\S+\s+)??(\S+\.\w+)(?: \(.*\))?$")
_JEST_TEST = re.compile(r"([\u2713\u221a\u2715\u00d7\u25cb]) (?:skipped )?(.*?)(?: \([\d.]+ ?m?s\))?$")
_JEST_MARKS = {"\u2713": "ok", "\u221a": "ok", "\u25cb": "ignored"}
_JEST_EXIT = re.compile(r"  \u25cf +(process\.exit called with .*)")
_JEST_FRAME = re.compile(r" +at (?:.* \()?(\S*(?:__tests__/|\.test\.|\.spec\.)\S*?):\d+:\d+")
_JEST_FAILURE = re.compile(r"  \u25cf (?!Console$|Test suite failed to run$)(.*)")


def read(runner: str, lines: list[str]) -> Report:
    tests = list({"go": _go, "cargo": _cargo, "jest": _jest}[runner](lines))

    def ending(*words: str) -> list[str]:
        return [name for name, word in tests if word in words]

    messages = dict({"go": _go_messages, "cargo": _cargo_messages, "jest": _jest_failures}[runner](lines))
    failed = list(messages) if runner == "jest" else ending("FAIL", "FAILED")
    messages = {test: messages.get(test, "") for test in failed}
    skipped = tuple(ending("SKIP", "ignored"))
    return Report(ending("PASS", "ok"), failed, asserted=tuple(failed), skipped=skipped, messages=messages)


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


def _go_messages(lines: list[str]) -> Iterator[tuple[str, str]]:
    """What each test has logged, without the line numbers. A test's messages include those of its subtests."""
    said: dict[str, list[str]] = defaultdict(list)
    test = ""
    for line in lines:
        if turn := _GO_TURN.match(line):
            test = turn[1]
        elif ended := _GO_TEST.match(line):
            test = ended[2]
        elif package := _GO_PACKAGE.match(line):
            yield from ((f"{package[1]}::{name}", " ".join(texts)) for name, texts in said.items())
            said.clear()
        elif message := _GO_MESSAGE.match(line):
            for name in accumulate(test.split("/"), "{}/{}".format):
                said[name].append(message[1] or message[2] or "")


def _cargo(lines: list[str]) -> Iterator[tuple[str, str]]:
    program = ""
    for line in lines:
        if running := _CARGO_PROGRAM.match(line):
            program = running[1]
        elif test := _CARGO_TEST.match(line):
            yield f"{program}::{test[1]}", test[2]


def _cargo_messages(lines: list[str]) -> Iterator[tuple[str, str]]:
    """The panic of each test that failed, or the error that it returned."""
    program = ""
    for place, line in enumerate(lines):
        if running := _CARGO_PROGRAM.match(line):
            program = running[1]
        elif test := _CARGO_OUTPUT.match(line):
            later = (lines[each] for each in range(place + 1, len(lines)))
            output = takewhile(lambda each: each != "failures:" and not _CARGO_OUTPUT.match(each), later)
            message = _CARGO_MESSAGE.search("".join(f"{each}\n" for each in output))
            yield f"{program}::{test[1]}", " ".join(message[1].split()) if message else ""


def _jest(lines: list[str]) -> Iterator[tuple[str, str]]:
    """Only with --verbose does it list the tests that pass: below their file, and indented under their groups."""
    file = None
    groups: list[str] = []
    for line in lines:
        if heading := _JEST_FILE.match(line):
            file = heading[1]
        elif not line.strip():
            file = None
        elif file:
            text = line.lstrip(" ")
            groups = groups[: max((len(line) - len(text)) // 2 - 1, 0)]
            test = _JEST_TEST.match(text)
            if not test:
                groups.append(text)
            elif test[1] in _JEST_MARKS:
                yield f"{file}::" + " \u203a ".join([*groups, test[2]]), _JEST_MARKS[test[1]]


def _jest_failures(lines: list[str]) -> Iterator[tuple[str, str]]:
    """Each with the start of its message."""
    file = ""
    for place, line in enumerate(lines):
        if heading := _JEST_FILE.match(line):
            file = heading[1]
        elif exited := _JEST_EXIT.match(line):  # no test is named, so its file stands for it
            stack = filter(None, map(_JEST_FRAME.match, lines[place + 1 : place + 60]))
            yield from islice(((f"{frame[1]}::", exited[1]) for frame in stack), 1)
        elif failure := _JEST_FAILURE.match(line):
            said = takewhile(
                lambda each: not re.match(r"\s*(>? *\d+ \||at |\u25cf)", each), lines[place + 1 : place + 12]
            )
            yield f"{file}::{failure[1]}", " ".join(" ".join(said).split())
