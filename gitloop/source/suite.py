"""The tests of some files, each with the helpers and the setup that it depends on."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, cached_property, partial
from pathlib import PurePosixPath
from types import ModuleType
from typing import NamedTuple

from tree_sitter import Node

from gitloop.source import jvm, ruby, rust, shape, tables
from gitloop.source.ids import TestId
from gitloop.source.parsing import LANGUAGES, parse_as
from gitloop.source.scopes import Scope, Unreadable
from gitloop.source.shape import NOTHING, Kind, Shape
from gitloop.source.shaping import Reader
from gitloop.source.statements import Definition, Group, Import, Setup, TestStatement, whole_word
from gitloop.source.walk import Walker
from gitloop.source.walked import Assertion, Walked

DEEPEST_GROUP = 40
_MOST_NAMESAKES = 200  # that are tried for one id
# Their tests are found, but not what one of them does.
_ONLY_COUNTED = {".java": jvm, ".kt": jvm, ".rb": ruby}
# A build tag may leave a whole file out, and `only` leaves out its other tests.
_SKIPS_IN_FILE = re.compile(
    rb"^(?://go:build|#!\[cfg|[ \t]*(?:(?:it|test|describe)\.only\b|f(?:it|describe)\(['\"`]))", re.MULTILINE
)
_SKIP = re.compile(
    r"(?:(?:pytest|mark|unittest)\.)+(?:skip\w*|xfail|importorskip|expectedFailure|SkipTest)|self\.skipTest"
    r"|skip(?:If|Unless)|x(?:it|test|describe)|cfg"
    r"|(?:it|test|describe|suite|context|this|ctx|t)(?:\.\w+)*\.(?:skip|skipIf|runIf|todo|fails|failing|Skip|Skipf|SkipNow)"
    r"(?:\.each|\.for)?"
)
_SKIP_MARKS = ("skip", "expectedFailure", "ignore")


class Role(Enum):
    TEST = auto()
    CLASS = auto()  # it stands for the tests that a class inherits
    HELPER = auto()  # or a fixture
    SETUP = auto()  # all that of one file or group


class _Match(NamedTuple):
    """How well a test fits an id that holds its name. Earlier fields weigh more."""

    owners: int  # one for its file and for each group that the id names, less one for each group that it doesn't
    is_written_out: bool  # rather than inherited by a class
    name_length: int  # 0 for a name that is filled in when it runs


@dataclass(eq=False)
class Test:
    """Or any other part of a test file that may assert something."""

    suite: "Suite"
    scope: Scope
    statement: TestStatement
    role: Role = Role.TEST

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
        return self.statement.body is not None and not _is_empty(self.statement.body)

    @cached_property
    def place(self) -> tuple[str, ...]:
        """The same before and after a change that neither moves nor renames it."""
        return self.scope.place if self.role is Role.CLASS else (*self.scope.place, self.name)

    @cached_property
    def text(self) -> str:
        return "\n".join(" " * node.start_point.column + shape.text(node) for node in self.statement.nodes)

    @cached_property
    def shapes(self) -> list[Shape]:
        """Its groups' headers, its own, and its body. Each fills the hole in the one before."""
        body = self.statement.body
        return [*self._around, self.scope.reader.shape([body])] if body else self._around

    @cached_property
    def _around(self) -> list[Shape]:
        _, _, nodes, naming, body = self.statement
        headers = [_with_hole(scope.header) for scope in self.scope.outwards[::-1]]
        return [*headers, self.scope.reader.shape(nodes, naming, body)]

    @cached_property
    def walked(self) -> Walked:
        """Raises `Unreadable`."""
        try:
            for scope in self.scope.outwards:
                self.suite.setup_of(scope)
            return self._walk()
        except RecursionError:
            raise Unreadable("has calls or definitions that are nested too deeply") from None

    def _walk(self) -> Walked:
        if self.role is Role.SETUP:
            return self.suite.setup_of(self.scope)
        if self.role is Role.CLASS:
            return Walked(list(self._inherited()))
        if self.role is Role.HELPER:
            return Walker(self.scope).run_definition(self.scope.shape_of(self.name))
        return Walker(self.scope, self.shapes[1:]).run(self.shapes[0])

    def unwritten_tables(self) -> list[Shape]:
        """Only Go has its tables in a test's body, which takes far longer to read than what is around it."""
        if self.role is Role.TEST and not self.path.endswith(".go"):
            return Walker(self.scope, [*self._around[1:], NOTHING]).run(self._around[0]).unwritten_tables
        return self.walked.unwritten_tables if re.search(r"param|t\.Run", self.text) else []

    def _inherited(self) -> Iterator[Assertion]:
        for base in self.scope.bases:
            if not re.search("TestCase$|^object$", base.last_word):
                said = Shape("inherits", [shape.word(base.last_word)])
                yield Assertion(said, said, 0, frozenset(), (), frozenset(), NOTHING)

    @cached_property
    def setup(self) -> frozenset[Shape]:
        """What its groups' and its file's setup does."""
        outside = self.scope.outwards[1:] if self.role is Role.SETUP else self.scope.outwards
        return frozenset(step for scope in outside for step in self.suite.setup_of(scope).steps if step != NOTHING)

    @cached_property
    def replaced(self) -> set[str]:
        """The functions that it, or its setup, has its own version of."""
        return self.walked.replaced.union(*(self.suite.setup_of(scope).replaced for scope in self.scope.outwards))

    @cached_property
    def skips(self) -> int:
        """Marks and calls that may keep it from running."""
        own = _skips_in(self.shapes) if self.role is Role.TEST else 0
        return own + sum(self.suite.skips_of(scope) for scope in self.scope.outwards)

    @cached_property
    def may_fail_unnoticed(self) -> bool:
        """It is marked as expected to fail, so it is reported as passed only while it happens to pass."""
        setup = (each for scope in self.scope.outwards for each in scope.setup_shapes if each.kind is Kind.LET)
        marks = (each for part in self._around for each in part.parts[2:] if not tables.is_table(each))
        return any(
            each.last_word == "xfail"
            for each in shape.within([*marks, *setup, *(scope.header for scope in self.scope.outwards)])
        )

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(self.statement.pattern)

    def case_in(self, test_id: TestId) -> str | None:
        """What a runner's id says besides this test's name, such as a row's number. None if it lacks the name."""
        name: str = test_id if self.role is Role.CLASS else test_id.name or test_id
        for group in self.scope.place[1:]:
            name = name.removeprefix(f"{group} > ").removeprefix(f"{group} \u203a ")  # Vitest; Jest
        found = self._pattern.search(name)
        return None if not found else "".join([*found.groups(""), name[found.end() :]])

    @cached_property
    def stem(self) -> str:
        return PurePosixPath(self.path).name.partition(".")[0]

    def match(self, test_id: TestId) -> _Match:
        def is_named(name: str) -> bool:
            return name in test_id and bool(re.search(whole_word(re.escape(name)), test_id))

        owners = is_named(self.stem) + sum(1 if is_named(group) else -1 for group in self.scope.place[1:])
        return _Match(owners, self.role is Role.TEST, len(self.name) if self.has_fixed_name else 0)


