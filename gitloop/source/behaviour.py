"""What an edit does to a program, as far as its syntax tells."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import zip_longest

from tree_sitter import Node

from gitloop.source import layout
from gitloop.source.code import without_comments
from gitloop.source.parsing import parse

_ANNOTATIONS = ("type", "type_annotation", "type_arguments", "type_parameters")
_DECLARATIONS = ("interface_declaration", "type_alias_declaration", "function_signature", "ambient_declaration")
_WITH_UNCHECKED_TYPES = (".py", ".ts", ".tsx", ".mts", ".cts")


def is_broken_by(path: str, before: bytes, after: bytes) -> bool:
    """Whether it could be parsed, and no longer can. False for a language that isn't known here."""
    old, new = parse(path, before), parse(path, after)
    return bool(old and new and not _is_faulty(old) and _is_faulty(new))


def _is_faulty(root: Node) -> bool:
    """Python's grammar lets a block be empty, and a statement be indented otherwise than the one before."""
    if root.has_error:
        return True
    pending = [root] if root.type == "module" else []
    while pending:
        node = pending.pop()
        pending += node.named_children
        if node.type in ("module", "block"):
            statements = [each for each in node.named_children if each.type != "comment"]
            columns = {each.start_point.row: each.start_point.column for each in reversed(statements)}
            if len(set(columns.values())) > 1 or (node.type == "block" and not statements):
                return True
    return False


@lru_cache(256)
def runs_the_same(path: str, before: bytes, after: bytes) -> bool:
    """Whether the two differ only in comments, layout and types that nothing checks while the program runs."""
    old_code, new_code = without_comments(path, before), without_comments(path, after)
    if old_code is None or new_code is None:
        return False
    if layout.is_only_difference(path, old_code, new_code):
        return True
    old, new = parse(path, old_code), parse(path, new_code)
    if not path.endswith(_WITH_UNCHECKED_TYPES) or not old or not new or old.has_error or new.has_error:
        return False
    return all(one == other for one, other in zip_longest(_without_types(old), _without_types(new)))


def _without_types(root: Node) -> Iterator[tuple[int, bytes]]:
    """Each token, with the number of blocks that it is in."""
    pending = [(0, root)]
    while pending:
        depth, node = pending.pop()
        if _is_only_for_types(node):
            continue
        if not node.children or "string" in node.type:
            yield depth, node.text or b""
        else:
            pending += ((depth + (node.type == "block"), child) for child in node.children)


def _is_only_for_types(node: Node) -> bool:
    """Not the annotation of a Python variable or of a decorated function: libraries read those."""
    parent, following = node.parent, node.next_sibling
    if node.type in (":", "->"):
        return bool(following and following.type == "type" and _is_only_for_types(following))
    if node.type == "type" and node.is_named and parent:
        function = parent if parent.type == "function_definition" else parent.parent and parent.parent.parent
        is_decorated = bool(function and function.parent and function.parent.type == "decorated_definition")
        return parent.type != "assignment" and not is_decorated
    if node.type == "export_statement":
        return any(child.type in _DECLARATIONS for child in node.children)
    return node.is_named and node.type in (*_ANNOTATIONS, *_DECLARATIONS)
