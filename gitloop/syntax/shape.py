"""What a piece of test code does, whatever its name, layout, comments and quotes."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from tree_sitter import Node

_IGNORED = {
    *("comment", "line_comment", "block_comment", "line_continuation", "string_start", "string_end"),
    *("type", "type_annotation", "->", ",", ";", "(", ")", '"', "'", "`"),
}
_STRINGS = {"string_content", "string_fragment", "interpreted_string_literal_content"}
_BLOCKS = {"block", "statement_block", "statement_list"}
_LISTS = {"list", "tuple", "set", "dictionary", "array", "literal_value", "array_expression", "token_tree"}
_ASSIGNMENTS = {
    "assignment",
    "variable_declarator",
    "short_var_declaration",
    "var_spec",
    "let_declaration",
    "const_item",
}
_ASSERTION = re.compile(
    r"(?:await |self\.|t\.|debug_)?(?:assert|expect\b)|require\.|t\.(?:is|not|deep|true|false|throws)"
)
_GO_ASSERTION = re.compile(r"if (?!.*\b(?:Skip|return|continue|break))(?=.*\.(?:Error|Fatal|Fail))", re.DOTALL)
_TABLE_NAME = re.compile(r"(?i)[^=]*(?:case|test|row|param|example|sample|table|input|\btcs?\b|\btts?\b)")
_CASE_ATTRIBUTE = re.compile(r"#\[(?:test_)?case\b")
_LABEL = re.compile(r"ids?\s*=|name:\s*[\"`]")
_SKIP = re.compile(r"(?i:skip(?:if|unless|f|now|test)?|importorskip)|xfail|todo|only|ignore|x(?:it|test|describe)|fit")

Tokens = tuple[str, ...]


def text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""


def descendants(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        each = pending.pop()
        yield each
        pending += reversed(each.children)


@dataclass
class Shape:
    steps: list[str] = field(default_factory=list)  # all that is neither an assertion nor a row
    assertions: Counter[Tokens] = field(default_factory=Counter)
    rows: Counter[Tokens] = field(default_factory=Counter)  # of its tables of cases
    labels: list[str] = field(default_factory=list)  # that name its cases
    words: set[str] = field(default_factory=set)  # the names and strings in it
    meanings: dict[str, list[str]] = field(default_factory=dict)  # the steps of what those words stand for
    skips: int = 0  # names such as `skip` and `ignore`

    def is_kept_by(self, other: "Shape") -> bool:
        """Whether the other does the same, with at most more assertions or more rows."""
        is_same = self.steps == other.steps and self.meanings.items() <= other.meanings.items()
        return is_same and self.assertions <= other.assertions and self.rows <= other.rows

    def add(self, other: "Shape", *, meaning_of: str | None = None) -> None:
        if meaning_of is None:
            self.steps += other.steps
        else:
            self.meanings[meaning_of] = other.steps
        self.assertions += other.assertions
        self.rows += other.rows
        self.labels += other.labels
        self.words |= other.words


def of(nodes: Collection[Node], without: Collection[Node] = (), *, with_names: bool = True) -> Shape:
    reader = _Reader({node.id for node in without}, with_names)
    for node in nodes:
        reader.read(node)
    return reader.shape


class _Reader:
    def __init__(self, left_out: set[int], with_names: bool) -> None:
        self.shape = Shape()
        self._left_out = left_out
        self._with_names = with_names

    def read(self, node: Node) -> None:
        shape = self.shape
        if self._is_ignored(node):
            return
        if node.parent and node.parent.type in _BLOCKS and _is_assertion(node):
            shape.assertions[(*_enclosing(node), *self._tokens(node))] += 1
        elif node.type == "attribute_item" and _CASE_ATTRIBUTE.match(text(node)):
            shape.rows[self._tokens(node)] += 1
        elif node.type in _LISTS and _is_table(node):
            shape.rows.update(filter(None, self._rows(node)))
        elif node.type in _STRINGS or not node.children:
            shape.steps += self._tokens(node)
        else:
            for child in node.children:
                self.read(child)
            if node.type in _BLOCKS:
                shape.steps.append("end")

    def _is_ignored(self, node: Node) -> bool:
        if node.id in self._left_out or node.type in _IGNORED or _is_docstring(node):
            return True
        if _is_label(node):
            self.shape.labels.append(text(node))
            return True
        return False

    def _rows(self, table: Node) -> Iterator[Tokens]:
        row: Tokens = ()
        for child in table.children[1:-1]:
            row += self._tokens(child)
            if child.type == ",":
                yield row
                row = ()
        yield row

    def _tokens(self, node: Node) -> Tokens:
        if self._is_ignored(node):
            return ()
        if node.children and node.type not in _STRINGS:
            inside = tuple(token for child in node.children for token in self._tokens(child))
            return inside if node.type == "parenthesized_expression" else ("(", *inside, ")")
        word = text(node)
        is_name = "identifier" in node.type
        if is_name or (node.type in _STRINGS and word.isidentifier()):  # a string may name a fixture
            self.shape.words.add(word)
        if is_name and _SKIP.fullmatch(word):
            self.shape.skips += 1
        if node.type in _STRINGS:  # a file that has moved reaches the same file by another path
            return ("text", re.sub(r"^(?:\.\.?/)+", "", word))
        return ("name",) if is_name and not self._with_names else (word,)


def _is_docstring(node: Node) -> bool:
    return node.type == "expression_statement" and [child.type for child in node.named_children] == ["string"]


def _is_label(node: Node) -> bool:
    """pytest's `id=` and `ids=`, and the name of a Go subtest."""
    if node.type in ("keyword_argument", "keyed_element"):
        return bool(_LABEL.match(text(node))) and _is_in_a_table_or_decorator(node)
    call = node.parent.parent if node.type == "interpreted_string_literal" and node.parent else None
    return bool(call) and text(call).startswith("t.Run(")


def _is_in_a_table_or_decorator(node: Node) -> bool:
    return any(each.type == "decorator" or (each.type in _LISTS and _is_table(each)) for each in _ancestors(node))


def _is_assertion(node: Node) -> bool:
    return bool(_ASSERTION.match(text(node)) or (node.type == "if_statement" and _GO_ASSERTION.match(text(node))))


def _ancestors(node: Node) -> Iterator[Node]:
    while node.parent:
        node = node.parent
        yield node


def _enclosing(node: Node) -> Iterator[str]:
    """The conditions that an assertion stands under, so that it can't be moved to where it doesn't run."""
    return (
        each.type for each in _ancestors(node) if each.type.startswith(("if_", "else_", "try_", "except_", "while_"))
    )


def _is_table(node: Node) -> bool:
    """A list that a test runs for each item of. A list in an assertion or an ordinary call is a value."""
    if node.type == "token_tree" and not text(node).startswith("["):
        return False
    if node.type == "literal_value" and not text(node.parent).startswith(("[", "map[")):
        return False  # a Go struct
    for outer in _ancestors(node):
        if outer.type in _BLOCKS or outer.type in _LISTS:
            return False
        if outer.type.startswith("for_") or outer.type == "decorator":
            return True
        if outer.type == "call_expression" and re.search(r"\.(?:each|for|forEach)$", text(outer.child(0))):
            return True
        if outer.type in _ASSIGNMENTS:
            return bool(_TABLE_NAME.match(text(outer)))
    return False
