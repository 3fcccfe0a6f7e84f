"""What a piece of test code does, whatever its name, layout, comments and quotes."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise

from tree_sitter import Node

_IGNORED = {
    *("comment", "line_comment", "block_comment", "line_continuation", "string_end"),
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
    r"|with (?:pytest\.(?:raises|warns)|self\.assert)"
)
_GO_ASSERTION = re.compile(r"if (?!.*\b(?:Skip|return|continue|break))(?=.*\.(?:Error|Fatal|Fail))", re.DOTALL)
_SWALLOWS = re.compile(r"except(?: (?:AssertionError|Exception|BaseException))?:\s*pass\b|catch *(?:\(\w*\))? *\{\s*\}")
_TABLE_NAME = re.compile(r"(?i)[^=]*(?:case|test|row|param|example|sample|table|input|\btcs?\b|\btts?\b)")
_CASE_ATTRIBUTE = re.compile(r"#\[(?:test_)?case\b")
_TAKES_IDS = re.compile(r"(?:param|fixture)\w*$")  # pytest.param, parametrize and the like
_SKIP = re.compile(
    r"(?:pytest\.|mark\.|unittest\.)+(?:skip\w*|xfail|importorskip|expectedFailure|SkipTest)$|self\.skipTest$"
    r"|@(?:skip\w*|expectedFailure)$|skip(?:If|Unless)\("
    r"|(?:it|test|describe|suite|context|this|ctx|t)(?:\.\w+)*\.(?:skip|skipIf|todo|fails|failing|Skip|Skipf|SkipNow)$"
    r"|x(?:it|test|describe)\(|(?:skip|todo): |#\[(?:cfg_attr\(.*)?ignore\b"
)
_MAY_SKIP = {
    "attribute",
    "decorator",
    "call",
    "call_expression",
    "member_expression",
    "selector_expression",
    "pair",
    "attribute_item",
}
_GROUPING = re.compile(r".*(?:operator|binary|unary|call|tuple)")  # where brackets make a difference
_NAMES_A_FILE = re.compile(r"\b(?:require|import|include\w*|join|Join|Path|read\w*|Read\w*|[Oo]pen|URL|resolve)\b")

Tokens = tuple[str, ...]


def text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""


def descendants(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        each = pending.pop()
        yield each
        pending += reversed(each.children)


def is_empty(body: Node) -> bool:
    """Whether it has only comments, a docstring, punctuation, `pass` or a bare `return`."""
    pending = [body]
    while pending:
        node = pending.pop()
        if node.type.endswith("comment") or _is_docstring(node):
            continue
        if not node.children and re.search(r"\w", text(node)) and text(node) not in ("pass", "return"):
            return False
        pending += node.children
    return True


@dataclass
class Shape:
    steps: list[str] = field(default_factory=list)  # all that is neither an assertion nor a row
    assertions: Counter[Tokens] = field(default_factory=Counter)
    rows: Counter[Tokens] = field(default_factory=Counter)  # of its tables of cases
    labels: list[str] = field(default_factory=list)  # that name its cases
    words: set[str] = field(default_factory=set)  # the names and strings in it
    meanings: dict[str, list[str]] = field(default_factory=dict)  # the steps of what those words stand for
    can_fail: bool = False  # one of its assertions can
    skips: int = 0  # marks and calls that may keep it from running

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
        self.can_fail |= other.can_fail


def of(nodes: Collection[Node], without: Collection[Node] = (), renamed: Collection[str] = ()) -> Shape:
    """All the `renamed` names count as one."""
    reader = _Reader({node.id for node in without}, renamed)
    try:
        for node in nodes:
            reader.read(node)
    except RecursionError:  # an expression with hundreds of terms, which must then stay as it is
        return Shape([text(node) for node in nodes], can_fail=True)
    return reader.shape


class _Reader:
    def __init__(self, left_out: set[int], renamed: Collection[str]) -> None:
        self.shape = Shape()
        self._left_out = left_out
        self._renamed = renamed

    def read(self, node: Node) -> None:
        shape = self.shape
        if self._is_ignored(node):
            return
        if node.parent and node.parent.type in _BLOCKS and _is_assertion(node):
            # With its place among the steps, so that it can't be moved to where it doesn't run.
            shape.assertions[(str(len(shape.steps)), *self._tokens(node))] += 1
            shape.can_fail |= _can_fail(node)
        elif node.type == "attribute_item" and _CASE_ATTRIBUTE.match(text(node)):
            shape.rows[self._tokens(node)] += 1
        elif node.type in _LISTS and _is_table(node):
            shape.rows.update(filter(None, self._rows(node)))
        elif node.type in _STRINGS or not node.children:
            shape.steps += self._tokens(node)
        else:
            self._count_skip(node)
            if node.type == "call_expression" and _is_assertion(node):  # as in `() => expect(...)`
                shape.can_fail |= _can_fail(node)
            has_ends = node.type in _BLOCKS or _GROUPING.match(node.type)
            shape.steps += ["begin"] if has_ends else []
            for child in node.children:
                self.read(child)
            shape.steps += ["end"] if has_ends else []

    def _count_skip(self, node: Node) -> None:
        if node.type in _MAY_SKIP and _SKIP.match(text(node)):
            self.shape.skips += 1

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
        if node.type == "call" and text(node.child(0)) == "pytest.param":
            return self._as_plain_row(node.children[-1])
        if node.children and node.type not in _STRINGS:
            self._count_skip(node)
            inside = tuple(token for child in node.children for token in self._tokens(child))
            return inside if node.type == "parenthesized_expression" else ("(", *inside, ")")
        word = text(node)
        is_name = "identifier" in node.type
        if is_name or (node.type in _STRINGS and word.isidentifier()):  # a string may name a fixture
            self.shape.words.add(word)
        if node.type == "string_start":
            return ("bytes",) if "b" in word.lower() else ()
        if node.type in _STRINGS:
            return ("text", _without_leading_dots(node))
        return ("name",) if is_name and word in self._renamed else (word,)

    def _as_plain_row(self, arguments: Node) -> Tokens:
        """`pytest.param(1, 2, id="x")` is the row `(1, 2)`, and `pytest.param(1)` the row `1`. Marks count."""
        values = [tokens for child in arguments.children if (tokens := self._tokens(child))]
        return values[0] if len(values) == 1 else ("(", *chain.from_iterable(values), ")")


def _without_leading_dots(string: Node) -> str:
    """A test that has moved reaches the same file by another path."""
    call = next((each for each in _ancestors(string) if each.type.startswith(("call", "new_", "macro_"))), None)
    is_path = call and _NAMES_A_FILE.search(text(call).partition("(")[0])
    return re.sub(r"^(?:\.\.?/)+", "", text(string)) if is_path else text(string)


def _is_docstring(node: Node) -> bool:
    return node.type == "expression_statement" and [child.type for child in node.named_children] == ["string"]


def _is_label(node: Node) -> bool:
    """pytest's `id=` and `ids=`, and the name of a Go subtest. In `User(id=1)`, the id is a value."""
    call = node.parent.parent if node.parent else None
    if node.type == "keyword_argument" and call:
        return text(node.child(0)) in ("id", "ids") and bool(_TAKES_IDS.search(text(call.child(0))))
    if node.type == "keyed_element":
        return bool(re.match(r"name:\s*[\"`]", text(node))) and _is_field_of_a_row(node)
    return node.type == "interpreted_string_literal" and text(call).startswith("t.Run(")


