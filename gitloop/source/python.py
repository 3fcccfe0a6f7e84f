"""pytest and unittest."""

import re
from collections.abc import Iterator, Sequence

import tree_sitter_python
from tree_sitter import Node

from gitloop.source.shape import descendants, text
from gitloop.source.statements import Definition, Group, Import, Setup, Statement, TestStatement, whole_word

_SETUP = re.compile(r"(?i)(?:async)?(?:setup|teardown).*|pytestmark|pytest_\w+|__test__")


def grammar(path: str) -> object:
    return tree_sitter_python.language()


def statements(nodes: Sequence[Node]) -> Iterator[Statement]:
    definitions = [node.child_by_field_name("definition") or node for node in nodes]
    last = {text(each.child_by_field_name("name")): each for each in definitions if each.type.endswith("_definition")}
    for node, inner in zip(nodes, definitions, strict=True):
        if inner.type.endswith("_definition") and inner is not last[text(inner.child_by_field_name("name"))]:
            continue  # a later one of its name replaces it
        if inner.type == "function_definition":
            yield _function(node, inner)
        elif inner.type == "class_definition":
            yield _class(node, inner)
        elif node.type in ("import_statement", "import_from_statement"):
            yield from _imports(node)
        elif node.children and node.children[0].type == "assignment":
            left = node.children[0].children[0]
            names = [text(each) for each in descendants(left) if each.type == "identifier"]
            if left.type not in ("attribute", "subscript"):
                yield Definition(names, [node])
            is_in_class = node.start_point.column > 0
            if is_in_class or left.type != "identifier" or _SETUP.fullmatch(text(left)):
                yield Setup(node)
        elif node.type != "future_import_statement" and not text(node).startswith(("if __name__", "pass")):
            blocks = list(_conditional_blocks(node))
            yield Setup(node, [each for block in blocks for each in block.named_children if _declares_tests(each)])
            for block in blocks:
                if any(map(_declares_tests, block.named_children)):
                    yield Group("", [node], block.named_children, [each for each in blocks if each != block], block)


def _conditional_blocks(node: Node) -> Iterator[Node]:
    """Those of an `if`, a `try` or their like."""
    for child in node.named_children:
        if child.type == "block":
            yield child
        elif child.type.endswith("_clause"):
            yield from _conditional_blocks(child)


def _declares_tests(node: Node) -> bool:
    return bool(re.search(r"\bdef test", text(node)))


def _function(node: Node, function: Node) -> Statement:
    name = function.child_by_field_name("name")
    decorators = " ".join(text(each) for each in node.children if each.type == "decorator")
    if "autouse" in decorators or _SETUP.fullmatch(text(name)):
        return Setup(node)
    if not name or not text(name).startswith("test") or "fixture" in decorators:
        return Definition([text(name)], [node])
    return TestStatement(text(name), whole_word(text(name)), [node], [name], function.child_by_field_name("body"))


def _class(node: Node, definition: Node) -> Group:
    name = text(definition.child_by_field_name("name"))
    body = definition.child_by_field_name("body")
    bases = definition.child_by_field_name("superclasses")
    header = [*(each for each in node.children if each.type == "decorator"), *filter(None, [bases])]
    return Group(name, header, body.named_children if body else [], is_class=True)


def _imports(node: Node) -> Iterator[Import]:
    source = node.child_by_field_name("module_name")
    module = text(source).lstrip(".").replace(".", "/")
    for each in node.children_by_field_name("name"):
        original = text(each.child_by_field_name("name") or each)
        alias = text(each.child_by_field_name("alias"))
        if source:
            yield Import(alias or original, module, original, node)
        else:
            name = alias or original.partition(".")[0]
            yield Import(name, original.replace(".", "/") if alias else name, "", node)
    if node.children[-1].type == "wildcard_import":
        yield Import("*", module, "", node)
