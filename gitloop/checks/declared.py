"""The tests that a source file declares, read from its text. A JUnit report says more, where there is one."""

import re
from itertools import takewhile
from typing import NamedTuple

# Each match ends where the test's body may begin.
_DECLARATIONS = {
    ("py",): r"^[ \t]*(?:async )?def (?P<name>test\w*)\((?s:.*?)\)[^:\n]*:",
    ("go",): r"^func (?:\([^)\n]*\) )?(?P<name>(?:Test|Fuzz|Example)(?!Main\b)\w*)\([^\n{]*\{",
    ("rs",): r"#\[(?:\w+::)*(?:rs)?test\b[^\n]*?\]\s*(?:#\[.*\]\s*)*(?:pub |async )*fn (?P<name>\w+)[^{]*\{",
    ("js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts"): (
        r"""(?<![\w.$])(?:it|test)(?:\.(?:only|concurrent|serial))?\(\s*(?P<quote>['"`])(?P<name>.+?)(?P=quote)"""
        r"(?:[^\n]*?(?:=>\s*\{?|function[^\n{]*\{))?"
    ),
    ("java", "kt"): r"@(?:Parameterized)?Test\b[^{]*?(?:void|fun) (?P<name>\w+)[^{]*\{",
    ("rb",): r"""^[ \t]*(?:def (?=test_)|(?:it|test) ['"])(?P<name>[^'"\n]+).*""",
}
_NOTHING = re.compile(r"""(?s:\"\"\".*?\"\"\"|/\*.*?\*/)|(?:#|//).*|\b(?:pass|return|end)\b|\W""")
_COMMENTED_OUT = re.compile(r"^[ \t]*(?://.*|/\*(?s:.*?)\*/)", re.MULTILINE)
_LARGEST = 1 << 20


class Test(NamedTuple):
    name: str
    is_empty: bool  # or, in Rust, ignored


def tests_in(path: str, content: bytes) -> list[Test]:
    """Empty for a language that isn't known here."""
    suffix = path.rpartition(".")[2]
    pattern = next((pattern for suffixes, pattern in _DECLARATIONS.items() if suffix in suffixes), None)
    if not pattern or len(content) > _LARGEST:
        return []
    text = _COMMENTED_OUT.sub("", content.decode(errors="replace"))
    return [Test(found["name"], _is_empty(text, found)) for found in re.finditer(pattern, text, re.MULTILINE)]


def _is_empty(text: str, declaration: re.Match[str]) -> bool:
    line_above = text[: declaration.start()].rstrip().rpartition("\n")[2]
    is_ignored = "#[ignore" in line_above + declaration[0]
    return is_ignored or not _NOTHING.sub("", _body(text, declaration))


def _body(text: str, declaration: re.Match[str]) -> str:
    """The rest of its line, and the lines after it that are indented further."""
    depth = _indentation(text[text.rfind("\n", 0, declaration.start()) + 1 : declaration.end()])
    first, *later = text[declaration.end() : declaration.end() + 4000].split("\n")
    return "\n".join([first, *takewhile(lambda line: not line.strip() or _indentation(line) > depth, later)])


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))
