"""From the syntax trees of Python, JavaScript, TypeScript, Go and Rust to shapes."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import pairwise

from tree_sitter import Node

from gitloop.source import strings
from gitloop.source.shape import NOTHING, Kind, Shape, descendants, text, word

_DEEPEST = 100  # what is nested deeper counts as one word
_IGNORED = {
    *("comment", "line_comment", "block_comment", "line_continuation", "pass_statement", "empty_statement"),
    *("type_annotation", "type_arguments", "type_parameters", "mutable_specifier", "optional_chain"),
    *(",", ";", ":", "(", ")", "[", "]", "{", "}", "|"),
}
_NAMES = {"identifier", "self", "this", "shorthand_property_identifier_pattern"}
_CONSTANTS = {
    *("integer", "float", "number", "int_literal", "float_literal", "integer_literal", "boolean_literal"),
    *("true", "false", "none", "null", "nil", "undefined", "regex", "char_literal", "rune_literal"),
}
_STRINGS = {"string", "template_string", "interpreted_string_literal", "raw_string_literal", "string_literal"}
_BLOCKS = {
    *("block", "statement_block", "statement_list", "else_clause", "finally_clause"),
    *("lexical_declaration", "variable_declaration", "var_declaration", "const_declaration", "var_spec_list"),
}
_TUPLES = {"tuple", "expression_list", "pattern_list", "tuple_pattern", "tuple_expression"}
_LISTS = {"list", "set", "list_pattern", "array", "array_pattern", "array_expression", "literal_value"}
_WRAPPERS = {  # they stand for their first part
    *("expression_statement", "parenthesized_expression", "literal_element", "decorator", "typed_parameter"),
    *("as_expression", "satisfies_expression", "non_null_expression", "parameter", "mut_pattern"),
}
# With the fields that hold their parts.
_BY_FIELDS: dict[str, tuple[Kind, tuple[str, ...]]] = {
    "attribute": (Kind.MEMBER, ("object", "attribute")),
    "member_expression": (Kind.MEMBER, ("object", "property")),
    "selector_expression": (Kind.MEMBER, ("operand", "field")),
    "field_expression": (Kind.MEMBER, ("value", "field")),
    "scoped_identifier": (Kind.MEMBER, ("path", "name")),
    "keyword_argument": (Kind.PAIR, ("name", "value")),
    "default_parameter": (Kind.PAIR, ("name", "value")),
    "typed_default_parameter": (Kind.PAIR, ("name", "value")),
    "keyed_element": (Kind.PAIR, ("key", "value")),
    "pair": (Kind.PAIR, ("key", "value")),
    "assignment": (Kind.LET, ("left", "right")),
    "short_var_declaration": (Kind.LET, ("left", "right")),
    "let_declaration": (Kind.LET, ("pattern", "value")),
    **dict.fromkeys(
        ("variable_declarator", "var_spec", "const_spec", "const_item", "static_item"), (Kind.LET, ("name", "value"))
    ),
    "assignment_expression": (Kind.SET, ("left", "right")),
    "assignment_statement": (Kind.SET, ("left", "right")),
    "for_in_statement": (Kind.FOR, ("left", "right", "body")),
    "for_expression": (Kind.FOR, ("pattern", "value", "body")),
}
_OF_ONE = {
    **dict.fromkeys(("return_statement", "return_expression", "break_statement", "continue_statement"), Kind.RETURN),
    **dict.fromkeys(("raise_statement", "throw_statement"), Kind.RAISE),
    **dict.fromkeys(("await", "await_expression"), Kind.AWAIT),
    "yield": Kind.YIELD,
    "not_operator": Kind.NOT,
}
_FUNCTIONS = {
    *("function_definition", "lambda", "arrow_function", "function_expression", "function_declaration"),
    *("method_definition", "func_literal", "method_declaration", "function_item", "closure_expression"),
}
_OPERATIONS = {"comparison_operator", "boolean_operator", "binary_operator", "binary_expression"}
_OPERATORS = {"&&": "and", "||": "or", "===": "is", "!==": "is not"}
_NAMES_A_FILE = re.compile(r"require|import|include\w*|join|Join|Path|read\w*|Read\w*|[Oo]pen|URL|resolve")

Parse = Callable[[bytes], Node]


class Reader:
    def __init__(self, parse: Parse, renamed: Mapping[str, str]) -> None:
        """Each of the `renamed` names is read as its new one."""
        self._parse = parse
        self._renamed = renamed
        self._left_out: Collection[int] = ()
        self._hole = -1
        self._depth = 0

    def shape(self, nodes: Sequence[Node], without: Iterable[Node] = (), hole: Node | None = None) -> Shape:
        self._left_out = {node.id for node in without}
        self._hole = hole.id if hole else -1
        self._depth = 0
        *before, last = self._all(nodes) or [NOTHING]
        if last.kind is Kind.FUNCTION and nodes[0].type == "attribute_item":  # Rust's stand beside their item
            return last.with_parts([*last.parts, *before])
        return _block([*before, last])

    def respelled(self, words: str) -> str:
        return re.sub(r"\w+", lambda name: self._renamed.get(name[0], name[0]), words) if self._renamed else words

    def _all(self, nodes: Iterable[Node]) -> list[Shape]:
        shapes = (self._read(node) for node in nodes if node.type not in _IGNORED and node.id not in self._left_out)
        return [shape for shape in shapes if shape is not NOTHING]

    def _field(self, node: Node, name: str) -> Shape:
        return self._read(node.child_by_field_name(name))

    def _read(self, node: Node | None) -> Shape:
        if node is None:
            return NOTHING
        if node.id == self._hole:
            return Shape(Kind.HOLE)
        if self._depth == _DEEPEST:
            leaves = (text(each) for each in descendants(node) if not each.child_count)
            return Shape(Kind.NAME, text=" ".join(leaves))
        self._depth += 1
        shape = self._by_type(node)
        self._depth -= 1
        return shape

    def _by_type(self, node: Node) -> Shape:
        name = node.type
        if not node.is_named:
            return word(name)
        if name in _NAMES:
            return Shape(Kind.NAME, text=self._spelling(node))
        if name in _CONSTANTS:
            return Shape(Kind.CONSTANT, text=text(node) if name == "regex" else text(node).lower().replace("_", ""))
        if name in _BY_FIELDS and (name != "attribute" or node.child_by_field_name("object")):
            return self._by_fields(node)
        if name in _WRAPPERS:
            first = next(iter(self._all(node.named_children)), NOTHING)
            return NOTHING if name == "expression_statement" and first.kind is Kind.STRING else first  # a docstring
        if name in _BLOCKS:
            return _block(self._all(node.named_children))
        if name in _TUPLES or name in _LISTS:
            items = self._all(node.named_children)
            is_one = name == "expression_list" and len(items) == 1 and node.child_count == 1
            return items[0] if is_one else Shape(Kind.LIST, items, "tuple" if name in _TUPLES else "")
        if name in _OF_ONE:
            return Shape(_OF_ONE[name], [_block(self._all(node.named_children))], name.partition("_")[0])
        return self._compound(node) or Shape(name, self._all(node.children), self._spelling(node))

    def _spelling(self, node: Node) -> str:
        spelling = "" if node.child_count else text(node)
        return self._renamed.get(spelling, spelling)

    def _by_fields(self, node: Node) -> Shape:
        kind, fields = _BY_FIELDS[node.type]
        parts = [self._field(node, field) for field in fields]
        if kind is Kind.MEMBER:
            parts[1] = word(parts[1].text)
        elif kind is Kind.PAIR and parts[0].kind == ("property_identifier" if node.type == "pair" else Kind.NAME):
            parts[0] = word(parts[0].text)  # in a Python dictionary, though, a name stands for its value
        return parts[1] if kind is Kind.LET and parts[0].text == "_" else Shape(kind, parts)

    def _compound(self, node: Node) -> Shape | None:
        name = node.type
        if name in _STRINGS:
            return self._string(node)
        if name in _FUNCTIONS:
            return self._function(node)
        if name in _OPERATIONS:
            return self._operation(node)
        match name:
            case "call" | "call_expression" | "new_expression":
                return self._call(node)
            case "assert_statement":
                return Shape(Kind.CALL, [Shape(Kind.NAME, text="assert"), *self._all(node.named_children)])
            case "concatenated_string":
                return strings.joined(self._all(node.named_children))
            case "unary_expression" if node.children[0].type == "!":
                return Shape(Kind.NOT, self._all(node.named_children), "not")
            case "decorated_definition":
                *decorators, inner = self._all(node.named_children)
                return inner.with_parts([*inner.parts, *decorators])
            case "required_parameter" | "optional_parameter":
                return self._field(node, "pattern")
            case "shorthand_property_identifier":
                return Shape(Kind.PAIR, [word(self._spelling(node)), Shape(Kind.NAME, text=self._spelling(node))])
            case "composite_literal" if text(node.child(0)).startswith(("[", "map[")):
                return self._field(node, "body")
            case "macro_invocation" | "attribute_item":
                return self._macro(node)
        return self._control(node)

    def _control(self, node: Node) -> Shape | None:
        match node.type:
            case "if_statement" | "if_expression":
                otherwise = NOTHING
                for clause in reversed(node.children_by_field_name("alternative")):
                    otherwise = self._if(clause, otherwise) if clause.type == "elif_clause" else self._read(clause)
                return _block([*self._all(node.children_by_field_name("initializer")), self._if(node, otherwise)])
            case "for_statement" | "while_statement" | "while_expression":
                return self._loop(node)
            case "with_statement":
                body = self._field(node, "body")
                clause = next(each for each in node.children if each.type == "with_clause")
                for item in reversed([each for each in clause.named_children if each.type == "with_item"]):
                    value = self._field(item, "value")
                    value, *_, target = value.parts if value.kind == "as_pattern" else (value, NOTHING)
                    body = Shape(Kind.WITH, [target.parts[0] if target.parts else target, value, body])
                return body
            case "try_statement":
                return Shape(Kind.TRY, [self._read(each) for each in node.named_children if each.type not in _IGNORED])
        return None

    def _if(self, node: Node, otherwise: Shape) -> Shape:
        return Shape(Kind.IF, [self._field(node, "condition"), self._field(node, "consequence"), otherwise])

    def _loop(self, node: Node) -> Shape:
        body = node.child_by_field_name("body")
        header = next((each for each in node.children if each.type == "range_clause"), node)
        if not header.child_by_field_name("right"):  # it runs while a condition holds
            condition = self._all(each for each in node.named_children if each != body)
            return Shape(Kind.FOR, [NOTHING, Shape("while", [*condition, Shape(Kind.NAME)]), self._read(body)])
        target = self._field(header, "left")
        if header.type == "range_clause" and target.kind is Kind.LIST:  # the first is the index
            target = target.parts[-1]
        return Shape(Kind.FOR, [target, self._field(header, "right"), self._read(body)])

    def _function(self, node: Node) -> Shape:
        listed = node.child_by_field_name("parameters")
        parameters = []
        for each in listed.named_children if listed else node.children_by_field_name("parameter"):
            parameters += self._all(each.children_by_field_name("name") if "declaration" in each.type else [each])
        body = node.child_by_field_name("body")
        does = self._read(body)
        if body and body.type not in _BLOCKS and not does.has_hole:
            does = Shape(Kind.RETURN, [does], "return")
        name = node.child_by_field_name("name")
        called = self._spelling(name) if name and name.id not in self._left_out else ""
        return Shape(Kind.FUNCTION, [Shape(Kind.LIST, parameters), does], called)

    def _operation(self, node: Node) -> Shape:
        """`a < b < c` is `a < b and b < c`."""
        children = [each for each in node.children if each.is_named or each.type not in ("(", ")")]
        operands = [self._read(each) for each in children if each.is_named and each.type not in _IGNORED]
        operators = [_OPERATORS.get(each.type, each.type) for each in children if not each.is_named]
        if len(operands) != len(operators) + 1:
            return Shape(node.type, [*operands, *map(word, operators)])
        if operators == ["+"] and any(map(strings.is_string, operands)):
            return strings.joined(operands)
        first, *others = (Shape(Kind.BINARY, two, by) for two, by in zip(pairwise(operands), operators, strict=True))
        for other in others:
            first = Shape(Kind.BINARY, [first, other], "and")
        return first

    def _call(self, node: Node) -> Shape:
        callee = self._field(node, "constructor" if node.type == "new_expression" else "function")
        given = node.child_by_field_name("arguments")
        if given and callee.path == ["String", "raw"] and (raw := self._string(given, is_raw=True)):
            return raw
        is_list = given and given.type in ("arguments", "argument_list")
        arguments = self._all(given.named_children if given and is_list else filter(None, [given]))
        if _NAMES_A_FILE.fullmatch(callee.last_word):  # a test that has moved reaches the same file by another path
            arguments = list(map(_without_leading_dots, arguments))
        return (
            _as_loop(callee, arguments) or _as_plain_value(callee, arguments) or Shape(Kind.CALL, [callee, *arguments])
        )

    def _macro(self, node: Node) -> Shape | None:
        """Rust's grammar leaves the arguments of macros and attributes as tokens. Most are expressions."""
        found = re.fullmatch(r"(?s)([\w:]+)\s*!\s*[(\[{](.*)[)\]}]|#\[([\w:]+)\((.*)\)\]", text(node))
        if not found:
            return None
        name, inside = filter(lambda group: group is not None, found.groups())
        written = f"[{inside}]" if name == "vec" else f"{name.partition('::')[0] if found[3] else name}({inside})"
        root = self._parse(f"{written};".encode())
        return None if root.has_error else self._read(root.named_children[0])

    def _string(self, node: Node, *, is_raw: bool = False) -> Shape | None:
        found = re.fullmatch(rb"""(?s)(\w*)#*("{3}|'{3}|["'`])(.*)\2#*""", node.text or b"")
        if not found:
            return None
        prefix = found[1].lower()

        def between(start: int, end: int) -> Shape:
            content = self.respelled(found.string[start:end].decode(errors="replace"))
            content = re.sub(r"([{}])\1", r"\1", content) if b"f" in prefix else content
            return strings.literal(content, is_raw=is_raw or b"r" in prefix)

        pieces = []
        position = found.start(3)
        for each in (each for each in node.named_children if each.type in ("interpolation", "template_substitution")):
            value, *how = each.named_children
            pieces.append(between(position, each.start_byte - node.start_byte))
            pieces.append(strings.field(self._read(value), "".join(map(text, how))))
            position = each.end_byte - node.start_byte
        whole = strings.joined([*pieces, between(position, found.end(3))])
        return whole.with_parts([word("bytes")]) if b"b" in prefix else whole


