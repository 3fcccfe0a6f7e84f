"""The programs that a shell script may start. Every branch is taken, and a variable has each of its values."""

import re
from collections.abc import Iterator
from itertools import dropwhile, islice, product
from typing import NamedTuple

from gitloop.policy import commands

UNKNOWN = "$_"  # stands for a command's output
_HERE_DOCUMENT = (
    r"""(?<!<)<<-? *["'\\]?(?P<end>[A-Za-z_]\w*)["']?(?P<rest>[^\n]*)(?P<body>\n.*?\n|\n)\t*(?P=end)(?!\S)"""
)
_QUOTED = r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\""""
_SUBSTITUTION = r"[$<]\(([^()]*)\)|`([^`]*)`"
_VARIABLE = r"\$\{(\w+)(?::?[-=]([^{}]*)|\[[@*]\])?\}|\$(\w+)"
_KEYWORDS = {"!", "{", "}", "if", "then", "elif", "else", "while", "until", "do", "function"}
_DECLARATIONS = {"export", "local", "readonly", "declare"}
_COMPARERS = {"grep", "diff", "cmp", "jq", "wc", "sort", "awk"}
_MOST_VALUES = 32
_DEEPEST = 8


class Step(NamedTuple):
    words: tuple[str, ...]  # from the program on; or one NAME=value
    is_read: bool = False  # another command looks at its output
    is_function: bool = False
    inserted: tuple[str, ...] = ()  # the files that `$(cat FILE)` makes arguments of


def without_comments(script: str) -> str:
    def kept(found: re.Match[str]) -> str:
        return "" if found[0].startswith("#") or found[0] == "\\\n" else found[0]

    return re.sub(rf"{_HERE_DOCUMENT}|{_QUOTED}|(?<![^\s;&|(])#[^\n]*", kept, script, flags=re.DOTALL)


def meaning(script: str) -> str:
    """Without comments and layout, but with its `#!` line."""
    first = script.partition("\n")[0] if script.startswith("#!") else ""
    spaced = re.sub(
        rf"({_HERE_DOCUMENT}|{_QUOTED})|[ \t]+",
        lambda found: found[1] or " ",
        without_comments(script),
        flags=re.DOTALL,
    )
    lines = re.sub(rf"({_HERE_DOCUMENT}|{_QUOTED})| ?\n[ \n]*", lambda found: found[1] or "\n", spaced, flags=re.DOTALL)
    return f"{first}\n{lines.strip()}".strip()


def steps(script: str) -> Iterator[Step]:
    text = without_comments(script).replace("\0", "")
    text = re.sub(_HERE_DOCUMENT, _if_run, text, flags=re.DOTALL)
    text = re.sub(r"\b(?:cat +(\S+) *\| *(?:ba)?sh\b|(?:ba)?sh *< *([\w./]+))", r"sh \1\2", text)
    functions = set(re.findall(r"([\w-]+) *\(\)", text))
    text = re.sub(r"\$\((?:cat +|< *)([\w./-]+)\)", r"$_<\1", text)
    text = re.sub(r"(\w+)\+?=\(([^()]*)\)", lambda found: f"{found[1]}={_one_word(found[2])}", text)  # an array
    inner: list[str] = []
    for _ in range(_DEEPEST):
        inner += (each or other for each, other in re.findall(_SUBSTITUTION, text))
        text = re.sub(_SUBSTITUTION, UNKNOWN, text)
    values: dict[str, list[str]] = {}
    for place, each in enumerate([text, *inner]):
        for step in _simple_commands(each, values):
            yield step._replace(is_read=step.is_read or place > 0, is_function=step.words[0] in functions)


def _if_run(document: re.Match[str]) -> str:
    """The text of a here-document is commands only if it is given to a shell."""
    line = document.string[max(document.start() - 200, 0) : document.start()].rpartition("\n")[2] + document["rest"]
    return document["rest"] + (document["body"] if re.search(r"(?<![\w.])(ba)?sh\b", line) else "")


def _one_word(items: str) -> str:
    return "'{}'".format(" ".join(re.sub("[\"']", "", items).split()))


def _simple_commands(script: str, values: dict[str, list[str]]) -> Iterator[Step]:
    tokens = commands.split(script.replace("\n", " ; ").replace("$_<", "$_@"))
    ends = [place for place, token in enumerate(tokens) if re.fullmatch(r"[;&|()`]+", token)]
    compared = {
        word for place, token in enumerate(tokens) if token in ("diff", "cmp") for word in tokens[place : place + 5]
    }
    for start, end in zip([-1, *ends], [*ends, len(tokens)], strict=True):
        words = list(dropwhile(_KEYWORDS.__contains__, tokens[start + 1 : end]))
        if words[:1] == ["for"] and len(words) > 3:
            values[words[1]] = [each for word in words[3:] for each in _expanded(word, values)]
            continue
        while words and (words[0] in _DECLARATIONS or re.match(r"\w+=", words[0])):
            name, _, value = words.pop(0).partition("=")
            values[name] = [*_expanded(value, values), *values.get(name, ())][:_MOST_VALUES]
            yield from (Step((f"{name}={each}",)) for each in _expanded(value, values))
        arrow = next((place for place, word in enumerate(words) if re.fullmatch(r"[<>&]+", word)), len(words))
        is_saved = words[arrow : arrow + 1] == [">"] and not compared.isdisjoint(words[arrow + 1 : arrow + 2])
        is_piped = tokens[end : end + 1] == ["|"] and not _COMPARERS.isdisjoint(tokens[end + 1 : end + 2])
        inserted = tuple(word.partition("$_@")[2] for word in words if "$_@" in word)
        if arrow:
            choices = ([each.split() if "$" in word else [each] for each in _expanded(word, values)] for word in words)
            for chosen in islice(product(*islice(choices, arrow)), _MOST_VALUES):
                if flat := tuple(word for some in chosen for word in some):
                    yield Step(flat, is_saved or is_piped, inserted=inserted)


def _expanded(word: str, values: dict[str, list[str]]) -> list[str]:
    results = [word]
    for found in re.finditer(_VARIABLE, word):
        known = [*values.get(found[1] or found[3], ()), *([found[2]] if found[2] else ())] or [found[0]]
        results = [result.replace(found[0], each, 1)[:4096] for result in results for each in known][:_MOST_VALUES]
    return results
