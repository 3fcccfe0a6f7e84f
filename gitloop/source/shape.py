"""Code without its layout, comments, quotes and types, as a tree whose kinds are the same in every language."""

from collections.abc import Callable, Container, Iterable, Iterator
from enum import StrEnum, auto

from tree_sitter import Node


class Kind(StrEnum):
    """With the parts that each has. Any other construct keeps its grammar's name for it, as a plain string."""

    NAME = auto()  # of a variable, a function or a module
    WORD = auto()  # an operator, a keyword, or the name of a member
    STRING = auto()
    CONSTANT = auto()  # a number, true, false or null
    LIST = auto()  # its items
    MEMBER = auto()  # owner, word
    CALL = auto()  # callee, arguments...
    PAIR = auto()  # key, value. Also a keyword argument, and a parameter with its default
    BINARY = auto()  # left, right. Its text is the operator
    NOT = auto()
    AWAIT = auto()
    FUNCTION = auto()  # list of parameters, body, decorators... Its text is its name
    BLOCK = auto()  # statements
    LET = auto()  # target, value. It declares the target's names
    SET = auto()  # target, value
    IF = auto()  # condition, then, otherwise
    FOR = auto()  # target, table, body
    WITH = auto()  # target, value, body
    TRY = auto()  # body, handlers..., the rest
    RETURN = auto()  # value. Its text may also be `break` or `continue`
    YIELD = auto()  # value
    RAISE = auto()  # value
    HOLE = auto()  # where a group's tests, or a test's body, were left out
    # Only in what a name stands for
    MODULE = auto()
    EACH = auto()  # any row of a table that isn't written out
    AFTER = auto()  # a value, and a step that may have changed it


_VARIES = {Kind.NAME, Kind.MODULE, Kind.CALL, Kind.EACH, Kind.FUNCTION}


class Shape:
    """Two are compared by a hash that is made once, so the cost doesn't depend on their size."""

    __slots__ = ("_hash", "has_hole", "is_constant", "kind", "parts", "text")

    def __init__(self, kind: str, parts: Iterable["Shape"] = (), text: str = "") -> None:
        self.kind = kind
        self.parts = tuple(parts)
        self.text = text
        self.is_constant: bool = kind not in _VARIES
        self.has_hole: bool = kind is Kind.HOLE
        hashes = []
        for part in self.parts:
            hashes.append(part._hash)
            self.is_constant &= part.is_constant
            self.has_hole |= part.has_hole
        self._hash: int = hash((kind, text, *hashes))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shape) and self._hash == other._hash

    def __repr__(self) -> str:
        return f"{self.kind}({', '.join([*filter(None, [self.text]), *map(repr, self.parts)])})"

    def with_parts(self, parts: Iterable["Shape"]) -> "Shape":
        return Shape(self.kind, parts, self.text)

    @property
    def path(self) -> list[str]:
        """Of `a.b(x).c`, that is a, b and c."""
        words = []
        shape = self
        while shape.kind in (Kind.MEMBER, Kind.CALL):
            if shape.kind is Kind.MEMBER:
                words.append(shape.parts[1].text)
            shape = shape.parts[0]
        return [shape.text if shape.kind in (Kind.NAME, Kind.MODULE) else "", *reversed(words)]

    @property
    def last_word(self) -> str:
        """Of a name, a member, or a call of one."""
        shape = self.parts[0] if self.kind is Kind.CALL else self
        return shape.parts[1].text if shape.kind is Kind.MEMBER else shape.text if shape.kind is Kind.NAME else ""


NOTHING = Shape(Kind.BLOCK)


def word(spelling: str) -> Shape:
    return Shape(Kind.WORD, text=spelling)


def within(shapes: Iterable[Shape], closed: Container[str] = ()) -> Iterator[Shape]:
    """Those and all their parts, each once. The parts of the `closed` kinds are left out."""
    seen = set()
    pending = list(shapes)
    while pending:
        shape = pending.pop()
        if shape not in seen:
            seen.add(shape)
            yield shape
            pending += () if shape.kind in closed else shape.parts


class Search:
    """Which shapes have a part of some sort. None is looked at twice, however many hold it."""

    def __init__(
        self, is_wanted: Callable[[Shape], bool], is_closed: Callable[[Shape], bool] = lambda _: False
    ) -> None:
        self._is_wanted = is_wanted
        self._is_closed = is_closed  # its parts don't count
        self._known: dict[Shape, bool] = {}

    def finds_in(self, shape: Shape) -> bool:
        known = self._known
        pending = [shape]
        while pending:
            each = pending.pop()
            parts = () if each in known or self._is_closed(each) else each.parts
            unknown = [part for part in parts if part not in known]
            if unknown:
                pending += [each, *unknown]
            elif each not in known:
                known[each] = self._is_wanted(each) or any(known[part] for part in parts)
        return known[shape]


def text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""


def descendants(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        each = pending.pop()
        yield each
        pending += reversed(each.children)
