"""`#[test]` and its like, in tests/ or in a `#[cfg(test)]` module."""

import re
from collections.abc import Iterator, Sequence
from textwrap import indent

import tree_sitter_rust
from tree_sitter import Language, Node, Parser

from gitloop.source.shape import text
from gitloop.source.statements import Definition, Group, Statement, TestStatement, whole_word

_TEST = re.compile(r"#\[(?:\w+::)*(?:rstest|test_case|test)\b")
_ONLY_FOR_TESTS = "#[cfg(test)]"
_DOC_LINE = re.compile(r"^[ \t]*//[/!] ?(.*?)\r?$", re.MULTILINE)
_BLOCK = re.compile(r"^ *```(.*)\n(?:.*\n)*? *```$", re.MULTILINE)
_RUNS = re.compile(r"(?:rust|should_panic|compile_fail|edition\d+|[, ])*")  # after the opening fence


def grammar(path: str) -> object:
    return tree_sitter_rust.language()


def statements(nodes: Sequence[Node]) -> Iterator[Statement]:
    for attributes, node in _items(nodes):
        name = node.child_by_field_name("name")
        body = node.child_by_field_name("body")
        if node.type == "mod_item":
            header = [each for each in attributes if text(each) != _ONLY_FOR_TESTS]
            yield Group(text(name), header, body.named_children if body else [])
        elif name and any(_TEST.match(text(each)) for each in attributes):
            runs = not any(text(each).startswith("#[ignore") for each in attributes)
            yield TestStatement(text(name), whole_word(text(name)), [*attributes, node], [name], body if runs else None)
        elif node.type == "macro_invocation" and _TEST.search(text(node)):
            yield Group("", [], _macro_items(node))
        elif name:
            yield Definition([text(name)], [*attributes, node])


def _macro_items(macro: Node) -> list[Node]:
    """As in `proptest! { ... }`, which the grammar leaves as tokens."""
    inside = (macro.children[-1].text or b"")[1:-1]
    return Parser(Language(grammar(""))).parse(inside).root_node.named_children


def test_items(root: Node) -> list[Node]:
    """Of a source file, what is compiled only for tests: each item with its attributes."""
    return [
        each
        for attributes, node in _items(root.named_children)
        if any(text(each) == _ONLY_FOR_TESTS or _TEST.match(text(each)) for each in attributes)
        for each in (*attributes, node)
    ]


def doc_tests(source: str) -> list[str]:
    """The examples in its doc comments that `cargo test` runs, with their fences."""
    docs = "\n".join(_DOC_LINE.findall(source))
    return [block[0] for block in _BLOCK.finditer(docs) if _RUNS.fullmatch(block[1])]


def as_items(examples: Sequence[str]) -> str:
    """Source that has those examples as doc tests. Where in a crate one stands makes no difference to it."""
    comments = (indent(example, "/// ", lambda _: True) for example in examples)
    return "".join(
        f"{each}\n#[cfg(doctest)]\nmod earlier_example_{number} {{}}\n" for number, each in enumerate(comments)
    )


def _items(nodes: Sequence[Node]) -> Iterator[tuple[list[Node], Node]]:
    attributes = []
    for node in nodes:
        if node.type == "attribute_item":
            attributes.append(node)
        elif not node.type.endswith("comment"):
            yield attributes, node
            attributes = []
