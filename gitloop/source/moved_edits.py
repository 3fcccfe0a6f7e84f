"""Make an edit to code that has since been reformatted, moved, or changed close by. It goes by tokens, not lines."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import takewhile
from pathlib import PurePosixPath
from typing import NamedTuple

from gitloop.git.diffs import Replaced
from gitloop.source.code import without_comments

# Formatters add and remove a comma before a closing bracket, a semicolon at the end of a line, and a line's backslash.
_TOKEN = re.compile(rb"(?P<layout>,(?=\s*[)\]}])|[;\\](?=[ \t\r]*$))|[\w\x80-\xff]+|\S", re.MULTILINE)
_CONTEXT = 12  # tokens on either side that tell one place from another
_FEWEST_IN_ITS_FILE = 8  # tokens that must be the same, of the edit and around it
_FEWEST_ELSEWHERE = 12


class Splice(NamedTuple):
    """The bytes from `start` up to `end`, and what to put there."""

    path: str
    start: int
    end: int
    text: bytes


class _Token(NamedTuple):
    text: bytes
    start: int
    end: int


class _Sought(NamedTuple):
    before: list[bytes]  # the nearest first
    tokens: list[bytes]
    after: list[bytes]


class _Found(NamedTuple):
    same: int  # tokens
    path: str
    place: int  # among that file's tokens


def locate(path: str, content: bytes, edit: Replaced, today: Mapping[str, bytes]) -> Splice | None:
    """Where an edit of `content` belongs in one of today's files. None unless one place fits better than all others."""
    lines = lines_in(content)
    start, end = (sum(map(len, lines[:number])) for number in (edit.start, edit.end))
    edited = content[:start] + edit.text + content[end:]
    every = _tokens(path, content)
    first = sum(token.start < start for token in every)
    old = [token for token in every if start <= token.start < end]
    new = [token for token in _tokens(path, edited) if start <= token.start < start + len(edit.text)]

    def find(place: int, count: int) -> _Found | None:
        before, after = every[max(place - _CONTEXT, 0) : place], every[place + count :][:_CONTEXT]
        sought = _Sought(_texts(before)[::-1], _texts(every[place : place + count]), _texts(after))
        return _best(path, sought, today)

    if found := find(first, len(old)):
        there = today[found.path]
        tokens = _tokens(found.path, there)
        anchor = min(first, len(every) - 1), min(found.place, len(tokens) - 1)
        was, now = _indent(content, every[anchor[0]].start), _indent(there, tokens[anchor[1]].start)
        if span := _whole_lines(there, tokens, found.place, len(old)):
            return Splice(found.path, *span, _reindented(edit.text, was, now))
        if old and new:
            text = _reindented(edited[new[0].start : new[-1].end], was, now).lstrip()
            return Splice(found.path, tokens[found.place].start, tokens[found.place + len(old) - 1].end, text)
    # The rest of its line may have changed since. So only the tokens that differ.
    same_start = _same(_texts(old), _texts(new))
    old, new = old[same_start:], new[same_start:]
    while old and new and old[-1].text == new[-1].text:
        old, new = old[:-1], new[:-1]
    text = edited[new[0].start : new[-1].end] if new else b""
    is_within_a_line = b"\n" not in text + (content[old[0].start : old[-1].end] if old else b"")
    if same_start and (old or new) and is_within_a_line and (found := find(first + same_start, len(old))):
        tokens = _tokens(found.path, today[found.path])
        if found.place:
            # From the end of the token before, so that the space between them is as it was.
            gap = edited[start : new[0].start] if new else b""
            text = gap[len(gap.rstrip()) :] + text
            return Splice(found.path, tokens[found.place - 1].end, tokens[found.place + len(old) - 1].end, text)
    return None


def changes_code(path: str, content: bytes, edit: Replaced) -> bool:
    """More than comments, line breaks and quotes. Indentation counts."""
    edited = with_lines_replaced(content, [edit])
    old, new = _tokens(path, content), _tokens(path, edited)
    if _texts(old) != _texts(new):
        return True
    was, now = b"".join(lines_in(content)[edit.start : edit.end]), edit.text
    return was.split() == now.split() and was.count(b"\n") == now.count(b"\n") and _indent(was, 0) != _indent(now, 0)


