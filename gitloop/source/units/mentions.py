"""The numbers that a unit holds and the names that it uses, in any of tree-sitter's grammars."""

import re
from collections.abc import Container, Iterator
from contextlib import suppress
from enum import Enum, auto

from tree_sitter import Node

from gitloop.source.shape import text
from gitloop.source.units.nodes import children, field
from gitloop.source.units.span import Span

_CODE = re.compile(r"[A-Za-z]+[-_]?\d+")  # E101
_WHOLE = re.compile(r"(-?\d+)|(?:[\d.]+:)?(\d+):\d+(?:/\w+)?")  # of "8080:80", only one service can have the 8080
_SUM = re.compile(r"[\w. ]+(?:<<|\+) *\d+")
_TYPE_SUFFIX = re.compile(r"(?<=\d)(?:_?[ui](?:\d+|size)|[Ln])$")
_LONGEST = 80  # bytes of a number
_IDENTIFIES = re.compile(r"(?:.*_)?(?:id|code|number|errno|status|port|version|revision|tag|priority|order|level)")

# The types of nodes.
_NO_VALUE = re.compile(r".*(?:identifier|type|subscript.*|index_expression|array_access)|decorator|modifiers")
_FUNCTION = re.compile(r"(?:.*_)?(?:func|function|lambda|closure|method(?!_invocation))(?:_.*)?")
_TYPE = re.compile(r"(?:abstract_)?(?:class|interface|record|enum|impl|trait)_(?:definition|declaration|item)")
_DECLARES = re.compile(r".*_(?:definition|declaration|item)|keyword_argument|pair")
_VARIABLES = ("assignment", "variable_declarator", "let_declaration")
_OWNER_FIELDS = {"selector_expression": "operand", "field_expression": "value", "scoped_identifier": "path"}
_NAME_FIELDS = {
    **dict.fromkeys(("assignment", "assignment_expression", "assignment_statement", "short_var_declaration"), "left"),
    "field_definition": "property",
    "field_initializer": "field",
    "let_declaration": "pattern",
}


class _Within(Enum):
    DATA = auto()
    TYPE = auto()  # its attributes and its constructor
    FUNCTION = auto()


def numbers(span: Span, is_test: bool, left_out: Container[int] = ()) -> Iterator[tuple[str, str]]:
    """Each number that may identify it, after the nearest name that it has inside the unit, if any.

    `left_out` are the ids of nodes.
    """
    own = {_last_word(name) for name in span.names}
    pending = [(node, "", _Within.DATA) for node in span.nodes]
    while pending:
        node, label, within = pending.pop()
        if node.id in left_out or _NO_VALUE.fullmatch(node.type):
            continue
        if number := _number(node):
            is_telling = within is _Within.DATA or (within is _Within.TYPE and number not in ("0", "1"))
            if is_telling or _IDENTIFIES.fullmatch(label):
                yield label, number
        elif not _is_quoted(node):
            name = _name(node)
            word = _last_word(text(name))
            within = _within(node, word, within)
            if name:
                label = "" if word in own and (within is _Within.DATA or not _IDENTIFIES.fullmatch(word)) else word
            if within is _Within.DATA or not is_test:
                pending += [(each, label, within) for each in children(node) if each != name]


def used_names(span: Span, left_out: range) -> Iterator[str]:
    """Not its own variables. A member of `self` or `this` has a dot before it; other members don't count."""
    variables: dict[str, int] = {}  # the byte from which each is bound
    for node, parent in (each for root in span.nodes for each in _identifiers(root, left_out)):
        name = text(node)
        owner = field(parent, _OWNER_FIELDS.get(parent.type, "object"))
        if owner and node != parent.named_child(0):
            if owner in ("self", "this", "cls", "Self"):
                yield f".{name}"
        elif parent.type in _VARIABLES and node == _name(parent):
            variables.setdefault(name, parent.end_byte)
        elif _DECLARES.fullmatch(parent.type) and node == _name(parent):
            continue
        elif name not in variables or node.start_byte < variables[name]:
            yield name


def _identifiers(root: Node, left_out: range) -> Iterator[tuple[Node, Node]]:
    """In order, each with its parent, which tree-sitter would look for from the top of the file."""
    pending = [(root, root.parent)]
    while pending:
        node, parent = pending.pop()
        is_left_out = node.start_point[0] in left_out
        if parent and not is_left_out and node.type.endswith("identifier"):
            yield node, parent
        if not (is_left_out and node.end_point[0] in left_out):
            pending += ((each, node) for each in reversed(node.children))


def _within(node: Node, name: str, outer: _Within) -> _Within:
    if _FUNCTION.fullmatch(node.type) and name not in ("__init__", "constructor"):
        return _Within.FUNCTION
    return _Within.TYPE if outer is _Within.DATA and _TYPE.fullmatch(node.type) else outer


def _name(node: Node) -> Node | None:
    """What it calls the rest of itself."""
    name = node.child_by_field_name(_NAME_FIELDS.get(node.type, "name")) or node.child_by_field_name("key")
    return name or (children(node)[0] if node.type in ("pair", "table", "keyed_element") else None)


def _last_word(name: str) -> str:
    """`error_code` for `this.errorCode`."""
    words = re.findall(r"\w+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))
    return words[-1].lower() if words else ""


def _is_quoted(node: Node) -> bool:
    return node.type.endswith(("string", "string_literal", "quote_scalar"))


def _number(node: Node) -> str | None:
    """The same for `16`, `0x10`, `16L` and `"16"`. A sum such as `1 << 4` counts as it is written, as does a code."""
    if node.end_byte - node.start_byte > _LONGEST:
        return None
    value = text(node)
    bare = value.strip("'\"`")
    if whole := _WHOLE.fullmatch(bare):
        return str(int(whole[1] or whole[2]))
    if _CODE.fullmatch(bare) and (_is_quoted(node) or node.type == "string_scalar"):
        return bare.upper()
    if node.child_by_field_name("operator") and _SUM.fullmatch(value):
        return "".join(value.split())
    for parse in (lambda literal: int(literal, 0), float):
        with suppress(ValueError):
            return str(parse(_TYPE_SUFFIX.sub("", value))).removesuffix(".0")
    return None
