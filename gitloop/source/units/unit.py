"""Cut a file's text into units, and put units together again, byte for byte."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from hashlib import sha256
from itertools import groupby, pairwise

from tree_sitter import Node

from gitloop.source.units import formats
from gitloop.source.units.span import DEEPEST, Kind, Span, Unreadable

_COMMA = "\0"  # marks where a comma may follow a unit, so that its text is the same with and without one
_MOST_LINES = 100_000
_LARGEST_REMEMBERED = 100_000  # characters. A file's units take far more memory than its text

Place = tuple[str, ...]  # the labels of the units that a unit is inside


@dataclass(frozen=True, eq=False)
class Unit:
    span: Span
    gap: str  # the blank lines above it
    head: str  # its lines above its parts, from the comments right above it. All its lines, if it can have no parts
    parts: tuple["Unit", ...] | None = None
    tail: str = ""  # its lines below its parts
    has_comma: bool = False

    @property
    def kind(self) -> Kind | None:
        return self.span.kind

    @cached_property
    def label(self) -> str:
        """What tells it from the units beside it. The names of a list of imports change with its parts."""
        names = self.span.names
        is_named = bool(names) and not set(names) <= {name for part in self.parts or () for name in part.span.names}
        return names[0] if is_named else self.head

    @cached_property
    def content(self) -> str:
        """The same for two units whose texts differ only in the blank lines and commas between units."""
        if self.parts is None:
            return self.head
        return _digest([self.head, *(part.content for part in self.parts), self.tail.lstrip("\r\n")])

    @cached_property
    def layout(self) -> str:
        """The same for two units whose blank lines and commas are the same."""
        inner = (each for part in self.parts or () for each in (part.gap, part.layout))
        return _digest([str(self.has_comma), *inner, self.tail]) if self.parts is not None else str(self.has_comma)

    @property
    def text(self) -> str:
        return "".join(self._pieces())

    def _pieces(self) -> Iterator[str]:
        comma = "," if self.has_comma else ""
        yield self.head.replace(_COMMA, comma)
        for part in self.parts or ():
            yield part.gap
            yield from part._pieces()
        yield self.tail.replace(_COMMA, comma)


def _digest(texts: list[str]) -> str:
    """Or each level of a file would hold a copy of all that is inside it."""
    return sha256("".join(f"{len(text)}:{text}" for text in texts).encode(errors="surrogatepass")).hexdigest()


def read(path: str, text: str) -> Unit:
    """The whole file, which ends with a line end. Raises `Unreadable`."""
    return (_read_again if len(text) <= _LARGEST_REMEMBERED else _read)(path, text)


def _read(path: str, text: str) -> Unit:
    reader = formats.reader(path)
    if not reader or _COMMA in text:
        raise Unreadable
    lines = re.findall(r"[^\n]*\n", text)  # as git counts them; `splitlines` would also break at a form feed
    if len(lines) > _MOST_LINES:
        raise Unreadable
    try:
        spans = reader(path, text.encode(errors="replace"))
    except RecursionError:
        raise Unreadable from None
    return _unit(lines, Span(0, len(lines) - 1, parts=spans, inside=range(len(lines))), "", 0)


_read_again = lru_cache(maxsize=32)(_read)  # `status` and a batch meet the same versions again and again


def walk(unit: Unit, place: Place = ()) -> Iterator[tuple[Place, Unit]]:
    """An entry's place includes the paragraph above its list, which may say "Unreleased" or "Removed:"."""
    introduction = ""
    for part in unit.parts or ():
        yield ((*place, introduction) if part.kind is Kind.ENTRY else place), part
        yield from walk(part, (*place, part.label))
        introduction = introduction if part.kind is Kind.ENTRY else part.head


def _unit(lines: list[str], span: Span, gap: str, depth: int) -> Unit:
    if depth > DEEPEST:
        raise Unreadable
    has_comma = span.end_column is not None and _mark_comma(lines, span.last, span.end_column)
    spans = _on_own_lines(lines, span)
    if spans is None:
        return Unit(span, gap, "".join(lines[span.first : span.last + 1]), has_comma=has_comma)
    parts = []
    end = span.inside.start
    for part in spans:
        parts.append(_unit(lines, part, "".join(lines[end : part.first]), depth + 1))
        end = part.last + 1
    head, tail = lines[span.first : span.inside.start], lines[end : span.last + 1]
    return Unit(span, gap, "".join(head), tuple(parts), "".join(tail), has_comma)


def _mark_comma(lines: list[str], number: int, column: int) -> bool:
    """Returns whether there was one."""
    end = len(lines[number].encode(errors="replace")[:column].decode())
    before, after = lines[number][:end], lines[number][end:]
    lines[number] = f"{before}{_COMMA}{after.removeprefix(',')}"
    return after.startswith(",")


def _on_own_lines(lines: list[str], span: Span) -> list[Span] | None:
    """Its parts, with nothing but blank lines between them. None if they share lines with its head or its tail."""
    if span.parts is None or span.inside.start > span.inside.stop:
        return None
    if any(part.first not in span.inside or part.last not in span.inside for part in span.parts):
        return None
    if any(part.end_column is not None for part in span.parts) and not _has_commas_at_ends(lines, span.parts):
        return None
    found: list[Span] = []
    names: list[str] = []  # and nodes, of the last parts that shared a line
    nodes: list[Node] = []
    end = span.inside.start
    for part in span.parts:
        if part.first < end:  # `a; b`
            other = found.pop()
            if other.names is not names:
                names, nodes = [*other.names], [*other.nodes]
            names += part.names
            nodes += part.nodes
            found.append(Span(other.first, max(other.last, part.last), names=names, nodes=nodes))
        else:
            comments = list(_comments(lines, range(end, part.first)))
            is_attached = bool(comments) and comments[-1].last == part.first - 1
            found += [*comments[:-1], replace(part, first=comments[-1].first)] if is_attached else [*comments, part]
        end = found[-1].last + 1
    return [*found, *_comments(lines, range(end, span.inside.stop))]


def _has_commas_at_ends(lines: list[str], parts: Sequence[Span]) -> bool:
    return all(
        one.last < other.first and lines[one.last].encode(errors="replace")[one.end_column :].startswith(b",")
        for one, other in pairwise(parts)
    )


def _comments(lines: list[str], between: range) -> Iterator[Span]:
    """Each run of lines that are neither blank nor a unit's."""
    for is_written, run in groupby(between, lambda number: bool(lines[number].strip())):
        if is_written:
            numbers = list(run)
            yield Span(numbers[0], numbers[-1])
