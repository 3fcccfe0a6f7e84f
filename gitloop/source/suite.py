"""The tests of some files, each with the helpers and the setup that it depends on."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from types import ModuleType
from typing import NamedTuple

from tree_sitter import Language, Node, Parser

from gitloop.source import go, javascript, jvm, python, ruby, rust, shape
from gitloop.source.ids import TestId
from gitloop.source.shape import Shape
from gitloop.source.statements import Definition, Group, Import, Setup, TestStatement, whole_word

_LANGUAGES = {
    ".py": python,
    ".go": go,
    ".rs": rust,
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts"), javascript),
}
# Their tests are found, but `shape` can't tell what one of them does.
_ONLY_COUNTED = {".java": jvm, ".kt": jvm, ".rb": ruby}
# A build tag may leave a whole file out, and `only` leaves out its other tests.
_SKIPS_IN_FILE = re.compile(
    rb"^(?://go:build|#!\[cfg|\s*(?:(?:it|test|describe)\.only\b|f(?:it|describe)\(['\"`]))", re.MULTILINE
)


@dataclass(eq=False)
class _Scope:
    """A file, or a group in it."""

    path: str
    outer: "_Scope | None" = None
    group: Group | None = None
    definitions: dict[str, Sequence[Node]] = field(default_factory=dict)
    imports: dict[str, str] = field(default_factory=dict)
    setup: list[Node] = field(default_factory=list)
    skips: int = 0

    def outwards(self) -> Iterator["_Scope"]:
        yield self
        if self.outer:
            yield from self.outer.outwards()


class _Match(NamedTuple):
    """How well a test fits an id that holds its name. Earlier fields weigh more."""

    owners: int  # one for its file and for each group that the id names, less one for each group that it doesn't
    is_written_out: bool  # rather than inherited by a class
    name_length: int  # 0 for a name that is filled in when it runs


@dataclass(eq=False)
class Test:
    suite: "Suite"
    scope: _Scope
    statement: TestStatement
    is_class: bool = False  # it stands for the tests that a class inherits

    @property
    def path(self) -> str:
        return self.scope.path

    @property
    def name(self) -> str:
        return self.statement.name

    @property
    def has_fixed_name(self) -> bool:
        return "(.*)" not in self.statement.pattern

    @property
    def does_something(self) -> bool:
        return self.statement.body is not None and not shape.is_empty(self.statement.body)

    @cached_property
    def groups(self) -> list[Group]:
        return [scope.group for scope in self.scope.outwards() if scope.group][::-1]

    @cached_property
    def place(self) -> tuple[str, ...]:
        """The same before and after a change that neither moves nor renames it."""
        own = () if self.is_class else (self.name,)
        return (self.path, *(group.name for group in self.groups if group.name), *own)

    @cached_property
    def text(self) -> str:
        nodes = self.statement.nodes
        return "\n".join(" " * node.start_point.column + shape.text(node) for node in nodes)

    @cached_property
    def own(self) -> Shape:
        return shape.of(self.statement.nodes, self.statement.naming)

    def apart_from(self, renamed: Collection[str]) -> Shape:
        """As `own`, but blind to which of these names it uses."""
        return shape.of(self.statement.nodes, self.statement.naming, renamed)

    @cached_property
    def _setup(self) -> list[Shape]:
        return [shape.of([node]) for scope in self.scope.outwards() for node in scope.setup]

    @cached_property
    def _headers(self) -> list[Shape]:
        return [shape.of(group.header, group.naming) for group in self.groups]

    @property
    def skips(self) -> int:
        in_file = sum(scope.skips for scope in self.scope.outwards())
        return in_file + sum(each.skips for each in (self.own, *self._headers, *self._setup))

    @cached_property
    def whole(self) -> Shape:
        """With its groups, their setup, and all that any of these names."""
        whole = Shape()
        for each in (self.own, *self._headers, *self._setup):
            whole.add(each)
        while new_words := whole.words - whole.meanings.keys():
            for word in sorted(new_words):
                whole.add(self.suite.meaning(word, self.scope), meaning_of=word)
        return whole

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(self.statement.pattern)

    def case_in(self, test_id: TestId) -> str | None:
        """What a runner's id says besides this test's name, such as a row's number. None if it lacks the name."""
        name: str = test_id if self.is_class else test_id.name or test_id
        for group in self.groups:
            name = name.removeprefix(f"{group.name} > ").removeprefix(f"{group.name} \u203a ")  # Vitest; Jest
        found = self._pattern.search(name)
        return None if not found else "".join([*found.groups(""), name[found.end() :]])

    def match(self, test_id: TestId) -> _Match:
        def is_named(name: str) -> bool:
            return bool(re.search(whole_word(re.escape(name)), test_id))

        owners = 1 if is_named(PurePosixPath(self.path).name.partition(".")[0]) else 0
        for group in self.groups:
            if group.name:
                owners += 1 if is_named(group.name) else -1
        return _Match(
            owners, is_written_out=not self.is_class, name_length=len(self.name) if self.has_fixed_name else 0
        )


