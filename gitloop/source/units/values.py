"""The values of Python, JavaScript and JSON: whether one has an effect, and the keys of an object or a dictionary."""

from tree_sitter import Node

from gitloop.source.shape import text
from gitloop.source.units import nodes
from gitloop.source.units.span import Span

FUNCTIONS = ("lambda", "arrow_function", "function_expression", "generator_function", "method_definition")
_EFFECTS = (
    *("call", "await", "named_expression", "assignment"),
    *("call_expression", "new_expression", "await_expression", "update_expression", "decorator", "class_static_block"),
    *("assignment_expression", "augmented_assignment_expression"),
)


def has_no_effect(value: Node | None) -> bool:
    return not nodes.holds(value, _EFFECTS, outside=FUNCTIONS)


def with_keys(unit: Span, value: Node | None) -> Span:
    """`value` is what the unit's names stand for."""
    if value and value.type in ("as_expression", "satisfies_expression"):
        value = nodes.children(value)[0]
    if not value or value.type not in ("object", "dictionary") or nodes.is_ordered(unit.names):
        return unit
    return nodes.with_body(unit, value, _key, commas=True)


def _key(node: Node) -> Span:
    key = node.child_by_field_name("key") or node.child_by_field_name("name") or node
    is_literal = text(key).startswith(("'", '"')) or text(key).isdecimal() or key.type.endswith("property_identifier")
    if not is_literal:
        return nodes.span(node)
    value = node.child_by_field_name("value")
    return with_keys(nodes.key(node, nodes.unquoted(key), has_no_effect(value)), value)
