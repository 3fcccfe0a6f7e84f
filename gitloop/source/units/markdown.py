"""Markdown: entries of lists without numbers, the headings that group them, and link definitions."""

import re
from collections.abc import Iterator
from dataclasses import replace

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from gitloop.source.units import prose
from gitloop.source.units.prose import Heading
from gitloop.source.units.span import Kind, Span

_FRONT_MATTER = re.compile(r"(---|\+\+\+)[^\S\n]*+\n.*?^\1[^\S\n]*+$", re.DOTALL | re.MULTILINE)


def read(path: str, source: bytes) -> list[Span]:
    text = re.sub(r"\r(?!\n)", " ", source.decode())  # for git, a lone carriage return ends no line
    front = _FRONT_MATTER.match(text)
    skipped = front[0].rstrip().count("\n") + 1 if front else 0
    lines = [""] * skipped + text.split("\n")[skipped:]
    parser = MarkdownIt("commonmark", {"inline_definitions": True}).disable("inline")
    blocks = SyntaxTreeNode(parser.parse("\n".join(lines))).children
    found = [each for block in blocks for each in _read(block, lines)]
    return ([Span(0, skipped - 1)] if front else []) + prose.sections(found)


def _read(block: SyntaxTreeNode, lines: list[str]) -> Iterator[Heading | Span]:
    first, last = _extent(block, lines)
    if block.type == "heading":
        yield Heading(first, last, int(block.tag[1]), block.children[0].content)
    elif block.type == "bullet_list":
        yield from (_entry(item, lines) for item in block.children)
    elif block.type == "definition":
        yield Span(first, last, Kind.LINK, [f"[{block.meta['id']}]"])
    else:
        yield Span(first, last)


def _entry(item: SyntaxTreeNode, lines: list[str]) -> Span:
    first, last = _extent(item, lines)
    unit = prose.entry(first, last, lines[first])
    if not item.children or item.children[-1].type != "bullet_list":
        return unit
    parts = [_entry(each, lines) for each in item.children[-1].children]
    return replace(unit, parts=parts, inside=range(max(parts[0].first, first + 1), last + 1))


def _extent(block: SyntaxTreeNode, lines: list[str]) -> tuple[int, int]:
    assert block.map
    first, end = block.map
    return first, max((number for number in range(first, end) if lines[number].strip()), default=first)
