"""The files of a change that hold tests."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property

from gitloop.gate.codes import Code
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.git.trees import Entry, FileDiff
from gitloop.policy.config import Check, Config
from gitloop.policy.values import matcher
from gitloop.source import file_kinds
from gitloop.source.code_lines import content_of

CODE = Code("tests-changed")


def edited_tests(config: Config, diff: list[FileDiff]) -> list[FileDiff]:
    is_test = matcher([pattern for check in config.checks.values() for pattern in check.tests])
    return [file for file in diff if is_test(file.path) and not file.added]


def with_tests(check: Check, diff: list[FileDiff]) -> list[FileDiff]:
    is_test = matcher(check.tests)
    return [
        file for file in diff if is_test(file.path) or (check.tests and file_kinds.may_hold_tests_inside(file.path))
    ]


class Others:
    """All the test files of a tree, which is listed only if a test takes a name from another file."""

    def __init__(self, repo: Repo, tree: str, is_wanted: Callable[[str], bool]) -> None:
        self._repo = repo
        self._tree = tree
        self._is_wanted = is_wanted

    @cached_property
    def _entries(self) -> dict[str, Entry]:
        return {path: entry for path, entry in trees.entries(self._repo, self._tree).items() if self._is_wanted(path)}

    def paths(self) -> list[str]:
        return list(self._entries)

    def content(self, path: str) -> bytes:
        return content_of(self._repo, self._entries[path])


def emptied(repo: Repo, files: list[FileDiff]) -> list[tuple[FileDiff, str]]:
    """If the change leaves fewer tests with a body than it found: those that are gone or empty, by file and name."""
    before = {file: _working_tests(repo, file.path, file.before) for file in files}
    after = sum((_working_tests(repo, file.path, file.after) for file in files), Counter[str]())
    lost = sum(before.values(), Counter[str]())
    if lost.total() <= after.total():
        return []
    lost -= after
    return [(file, name) for file, names in before.items() for name in names if name in lost]


def _working_tests(repo: Repo, path: str, entry: Entry) -> Counter[str]:
    from gitloop.source.suite import tests_in  # it loads the parsers

    return Counter(test.name for test in tests_in(path, content_of(repo, entry)) if test.does_something)
