"""From tree-sitter's nodes to spans."""

import json
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace

from tree_sitter import Language, Node, Parser

from gitloop.source.shape import text
from gitloop.source.units.span import Kind, Span, Unreadable

Reader = Callable[[Node], Span]

# Programs try these in order, and take the first that fits: patterns, and the conditions of a package's exports.
_PATTERN = re.compile(r"[*^\\|(]|\$$|^/")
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
    found = [each for each in node.named_children if not _is_comment(each)] if node else []
    return [each for each in found if each.type in types or not types]


def unquoted(node: Node | None) -> str:
    literal = text(node)
    if literal[:1] not in ("'", '"', "`"):
        return literal
    with suppress(ValueError):
        return str(json.loads(f'"{literal[1:-1]}"'))
    return literal[1:-1].replace("\\'", "'")


def last_line(node: Node) -> int:
    """Some grammars end a node after the line ends, blank lines and comments that follow it."""
    code = [each for each in node.children if not _is_comment(each)]
    if code and not (node.text or b"")[node.children[-1].end_byte - node.start_byte :].strip():
        return last_line(code[-1])
    return node.start_point[0] + (node.text or b"").rstrip().count(b"\n")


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
    return replace(unit, parts=spans(body.named_children, with_end if commas else read), inside=inside)


def holds(node: Node | None, types: Collection[str], outside: Collection[str]) -> bool:
    """Whether it has a node of one of `types`, leaving aside what is inside those of `outside`."""
    if not node or node.type in outside:
        return False
    return node.type in types or any(holds(each, types, outside) for each in node.named_children)


def _is_comment(node: Node) -> bool:
    return node.type.endswith("comment")
