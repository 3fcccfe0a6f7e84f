"""reStructuredText: entries of lists without numbers, and the headings that group them."""

from collections.abc import Iterator

import tree_sitter_rst
from tree_sitter import Language, Node, Parser

from gitloop.source.shape import text
from gitloop.source.units import nodes, prose
from gitloop.source.units.prose import Heading
from gitloop.source.units.span import Span, Unreadable


def read(path: str, source: bytes) -> list[Span]:
    """A slip in a paragraph's inline markup is common, and leaves the blocks as they are."""
    source = source.replace(b"\r", b" ")
    nodes.refuse_deep_indentation(source)
    root = Parser(Language(tree_sitter_rst.language())).parse(source).root_node
    if root.is_error or any(block.is_error for block in root.children):
        raise Unreadable
    return prose.sections(list(_blocks(root)))


def _blocks(root: Node) -> Iterator[Heading | Span]:
    styles: list[tuple[str, int]] = []  # a heading's level is the order in which the file first uses its style
    for block in root.named_children:
        unit = nodes.span(block)
        if block.type == "section":
            style = (text(block).rstrip()[-1], unit.last - unit.first)
            styles += [] if style in styles else [style]
            yield Heading(unit.first, unit.last, styles.index(style), text(nodes.children(block, "title")[0]))
        elif block.type == "bullet_list":
            for item in block.named_children:
                yield prose.entry(item.start_point[0], nodes.last_line(item), text(item).partition("\n")[0])
        else:
            yield unit
