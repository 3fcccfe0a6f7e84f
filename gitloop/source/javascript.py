"""node:test, Vitest, Jest, Mocha and others with `test`, `it` and `describe`; in JavaScript or TypeScript."""

import re
from collections.abc import Iterator, Sequence

import tree_sitter_typescript
from tree_sitter import Node

from gitloop.source.shape import descendants, text
from gitloop.source.statements import Definition, Group, Import, Setup, Statement, TestStatement

_TEST = re.compile(r"[xf]?(?:it|test|specify)\b(?!\.(?:describe|before|after))")
_SUITE = re.compile(r"[xf]?(?:describe|suite|context)\b|test\.describe")
_OFF = re.compile(r"^x|^[\w.]*\.(?:skip|skipIf|todo|fails|failing)\b")
_PLACEHOLDER = re.compile(r"\$\{.*?\}|%[sdifjop#]|\$[\w.]+|\\.")
_DECLARATIONS = ("lexical_declaration", "variable_declaration", "function_declaration", "class_declaration")
_MEMBERS = ("import_specifier", "pair_pattern", "shorthand_property_identifier_pattern")
_TYPES = ("interface_declaration", "type_alias_declaration")


def grammar(path: str) -> object:
    is_typescript = path.endswith("ts")  # where `<T>x` is a cast, and not an element
    return tree_sitter_typescript.language_typescript() if is_typescript else tree_sitter_typescript.language_tsx()


def statements(nodes: Sequence[Node]) -> Iterator[Statement]:
    for statement in nodes:
        node = statement.child_by_field_name("declaration") or statement  # after `export`
        call = next(filter(_declares_tests, descendants(node)), None)
        if node.type == "import_statement":
            yield from _imports(node, node.child_by_field_name("source"), node)
        elif call and call.end_byte >= node.end_byte - 1 and re.fullmatch(r"(await )?", _before(call, node)):
            yield _test_or_suite(call)
        elif call:
            yield _around(call, node)
        elif node.type in _DECLARATIONS:
            yield from _declarations(node)
        elif node.type not in _TYPES:
            yield Setup(node)


def _declares_tests(node: Node) -> bool:
    callee = text(node.child(0)) if node.type == "call_expression" else ""
    return bool(_TEST.match(callee) or _SUITE.match(callee))


def _before(inner: Node, outer: Node) -> str:
    return text(outer)[: inner.start_byte - outer.start_byte]


def _test_or_suite(call: Node) -> Statement:
    arguments = call.children[-1].named_children
    title = arguments[:1] if arguments and not arguments[0].child_by_field_name("body") else []
    is_literal = bool(title) and title[0].type in ("string", "template_string")
    name = "".join(text(each)[1:-1] if is_literal else text(each) for each in title)
    callee = call.children[0]
    if not _SUITE.match(text(callee)):
        pattern = "(.*)".join(map(re.escape, _PLACEHOLDER.split(name))) if is_literal else "(.*)"
        body = None if _OFF.search(text(callee)) else _body(arguments[len(title) :])
        return TestStatement(name, rf"(?:^|(?<=[: ])){pattern}(?=$|::| > )", [call], title, body)
    body = arguments[-1].child_by_field_name("body") if arguments else None
    inside = body.named_children if body and body.type == "statement_block" else list(filter(None, [body]))
    return Group(name, [call], inside, title, body)


def _body(arguments: list[Node]) -> Node | None:
    """Of the function among a test's options; or the name of one that is defined elsewhere."""
    bodies = (body for each in arguments if (body := each.child_by_field_name("body")))
    return next(bodies, arguments[-1] if arguments else None)


def _around(call: Node, statement: Node) -> Group:
    """A loop, a condition or a function that declares tests."""
    blocks = (each for each in descendants(statement) if each.type == "statement_block")
    block = next((each for each in blocks if each.start_byte <= call.start_byte < each.end_byte), None)
    return Group("", [statement], block.named_children if block else [call], hole=block or call)


def _declarations(node: Node) -> Iterator[Statement]:
    for each in [each for each in node.named_children if each.type == "variable_declarator"] or [node]:
        name = each.child_by_field_name("name") or each
        value = each.child_by_field_name("value")
        if value and re.fullmatch(r"require\([^()]*\)", text(value)):
            yield from _imports(name, next((part for part in descendants(value) if part.type == "string"), None), each)
        else:
            yield Definition([text(part) for part in descendants(name) if "identifier" in part.type], [each])


def _imports(node: Node, source: Node | None, statement: Node) -> Iterator[Statement]:
    module = re.sub(r"^node:|\.[cm]?[jt]sx?$", "", text(source)[1:-1])
    members = [each for each in descendants(node) if each.type in _MEMBERS]
    for each in members:
        names = [text(part) for part in descendants(each) if "identifier" in part.type] or [""]
        yield Import(names[-1], module, names[0], statement)
    whole = [] if node.type == "object_pattern" else [*_whole_modules(node)]
    yield from (Import(text(each), module, "", statement) for each in whole)
    if not members and not whole:
        yield Setup(node)


def _whole_modules(node: Node) -> Iterator[Node]:
    if node.type == "identifier":
        yield node
    for child in node.named_children:
        if child.type != "named_imports":
            yield from _whole_modules(child)
