"""Resolve a file in which both sides only added lines at one place. In doubt, it stays a conflict."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from gitloop.gate.conflicts import outline, prose
from gitloop.gate.conflicts.outline import Line, indentation, plain

# In the diff3 style, git leaves each side's lines whole: it doesn't take out the closing lines that they share.
_HUNK = re.compile(r"^<{7,} [^\n]*\n(.*?)^\|{7,}[^\n]*\n(.*?)^={7,}\r?\n(.*?)^>{7,} [^\n]*\n", re.DOTALL | re.MULTILINE)
_BELONGS_TO_NEXT = re.compile(r"@|#|//|/?\*")  # a decorator, an attribute or a comment
# A line that can't stand by itself: a decorator, a comment, a blank line, or one that opens or closes something.
_NOT_AN_ITEM = re.compile(r"[@#/*)\]}]|$|end$|.*(?:[\[({:\\]$)")
_COMMENT = re.compile(r"\s(?:#|//)")
_LAST_COMMA = re.compile(r",\s*(?:\s(?:#|//).*)?$")
_PLAIN_VALUE = re.compile(r"(?i)[\W\d_]*|true|false|none|null|nil")


class Versions(NamedTuple):
    base: bytes
    ours: bytes
    theirs: bytes
    marked: bytes  # git's merge, with its conflict markers


class _Addition(NamedTuple):
    place: int  # among the lines that the base has in the hunk
    lines: list[str]
    kept: list[str]  # the base's lines, which may have gained a comma or a line end


def resolve(path: str, versions: Versions, is_released: prose.IsReleased) -> bytes | None:
    base, ours, theirs, marked = map(os.fsdecode, versions)
    pieces = _HUNK.split(marked)  # text, then ours, base, theirs and text for each hunk
    if len(pieces) == 1 or "\0" in marked:
        return None
    file = _File(path, _lines(base), _lines(ours), _lines(theirs), is_released)
    result = _lines(pieces[0])
    for start in range(1, len(pieces), 4):
        our_part, base_part, their_part, after = pieces[start : start + 4]
        if their_part.rstrip() not in theirs:  # a line of the file looks like a marker
            return None
        joined = file.join(result, _lines(base_part), _lines(our_part), _lines(their_part), _lines(after))
        if joined is None:
            return None
        result += [*joined, *_lines(after)]
    return os.fsencode("".join(result)) if file.is_faithful(result) else None


def _lines(text: str) -> list[str]:
    """As git counts them; `splitlines` would also break at a form feed."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


class _File:
    def __init__(
        self, path: str, base: list[str], ours: list[str], theirs: list[str], is_released: prose.IsReleased
    ) -> None:
        self.path = path
        self.is_released = is_released
        self.is_prose = prose.is_prose(path)
        self.ours = ours
        self.theirs = theirs
        self.base = set(self._placed(base))
        self.our_lines = self._placed(ours)
        self.their_lines = self._placed(theirs)
        self.known = {*self.our_lines, *self.their_lines}
        self.base_decorators = outline.decorators(base)

    def _placed(self, lines: list[str]) -> list[Line]:
        placed = outline.lines_of(self.path, lines)
        counts = prose.content(lines) if self.is_prose else [True] * len(lines)
        return [line for line, is_counted in zip(placed, counts, strict=True) if is_counted and line.text]

    def join(
        self, before: list[str], base: list[str], ours: list[str], theirs: list[str], after: list[str]
    ) -> list[str] | None:
        """The lines that stand for one hunk."""
        one = _addition(base, ours)
        other = _addition(base, theirs)
        if not one or not other:
            return None
        kept = [max(pair, key=len) for pair in zip(one.kept, other.kept, strict=True)]
        if one.place != other.place:
            first, second = sorted([one, other])
            return [
                *kept[: first.place],
                *first.lines,
                *kept[first.place : second.place],
                *second.lines,
                *kept[second.place :],
            ]
        above = [*before, *kept[: one.place]]
        below = [*kept[one.place :], *after]
        for joined in self._ways_to_join(above, one.lines, other.lines, below):
            placed = outline.lines_of(self.path, [*above, *joined, *below])[len(above) : len(above) + len(joined)]
            if self.is_prose or self._fits(placed):
                return [*kept[: one.place], *joined, *kept[one.place :]]
        return None

    def _ways_to_join(
        self, above: list[str], ours: list[str], theirs: list[str], below: list[str]
    ) -> Iterator[list[str]]:
        if not ours or not theirs:
            yield ours or theirs
        elif self.is_prose:
            joined = prose.join(ours, theirs, self.ours, self.is_released)
            if joined is not None and not prose.ends_in_code(above, ours, theirs):
                yield joined
        elif _are_items([*ours, *theirs]):
            if not _share_a_plain_value(ours, theirs):
                items = _with_commas(_items(above, ours, theirs, below), above, ours)
                if not self._lack_a_comma(items, above):
                    yield items
        else:
            for first, second in ((ours, theirs), (theirs, ours)):
                # Lines that end with a decorator go last, above what it belongs to, unless both sides end with it.
                if not _leads_on(first) or _last(first) == _last(second):
                    yield [*_with_comma(first, above), *second]

    def _lack_a_comma(self, items: list[str], above: list[str]) -> bool:
        """Without one, Python would read two strings as one. Go's brackets hold lists without commas."""
        is_in_a_list = _last(above).endswith(("[", "(")) and not self.path.endswith((".go", "go.mod", "go.work"))
        return (is_in_a_list or _has_comma(_last(above))) and not all(map(_has_comma, items[:-1]))

    def _fits(self, joined: list[Line]) -> bool:
        """Each line is where its side had it, and no function that was there gets steps from both sides."""
        if any(line.text and line not in self.known for line in joined):
            return False
        if self.path.endswith("ignore") and any(line.text.startswith("!") for line in joined):
            return False  # in .gitignore, the later of two patterns wins
        steps = {line for line in joined if outline.is_statement(self.path, line)}
        with_our_steps = {line.scope for line in steps.difference(self.their_lines)}
        return not any(line.scope in with_our_steps for line in steps.difference(self.our_lines))

    def is_faithful(self, result: list[str]) -> bool:
        """All that a side added is still under its own headings, and no name or key is there twice."""
        placed = self._placed(result)
        if not self.known - self.base <= set(placed):
            return False
        if self.is_prose and prose.repeated_releases(result) > max(
            map(prose.repeated_releases, (self.ours, self.theirs))
        ):
            return False
        if not self.is_prose and not self._keeps_decorators(result):
            return False
        twice = outline.names(placed) - (outline.names(self.our_lines) | outline.names(self.their_lines))
        return not twice

    def _keeps_decorators(self, result: list[str]) -> bool:
        known = outline.decorators(self.ours) | outline.decorators(self.theirs)
        return known - self.base_decorators <= outline.decorators(result) <= known


