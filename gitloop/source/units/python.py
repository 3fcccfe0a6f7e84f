"""Python: imports, constants, functions, classes, methods and the keys of a constant's dictionary."""

import re
from dataclasses import replace

import tree_sitter_python
from tree_sitter import Node

from gitloop.source.shape import descendants, text
from gitloop.source.units import nodes, values
from gitloop.source.units.nodes import children, field, span
from gitloop.source.units.span import Kind, Span

# Any other decorator may register the function, as a route's does.
_PLAIN_DECORATOR = re.compile(
    r"@(?:(?:pytest|unittest|mock|functools|contextlib|dataclasses|typing|abc|hypothesis)\.)*"
    r"(?:mark\.(?!order)\w+|fixture|parametrize|patch(?:\.\w+)?|skip\w*|expectedFailure|given|example|staticmethod|classmethod"
    r"|(?:cached_)?property|(?:lru_)?cache|(?:async)?contextmanager|dataclass|total_ordering|abstractmethod|override"
    r"|final)\s*(?:\(|#|$)"
)


def read(path: str, source: bytes) -> list[Span]:
    return nodes.spans(nodes.parse(tree_sitter_python.language(), source).named_children, _statement)


def _statement(node: Node) -> Span:
    if node.type in ("import_statement", "import_from_statement"):
        return _import(node)
    if node.type == "if_statement" and field(node, "condition") in ("TYPE_CHECKING", "typing.TYPE_CHECKING"):
        return _with_block(span(node), node, _statement)
    assignments = children(node, "assignment") if node.type == "expression_statement" else []
    return _assignment(node, assignments[0]) if assignments else _definition(node)


def _member(node: Node) -> Span:
    """The order of a class's attributes is that of a dataclass's arguments, or of an enum's values."""
    unit = _statement(node)
    return unit if unit.kind is Kind.DEFINITION else replace(unit, kind=None)


def _definition(node: Node) -> Span:
    inner = node.child_by_field_name("definition") or node
    if inner.type not in ("function_definition", "class_definition"):
        return span(node)
    decorators = [text(each) for each in children(node, "decorator")]
    is_plain = all(_PLAIN_DECORATOR.match(each) and "autouse" not in each for each in decorators)
    unit = span(node, Kind.DEFINITION if is_plain else None, [field(inner, "name")])
    return _with_block(unit, inner, _member) if inner.type == "class_definition" else unit


def _with_block(unit: Span, node: Node, read: nodes.Reader) -> Span:
    colon = next(each for each in node.children if each.type == ":")
    block = children(node, "block")[0]
    inside = range(colon.end_point[0] + 1, nodes.last_line(block) + 1)
    return replace(unit, parts=nodes.spans(block.named_children, read), inside=inside)


def _import(node: Node) -> Span:
    imported = node.children_by_field_name("name")
    if not imported:  # `*`, where the later one wins
        return span(node)
    unit = span(node, Kind.IMPORT, map(_bound_name, imported))
    if node.type == "import_statement":
        packages = [text(each).partition(".")[0] for each in imported if each.type == "dotted_name"]
        names = [f"import {text(each)}" if each.type == "dotted_name" else _bound_name(each) for each in imported]
        return replace(unit, names=names, shared_names=packages, sort_key=f"0 {text(imported[0])}")
    unit = replace(unit, sort_key=f"1 {field(node, 'module_name')}")
    opening = next((each for each in node.children if each.type == "("), None)
    if not opening:
        return unit
    inner = [each for each in node.named_children if each.start_byte > opening.start_byte]
    return replace(unit, parts=nodes.spans(inner, _imported), inside=range(opening.end_point[0] + 1, unit.last))


def _imported(node: Node) -> Span:
    return replace(span(node, Kind.IMPORT, [_bound_name(node)], text(node)), end_column=node.end_point[1])


def _bound_name(node: Node) -> str:
    return field(node, "alias") or text(node)


def _assignment(statement: Node, node: Node) -> Span:
    left, value = node.child_by_field_name("left"), node.child_by_field_name("right")
    if not left or left.type in ("attribute", "subscript"):
        return span(statement)
    names = [text(each) for each in descendants(left) if each.type == "identifier"]
    is_plain = left.type == "identifier" and values.has_no_effect(value)
    return values.with_keys(span(statement, Kind.CONSTANT if is_plain else None, names), value)
