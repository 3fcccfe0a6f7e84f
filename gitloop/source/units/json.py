"""JSON: the keys of objects, but not of those inside an array."""

import tree_sitter_json

from gitloop.source.units import nodes, values
from gitloop.source.units.span import Span


def read(path: str, source: bytes) -> list[Span]:
    root = nodes.parse(tree_sitter_json.language(), source)
    return nodes.spans(root.named_children, lambda node: values.with_keys(nodes.span(node), node, is_plain=True))
