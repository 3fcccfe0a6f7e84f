"""What a reader says of a piece of a file."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto

_CODE = re.compile(r"[A-Za-z]+[-_]?\d+|\d{3,}")  # E101 or 404, and not a version such as "1"
_SUM = re.compile(r"[\w. ]+(?:<<|\+) *\d+")
_TYPE_SUFFIX = re.compile(r"(?<=\d)(?:_?[ui](?:\d+|size)|[Ln])$")


class Unreadable(Exception):
    """The format isn't known here, or the file breaks its rules."""


class Kind(Enum):
    """The units whose order carries no meaning, in the order in which they are usually written."""

    IMPORT = auto()
    CONSTANT = auto()
    KEY = auto()
    DEFINITION = auto()
    ENTRY = auto()
    SECTION = auto()
    LINK = auto()


@dataclass(frozen=True)
class Span:
    """The lines right above it that are in no other span, such as comments and attributes, count as its own."""

    first: int  # lines, from 0
    last: int
    kind: Kind | None = None  # None where its place may matter
    names: Sequence[str] = ()  # what it defines, and no other unit beside it may
    shared_names: Sequence[str] = ()  # the same, but any number of units may share one: `a` in `import a.b`
    number: str | None = None  # its value, if that is a number or a code
    sort_key: str | None = None  # for a unit that projects keep sorted
    heading: tuple[int, str] | None = None  # in prose: its level, and its words without markup
    parts: Sequence["Span"] | None = None  # None if nothing may be added inside it
    inside: range = range(0)  # the lines that may hold parts
    end_column: int | None = None  # in bytes, where a comma follows it unless it is the last


def number_in(value: str) -> str | None:
    """The same for `16`, `0x10` and `16L`. A sum such as `1 << 4` counts as it is written, and so does a code."""
    if _CODE.fullmatch(value.strip("'\"`")) and not value.isdecimal():
        return value.strip("'\"`").upper()
    if _SUM.fullmatch(value):
        return "".join(value.split())
    for parse in (lambda text: int(text, 0), float):
        with suppress(ValueError):
            return str(parse(_TYPE_SUFFIX.sub("", value))).removesuffix(".0")
    return None
