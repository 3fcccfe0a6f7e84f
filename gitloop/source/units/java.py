"""Java: imports, types and methods."""

import tree_sitter_java
from tree_sitter import Node

from gitloop.source.shape import text
from gitloop.source.units import nodes
from gitloop.source.units.nodes import children, field, span
from gitloop.source.units.span import Kind, Span

# Any other annotation may register the method, or give it a place among others.
_PLAIN_ANNOTATIONS = frozenset(
    {"Test", "ParameterizedTest", "RepeatedTest", "Nested", "DisplayName", "Disabled", "Ignore", "Tag", "Timeout"}
    | {"ValueSource", "CsvSource", "EnumSource", "MethodSource", "Override", "Deprecated", "SuppressWarnings"}
)
_DEFINITIONS = tuple(f"{each}_declaration" for each in ("method", "class", "interface", "record", "enum"))


def read(path: str, source: bytes) -> list[Span]:
    return nodes.spans(nodes.parse(tree_sitter_java.language(), source).named_children, _declaration)


def _declaration(node: Node) -> Span:
    if node.type == "import_declaration":
        path = text(children(node)[0])
        name = f"{path}.*" if children(node, "asterisk") else path.rpartition(".")[2]
        return span(node, Kind.IMPORT, [name], path)
    if node.type == "field_declaration":
        variable = children(node, "variable_declarator")[0]
        return span(node, None, [field(variable, "name")])
    if node.type not in _DEFINITIONS:
        return span(node)
    annotations = {field(each, "name") for modifiers in children(node, "modifiers") for each in children(modifiers)}
    unit = span(node, Kind.DEFINITION if annotations <= _PLAIN_ANNOTATIONS else None, [field(node, "name")])
    bodies = children(node, "class_body", "interface_body")
    return nodes.with_body(unit, bodies[0], _declaration) if bodies else unit
