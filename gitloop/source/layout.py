"""Whether two versions of a source file differ only in what a formatter changes."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from tree_sitter import Node

from gitloop.source.parsing import parse

# A last comma in one of these may make a tuple.
_WITH_EVERY_COMMA = ("subscript", "token_tree", "tuple_pattern", "tuple_type")
# Parentheses around one of these may end an optional chain, as in `(a?.b).c`.
_CHAINS = ("member_expression", "call_expression", "subscript_expression", "non_null_expression")


def is_only_difference(path: str, before: bytes, after: bytes) -> bool:
    """Comments count, since tools obey some. False for a file that can't be parsed."""
    if re.findall(rb"\w+", before) != re.findall(rb"\w+", after):  # spares most edits the parsing
        return False
    old, new = parse(path, before), parse(path, after)
    if not old or not new or old.has_error or new.has_error:
        return False
    return all(one == other for one, other in zip_longest(_nodes(old), _nodes(new)))


def _nodes(root: Node) -> Iterator[tuple[int, str, bytes]]:
    """The depth, type and own text of each."""
    pending = [(0, root)]
    while pending:
        depth, node = pending.pop()
        if node.type == "string":
            yield depth, node.type, re.sub(rb"""^(\w*)["']|["']$""", rb'\1"', _text(node))
        elif "comment" in node.type:
            yield depth, node.type, re.sub(rb"^# ", b"#", _text(node)).rstrip()
        elif not node.children or "string" in node.type:
            yield depth, node.type, _text(node)
        elif _only_groups(node):
            pending.append((depth, node.children[1]))
        else:
            yield depth, node.type, b""
            pending += ((depth + 1, child) for child in _without_last_separator(node))


def _only_groups(node: Node) -> bool:
    """The depth of what is inside tells as much as the parentheses."""
    return node.type == "parenthesized_expression" and node.child_count == 3 and node.children[1].type not in _CHAINS


def _without_last_separator(node: Node) -> list[Node]:
    children = node.children
    if children[-1].type == ";" and node.type not in _WITH_EVERY_COMMA:
        return children[:-1]
    has_last_comma = len(children) > 2 and children[-2].type == "," and children[-3].is_named
    if has_last_comma and children[-1].type in (")", "]", "}") and node.type not in _WITH_EVERY_COMMA:
        return [*children[:-2], children[-1]]
    return children


def _text(node: Node) -> bytes:
    return node.text or b""