class Suite:
    def __init__(
        self,
        renamed: Mapping[str, str] = {},
        others: Callable[[], Iterable[str]] = list,
        content_of: Callable[[str], bytes] = lambda path: b"",
        moved: Collection[str] = (),
    ) -> None:
        """`others` are files that are read only if a test takes a name from them."""
        self.parts: list[Test] = []  # of all roles
        self.files: dict[str, Scope] = {}
        self.scopes: list[Scope] = []
        self.unparsed: set[str] = set()  # files with syntax that the parser doesn't know
        self.helper_files: dict[str, Scope | None] = {}  # those of `others` that were needed
        self._at: dict[tuple[str, ...], Test] = {}  # by their places, those of the helper files too
        self._renamed = renamed
        self._moved = moved
        self._others = others
        self._content_of = content_of
        self.setup_of = cache(self._setup_of)
        self.skips_of = cache(_skips_of)
        self._nearby = cache(self._paths_for)

    @property
    def tests(self) -> list[Test]:
        return [each for each in self.parts if each.role in (Role.TEST, Role.CLASS)]

    def read(self, path: str, content: bytes) -> None:
        """A test file. One in a language whose tests can't be followed is left out. Raises `Unreadable`."""
        if is_followed(path) and content:
            self.files[path] = self._file(path, content, lambda root: root.named_children)

    def read_source(self, path: str, content: bytes) -> None:
        """A Rust source file, of which only the tests count."""
        if content:
            self.files[path] = self._file(path, content, rust.test_items)

    def _file(self, path: str, content: bytes, statements: Callable[[Node], Sequence[Node]]) -> Scope:
        language = (LANGUAGES | _ONLY_COUNTED)[PurePosixPath(path).suffix]
        root = parse_as(language, path, content)
        reader = Reader(partial(parse_as, language, path), self._renamed)
        scope = Scope(path, reader, self._elsewhere, self._moved, skips=len(_SKIPS_IN_FILE.findall(content)))
        parts = list(self._read(language, statements(root), scope))
        self._at |= {each.place: each for each in parts if each.role in (Role.TEST, Role.CLASS)}
        if path not in self.helper_files:
            self.parts += parts
            self.scopes += dict.fromkeys([scope, *(outer for each in parts for outer in each.scope.outwards)])
            self.unparsed |= {path} if root.has_error else set()
        return scope

    def _read(self, language: ModuleType, nodes: Sequence[Node], scope: Scope) -> Iterator[Test]:
        if len(scope.outwards) > DEEPEST_GROUP + 1:
            raise Unreadable(f"has groups of tests that are nested over {DEEPEST_GROUP} deep")
        spelled = scope.reader.respelled
        for statement in language.statements(nodes):
            match statement:
                case TestStatement():
                    yield Test(self, scope, statement)
                case Group():
                    yield from self._read_group(language, statement, scope)
                case Definition(names, definition):
                    scope.definitions |= dict.fromkeys(map(spelled, names), definition)
                case Import(name):
                    scope.imports[spelled(name)] = statement
                case Setup():
                    scope.setup.append(statement)
        for name, definition in scope.definitions.items():
            yield Test(self, scope, TestStatement(name, "", definition, []), Role.HELPER)
        if scope.setup:
            yield Test(self, scope, TestStatement("setup", "", [each.node for each in scope.setup], []), Role.SETUP)

    def _read_group(self, language: ModuleType, group: Group, outer: Scope) -> Iterator[Test]:
        scope = Scope(outer.path, outer.reader, outer.elsewhere, outer.moved, outer, group)
        yield from self._read(language, group.body, scope)
        if group.is_class:
            members = [node for nodes in scope.definitions.values() for node in nodes]
            outer.definitions[group.name] = [*group.header, *(each.node for each in scope.setup), *members]
            yield Test(self, scope, TestStatement(group.name, whole_word(group.name), members, []), Role.CLASS)

    def _setup_of(self, scope: Scope) -> Walked:
        walk = Walker(scope)
        for each in scope.setup_shapes:
            walk.run_setup(each)
        return walk.found

    def inherited(self, place: tuple[str, ...]) -> Test | None:
        """The test that the class at that place has from a base, under the name that the place ends with."""
        pending = [place[:-1]]
        for owner in pending:
            if test := self._at.get((*owner, place[-1])):
                return test
            scope = self._at[owner].scope if owner in self._at else None
            bases = filter(None, map(scope.definition_of, scope.bases)) if scope else ()
            pending += [each for base in bases if (each := (*base.scope.place, base.name)) not in pending]
        return None

    # Names from other files

    def _elsewhere(self, user: str, module: str | None) -> Iterator[Scope]:
        for path in self._nearby(user, module):
            if path not in self.files and path not in self.helper_files:
                self.helper_files[path] = None
                self.helper_files[path] = self._file(path, self._content_of(path), lambda root: root.named_children)
            if file := self.files.get(path) or self.helper_files[path]:
                yield file

    def _paths_for(self, user: str, module: str | None) -> list[str]:
        """Nearest first."""
        folder = posixpath.dirname(user)
        if module is not None:
            named = self._by_module.get(module.rpartition("/")[2], [])
            paths = [path for path in named if f"/{_module_of(path)}".endswith(f"/{module}")]
        elif user.endswith(".py"):
            conftests = self._by_module.get("conftest", [])
            paths = [path for path in conftests if PurePosixPath(user).is_relative_to(posixpath.dirname(path))]
        else:  # a package shares its names
            every = (path for paths in self._by_module.values() for path in paths)
            paths = [path for path in every if posixpath.dirname(path) == folder] if user.endswith(".go") else []
        language = LANGUAGES.get(PurePosixPath(user).suffix)
        paths = [path for path in paths if path != user and LANGUAGES[PurePosixPath(path).suffix] is language]
        return sorted(paths, key=lambda path: -len(posixpath.commonprefix([path, user])))

    @cached_property
    def _by_module(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in filter(is_followed, dict.fromkeys([*self.files, *self._others()])):
            found[_module_of(path).rpartition("/")[2]].append(path)
        return found

    # From a runner's id to its test

    def locate(self, test_id: TestId) -> Test | None:
        words = dict.fromkeys([*re.findall(r"\w+", test_id), ""])
        for index in self._indexes:
            candidates = (test for each in words for test in index.get(each, ())[:_MOST_NAMESAKES])
            named = [test for test in candidates if test.case_in(test_id) is not None]
            if named:
                return max(named, key=lambda test: test.match(test_id))
        return None

    @cached_property
    def _indexes(self) -> list[dict[str, list[Test]]]:
        """Each test under its rarest word: that of its name and groups; then, for ids without groups, of its name."""
        own = {test: re.findall(r"\w+", test.name) if test.has_fixed_name else [] for test in self.tests}
        whole = {test: [*words, *re.findall(r"\w+", " ".join(test.scope.place[1:]))] for test, words in own.items()}
        counts = Counter(each for words in whole.values() for each in set(words))
        indexes: list[dict[str, list[Test]]] = [defaultdict(list), defaultdict(list)]
        for index, words in zip(indexes, (whole, own), strict=True):
            for test in own:
                index[min(words[test], key=counts.__getitem__, default="")].append(test)
        return indexes


def _module_of(path: str) -> str:
    return re.sub(r"(?:/(?:__init__|index|mod))?\.\w+$", "", path)


def _with_hole(header: Shape) -> Shape:
    """A class or a module has none of its own. Its decorators apply to what is in it."""
    if header.has_hole:
        return header
    return tables.looped(Shape(Kind.HOLE), NOTHING, header.parts if header.kind is Kind.BLOCK else [header])


def _skips_of(scope: Scope) -> int:
    """A group may also return before it has declared its tests, or give `it` another meaning."""
    redefined = [scope.shape_of(name) for name in ("it", "test", "describe") if name in scope.definitions]
    returns = sum(each.kind is Kind.RETURN for each in shape.within(scope.setup_shapes, closed=[Kind.FUNCTION]))
    return scope.skips + returns + _skips_in([*scope.setup_shapes, *redefined])


def _skips_in(shapes: Sequence[Shape]) -> int:
    count = 0
    for each in shape.within(shapes):
        if each.kind in (Kind.MEMBER, Kind.CALL, Kind.FOR):
            count += bool(_SKIP.fullmatch(each.text or ".".join(each.path)))
        elif each.kind == "object":  # node:test's options
            count += sum(option.kind is Kind.PAIR and option.parts[0].text in ("skip", "todo") for option in each.parts)
        elif each.kind is Kind.FUNCTION:
            count += sum(mark.kind is Kind.NAME and mark.text in _SKIP_MARKS for mark in shape.within(each.parts[2:]))
    return count


def _is_empty(body: Node) -> bool:
    """Whether it has only comments, a docstring, punctuation, `pass` or a bare `return`."""
    pending = [body]
    while pending:
        node = pending.pop()
        is_docstring = node.type == "expression_statement" and [each.type for each in node.named_children] == ["string"]
        if node.type.endswith("comment") or is_docstring:
            continue
        if not node.children and re.search(r"\w", shape.text(node)) and shape.text(node) not in ("pass", "return"):
            return False
        pending += node.children
    return True


def is_followed(path: str) -> bool:
    """Whether gitloop can tell what the tests in such a file assert."""
    return PurePosixPath(path).suffix in LANGUAGES


def tests_in(path: str, content: bytes) -> list[Test]:
    """Those that one file declares. There are none in a language that isn't known here, or past a limit."""
    suite = Suite()
    if PurePosixPath(path).suffix in LANGUAGES | _ONLY_COUNTED:
        with suppress(Unreadable):
            suite._file(path, content, lambda root: root.named_children)
    return [test for test in suite.parts if test.role is Role.TEST]


def readable_tests(files: Mapping[str, bytes]) -> list[Test]:
    """Those of files in the languages that are followed. There are none at all if a limit is passed."""
    suite = Suite()
    try:
        for path, content in files.items():
            suite.read(path, content)
        return [test for test in suite.tests if test.walked]
    except Unreadable:
        return []


def with_tests_of(old: bytes, new: bytes) -> bytes:
    """A Rust source file as it is now, but with the tests that it had."""
    tests = [node.text or b"" for node in rust.test_items(parse_as(rust, "", old))]
    nodes = rust.test_items(parse_as(rust, "", new))
    starts = [0, *(node.end_byte for node in nodes)]
    ends = [*(node.start_byte for node in nodes), len(new)]
    return b"\n".join([b"".join(new[start:end] for start, end in zip(starts, ends, strict=True)), *tests, b""])
