"""Parse a source file with the grammar of its language."""

from pathlib import PurePosixPath
from types import ModuleType

from tree_sitter import Language, Node, Parser

from gitloop.source import go, javascript, python, rust
from gitloop.source.file_kinds import JAVASCRIPT_SUFFIXES

LANGUAGES = {
    ".py": python,
    ".go": go,
    ".rs": rust,
    **dict.fromkeys(JAVASCRIPT_SUFFIXES, javascript),
}


def parse(path: str, content: bytes) -> Node | None:
    """None for a language that isn't known here."""
    language = LANGUAGES.get(PurePosixPath(path).suffix)
    return parse_as(language, path, content) if language else None


def parse_as(language: ModuleType, path: str, content: bytes) -> Node:
    return Parser(Language(language.grammar(path))).parse(content).root_node
