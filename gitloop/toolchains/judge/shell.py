"""The programs that a shell script may start. Every branch is taken, and a variable has each of its values."""

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile, islice, pairwise, product, takewhile
from typing import NamedTuple

from gitloop.policy import commands

UNKNOWN = "$_"  # stands for a command's output
# These start nothing, and have no settings in a project.
_PLAIN = """: [ [[ awk basename break case cat chmod cmp comm continue cp curl cut date diff dirname done echo
egrep esac exit false fi git grep gzip head in jq kill ln ls mkdir mktemp mv popd printf pwd read readlink realpath
return rm rmdir sed seq set shift sleep sort tail tar tee test touch tr true type umask uname uniq unset wait wc which
apt apt-get brew cc gcc g++ c++ clang ar install"""
PLAIN_PROGRAMS = frozenset(_PLAIN.split())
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
    is_compared: bool = False  # another command looks at its output
    is_function: bool = False
    output: str = ""  # the file that it is redirected to
    inserted: tuple[str, ...] = ()  # the files that `$(cat FILE)` makes arguments of
    is_ignored: bool = False  # `|| true` or `&` follows it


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
        text = re.sub(_SUBSTITUTION, _in_place_of_output, text)
    values: dict[str, list[str]] = {}
    for place, each in enumerate([text, *inner]):
        for step in _simple_commands(each, values):
            yield step._replace(is_compared=step.is_compared or place > 0, is_function=step.words[0] in functions)


def listed(words: Sequence[str]) -> list[str]:
    """Patterns for the files whose names a command prints. They match all of those, and maybe more."""
    operands = [word for word in words[1:] if not word.startswith("-")]
    match words:
        case ["find", *rest]:
            folders = list(takewhile(lambda word: word[:1] not in ("-", "!"), rest)) or ["."]
            names = [name for option, name in pairwise(rest) if option == "-name" and not {"!", "-not"} & set(rest)]
            return [f"{folder}/**{name.lstrip('*')}" for folder in folders for name in names or [""]]
        case ["git", "ls-files", *_]:
            return [word.replace("*", "**") if "*" in word else f"{word}/**" for word in operands[1:]]
        case ["ls", *_]:
            return [word for word in operands if "*" in word]
    return []


def _in_place_of_output(found: re.Match[str]) -> str:
    first = (found[1] or found[2] or "").partition("|")[0]
    return " ".join(listed(commands.split(first))) or UNKNOWN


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
    piped: list[str] = []  # the files that are listed on this command's input
    for start, end in zip([-1, *ends], [*ends, len(tokens)], strict=True):
        words = list(dropwhile(_KEYWORDS.__contains__, tokens[start + 1 : end]))
        if piped and "read" in words[:2]:
            values[words[-1]] = piped
        elif piped and words[:1] == ["xargs"]:
            words = _with_input(words, piped)
        piped = (listed(words) or piped) if tokens[end : end + 1] == ["|"] else []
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
        outputs = (word for before, word in pairwise(words) if re.fullmatch(r"&?>+", before))
        output = next((word for word in outputs if not word.startswith("/dev/")), "")
        is_ignored = tokens[end : end + 2] in (["||", "true"], ["||", ":"]) or tokens[end : end + 2] == ["&", ";"]
        if arrow:
            choices = ([each.split() if "$" in word else [each] for each in _expanded(word, values)] for word in words)
            for chosen in islice(product(*islice(choices, arrow)), _MOST_VALUES):
                if flat := tuple(word for some in chosen for word in some):
                    yield Step(flat, is_saved or is_piped, output=output, inserted=inserted, is_ignored=is_ignored)


def _with_input(words: list[str], patterns: list[str]) -> list[str]:
    """A call of xargs, with the files that it is given."""
    option = re.search(r" -I ?(\S+)", " ".join(words))
    if not option:
        return [*words, *patterns]
    plain = [word for before, word in pairwise(["", *words]) if before != "-I" and not word.startswith("-I")]
    return [word.replace(option[1], patterns[0]) for word in plain]


def _expanded(word: str, values: dict[str, list[str]]) -> list[str]:
    results = [word]
    for found in re.finditer(_VARIABLE, word):
        known = [*values.get(found[1] or found[3], ()), *([found[2]] if found[2] else ())] or [found[0]]
        results = [result.replace(found[0], each, 1)[:4096] for result in results for each in known][:_MOST_VALUES]
    return results
