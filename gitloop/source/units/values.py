"""The values of Python, JavaScript and JSON: whether one has an effect, and the keys of an object or a dictionary."""

from functools import partial

from tree_sitter import Node

from gitloop.source.shape import text
from gitloop.source.units import nodes
from gitloop.source.units.span import DEEPEST, Span, Unreadable

FUNCTIONS = ("lambda", "arrow_function", "function_expression", "generator_function", "method_definition")
_EFFECTS = (
    *("call", "await", "named_expression", "assignment"),
    *("call_expression", "new_expression", "await_expression", "update_expression", "decorator", "class_static_block"),
    *("assignment_expression", "augmented_assignment_expression"),
)


def has_no_effect(value: Node | None) -> bool:
    return not nodes.holds(value, _EFFECTS, outside=FUNCTIONS)


def with_keys(unit: Span, value: Node | None, is_plain: bool = False, depth: int = 0) -> Span:
    """`value` is what the unit's names stand for. `is_plain` says that nothing in it has an effect."""
    if value and value.type in ("as_expression", "satisfies_expression"):
        value = nodes.children(value)[0]
    if not value or value.type not in ("object", "dictionary") or nodes.is_ordered(unit.names):
        return unit
    if depth == DEEPEST:
        raise Unreadable
    return nodes.with_body(unit, value, partial(_key, is_plain, depth + 1), commas=True)


def _key(is_plain: bool, depth: int, node: Node) -> Span:
    key = node.child_by_field_name("key") or node.child_by_field_name("name") or node
    is_literal = text(key).startswith(("'", '"')) or text(key).isdecimal() or key.type.endswith("property_identifier")
    if not is_literal:
        return nodes.span(node)
    value = node.child_by_field_name("value")
    is_plain = is_plain or has_no_effect(value)
    return with_keys(nodes.key(node, nodes.unquoted(key), is_plain), value, is_plain, depth)
