"""Go: imports, functions, methods, types, and constants and variables with plain values."""

import re
from dataclasses import replace

import tree_sitter_go
from tree_sitter import Node

from gitloop.source.shape import descendants, text
from gitloop.source.units import nodes
from gitloop.source.units.nodes import children, field, span
from gitloop.source.units.span import Kind, Span

_PACKAGE = re.compile(r"(?:go-)?([^/]+?)(?:[./]v\d+)?$")  # by convention: gopkg.in/yaml.v3 is `yaml`
_SPECS = ("import_spec", "const_spec", "var_spec", "type_spec", "type_alias")


def read(path: str, source: bytes) -> list[Span]:
    return nodes.spans(nodes.parse(tree_sitter_go.language(), source).named_children, _declaration)


def _declaration(node: Node) -> Span:
    name = field(node, "name")
    if node.type == "function_declaration":
        return span(node) if name == "init" else span(node, Kind.DEFINITION, [name])
    if node.type == "method_declaration":
        receiver = next((each for each in descendants(children(node)[0]) if each.type == "type_identifier"), None)
        return span(node, Kind.DEFINITION, [f"{text(receiver)}.{name}"])
    group = next(iter(children(node, "import_spec_list", "var_spec_list")), node)
    specs = [_spec(each) for each in children(group, *_SPECS)]
    if group.children[-1].type != ")":
        return replace(specs[0], first=node.start_point[0]) if specs else span(node)
    is_plain = bool(specs) and all(spec.kind for spec in specs)
    unit = span(node, specs[0].kind if is_plain else None, [name for spec in specs for name in spec.names])
    if node.type == "const_declaration" and not is_plain:  # iota, or a constant that repeats the value above it
        return unit
    return nodes.with_body(unit, group, _spec)


def _spec(node: Node) -> Span:
    if node.type == "import_spec":
        path = nodes.unquoted(node.child_by_field_name("path"))
        package = _PACKAGE.search(path)
        name = field(node, "name") or (package[1] if package else path)
        return span(node) if name in ("_", ".") else span(node, Kind.IMPORT, [name], path)
    names = [text(each) for each in node.children_by_field_name("name") if each.is_named and text(each) != "_"]
    if node.type in ("type_spec", "type_alias"):
        return span(node, Kind.DEFINITION, names)
    value = node.child_by_field_name("value")
    is_plain = bool(value) or node.type == "var_spec"
    is_plain = is_plain and not nodes.holds(value, ["call_expression", "iota"], outside=["func_literal"])
    return span(node, Kind.CONSTANT if is_plain else None, names)
