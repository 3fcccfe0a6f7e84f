"""Resolve a file in which both sides added whole units at one place. In doubt, it stays a conflict."""

import re
from functools import cache, partial
from typing import NamedTuple

from gitloop.gate.merge.conflicts import verify
from gitloop.gate.merge.conflicts.join import Unjoinable, changed, join
from gitloop.source.units import unit
from gitloop.source.units.span import Unreadable

_HUNK = re.compile(r"^<{7,} [^\n]*\n(.*?)^\|{7,}[^\n]*\n(.*?)^={7,}\r?\n(.*?)^>{7,} [^\n]*\n", re.DOTALL | re.MULTILINE)
_MARKER = re.compile(r"^(?:<{7,}|>{7,}) ", re.MULTILINE)
_BOM = "\ufeff"


class Versions(NamedTuple):
    base: bytes
    ours: bytes
    theirs: bytes
    marked: bytes  # git's merge, with conflict markers in the diff3 style


def resolve(path: str, versions: Versions) -> bytes | None:
    base, ours, theirs, marked = (each.decode(errors="surrogateescape") for each in versions)
    sides = (base, ours, theirs)
    try:
        text = _joined(path, sides, marked)
    except (Unreadable, Unjoinable):
        return None
    if not changed(*(side.endswith("\n") for side in sides)):
        text = text.removesuffix("\n").removesuffix("\r")
    bom = _BOM if changed(*(side.startswith(_BOM) for side in sides)) else ""
    return (bom + text).encode(errors="surrogateescape")


def _joined(path: str, sides: tuple[str, str, str], marked: str) -> str:
    """A hunk may begin or end in the middle of a unit, so whole files are compared.

    Those are git's merge with the base's, our or their lines in every hunk. They differ only where git gave up.
    """
    hunks = [] if any(map(_MARKER.search, sides)) else _HUNK.findall(marked)
    if not hunks or any(_loses_a_line(*hunk) for hunk in hunks):
        raise Unjoinable
    read = cache(partial(_read, path))  # with only one hunk, those are the sides themselves
    joined = join(*(read(_HUNK.sub(group, marked)) for group in (r"\2", r"\1", r"\3")))
    text = joined.text
    result = read(text)
    if verify.outline(result) != verify.outline(joined):  # side by side, two units mean something else
        raise Unjoinable
    if not verify.is_faithful(result, *map(read, sides)):
        raise Unjoinable
    return text


def _loses_a_line(ours: str, base: str, theirs: str) -> bool:
    """Most conflicts are of this kind, and it takes no parser to see it."""
    was, *sides = (
        {line.replace(",", "").strip(f" \t\r{_BOM}") for line in each.split("\n")} for each in (base, ours, theirs)
    )
    return not all(was <= side for side in sides)


def _read(path: str, text: str) -> unit.Unit:
    line_end = "" if not text or text.endswith("\n") else "\r\n" if "\r\n" in text else "\n"
    return unit.read(path, (text + line_end).removeprefix(_BOM))
