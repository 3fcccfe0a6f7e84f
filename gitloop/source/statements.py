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
    whole: Node | None = None  # set for a class, which may also inherit tests


class Definition(NamedTuple):
    """A helper, a fixture or a constant. It matters to the tests that use one of its names."""

    names: Sequence[str]
    nodes: Sequence[Node]


class Import(NamedTuple):
    name: str
    origin: str


class Setup(NamedTuple):
    """It applies to all the tests beside it, though none names it."""

    node: Node


Statement = TestStatement | Group | Definition | Import | Setup


def whole_word(name: str) -> str:
    return rf"(?<!\w){name}(?!\w)"
