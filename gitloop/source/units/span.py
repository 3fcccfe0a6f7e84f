"""What a reader says of a piece of a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from tree_sitter import Node

DEEPEST = 32  # units inside each other


class Unreadable(Exception):
    """The format isn't known here, or the file breaks its rules."""


class Kind(Enum):
    """The units whose order carries no meaning, in the order in which they are usually written."""

    IMPORT = auto()
    CONSTANT = auto()
    KEY = auto()
    DEFINITION = auto()
    ENTRY = auto()
    SECTION = auto()
    LINK = auto()


@dataclass(frozen=True, slots=True)
class Span:
    """The lines right above it that are in no other span, such as comments and attributes, count as its own."""

    first: int  # lines, from 0
    last: int
    kind: Kind | None = None  # None where its place may matter
    names: Sequence[str] = ()  # what it defines, and no other unit beside it may
    shared_names: Sequence[str] = ()  # the same, but any number of units may share one: `a` in `import a.b`
    number: str | None = None  # in prose: the one that an entry begins with
    nodes: Sequence[Node] = ()  # its syntax, if tree-sitter read it
    sort_key: str | None = None  # for a unit that projects keep sorted
    heading: tuple[int, str] | None = None  # in prose: its level, and its words without markup
    parts: Sequence["Span"] | None = None  # None if nothing may be added inside it
    inside: range = range(0)  # the lines that may hold parts
    end_column: int | None = None  # in bytes, where a comma follows it unless it is the last
