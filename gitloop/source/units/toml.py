"""TOML: tables and their keys, and the lists of dependencies in pyproject.toml."""

import re
from dataclasses import replace
from functools import partial
from itertools import accumulate

import tree_sitter_toml
from tree_sitter import Node

from gitloop.source.shape import descendants
from gitloop.source.units import dependencies, nodes
from gitloop.source.units.nodes import children, span
from gitloop.source.units.span import DEEPEST, Kind, Span, Unreadable

_DEPENDENCIES = re.compile(r"project\.dependencies|(?:project\.optional-dependencies|dependency-groups)\.[^.]+")


def read(path: str, source: bytes) -> list[Span]:
    root = nodes.parse(tree_sitter_toml.language(), source)
    arrays = {_name(each) for each in children(root, "table_array_element")}
    return [_table(each, arrays) if each.type != "pair" else _key("", each) for each in children(root)]


def _table(node: Node, arrays: set[str]) -> Span:
    name = _name(node)
    words = name.split(".")
    if len(words) > DEEPEST:
        raise Unreadable
    if not arrays.isdisjoint(accumulate(words, "{}.{}".format)):  # `[a.b]` belongs to the nearest `[[a]]` above it
        return span(node)
    if nodes.is_ordered(words):
        return span(node, None, [name])
    unit = span(node, Kind.DEFINITION, [name])
    parts = [_key(f"{name}.", each) for each in children(node, "pair")]
    return replace(unit, parts=parts, inside=range(unit.first + 1, unit.last + 1))


def _key(table: str, node: Node) -> Span:
    name, value = _name(node), children(node)[-1]
    unit = nodes.key(node, name)
    if value.type == "array" and _DEPENDENCIES.fullmatch(f"{table}{name}"):
        return nodes.with_body(unit, value, _requirement, commas=True)
    if value.type == "inline_table":
        return nodes.with_body(unit, value, partial(_key, f"{table}{name}."), commas=True)
    return unit


def _requirement(node: Node) -> Span:
    name = dependencies.python_name(nodes.unquoted(node)) if node.type == "string" else None
    return span(node, Kind.KEY, [name], name) if name else span(node)


def _name(node: Node) -> str:
    words = (each for each in descendants(children(node)[0]) if each.type in ("bare_key", "quoted_key"))
    return ".".join(map(nodes.unquoted, words))
