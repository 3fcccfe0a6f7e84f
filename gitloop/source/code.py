"""A source file without what doesn't run: its comments and docstrings."""

import re
from functools import lru_cache

from tree_sitter import Node

from gitloop.source.parsing import parse
from gitloop.source.shape import descendants


@lru_cache(256)
def without_comments(path: str, content: bytes) -> bytes | None:
    """Each line keeps its number. None for a language that isn't known here."""
    root = parse(path, content)
    if not root:
        return None
    blanked = bytearray(content)
    for node in filter(_does_nothing, descendants(root)):
        blanked[node.start_byte : node.end_byte] = re.sub(rb"[^\n]", b" ", content[node.start_byte : node.end_byte])
    return bytes(blanked)


def _does_nothing(node: Node) -> bool:
    if node.type.endswith("comment"):
        return True
    # "use strict" stands alone too, but between other quotes than a docstring's.
    is_lone_string = node.type == "expression_statement" and [each.type for each in node.children] == ["string"]
    return is_lone_string and node.children[0].children[0].type == "string_start"
