"""Statements that can be taken out of a file, and leave a valid program that does something else."""

from collections.abc import Iterator
from enum import IntEnum, auto
from typing import NamedTuple

from tree_sitter import Node

from gitloop.source.parsing import parse
from gitloop.source.shape import descendants

_BLOCKS = ("module", "block", "program", "statement_block", "statement_list", "switch_case")
_CALLS = ("call", "call_expression", "await", "await_expression", "yield", "yield_expression")
_UPDATES = ("augmented_assignment", "augmented_assignment_expression", "update_expression", "compound_assignment_expr")
_ASSIGNMENTS = ("assignment", "assignment_expression")
_JUMPS = ("raise_statement", "throw_statement", "break_statement", "continue_statement")


class Kind(IntEnum):
    """Those that a fix typically adds, and that tests typically leave out, come first."""

    SPECIAL_CASE = auto()  # an `if` without an `else`
    EFFECT = auto()
    RESULT = auto()


class Removal(NamedTuple):
    kind: Kind
    line: int  # the first, counted from 1
    lines: int
    start: int  # in bytes
    end: int
    filler: bytes  # for a language in which a block can't be empty

    def applied_to(self, content: bytes) -> bytes:
        return content[: self.start] + self.filler + content[self.end :]


def in_file(path: str, content: bytes) -> list[Removal]:
    """There are none in a language that isn't known here."""
    root = parse(path, content)
    if not root or root.has_error:
        return []
    filler = b"pass" if root.type == "module" else b""
    return sorted(_removals(root, filler))


def _removals(root: Node, filler: bytes) -> Iterator[Removal]:
    for node in descendants(root):
        if node.parent and node.parent.type in _BLOCKS and (kind := _kind(node)):
            first, last = node.start_point.row, node.end_point.row
            is_in_a_function = node.parent != root
            kind = kind if is_in_a_function else Kind.RESULT
            yield Removal(kind, first + 1, last - first + 1, node.start_byte, node.end_byte, filler)


def _kind(statement: Node) -> Kind | None:
    inner = statement.named_children[0] if statement.type == "expression_statement" else statement
    if inner.type in ("if_statement", "if_expression"):
        return None if inner.child_by_field_name("alternative") else Kind.SPECIAL_CASE
    if inner.type in (*_CALLS, *_UPDATES, *_JUMPS):
        return Kind.EFFECT
    if inner.type in _ASSIGNMENTS and inner.child_by_field_name("right"):
        left = inner.child_by_field_name("left")
        return Kind.RESULT if left and left.type == "identifier" else Kind.EFFECT
    return Kind.RESULT if inner.type == "return_statement" and inner.named_children else None