def _block(statements: Iterable[Shape]) -> Shape:
    flat = [each for shape in statements for each in (shape.parts if shape.kind is Kind.BLOCK else [shape])]
    return flat[0] if len(flat) == 1 else Shape(Kind.BLOCK, flat) if flat else NOTHING


def _without_leading_dots(argument: Shape) -> Shape:
    if argument.kind is not Kind.STRING:
        return argument
    return Shape(Kind.STRING, argument.parts, re.sub(r"^(?:\.\.?/)+", "", argument.text))


def _as_loop(callee: Shape, arguments: list[Shape]) -> Shape | None:
    """`rows.forEach(row => ...)`, and `test.each(rows)(title, (a, b) => ...)`."""
    function = next((each for each in arguments if each.kind is Kind.FUNCTION), None)
    if not function:
        return None
    parameters, body, *_ = function.parts
    first = parameters.parts[0] if parameters.parts else NOTHING
    if callee.kind is Kind.MEMBER and callee.last_word == "forEach":
        return Shape(Kind.FOR, [first, callee.parts[0], body])
    if callee.kind is Kind.CALL and callee.last_word in ("each", "for") and len(callee.parts) == 2:
        is_spread = callee.last_word == "each" and len(parameters.parts) > 1
        return Shape(Kind.FOR, [parameters if is_spread else first, callee.parts[1], body], ".".join(callee.path))
    return None


def _as_plain_value(callee: Shape, arguments: list[Shape]) -> Shape | None:
    """What linters ask for in Python, for `dict(a=1)`, `"{}".format(a)`, `cast(A, a)` and `all([a for a in b])`."""
    if callee.text == "dict" and all(each.kind is Kind.PAIR for each in arguments):
        pairs = ([Shape(Kind.STRING, text=key.text), value] for key, value in (each.parts for each in arguments))
        return Shape("dictionary", (Shape(Kind.PAIR, pair) for pair in pairs))
    if callee.last_word == "format" and callee.parts and callee.parts[0].kind is Kind.STRING:
        return strings.formatted(callee.parts[0], arguments)
    if callee.path in (["cast"], ["typing", "cast"], ["t", "cast"]) and len(arguments) == 2:
        return arguments[1]
    if [each.kind for each in arguments] == ["list_comprehension"]:
        return Shape(Kind.CALL, [callee, Shape("generator_expression", arguments[0].parts)])
    return None