def lines_in(content: bytes) -> list[bytes]:
    """As git counts them, each with its end."""
    return re.findall(rb"[^\n]*\n|[^\n]+", content)


def with_lines_replaced(content: bytes, edits: list[Replaced]) -> bytes:
    lines = lines_in(content)
    for edit in sorted(edits, reverse=True):
        lines[edit.start : edit.end] = [edit.text]
    return b"".join(lines)


def spliced(content: bytes, splices: list[Splice]) -> bytes:
    for splice in sorted(splices, reverse=True):
        content = content[: splice.start] + splice.text + content[splice.end :]
    return content


@lru_cache(256)
def _tokens(path: str, content: bytes) -> list[_Token]:
    code = without_comments(path, content) or content
    found = (match for match in _TOKEN.finditer(code) if not match["layout"])
    return [_Token(match[0].replace(b"'", b'"'), *match.span()) for match in found]


def _texts(tokens: list[_Token]) -> list[bytes]:
    return [token.text for token in tokens]


def _best(path: str, sought: _Sought, today: Mapping[str, bytes]) -> _Found | None:
    """Its own file comes first. A file that is shorter than the least that must be the same may fit whole."""
    whole = len(sought.before) + len(sought.tokens) + len(sought.after)
    others = [each for each in today if each != path and PurePosixPath(each).suffix == PurePosixPath(path).suffix]
    own = [path] if path in today else []
    for paths, fewest in ((own, min(_FEWEST_IN_ITS_FILE, whole)), (others, _FEWEST_ELSEWHERE)):
        places = sorted((found for each in paths for found in _places(each, today[each], sought)), reverse=True)
        if places and places[0].same >= max(fewest, 1):
            return places[0] if len(places) == 1 or places[1].same < places[0].same else None
    return None


def _places(path: str, content: bytes, sought: _Sought) -> Iterator[_Found]:
    texts = _texts(_tokens(path, content))
    count = len(sought.tokens)
    for place in range(len(texts) - count + 1):
        if count and (texts[place] != sought.tokens[0] or texts[place : place + count] != sought.tokens):
            continue
        before = _same(sought.before, texts[max(place - _CONTEXT, 0) : place][::-1])
        after = _same(sought.after, texts[place + count : place + count + _CONTEXT])
        # Where nothing is to be taken out, only what is on both sides marks the place.
        if count or (before >= min(2, len(sought.before)) and after >= min(2, len(sought.after))):
            yield _Found(before + count + after, path, place)


def _same(one: list[bytes], other: list[bytes]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))))


def _whole_lines(content: bytes, tokens: list[_Token], place: int, count: int) -> tuple[int, int] | None:
    """The bytes of the lines that hold these tokens, if they hold no others."""

    def line_end(token: _Token) -> int:
        return content.find(b"\n", token.end) + 1 or len(content)

    earliest = line_end(tokens[place - 1]) if place else 0
    start = content.rfind(b"\n", 0, tokens[place].start) + 1 if count else earliest
    end = line_end(tokens[place + count - 1]) if count else earliest
    is_alone = start >= earliest and all(token.start >= end for token in tokens[place + count :][:1])
    return (start, end) if is_alone else None


def _indent(content: bytes, offset: int) -> bytes:
    line = content[content.rfind(b"\n", 0, offset) + 1 :].partition(b"\n")[0]
    return line.removesuffix(line.lstrip())


def _reindented(text: bytes, was: bytes, now: bytes) -> bytes:
    def moved(line: bytes) -> bytes:
        if line.startswith(was):
            return now + line.removeprefix(was)
        return now.removeprefix(was) + line if now.startswith(was) else line.removeprefix(was.removeprefix(now))

    return b"".join(moved(line) if line.strip() else line for line in lines_in(text))
