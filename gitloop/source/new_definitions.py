"""The definitions that a change adds at the top level of a file."""

from collections.abc import Container

from tree_sitter import Node

from gitloop.source import file_kinds
from gitloop.source.parsing import parse
from gitloop.source.shape import text

_WRAPPERS = ("decorated_definition", "export_statement", "expression_statement")
_DECLARATIONS = ("lexical_declaration", "variable_declaration")


def added_to_old(path: str, old: bytes, new: bytes, wanted: Container[str]) -> bytes:
    """The old version, followed by the new one's definitions of those `wanted` names that it never mentions."""
    before, after = parse(path, old), parse(path, new)
    if not before or not after:
        return old
    known = set(file_kinds.words(text(before)))  # to define an imported name anew would change what the code does
    added = [each for each in after.named_children if (name := _name_of(each)) in wanted and name not in known]
    return b"\n".join([old, *(each.text or b"" for each in added), b""]) if added else old


def _name_of(statement: Node) -> str:
    """Empty if it defines none."""
    node = statement
    while node.type in (*_WRAPPERS, *_DECLARATIONS) and node.named_children:
        node = node.named_children[-1]
    label = node.child_by_field_name("left" if node.type.startswith("assignment") else "name")
    return text(label).rpartition(".")[2] if label and not node.type.startswith("import") else ""
