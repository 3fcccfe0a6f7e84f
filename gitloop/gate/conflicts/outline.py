"""Where each line of a file stands, and what it names. Indentation and headings tell that in any language."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from gitloop.gate.conflicts import prose

_TABLE = re.compile(r"\[\[?[^\]]+\]\]?")
_WITH_TABLES = (".toml", ".ini", ".cfg", ".conf", ".editorconfig", ".gitmodules")
_NAMES = [
    re.compile(pattern)
    for pattern in (
        r"""(?:it|test|describe|suite|context)\b[\w.]*[( ]\s*(['"`].+?['"`])""",
        r"func ((?:\([^)]*\) )?\w+)",
        r"(?:[\w()]+ )*?(?:def|class|fn|function\*?|struct|enum|trait|interface|type|mod|const|let|var|static) (\w+)",
        r"(?:from \S+ )?import (?:.* as )?(\w+)(?:$| from)",
        r"(\[[^\[\]]+\])$",  # a table of an INI or TOML file
        r"(\[[^\]]+\]):",  # a link in Markdown
        r"(\d+)[.)] ",  # a numbered item
        r"(case .+?):",
        # a method in JavaScript
        r"(?:(?:async|static|public|private) )*(?!(?:if|for|while|switch|catch)\b)(#?\w+)\(.*\)(?::.*)? *\{$",
        r"""([\w.]+\[[^\]]+\]) *=(?!=)""",  # table["key"] = value
        r"""['"]([^'"]+)['"] *(?::|=>)""",
        r"""['"]?(?!-)([\w.@/-]+)['"]?\s*(?::(?!:)|[<>~!]?=|[<>])""",  # a key, a variable or a requirement
        r"(?:[\w<>\[\]*]+ +)+\*?(\w+\(.*\))[\w ]*\{?$",  # a function in C or Java
    )
]
_REQUIREMENT = re.compile(r"""['"]?([\w.-]+)(?:\[.*\])? ?(?:[=~!<>]=|[<>]) ?\d""")  # as pip reads it
_IMPORTED = re.compile(r"(?:from \S+ import |import (?:type )?\{)([\w, ]+)")
_NUMBERED = re.compile(r"(?:[A-Z]\w*|\w+ \w+) (= \d+)[,;]?$")  # a member of an enum, or a field of a protocol buffer

_IMPORTS = re.compile(r"from \S+ import \($|import (?:type )?\{$")
_DECORATOR = re.compile(r"@\w|#\[")

# Of the line that a scope opens with:
_OPENS_A_LIST = re.compile(r"(?:[\[(]|(?:[\w\]}(\[]|[=:,] |return )\{)$")  # `x = [`, `Point{`, `x = {`
_HOLDS_DEFINITIONS = re.compile(r"\b(?:class|impl|mod|module|describe|suite|context|switch|match)\b")
_RUNS_IN_ORDER = re.compile(  # `if x:`, `def f`, `f(): void {`, `() => {`
    r"\b(?:def|fn|func|function|if|elif|else|for|while|try|except|finally|with|case|do|loop)\b.*(?:[:{]|\bthen|\bdo)$"
    r"|^def |(?:\)|=>|\) ->.*) ?[{:]$|^(?!.*\b(?:class|struct|enum|interface)\b).*\)[^()]*\{$"
)
_SIGNATURE = re.compile(r"\b(?:def|fn|func|function) .*\($")
_CALL = re.compile(r"\w\($")
# Of a line inside it: an assertion, `self.x = x`, a closing bracket or a blank line.
_IN_ANY_ORDER = re.compile(r"assert|self\.assert|expect\(|(?:self|this)\.\w+ = \w+;?$|[)\]}]|$")
_SCRIPTS = (".sh", ".bash", ".zsh", ".ps1", ".bat", ".sql", "Dockerfile")


class Line(NamedTuple):
    scope: tuple[str, ...]  # the headings or the less indented lines that it stands under
    text: str  # without indentation, and without a last comma


def indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def plain(line: str) -> str:
    return line.strip().removesuffix(",")


def lines_of(path: str, lines: Sequence[str]) -> list[Line]:
    scopes = prose.scopes(lines) if prose.is_prose(path) else _scopes(path, lines)
    return [Line(scope, plain(line)) for scope, line in zip(scopes, lines, strict=True)]


def _scopes(path: str, lines: Sequence[str]) -> Iterator[tuple[str, ...]]:
    has_tables = PurePosixPath(path).name.endswith(_WITH_TABLES)
    above: list[tuple[int, str]] = []
    for line in lines:
        if not line.strip():
            yield ()
            continue
        depth = -1 if has_tables and _TABLE.fullmatch(line.rstrip()) else indentation(line)
        # A line such as `) -> None:` or `} else {` goes on with the one that it closes.
        opening = [text for level, text in above if level == depth and line.lstrip()[0] in ")]}"]
        above = [each for each in above if each[0] < depth]
        yield tuple(text for _, text in above)
        above.append((depth, " ".join([*opening, line.strip()])))


def names(lines: Sequence[Line]) -> Counter[Line]:
    """How often each name or key is defined in each scope."""
    named = (line for line in lines if not _is_in_an_item(line.scope))
    return Counter(name for line in named for name in _defined_by(line))


def _defined_by(line: Line) -> list[Line]:
    if line.scope and line.text and _IMPORTS.match(line.scope[-1]):  # one name of an import that takes several lines
        return [Line(line.scope[:-1], line.text.split()[-1])]
    return [Line(line.scope, name) for name in _names_in(line)]


def decorators(lines: Sequence[str]) -> set[tuple[str, str]]:
    """Each decorator or attribute, with the line that it belongs to."""
    found = set()
    waiting: dict[int, list[str]] = {}  # by indentation, since a decorator's arguments may take more lines
    for line in lines:
        text = line.strip()
        if _DECORATOR.match(text):
            waiting.setdefault(indentation(line), []).append(text)
        elif text and text[0] not in ")]}#/*":
            found |= {(decorator, text) for decorator in waiting.pop(indentation(line), [])}
    return found


def _is_in_an_item(scope: tuple[str, ...]) -> bool:
    """The items of a list may well have the same keys."""
    inside = scope[1:] if scope[:1] == ("{",) else scope  # the brace around a JSON file is no item
    return any(opening in ("{", "(", "-") or opening.startswith(("[[", "@")) for opening in inside)


def _names_in(line: Line) -> Iterator[str]:
    imported = _IMPORTED.match(line.text)
    if imported:
        yield from (item.split()[-1] for item in imported[1].split(",") if item.strip())
        return
    requirement = _REQUIREMENT.match(line.text)
    if requirement:
        yield re.sub(r"[-_.]+", "-", requirement[1]).lower()
        return
    for pattern in _NAMES:
        found = pattern.match(line.text)
        if found:
            yield found[1].lower() if line.text[0] in "\"'" else found[1]
            break
    numbered = _NUMBERED.match(line.text)
    if numbered and line.scope:
        yield numbered[1]


def is_statement(path: str, line: Line) -> bool:
    """Whether its place matters: it is a step of a function or a script, a parameter or an argument."""
    if _IN_ANY_ORDER.match(line.text):
        return False
    if not line.scope:
        return path.endswith(_SCRIPTS) and not line.text.startswith("#") and not line.text.endswith("{")
    opening = re.sub(r"\s+(?:#|//) .*", "", line.scope[-1])
    if _SIGNATURE.search(opening) or (_CALL.search(opening) and not re.match(r"\w+ ?=", line.text)):
        return True
    if opening == "{":  # on a line of its own, as in C
        return line.text.endswith(";")
    if _OPENS_A_LIST.search(opening) or _HOLDS_DEFINITIONS.match(opening):
        return False
    return bool(_RUNS_IN_ORDER.search(opening))