class Suite:
    def __init__(self) -> None:
        self.tests: list[Test] = []
        self._files: list[_Scope] = []

    def read(self, path: str, content: bytes) -> None:
        """A test file. One in a language whose tests can't be followed is left out."""
        language = _LANGUAGES.get(PurePosixPath(path).suffix)
        if language and content:
            self._read(language, _parse(language, path, content).named_children, self._file(path, content))

    def read_source(self, path: str, content: bytes) -> None:
        """A Rust source file, of which only the tests count."""
        if content:
            self._read(rust, rust.test_items(_parse(rust, path, content)), self._file(path, content))

    def _file(self, path: str, content: bytes) -> _Scope:
        self._files.append(_Scope(path, skips=len(_SKIPS_IN_FILE.findall(content))))
        return self._files[-1]

    def _read(self, language: ModuleType, nodes: Sequence[Node], scope: _Scope) -> None:
        for statement in language.statements(nodes):
            match statement:
                case TestStatement():
                    self.tests.append(Test(self, scope, statement))
                case Group():
                    self._read_group(language, statement, scope)
                case Definition(names, definition):
                    scope.definitions |= dict.fromkeys(names, definition)
                case Import(name, origin):
                    scope.imports[name] = origin
                case Setup(node):
                    scope.setup.append(node)

    def _read_group(self, language: ModuleType, group: Group, outer: _Scope) -> None:
        scope = _Scope(outer.path, outer, group)
        self._read(language, group.body, scope)
        if group.whole:
            members = [node for nodes in scope.definitions.values() for node in nodes]
            outer.definitions[group.name] = [*group.header, *scope.setup, *members]
            inherited = TestStatement(group.name, whole_word(group.name), members, [])
            self.tests.append(Test(self, scope, inherited, is_class=True))

    def meaning(self, word: str, scope: _Scope) -> Shape:
        """What a name stands for: a definition in these files, or else where it is imported from."""
        scopes = list(scope.outwards())
        origin = next((each.imports[word] for each in scopes if word in each.imports), None)
        is_shared = origin or scope.path.endswith((".go", ".rs"))
        for each in (*scopes, *(self._files if is_shared else ())):
            if word in each.definitions:
                return shape.of(each.definitions[word])
        return Shape([origin] if origin else [])

    def names_in(self, paths: set[str]) -> set[str]:
        """Of the tests and the definitions in these files."""
        defined = {name for file in self._files if file.path in paths for name in file.definitions}
        return defined | {test.name for test in self.tests if test.path in paths}

    def locate(self, test_id: TestId) -> Test | None:
        named = (test for test in self.tests if test.case_in(test_id) is not None)
        return max(named, key=lambda test: test.match(test_id), default=None)


def tests_in(path: str, content: bytes) -> list[Test]:
    """Those that one file declares. There are none in a language that isn't known here."""
    suite = Suite()
    language = (_LANGUAGES | _ONLY_COUNTED).get(PurePosixPath(path).suffix)
    if language:
        suite._read(language, _parse(language, path, content).named_children, _Scope(path))
    return [test for test in suite.tests if not test.is_class]


def parse(path: str, content: bytes) -> Node | None:
    """None for a language that isn't known here."""
    language = _LANGUAGES.get(PurePosixPath(path).suffix)
    return _parse(language, path, content) if language else None


def _parse(language: ModuleType, path: str, content: bytes) -> Node:
    return Parser(Language(language.grammar(path))).parse(content).root_node


def with_tests_of(old: bytes, new: bytes) -> bytes:
    """A Rust source file as it is now, but with the tests that it had."""
    tests = [node.text or b"" for node in rust.test_items(_parse(rust, "", old))]
    for node in reversed(rust.test_items(_parse(rust, "", new))):
        new = new[: node.start_byte] + new[node.end_byte :]
    return b"\n".join([new, *tests, b""])


def names_in_source(content: bytes) -> set[str]:
    """All that a Rust source file uses outside its tests."""
    nodes = shape.descendants(_parse(rust, "", with_tests_of(b"", content)))
    return {shape.text(node) for node in nodes if "identifier" in node.type}
