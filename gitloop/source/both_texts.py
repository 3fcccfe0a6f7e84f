"""Rewrite two versions of a source file so that each holds the text of both, and still does only what it did."""

from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import PurePosixPath
from typing import NamedTuple

from tree_sitter import Node

from gitloop.source.file_kinds import JAVASCRIPT_SUFFIXES
from gitloop.source.parsing import parse
from gitloop.source.shape import descendants

_LIKE_C = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp")
_BLOCK_COMMENTS = (*JAVASCRIPT_SUFFIXES, *_LIKE_C, ".cs", ".dart", ".go", ".java", ".kt", ".rs", ".scala", ".swift")
_HASH_COMMENTS = (".bash", ".ex", ".exs", ".jl", ".pl", ".pm", ".py", ".pyx", ".r", ".rb", ".sh", ".zsh")


class Pair(NamedTuple):
    new: bytes
    old: bytes


def as_comments(path: str, pair: Pair) -> Pair:
    """Each ends with the other as a comment. Unchanged in a language whose comments aren't known here."""
    suffix = PurePosixPath(path).suffix
    if suffix not in (*_BLOCK_COMMENTS, *_HASH_COMMENTS):
        return pair
    comment = _block_comment if suffix in _BLOCK_COMMENTS else _hash_comment
    return Pair(b"%b\n%b\n" % (pair.new, comment(pair.old)), b"%b\n%b\n" % (pair.old, comment(pair.new)))


def as_unused_code(path: str, pair: Pair) -> Pair:
    """Wherever they differ, each gets the other's statements in a branch that never runs.

    So the two have the same text, also function by function and as a syntax tree, but for which branch that is.
    Other languages than Python and JavaScript get comments.
    """
    suffix = PurePosixPath(path).suffix
    writer = _Python if suffix == ".py" else _JavaScript if suffix in JAVASCRIPT_SUFFIXES else None
    new, old = parse(path, pair.new), parse(path, pair.old)
    if not writer or not new or not old or new.has_error or old.has_error:
        return as_comments(path, pair)
    try:
        return Pair(writer(runs_new=True).file(new, old), writer(runs_new=False).file(new, old))
    except RecursionError:
        return as_comments(path, pair)


def _block_comment(text: bytes) -> bytes:
    return b"/*\n%b\n*/" % text.replace(b"*/", b"* /").replace(b"/*", b"/ *")


def _hash_comment(text: bytes) -> bytes:
    return b"\n".join(b"# " + line for line in text.splitlines())


def _text(node: Node) -> bytes:
    return node.text or b""


