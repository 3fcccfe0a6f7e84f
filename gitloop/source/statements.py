"""What a statement of a test file can be, in any language."""

from collections.abc import Sequence
from typing import NamedTuple

from tree_sitter import Node


class TestStatement(NamedTuple):
    name: str
    pattern: str  # finds its name in the id that a runner gives it
    nodes: Sequence[Node]
    naming: Sequence[Node]  # those that only say what it is called
    body: Node | None = None  # None if it has none, or is marked never to run


class Group(NamedTuple):
    """A class, a module, a `describe` or a loop, with tests in it."""

    name: str
    header: Sequence[Node]  # what it does to them
    body: Sequence[Node]
    naming: Sequence[Node] = ()
    hole: Node | None = None  # where in the header the body stands
    is_class: bool = False  # which may also inherit tests


class Definition(NamedTuple):
    """A helper, a fixture or a constant. It matters to the tests that use one of its names."""

    names: Sequence[str]
    nodes: Sequence[Node]


class Import(NamedTuple):
    name: str
    module: str  # its path, with slashes. One that begins with a dot starts at the file
    member: str  # empty if the name stands for the module
    statement: Node


class Setup(NamedTuple):
    """It applies to all the tests beside it, though none names it."""

    node: Node
    tests: Sequence[Node] = ()  # inside it, which are no part of it


Statement = TestStatement | Group | Definition | Import | Setup


def whole_word(name: str) -> str:
    return rf"(?<!\w){name}(?!\w)"
