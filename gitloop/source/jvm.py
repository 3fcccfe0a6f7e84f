"""JUnit's `@Test` and its like, in Java or Kotlin."""

import re
from collections.abc import Iterator, Sequence

import tree_sitter_java
import tree_sitter_kotlin
from tree_sitter import Node

from gitloop.source.shape import descendants, text
from gitloop.source.statements import Statement, TestStatement, whole_word

_FUNCTIONS = ("method_declaration", "function_declaration")
_BODIES = ("block", "function_body")
_MARK = re.compile(r"@(?:\w+\.)*(?:Parameterized)?Test\b")


def grammar(path: str) -> object:
    return tree_sitter_kotlin.language() if path.endswith(".kt") else tree_sitter_java.language()


def statements(nodes: Sequence[Node]) -> Iterator[Statement]:
    for function in (each for node in nodes for each in descendants(node) if each.type in _FUNCTIONS):
        name = function.child_by_field_name("name")
        modifiers = function.children[0]
        if name and any(_MARK.match(text(each)) for each in modifiers.children):
            title = text(name).strip("`")
            body = next((each for each in function.children if each.type in _BODIES), None)
            yield TestStatement(title, whole_word(re.escape(title)), [function], [name], body)
