"""The identifiers and strings that a change is about."""

import re
from collections.abc import Iterable

from gitloop.git.diffs import Hunk
from gitloop.source import file_kinds

MOST = 80
_STRING = re.compile(r"""(?<!\w)[rbfu]?(["'`])((?:\\.|(?!\1)[^\\]){0,200})\1""")
_WORD = re.compile(r"(?<!\w)(?:[^\W\d]\w{2,}|\d+(?:\.\d+){2,}|\d{4,})(?!\w)")
_LONGEST_LINE = 2000
_LONGEST_TERM = 100
_RESERVED = """and any args assert async await bool boolean break byte case catch char class const continue def default
define defer del dict double elif else elsif end endif enum err except export extends extern false final finally float
for from func function impl implements import include int interface lambda len let list long map match mod module mut
namespace new nil none not null object override package pass print private protected pub public raise range require
return self set sizeof static str string struct super switch the then this throw throws true try type typedef typeof
undefined unsigned use using val var void when while with yield"""
_KEYWORDS = frozenset(_RESERVED.split())


def in_line(line: str) -> list[str]:
    """In order: its names and long numbers, then its strings. The words of a sentence in quotes are no names."""
    line = line[:_LONGEST_LINE]
    strings = [found[2].strip() for found in _STRING.finditer(line)]
    found = _WORD.findall(_STRING.sub(" ", line)) + [
        each for each in strings if len(each) > 2 and file_kinds.words(each)
    ]
    found += [word for each in strings for word in _WORD.findall(each) if is_distinctive(word)]
    usable = (term for term in found if len(term) <= _LONGEST_TERM and term.isprintable() and "\ufffd" not in term)
    return [term for term in usable if term.lower() not in _KEYWORDS]


def names_in(line: str) -> set[str]:
    """Also those inside strings, which may be templates."""
    return {word for word in _WORD.findall(line[:_LONGEST_LINE]) if word.lower() not in _KEYWORDS}


def is_generic(token: str) -> bool:
    """Such as `this.` or `length `: a keyword, or an ordinary word that is not called or assigned to here."""
    words = file_kinds.words(token)
    if not words or any(map(is_distinctive, words)):
        return False
    return all(word.lower() in _KEYWORDS for word in words) or (token.islower() and not re.search(r"[(=:]", token))


def is_distinctive(word: str) -> bool:
    """Unlikely to mean something else in another file."""
    return bool(re.search(r"[a-z][A-Z]|[^\W_]_+[^\W_]|^[A-Z]{4,}$|^[\d.]+$", word))


def spellings(name: str) -> list[str]:
    """The name as other languages would write it."""
    parts = [part.lower() for part in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z\d]+", name)] if name.isascii() else []
    if len(parts) < 2:
        return [name]
    snake = "_".join(parts)
    pascal = "".join(map(str.capitalize, parts))
    camel = pascal[0].lower() + pascal[1:]
    return list(dict.fromkeys([name, snake, snake.upper(), "-".join(parts), pascal, camel]))


def changed(hunks: Iterable[Hunk]) -> list[str]:
    """The most telling first: what was taken away, what was redefined, what was put in, and what stands beside it."""
    gone: list[str] = []
    redefined: list[str] = []
    new: list[str] = []
    beside: list[str] = []
    for hunk in hunks:
        before, after = ([in_line(x) for x in side if file_kinds.is_code(x)] for side in (hunk.removed, hunk.added))
        was, now = (dict.fromkeys(term for line in side for term in line) for side in (before, after))
        gone += [term for term in was if term not in now]
        redefined += [line[0] for line in before if line and line[0] in now]
        beside += [term for term in was if term in now and is_distinctive(term)]
        quoted = {found[2].strip() for x in hunk.added for found in _STRING.finditer(x[:_LONGEST_LINE])}
        # New code is full of ordinary words, which it changes nothing about.
        new += [term for term in now if term not in was and (was or is_distinctive(term) or term in quoted)]
    return list(dict.fromkeys([*gone, *redefined, *new, *beside]))[:MOST]
