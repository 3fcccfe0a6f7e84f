"""Join two additions to a changelog or a document, section by section."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import product
from pathlib import PurePosixPath
from typing import NamedTuple

_LISTS = re.compile(r"(?i)(change|history|news|release|authors|contributors)[\w-]*(\.txt)?")
_UNDERLINE = re.compile(r"""([=~^+*#"-])\1{2,}""")
_LABEL = re.compile(r"[A-Z][\w /-]{2,30}:")  # such as "Bug fixes:"
_BULLET = re.compile(r"[-*+] ")
_FENCE = re.compile(r"\s*```")
_UNRELEASED = "unreleased"
_ALIKE = 0.8
_MOST_COMPARED = 40_000  # pairs of entries
_LOWEST = 99

IsReleased = Callable[[str], bool]  # of a version, by what the rest of the repository says


def is_prose(path: str) -> bool:
    name = PurePosixPath(path).name
    return name.lower().endswith((".md", ".markdown", ".rst")) or bool(_LISTS.fullmatch(name))


class _Heading(NamedTuple):
    level: int
    title: str  # in a form that is the same however it is spelt
    size: int  # in lines


def _in_code(lines: Sequence[str]) -> list[bool]:
    """Whether each line comes after an opening fence, up to and including the closing one."""
    found = []
    is_open = False
    for line in lines:
        found.append(is_open)
        if _FENCE.match(line) and "```" not in line.strip().lstrip("`"):  # or it closes on the same line
            is_open = not is_open
    return found


def ends_in_code(*pieces: Sequence[str]) -> bool:
    """Whether one of them leaves a block of code open."""
    return any(_in_code([*lines, ""])[-1] for lines in pieces)


def _headings(lines: Sequence[str], whole: Sequence[str]) -> dict[int, _Heading]:
    """By line number. An underline's level is the order in which `whole`, the file, first uses it."""
    underlines = list(dict.fromkeys(line[0] for line in whole if _UNDERLINE.fullmatch(line.rstrip())))
    texts = ["" if is_code else line.rstrip() for line, is_code in zip(lines, _in_code(lines), strict=True)]
    found = {}
    for number, text in enumerate(texts):
        after = texts[number + 1 : number + 4]
        hashes = re.match(r"#+(?= )", text)
        if hashes:
            found[number] = _Heading(len(hashes[0]), _title(text, after), 1)
        elif text and after and _UNDERLINE.fullmatch(after[0]) and after[0][0] in underlines:
            found[number] = _Heading(underlines.index(after[0][0]) + 1, _title(text, after), 2)
        elif _LABEL.fullmatch(text):
            found[number] = _Heading(_LOWEST, _title(text, []), 1)
    return found


def _title(text: str, after: list[str]) -> str:
    """Some changelogs cut a release by changing the word below the heading."""
    words = re.findall(r"\w[\w.]*", text.lower())
    return " ".join([*words, *(line.lower() for line in after if line.lower() == _UNRELEASED)])


def scopes(lines: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """The headings that each line stands under."""
    headings = _headings(lines, lines)
    above: list[_Heading] = []
    for number in range(len(lines)):
        heading = headings.get(number)
        if heading:
            above = [*(each for each in above if each.level < heading.level), heading]
        yield tuple(each.title for each in above)


def content(lines: Sequence[str]) -> list[bool]:
    """Whether each line says something of its own: a heading may be spelt as the other side has it."""
    in_headings = {start + step for start, each in _headings(lines, lines).items() for step in range(each.size)}
    return [number not in in_headings for number in range(len(lines))]


@dataclass
class _Section:
    title: str
    level: int
    heading: list[str]
    body: list[str] = field(default_factory=list)
    parts: list["_Section"] = field(default_factory=list)

    def lines(self) -> list[str]:
        lines = [*self.heading, *self.body]
        for part in self.parts:
            lines += [*_blank_line_after(lines), *part.lines()]
        return lines

    def walk(self) -> Iterator["_Section"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def release(self) -> str:
        """Its version; "unreleased" for the next, which has none yet; or nothing, for any other section."""
        found = re.search(r"\d+\.\d[\w.]*", self.title) or re.search(_UNRELEASED, self.title)
        return found[0] if found else ""

    @property
    def has_a_date(self) -> bool:
        return bool(re.search(r"\b\d{4}-\d\d-\d\d\b", self.heading[0]))

    @property
    def age(self) -> tuple[int, ...]:
        """The newest sorts first."""
        return tuple(-int(number) for number in re.findall(r"\d+", self.release))


def _blank_line_after(lines: list[str]) -> list[str]:
    """The blank line to add, if they don't end with one."""
    return [lines[-1][len(lines[-1].rstrip("\r\n")) :]] if lines and lines[-1].strip() else []


def _parse(lines: list[str], whole: Sequence[str]) -> _Section:
    headings = _headings(lines, whole)
    above = [_Section("", 0, [])]
    number = 0
    while number < len(lines):
        heading = headings.get(number)
        if heading:
            above = [each for each in above if each.level < heading.level]
            above.append(_Section(heading.title, heading.level, lines[number : number + heading.size]))
            above[-2].parts.append(above[-1])
        else:
            above[-1].body.append(lines[number])
        number += heading.size if heading else 1
    return above[0]


def join(first: list[str], second: list[str], whole: Sequence[str], is_released: IsReleased) -> list[str] | None:
    """None if they may say one thing in two ways."""
    one = _parse(first, whole)
    other = _parse(second, whole)
    if _look_alike(_entries(one), _entries(other)) or _compete(one, other, is_released):
        return None
    lines = _joined(one, other).lines()
    return lines if first[-1].strip() else [*lines, *_blank_line_after(lines)]


def _joined(one: _Section, other: _Section) -> _Section:
    parts = list(one.parts)
    for part in other.parts:
        place = next((place for place, each in enumerate(parts) if each.title == part.title), None)
        if place is None:
            parts.append(part)
        else:
            parts[place] = _joined(parts[place], part)
    if all(part.release for part in parts):
        parts.sort(key=lambda part: part.age)
    parts.sort(key=lambda part: part.level, reverse=True)  # or a subsection would come under another heading
    longer = max(one, other, key=lambda section: len("".join(section.heading).strip()))  # if spelt differently
    return _Section(one.title, one.level, longer.heading, _joined_bodies(one.body, other.body), parts)


def _joined_bodies(first: list[str], second: list[str]) -> list[str]:
    new = [line for entry in _not_in(first, second) for line in entry]
    if not new or not _split(first):
        return second if new else first or second
    end = max(number for number, line in enumerate(first, 1) if line.strip())
    while not new[-1].strip():
        new.pop()
    is_one_list = _BULLET.match(new[0]) and _BULLET.match(_split(first)[-1][0])
    is_spaced = not first[0].strip() or end < len(first)
    gap = _blank_line_after(first[:end]) if is_spaced and not is_one_list else []
    return [*first[:end], *gap, *new, *first[end:]]


def _not_in(first: list[str], second: list[str]) -> Iterator[list[str]]:
    """The entries of `second` to add. A paragraph that both have further down, such as "For example:", stays twice."""
    known = set(map(_wording, _split(first)))
    has_begun = False
    for entry in _split(second):
        if _wording(entry) not in known or (has_begun and not _BULLET.match(entry[0])):
            has_begun = True
            yield entry


def _split(lines: Sequence[str]) -> list[list[str]]:
    """Into items of a list and paragraphs, each with the blank lines after it."""
    entries: list[list[str]] = []
    for line, is_code in zip(lines, _in_code(lines), strict=True):
        is_after_gap = not entries or (not entries[-1][-1].strip() and not line[0].isspace())
        if line.strip() and not is_code and (is_after_gap or _BULLET.match(line)):
            entries.append([line])
        elif entries:
            entries[-1].append(line)
    return entries


def _wording(entry: list[str]) -> str:
    return " ".join("".join(entry).split())


def _entries(whole: _Section) -> set[str]:
    return {_wording(entry) for section in whole.walk() for entry in _split(section.body)}


def _look_alike(first: set[str], second: set[str]) -> bool:
    pairs = [(_words(one), _words(other)) for one in first - second for other in second - first]
    if len(pairs) > _MOST_COMPARED:
        return True
    # Short entries are alike by their form alone, as "- Add a cart" and "- Add a menu" are.
    return any(min(map(len, pair)) > 6 and SequenceMatcher(None, *pair).ratio() > _ALIKE for pair in pairs)


def _words(entry: str) -> list[str]:
    return re.sub(r"https?://\S+", "", entry).split()


def _compete(one: _Section, other: _Section, is_released: IsReleased) -> bool:
    """Whether each has a heading of its own for what may be one release."""
    if _only_cuts_releases(one, other, is_released) or _only_cuts_releases(other, one, is_released):
        return False
    pairs = product(one.parts, other.parts)
    return any(_may_be_one_release(ours, theirs) for ours, theirs in pairs if ours.title != theirs.title)


def _only_cuts_releases(side: _Section, other: _Section, is_released: IsReleased) -> bool:
    """And the other side only begins the next. A date alone doesn't show that: a task may have made it up."""
    if [part.release for part in other.parts] != [_UNRELEASED]:
        return False
    versions = [part.release for part in side.parts if part.has_a_date and part.release not in ("", _UNRELEASED)]
    return 0 < len(versions) == len(side.parts) and is_released(versions[0])


def _may_be_one_release(ours: _Section, theirs: _Section) -> bool:
    if not ours.release or not theirs.release:
        return False
    return ours.release == theirs.release or _UNRELEASED in (ours.release, theirs.release)


def repeated_releases(lines: Sequence[str]) -> int:
    """How many headings name a release that another one names too."""
    releases = [(each.level, each.release) for each in _parse(list(lines), lines).walk() if each.release]
    return len(releases) - len(set(releases))
