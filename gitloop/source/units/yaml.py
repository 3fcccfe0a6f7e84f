"""YAML: the keys of mappings, but not of those inside a sequence."""

import re
from dataclasses import replace

import tree_sitter_yaml
from tree_sitter import Node

from gitloop.source.units import nodes
from gitloop.source.units.nodes import children
from gitloop.source.units.span import Span, Unreadable

_KEEPS_BLANK_LINES = re.compile(rb"[|>]\d?\+")


def read(path: str, source: bytes) -> list[Span]:
    nodes.refuse_deep_indentation(source)
    root = nodes.parse(tree_sitter_yaml.language(), source)
    headers = (root.descendant_for_byte_range(*each.span()) for each in _KEEPS_BLANK_LINES.finditer(source))
    if any(each and "block_scalar" in (each.type, each.parent and each.parent.type) for each in headers):
        raise Unreadable  # the blank lines between its keys belong to a value
    return nodes.spans(root.named_children, _document)


def _document(node: Node) -> Span:
    mapping = _mapping(next(iter(children(node, "block_node")), None))
    return _with_keys(nodes.span(node), mapping, mapping.start_point[0]) if mapping else nodes.span(node)


def _mapping(value: Node | None) -> Node | None:
    return next(iter(children(value, "block_mapping")), None)


def _with_keys(unit: Span, mapping: Node, first: int) -> Span:
    parts = [_key(each) for each in children(mapping)]
    return replace(unit, parts=parts, inside=range(first, parts[-1].last + 1))


def _key(node: Node) -> Span:
    name, value = nodes.unquoted(node.child_by_field_name("key")), node.child_by_field_name("value")
    has_anchor = b"&" in (node.text or b"") and nodes.holds(node, ["anchor"], outside=())
    is_plain = name != "<<" and not has_anchor  # an alias takes the nearest anchor above
    unit = nodes.key(node, name, is_plain)
    mapping = _mapping(value)
    if nodes.is_ordered([name]):
        return unit
    if mapping:
        return _with_keys(unit, mapping, unit.first + 1)
    return nodes.with_body(unit, next(iter(children(value, "flow_mapping")), None), _key, commas=True)