def _is_field_of_a_row(node: Node) -> bool:
    """In Go: of the row itself, and not of a struct inside it."""
    braces = [each for each in _ancestors(node) if each.type == "literal_value"]
    return len(braces) > 1 and _is_table(braces[1])


def _is_assertion(node: Node) -> bool:
    if node.type == "if_statement":
        return bool(_GO_ASSERTION.match(text(node)))
    return bool(_ASSERTION.match(text(node))) and not re.match(r"[\w.]+ *=(?!=)", text(node))


def _can_fail(assertion: Node) -> bool:
    """Not if it asserts a constant, comes after a `return`, or stands where its error is caught."""
    if re.fullmatch(r"(?i)(?:self\.)?assert(?:true|\.ok|!)?[ (]+(?:true|1)[);]*", text(assertion)):
        return False
    for node, parent in pairwise([assertion, *_ancestors(assertion)]):
        before = [each for each in parent.named_children if each.end_byte <= node.start_byte]
        if parent.type in _BLOCKS and any(re.match(r"return\b", text(each)) for each in before):
            return False
        if parent.type == "try_statement" and not before and _SWALLOWS.search(text(parent)):
            return False
    return True


def _ancestors(node: Node) -> Iterator[Node]:
    while node.parent:
        node = node.parent
        yield node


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
