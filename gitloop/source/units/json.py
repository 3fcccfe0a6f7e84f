"""JSON: the keys of objects, but not of those inside an array."""

import tree_sitter_json
from tree_sitter import Node

from gitloop.source.units import nodes
from gitloop.source.units.span import Span


def read(path: str, source: bytes) -> list[Span]:
    root = nodes.parse(tree_sitter_json.language(), source)
    return nodes.spans(root.named_children, lambda node: _with_keys(nodes.span(node), node))


def _with_keys(unit: Span, value: Node | None) -> Span:
    return nodes.with_body(unit, value, _key, commas=True) if value and value.type == "object" else unit


def _key(node: Node) -> Span:
    name, value = nodes.unquoted(node.child_by_field_name("key")), node.child_by_field_name("value")
    unit = nodes.key(node, name)
    return unit if name in nodes.ORDERED_TABLES else _with_keys(unit, value)
