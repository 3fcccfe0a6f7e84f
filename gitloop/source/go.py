"""Go's own tests, and the methods of a suite."""

import re
from collections.abc import Iterator, Sequence

import tree_sitter_go
from tree_sitter import Node

from gitloop.source.shape import descendants, text
from gitloop.source.statements import Definition, Statement, TestStatement, whole_word

_TEST = re.compile(r"(?:Test|Fuzz|Example)(?!Main$|[a-z])")


def grammar(path: str) -> object:
    return tree_sitter_go.language()


def statements(nodes: Sequence[Node]) -> Iterator[Statement]:
    for node in nodes:
        name = node.child_by_field_name("name")
        if name and _TEST.match(text(name)):
            yield TestStatement(text(name), whole_word(text(name)), [node], [name], node.child_by_field_name("body"))
        elif name:
            yield Definition([text(name)], [node])
        elif node.type in ("var_declaration", "const_declaration", "type_declaration"):
            for spec in (each for each in descendants(node) if each.type in ("var_spec", "const_spec", "type_spec")):
                yield Definition([text(each) for each in spec.children_by_field_name("name")], [spec])
