"""Minitest's methods, and the `it` and `test` blocks of RSpec and Rails."""

import re
from collections.abc import Iterator, Sequence

import tree_sitter_ruby
from tree_sitter import Node

from gitloop.source.shape import descendants, text
from gitloop.source.statements import Statement, TestStatement, whole_word


def grammar(path: str) -> object:
    return tree_sitter_ruby.language()


def statements(nodes: Sequence[Node]) -> Iterator[Statement]:
    for node in (each for outer in nodes for each in descendants(outer)):
        name = node.child_by_field_name("name")
        arguments = node.child_by_field_name("arguments")
        if node.type == "method" and name and text(name).startswith("test_"):
            yield _test(text(name), node, name, node)
        elif node.type == "call" and text(node.child(0)) in ("it", "test") and arguments:
            title = arguments.named_child(0) if arguments.named_children else None
            if title and title.type == "string":
                yield _test(text(title)[1:-1], node, title, node.child_by_field_name("block"))


def _test(name: str, node: Node, naming: Node, with_body: Node | None) -> TestStatement:
    body = with_body.child_by_field_name("body") if with_body else None
    return TestStatement(name, whole_word(re.escape(name)), [node], [naming], body)