class _Writer:
    """Writes one of the two files. A body is that of the file, of a function or of a class."""

    definitions: Sequence[str] = ()  # the types of node that have one

    def __init__(self, *, runs_new: bool) -> None:
        self.runs_new = runs_new

    def file(self, new: Node, old: Node) -> bytes:
        raise NotImplementedError

    def body(self, own: Node, other: Node, *, is_new: bool) -> bytes:
        """`is_new` says which version `own` is from."""
        raise NotImplementedError

    def branch(self, statements: list[tuple[Node, bytes]], body: Node, *, runs: bool) -> bytes:
        raise NotImplementedError

    def kept(self, statement: Node, body: Node) -> bytes:
        return _text(statement)

    def is_preamble(self, statement: Node) -> bool:
        """Whether it means something only at the start of its body."""
        is_string = statement.type == "expression_statement" and statement.children[0].type == "string"
        return is_string or statement.type in ("comment", "hash_bang_line", "future_import_statement")

    def statements(self, body: Node) -> list[Node]:
        return body.named_children

    def lines(self, own: Node, other: Node, *, is_new: bool) -> Iterator[bytes]:
        """Of a body, with the new statements before the old wherever they differ."""
        preamble = []
        for statement in self.statements(own):
            if not self.is_preamble(statement):
                break
            preamble.append(statement)
        yield from (self.kept(statement, own) for statement in preamble)
        new, old = (self.statements(body) for body in ((own, other) if is_new else (other, own)))
        matcher = SequenceMatcher(None, list(map(_text, new)), list(map(_text, old)), autojunk=False)
        for tag, new_start, new_end, old_start, old_end in matcher.get_opcodes():
            news, olds = new[new_start:new_end], old[old_start:old_end]
            if tag == "equal":
                yield from (self.kept(each, own) for each in (news if is_new else olds) if each not in preamble)
            else:
                yield self.branch(self._with_inner(news, olds, is_new=True), own, runs=is_new)
                yield self.branch(self._with_inner(olds, news, is_new=False), own, runs=not is_new)

    def _with_inner(self, statements: list[Node], others: list[Node], *, is_new: bool) -> list[tuple[Node, bytes]]:
        """Each with its text, in which every definition has the statements of its namesake too."""
        namesakes = dict(self._named(others))
        partners = {own: namesakes[key] for key, own in self._named(statements) if key in namesakes}
        written = []
        for statement in statements:
            text = _text(statement)
            for own in reversed(list(self._definitions_in(statement))):
                body, other = own.child_by_field_name("body"), partners.get(own)
                other_body = other and other.child_by_field_name("body")
                if body and other and other_body and _text(own) != _text(other):
                    start, end = self.place_of(body) - statement.start_byte, body.end_byte - statement.start_byte
                    text = text[:start] + self.body(body, other_body, is_new=is_new) + text[end:]
            written.append((statement, text))
        return written

    def place_of(self, body: Node) -> int:
        """Where the text that `body` gives begins."""
        return body.start_byte

    def _named(self, statements: list[Node]) -> Iterator[tuple[tuple[bytes, int], Node]]:
        seen: Counter[bytes] = Counter()
        for definition in (each for statement in statements for each in self._definitions_in(statement)):
            holder = definition.parent or definition
            label = definition.child_by_field_name("name") or holder.child_by_field_name("name")
            name = _text(label) if label else b""
            seen[name] += 1
            yield (name, seen[name]), definition

    def _definitions_in(self, node: Node) -> Iterator[Node]:
        """The outermost."""
        if node.type in self.definitions:
            yield node
        else:
            for child in node.named_children:
                yield from self._definitions_in(child)


def _headers(own: Node, other: Node, *, is_new: bool) -> bytes:
    """What stands before each of the two bodies in its definition, such as a parameter's default."""
    bodies = (own, other) if is_new else (other, own)
    return b"\n".join(_text(each.parent)[: each.start_byte - each.parent.start_byte] for each in bodies if each.parent)


class _Python(_Writer):
    definitions = ("function_definition", "class_definition")
    _DEEPER = b" " * 8

    def file(self, new: Node, old: Node) -> bytes:
        own, other = (new, old) if self.runs_new else (old, new)
        return b"\n".join([*self.lines(own, other, is_new=self.runs_new), b"# flake8: noqa", b""])

    def place_of(self, body: Node) -> int:
        colon = next(each for each in (body.parent or body).children if each.type == ":")
        return colon.end_byte

    def body(self, own: Node, other: Node, *, is_new: bool) -> bytes:
        headers = _hash_comment(_headers(own, other, is_new=is_new)).splitlines()
        return b"\n".join([b"", *(_margin(own) + line for line in headers), *self.lines(own, other, is_new=is_new)])

    def kept(self, statement: Node, body: Node) -> bytes:
        return _margin(body) + _text(statement)

    def branch(self, statements: list[tuple[Node, bytes]], body: Node, *, runs: bool) -> bytes:
        """In a function, even code that never runs could make a name local, or the function a generator."""
        margin, inner = _margin(body), b"if True:"
        other = statements[0][0].parent if statements else None
        if not runs and other and other.parent and other.parent.type == "function_definition":
            inner = b"async def _unused():" if other.parent.children[0].type == "async" else b"def _unused():"
        own_margin = _margin(other or body)
        lines = [margin + (b"if True:" if runs else b"if False:"), margin + b" " + inner]
        lines.append(own_margin + self._DEEPER + b"pass")
        for statement, text in statements:
            is_future = statement.type == "future_import_statement"
            lines.append(_hash_comment(text) if is_future else self._indented(own_margin + text))
        return b"\n".join(lines)

    def _indented(self, text: bytes) -> bytes:
        """But for the lines that begin inside a string."""
        root = parse("part.py", text)
        strings = [each for each in descendants(root) if each.type == "string"] if root else []
        inside = {row + 1 for each in strings for row in range(each.start_point.row, each.end_point.row)}
        lines = text.split(b"\n")
        for row in set(range(len(lines))) - inside:
            code = lines[row].lstrip(b" \t")
            lines[row] = lines[row].removesuffix(code) + self._DEEPER + code
        return b"\n".join(lines)