def _addition(base: list[str], side: list[str]) -> _Addition | None:
    """None if the side did more than add lines at one place."""
    size = len(side) - len(base)
    for place in range(len(base), -1, -1) if size >= 0 else ():
        kept = [*side[:place], *side[place + size :]]
        if all(
            old.rstrip() in (new.rstrip(), new.rstrip().removesuffix(",")) for old, new in zip(base, kept, strict=True)
        ):
            return _Addition(place, side[place : place + size], kept)
    return None


def _last(lines: list[str]) -> str:
    return next((line.strip() for line in reversed(lines) if line.strip()), "")


def _leads_on(lines: list[str]) -> bool:
    """Whether they end with something that is about the line after them."""
    return bool(_BELONGS_TO_NEXT.match(_last(lines)))


def _are_items(lines: list[str]) -> bool:
    """Whether each line stands by itself, as imports and short items of a list do."""
    return len(set(map(indentation, lines))) == 1 and not any(_NOT_AN_ITEM.match(line.strip()) for line in lines)


def _share_a_plain_value(ours: list[str], theirs: list[str]) -> bool:
    """An import that both add is meant once. A `0` in a list of numbers may be meant twice."""
    shared = set(map(plain, ours)) & set(map(plain, theirs))
    return any(map(_PLAIN_VALUE.fullmatch, shared))


def _items(above: list[str], ours: list[str], theirs: list[str], below: list[str]) -> list[str]:
    """Each once. A sorted list stays sorted."""
    known = set(map(plain, ours))
    joined = [*ours, *(line for line in theirs if plain(line) not in known)]
    first, last = ([line for line in near if _are_items([line, ours[0]])] for near in (above[-1:], below[:1]))
    sides = ([*first, *side, *last] for side in (ours, theirs))
    is_sorted = (first or last) and all(side == sorted(side, key=str.casefold) for side in sides)
    return sorted(joined, key=str.casefold) if is_sorted else joined


def _has_comma(line: str) -> bool:
    return bool(_LAST_COMMA.search(line.rstrip()))


def _with_comma(lines: list[str], above: list[str]) -> list[str]:
    """As in JSON, an item that is no longer the last needs the comma that the one above it has."""
    last = lines[-1]
    text = last.rstrip()
    if not above or not _has_comma(above[-1]) or not text or _has_comma(text) or _COMMENT.search(text.lstrip()):
        return lines
    return [*lines[:-1], f"{text},{last[len(text) :]}"]


def _with_commas(items: list[str], above: list[str], side: list[str]) -> list[str]:
    """The last item has a comma if the last of `side` had one."""
    separated = [_with_comma([line], above)[0] for line in items]
    if _has_comma(side[-1]):
        return separated
    return [*separated[:-1], _without_comma(separated[-1])]


def _without_comma(line: str) -> str:
    return re.sub(r",(?=\s*$)", "", line)
