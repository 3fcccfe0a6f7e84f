"""A step's script, split into the commands that can run apart from one another."""

import re
import shlex
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

_CHANGE_THE_SHELL = ("cd", "pushd", "popd", "source", ".", "trap", "eval", "alias")
_PLAIN = r""""[^"$`\\]*"|'[^']*'|[\w.*-]+"""
_COMPARISON = rf"(?P<brackets>\[\[?) +(?P<left>{_PLAIN}) +(?P<operator>==?|!=) +(?P<right>{_PLAIN}) +\]\]?"
_SETTING = ("variable_assignment", "variable_assignments", "declaration_command")
_BASH_ONLY = r"\[\[|\$'|<\(|<<<|&>|\{[^{}\s]*(,|\.\.)[^{}\s]*\}|\$\{\w+[/^,:][^-=?+]|\b(source|pushd)\s|\s==\s"


class Statement(NamedTuple):
    text: str
    words: list[str] = []  # with their quotes, if it is a simple command
    prefix: str = ""  # the variables that stand before those words
    sets: dict[str, str] = {}  # if that is all that it does

    @property
    def needs_bash(self) -> bool:
        """Several commands need its `-e`, and a pipe its `pipefail`."""
        outside_quotes = re.sub(r"""(?<!\$)'[^']*'|"[^"$]*\"""", "''", self.text)
        is_compound = not self.words and re.search(r"\n|;|(?<!\|)\|(?!\|)", outside_quotes)
        return bool(is_compound or re.search(_BASH_ONLY, outside_quotes))

    @property
    def plain_words(self) -> list[str]:
        """Without their quotes."""
        try:
            return shlex.split(" ".join(self.words))
        except ValueError:
            return []

    def with_words(self, words: list[str]) -> "Statement":
        return self._replace(text=self.prefix + " ".join(words), words=words)


@cache
def _parser() -> "Parser":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


def split(script: str) -> list[Statement]:
    """A script whose commands share more than a folder and plain variables stays whole."""
    root = _parser().parse(script.encode(errors="replace")).root_node
    nodes = [node for child in root.children for node in _in_sequence(child)]
    statements = [_statement(node) for node in nodes]
    is_tied = any(
        node.type == "&" or (not statement.sets and _changes_the_shell(node))
        for node, statement in zip(nodes, statements, strict=True)
    )
    return [Statement(script.strip())] if root.has_error or is_tied else statements


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _in_sequence(top: "Node") -> Iterator["Node"]:
    """Each of `a && b` must pass, as each line must."""
    waiting = [top]
    while waiting:
        node = waiting.pop()
        if node.type == "list" and any(child.type == "&&" for child in node.children):
            waiting += reversed(node.named_children)
        elif node.type == "if_statement" and (branch := _branch_taken(node)) is not None:
            waiting += reversed(branch)
        elif node.type not in ("comment", ";"):
            yield node


def _branch_taken(node: "Node") -> list["Node"] | None:
    """Where the matrix has filled in both sides of each comparison. None if it is not known."""
    clauses = [node, *(child for child in node.children if child.type in ("elif_clause", "else_clause"))]
    for clause in clauses:
        own = [child for child in clause.named_children if child not in clauses]
        if clause.type == "else_clause":
            return own
        found = re.fullmatch(_COMPARISON, _text(own[0]))
        if not found or [child.type for child in clause.children if child.type != ";"][2] != "then":
            return None
        left, right = found["left"].strip("'\""), found["right"]
        is_pattern = found["brackets"] == "[[" and right[0] not in "'\""
        is_equal = fnmatchcase(left, right) if is_pattern else left == right.strip("'\"")
        if is_equal != (found["operator"] == "!="):
            return own[1:]
    return []


def without_plain_prefix(statement: Statement) -> tuple[Statement, dict[str, str]]:
    """And the variables that stood in front of it, unless one is computed."""
    variables = _plain_variables(statement.prefix)
    return (statement._replace(prefix="").with_words(statement.words) if variables else statement), variables


def with_commands(statement: Statement, change: Callable[[list[str]], list[list[str]]]) -> Statement:
    """Each simple command in it is replaced by those that `change` gives for its words."""
    source = statement.text.encode(errors="replace")
    waiting = [_parser().parse(source).root_node]
    while waiting:  # from the end, so that the places of the others stay
        node = waiting.pop()
        own = _statement(node) if node.type == "command" else None
        if not own:
            waiting += node.children
        elif own.words and (changed := change(own.words)) != [own.words]:
            text = " && ".join(own.with_words(words).text for words in changed) or "true"
            source = source[: node.start_byte] + text.encode(errors="replace") + source[node.end_byte :]
    return statement._replace(text=source.decode(errors="replace"))


def _statement(node: "Node") -> Statement:
    text = _text(node)
    if node.type in _SETTING:
        return Statement(text, sets=_plain_variables(text))
    if node.type != "command" or any(child.type.endswith("redirect") for child in node.children):
        return Statement(text)
    prefix = "".join(f"{_text(child)} " for child in node.children if child.type == "variable_assignment")
    words = [_text(child) for child in node.children if child.type not in ("variable_assignment", "comment")]
    return Statement("", prefix=prefix).with_words(words)


def _plain_variables(text: str) -> dict[str, str]:
    """None, if one is computed."""
    if re.search(r"[(`]|\$\{\w+[^\w}]|'[^']*\$|\+=", text):
        return {}
    pairs = (word.partition("=") for word in shlex.split(text))
    return {name: value for name, equals, value in pairs if equals and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)}


def _changes_the_shell(top: "Node") -> bool:
    """In a way that can't be followed: a `cd` on a line of its own can."""
    if top.type == "command":
        return bool(re.match(r"(trap|eval|alias|popd|pushd) |cd( -|$| .*(\$\(|`))|set \+e", _text(top)))
    waiting = [top]
    while waiting:
        node = waiting.pop()
        if node.type in (*_SETTING, "function_definition"):
            return True
        if node.type == "command" and _text(node).partition(" ")[0] in _CHANGE_THE_SHELL:
            return True
        if node.type not in ("subshell", "command"):
            waiting += node.children
    return False