def _margin(body: Node) -> bytes:
    """The white space before the statements of a Python body."""
    if not body.parent:
        return b""
    before = _text(body.parent)[: body.start_byte - body.parent.start_byte]
    last_line = before.rpartition(b"\n")[2]
    if not last_line.strip():
        return last_line
    outer = body.parent
    while outer.parent and outer.type != "block":
        outer = outer.parent
    return _margin(outer) + b" "  # it stood on the line of its header


class _JavaScript(_Writer):
    definitions = (
        "function_declaration",
        "function_expression",
        "arrow_function",
        "method_definition",
        "generator_function_declaration",
        "generator_function",
    )
    # A check often lints before it tests, and wants every line covered.
    _UNCHECKED = b"/* eslint-disable */ /* istanbul ignore file */ /* c8 ignore start */\n// @ts-nocheck\n"

    def file(self, new: Node, old: Node) -> bytes:
        own, other = (new, old) if self.runs_new else (old, new)
        lines = list(self.lines(own, other, is_new=self.runs_new))
        lines.insert(1 if _text(own).startswith(b"#!") else 0, self._UNCHECKED)
        return b"\n".join([*lines, b""])

    def statements(self, body: Node) -> list[Node]:
        return body.named_children if body.type in ("program", "statement_block") else [body]

    def body(self, own: Node, other: Node, *, is_new: bool) -> bytes:
        headers = _block_comment(_headers(own, other, is_new=is_new)).replace(b"\n", b" ")
        return b"\n".join([b"{", headers, *self.lines(own, other, is_new=is_new), b"}"])

    def kept(self, statement: Node, body: Node) -> bytes:
        return self._as_statement(statement, _text(statement))

    def branch(self, statements: list[tuple[Node, bytes]], body: Node, *, runs: bool) -> bytes:
        """What runs stays in its scope. The condition is one that no compiler folds."""
        statements = [each for each in statements if each[0].type != "hash_bang_line"]
        function = statements[0][0].parent.parent if statements and statements[0][0].parent else None
        is_generator = function and any(each.type == "*" for each in function.children)
        start = b";if ([].length) String(async %b {" % (b"function* ()" if is_generator else b"() =>")
        if runs:
            return b"\n".join([start + b"});", *(self._as_statement(*each) for each in statements), b";[].length;"])
        return b"\n".join([start, *(self._unused(*each) for each in statements), b"});[].length;"])

    def _as_statement(self, statement: Node, text: bytes) -> bytes:
        is_result = statement.parent and statement.parent.type == "arrow_function"
        return b"return (%b);" % text if is_result else text

    def _unused(self, statement: Node, text: bytes) -> bytes:
        """Imports and exports may stand only at the top."""
        if statement.type not in ("import_statement", "export_statement"):
            return self._as_statement(statement, text)
        declared, value = statement.child_by_field_name("declaration"), statement.child_by_field_name("value")
        inner = declared or value
        code = text[inner.start_byte - statement.start_byte :] if inner else b""
        return b"%b\n%b%b" % (_block_comment(_text(statement)), b"const _unused = " if value else b"", code)
