"""A settings file that is written in JavaScript, as the keys of its objects and the code around them."""

import re
from collections.abc import Iterator
from typing import Any

from tree_sitter import Node

from gitloop.source.parsing import parse
from gitloop.source.shape import text

CODE = "(code)"
_DEEPEST = 100


def code(path: str, source: str) -> str:
    """Without comments and layout."""
    root = _root(path, source)
    return "\n".join(_tokens(root, None, 0)) if root else source


def settings(path: str, source: str) -> dict[str, Any]:
    """By dotted keys. Where several objects stand side by side, a number tells them apart."""
    root = _root(path, source)
    return dict(_of_code(root, "", 0)) if root else {CODE: source}


def _root(path: str, source: str) -> Node | None:
    root = parse(path, source.encode(errors="replace"))
    return root if root and not root.has_error else None


def _inner(node: Node) -> list[Node]:
    return [child for child in node.children if child.type not in ("comment", ",", ";")]


def _tokens(node: Node, objects: list[Node] | None, depth: int) -> Iterator[str]:
    """With a list of `objects`, those are put there instead."""
    if node.type == "object" and objects is not None:
        objects.append(node)
        yield "{}"
    elif node.type == "string":
        yield repr(text(node)[1:-1])
    elif not node.children or depth > _DEEPEST or node.type in ("template_string", "regex"):
        yield text(node)
    else:
        parts = [" ".join(_tokens(child, objects, depth + 1)) for child in _inner(node)]
        yield from parts if node.type == "program" else [" ".join(parts) + (";" if "statement" in node.type else "")]


def _of_code(node: Node, key: str, depth: int) -> Iterator[tuple[str, Any]]:
    objects: list[Node] = []
    yield f"{key}{CODE}", "\n".join(_tokens(node, objects, depth))
    for number, each in enumerate(objects, 1):
        yield from _of_object(each, f"{key}{number}." if len(objects) > 1 else key, depth + 1)


def _of_object(node: Node, key: str, depth: int) -> Iterator[tuple[str, Any]]:
    names: list[str] = []
    for member in (each for each in node.named_children if each.type != "comment"):
        name, value = member.child_by_field_name("key"), member.child_by_field_name("value")
        if not name or not value or depth > _DEEPEST:  # a spread or a method, which overrides what came before it
            names.append(" ".join(_tokens(member, None, depth)))
            yield f"{key}{CODE} {names[-1]}", list(names)
            continue
        names.append(text(name).strip("'\""))
        if value.type == "object" and value.named_children:
            yield from _of_object(value, f"{key}{names[-1]}.", depth + 1)
        elif (literal := _literal(value)) is not None:
            yield key + names[-1], literal
        else:
            yield from _of_code(value, f"{key}{names[-1]}.", depth + 1)


def _literal(node: Node) -> Any:
    if node.type == "array":
        items = [_literal(each) if each.type != "array" else None for each in _inner(node)[1:-1]]
        return None if None in items else items
    if node.type == "string":
        return text(node)[1:-1]
    if node.type in ("true", "false"):
        return node.type == "true"
    return int(text(node)) if re.fullmatch(r"\d{1,9}", text(node)) else None
