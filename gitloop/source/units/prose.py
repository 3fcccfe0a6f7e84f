"""What Markdown and reStructuredText share: entries of lists, under headings."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gitloop.source.units.span import Kind, Span

# "ADR-7 ...", "E101 ..." and "**E2**: ...", but no version or date.
_NUMBERED_ENTRY = re.compile(
    r"\W*(?:([A-Z]{2,})[- ](\d+)|([A-Z]+)(\d{3,})|(?!v\d)([A-Za-z]*)-?(\d+)(?=[*_`\]]*(?::|\.|\)| -+) ))(?![-.]?\d)"
)
_STEP = re.compile(r"(?i)\W*(step \d+)")


class Heading(NamedTuple):
    first: int
    last: int
    level: int
    title: str


def entry(first: int, last: int, line: str) -> Span:
    """`line` is its first, with the bullet."""
    if _STEP.match(line):
        return Span(first, last)
    numbered = _NUMBERED_ENTRY.match(line)
    letters, digits = [each for each in numbered.groups() if each is not None] if numbered else ("", "")
    number = f"{letters.upper()} {digits.lstrip('0')}" if numbered else None
    return Span(first, last, Kind.ENTRY, number=number, sort_key=line.strip())


def sections(blocks: Sequence[Heading | Span]) -> list[Span]:
    """Each heading takes what follows it, up to the next heading of its level or above."""
    found = []
    start = 0
    while start < len(blocks):
        block = blocks[start]
        end = start + 1
        if isinstance(block, Heading):
            while end < len(blocks) and not _ends(block, blocks[end]):
                end += 1
            block = _section(block, sections(blocks[start + 1 : end]))
        found.append(block)
        start = end
    return found


def _ends(heading: Heading, block: Heading | Span) -> bool:
    return isinstance(block, Heading) and block.level <= heading.level


def _section(heading: Heading, parts: list[Span]) -> Span:
    """One that only groups entries can stand anywhere, unless its title has a number, as a release's does."""
    last = parts[-1].last if parts else heading.last
    title = " ".join(re.sub(r"[\[\]*_`]", "", heading.title).casefold().split())
    inside = range(heading.last + 1, last + 1)
    unit = Span(heading.first, last, names=[f"# {title}"], heading=(heading.level, title), parts=parts, inside=inside)
    is_a_group = all(part.kind for part in parts) and not re.search(r"\d", title)
    return replace(unit, kind=Kind.SECTION) if is_a_group else unit
