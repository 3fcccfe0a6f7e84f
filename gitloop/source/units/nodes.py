"""From tree-sitter's nodes to spans."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from tree_sitter import Language, Node, Parser

from gitloop.source.shape import text
from gitloop.source.units.span import DEEPEST, Kind, Span, Unreadable

Reader = Callable[[Node], Span]

# Programs try these in order, and take the first that fits: patterns, and the conditions of a package's exports.
_PATTERN = re.compile(r"[*^\\|(]|\$$|^/")
_BULLET = re.compile(rb"(?:[-*+?:|]|\xe2..|\.\.|\(?[\w#]++[.)]|:[^:\r\n]++:)[ \t]++")
_LINE_START = re.compile(rb"(?:^|(?<=[\r\n]))([ \t]*+)(?=\S)((?:%b)*+)" % _BULLET.pattern)
_ORDERED_TABLES = frozenset({"exports", "imports", "typesversions", "plugins", "alias", "middleware", "routes"})


def parse(grammar: object, source: bytes) -> Node:
    root = Parser(Language(grammar)).parse(source).root_node
    if root.has_error:
        raise Unreadable
    return root


def field(node: Node, name: str) -> str:
    return text(node.child_by_field_name(name))


def children(node: Node | None, *types: str) -> list[Node]:
    """Those of these types, or all but comments and punctuation."""
    found = [each for each in _named_children(node) if not _is_comment(each)] if node else []
    return [each for each in found if each.type in types or not types]


def _named_children(node: Node) -> Iterator[Node]:
    """A node would keep the children that it is asked for, as long as its span lives. A cursor doesn't."""
    cursor = node.walk()
    has_more = cursor.goto_first_child()
    while has_more:
        if (child := cursor.node) and child.is_named:
            yield child
        has_more = cursor.goto_next_sibling()


def unquoted(node: Node | None) -> str:
    literal = text(node)
    if literal[:1] not in ("'", '"', "`"):
        return literal
    if "\\" not in literal:
        return literal[1:-1]
    with suppress(ValueError):
        return str(json.loads(f'"{literal[1:-1]}"'))
    return literal[1:-1].replace("\\'", "'")


def last_line(node: Node) -> int:
    """Some grammars end a node after the line ends, blank lines and comments that follow it."""
    while node.child_count and (last := node.child(node.child_count - 1)):
        if last.end_byte < node.end_byte and (node.text or b"")[last.end_byte - node.start_byte :].strip():
            break
        code = (
            next((each for each in reversed(node.children) if not _is_comment(each)), None)
            if _is_comment(last)
            else last
        )
        if not code:
            break
        node = code
    return node.start_point[0] + (node.text or b"").rstrip().count(b"\n")


def refuse_deep_indentation(source: bytes) -> None:
    """Before a parser that keeps the open levels in a buffer of fixed size, and crashes when that is full."""
    columns: list[int] = []
    for line in _LINE_START.finditer(source):
        column = len(line[1].expandtabs())
        while columns and columns[-1] >= column:
            columns.pop()
        columns.append(column)
        for bullet in _BULLET.finditer(line[2]):
            columns.append(column + bullet.end())
        if len(columns) > 2 * DEEPEST:  # a bullet and its text are two
            raise Unreadable


def span(node: Node, kind: Kind | None = None, names: Iterable[str] = (), sort_key: str | None = None) -> Span:
    return Span(node.start_point[0], last_line(node), kind, list(names), nodes=[node], sort_key=sort_key)


def key(node: Node, name: str, is_plain: bool = True) -> Span:
    kind = Kind.KEY if is_plain and not _PATTERN.search(name) else None
    return span(node, kind, [name], name)


def is_ordered(names: Iterable[str]) -> bool:
    """Whether the order of the keys may matter in a table that has one of these names."""
    return not _ORDERED_TABLES.isdisjoint(map(str.lower, names))


def spans(nodes: Iterable[Node], read: Reader) -> list[Span]:
    return [read(node) for node in nodes if not _is_comment(node) and node.type not in ("attribute_item", "decorator")]


def with_body(unit: Span, body: Node | None, read: Reader, commas: bool = False) -> Span:
    """`body` begins and ends with a bracket."""

    def with_end(node: Node) -> Span:
        return replace(read(node), end_column=node.end_point[1])

    if not body:
        return unit
    inside = range(body.start_point[0] + 1, body.end_point[0])
    return replace(unit, parts=spans(_named_children(body), with_end if commas else read), inside=inside)


def holds(node: Node | None, types: Collection[str], outside: Collection[str]) -> bool:
    """Whether it has a node of one of `types`, leaving aside what is inside those of `outside`."""
    if not node:
        return False
    cursor = node.walk()
    while True:
        kind = cursor.node.type if cursor.node and cursor.node.is_named else ""
        if kind in types and kind not in outside:
            return True
        if kind in outside or not cursor.goto_first_child():
            while not cursor.goto_next_sibling():
                if not cursor.goto_parent():
                    return False


def _is_comment(node: Node) -> bool:
    return node.type.endswith("comment")
