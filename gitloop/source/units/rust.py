"""Rust: the items of a file, a module, an `impl` or a trait."""

from collections.abc import Iterator
from dataclasses import replace

import tree_sitter_rust
from tree_sitter import Node

from gitloop.source.shape import text
from gitloop.source.units import nodes
from gitloop.source.units.nodes import children, field, span
from gitloop.source.units.span import Kind, Span

# Any other attribute may register the item, or bring macros into scope for the lines below it.
_PLAIN_ATTRIBUTES = frozenset(
    {"test", "should_panic", "ignore", "rstest", "case", "cfg", "derive", "serde", "repr", "non_exhaustive"}
    | {"allow", "expect", "warn", "deny", "doc", "deprecated", "inline", "must_use", "track_caller"}
)
_KINDS = {
    **dict.fromkeys(("const_item", "static_item"), Kind.CONSTANT),
    **dict.fromkeys(("function_item", "struct_item", "enum_item", "trait_item", "type_item"), Kind.DEFINITION),
    **dict.fromkeys(("function_signature_item", "impl_item", "mod_item"), Kind.DEFINITION),
}


def read(path: str, source: bytes) -> list[Span]:
    return nodes.spans(nodes.parse(tree_sitter_rust.language(), source).named_children, _item)


def _item(node: Node) -> Span:
    unit = _without_attributes(node)
    return unit if _PLAIN_ATTRIBUTES.issuperset(_attributes(node)) else replace(unit, kind=None)


def _without_attributes(node: Node) -> Span:
    if node.type == "use_declaration":
        return span(node, Kind.IMPORT, _bound_names(children(node)[-1], ""), field(node, "argument"))
    name = f"impl {field(node, 'trait')} for {field(node, 'type')}" if node.type == "impl_item" else field(node, "name")
    bodies = children(node, "declaration_list")
    if node.type == "mod_item" and not bodies:
        return span(node, Kind.IMPORT, [name], name)
    unit = span(node, _KINDS.get(node.type), filter(None, [name]))
    return nodes.with_body(unit, bodies[0], _item) if bodies else unit


def _attributes(item: Node) -> Iterator[str]:
    above = item.prev_named_sibling
    while above and above.type in ("attribute_item", "line_comment", "block_comment"):
        for attribute in children(above, "attribute"):
            yield text(children(attribute)[0]).rpartition("::")[2]
        above = above.prev_named_sibling


def _bound_names(node: Node, parent: str) -> list[str]:
    if node.type == "scoped_use_list":
        return _bound_names(children(node)[-1], field(node, "path").rpartition("::")[2])
    if node.type == "use_list":
        return [name for each in children(node) for name in _bound_names(each, parent)]
    if node.type == "use_wildcard" or field(node, "alias") == "_":
        return [f"{parent} {text(node)}"]
    return [parent if node.type == "self" else field(node, "alias") or field(node, "name") or text(node)]
