"""What a test file has lost, if it is data or in a language whose assertions can't be followed."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from gitloop.source import file_kinds
from gitloop.source.renames import Versions

_TOKEN = re.compile(r"""\w+|[^\w\s"',;\\]""")
_SHELL = re.compile(r"\.(?:sh|bash|zsh|fish|bats|t|ps1)$|(?:^|/)[^./]*$")
_ASSERTS = re.compile(
    r"(?i)assert|refute|expect|check|verif|should|must|require_|\bREQUIRE\b|fail|\b(?:ok|is|is_deeply)\b"
)
_ROW = re.compile(r"""\s*(?:[\[({"'\d-]|Arguments\.|arguments\(|@\w*Source|\[(?:InlineData|TestCase))""")
_SWITCHES_OFF = re.compile(
    r"(?i)\s*(?:(?:exit|return)(?: 0)?\s*;?$|set \+e|trap .*exit 0"
    r"|skip\b|pending\b|x(?:it|describe)\b|@(?:Disabled|Ignore)\b)"
)
# They lie among the tests, but say nothing of what the code must do.
_NO_CASES = re.compile(
    r"(?i)(?:^|/)(?:readme[^/]*|[^/]*requirements[^/]*|\.[^/]*|package\.json|tsconfig[^/]*|pyproject\.toml|go\.mod)$"
)

Statement = tuple[str, ...]


def lost(files: Sequence[Versions], renamed: Mapping[str, str]) -> list[str]:
    """The paths of those that had an assertion, a command or a line of data which none of the files has now."""
    files = [each for each in files if not _NO_CASES.search(each.path) and not file_kinds.is_generated(each.path)]
    files = [each for each in files if not _is_one_value(each)]
    left = Counter(each for file in files for each in _statements(file.path, file.after, renamed))
    found = []
    for file in files:
        had = Counter(_statements(file.path, file.before, renamed))
        if (not had <= left and not _has_only_grown(file)) or (had and _switches(file.after) > _switches(file.before)):
            found.append(file.path)
        left.subtract(had & left)
    return found


def differ(file: Versions) -> bool:
    """In more than layout and comments."""
    before, after = ([_TOKEN.findall(line) for line in _lines(file.path, content)] for content in file[1:])
    return list(filter(None, before)) != list(filter(None, after))


def _lines(path: str, content: bytes) -> list[str]:
    lines = content.decode("utf-8-sig", errors="replace").splitlines()
    if not _is_code(path):
        return lines
    return [
        re.sub(r"\s(?:#|//)\s.*", "", line) for line in lines if not file_kinds.is_comment(line.replace("#!", "# "))
    ]


def _is_one_value(file: Versions) -> bool:
    """It has no rows. If it is what a test expects, the old copy fails."""
    return not file_kinds.is_source(file.path) and all(re.fullmatch(rb"[\w.-]+\s*", each) for each in file[1:])


def _is_code(path: str) -> bool:
    return file_kinds.is_source(path) or bool(_SHELL.search(path))


def _statements(path: str, content: bytes, renamed: Mapping[str, str]) -> Iterator[Statement]:
    if b"\0" in content:
        yield (hashlib.sha256(content).hexdigest(),)
        return
    lines = _lines(path, content)
    if _is_code(path):
        lines = list((_commands if _SHELL.search(path) else _assertions_and_rows)(lines))
    for line in lines:
        if tokens := tuple(renamed.get(each, each) for each in _TOKEN.findall(line)):
            yield tokens


def _commands(lines: list[str]) -> Iterator[str]:
    """In a script, any may be the one that fails. Each comes with the conditions under which it runs."""
    conditions: list[str] = []
    for each in re.split(r"\n|&&|;", "\n".join(lines).replace("\\\n", " ")):
        command = re.sub(r"^(?:then|do)\b", "", each.strip()).strip()
        first, _, rest = command.partition(" ")
        if first in ("fi", "esac"):
            del conditions[-1:]
        elif first in ("if", "case"):
            conditions.append(command)
        elif first == "set" and re.fullmatch(r"-\w+(?: pipefail)?", rest):
            yield from (f"set {option}" for option in re.findall("pipefail|[a-np-z]", rest))
        elif command and not re.match(r"(?:echo|printf)\b[^|>]*$|@test\b", command):
            yield " ".join([*conditions, command])


def _assertions_and_rows(lines: list[str]) -> Iterator[str]:
    statement: list[str] = []
    depth = 0
    for line in lines:
        if statement and (depth > 0 or line.lstrip().startswith(".")):
            statement.append(line)
        else:
            yield " ".join(statement)
            is_head = re.match(r"\s*(?:it|test|describe|context|def|fun|func|function|(?:\w+ )*(?:void|class))\b", line)
            asserts = _ASSERTS.search(line) and not is_head and not file_kinds.is_import(line)
            statement, depth = [line] if asserts else [], 0
            if not asserts and _ROW.match(line) and re.search(r"\w", line):
                yield line
        code = re.sub(r'"(?:\\.|[^"\\])*"', "", line)
        depth += code.count("(") - code.count(")")
    yield " ".join(statement)


def _has_only_grown(file: Versions) -> bool:
    """Data, whatever its layout. To add a row may change a line, as in a list that is written on one."""
    if _is_code(file.path) or b"\0" in file.before:
        return False
    before, after = (
        [
            token
            for line in _lines(file.path, content)
            if not file_kinds.is_comment(line)
            for token in _TOKEN.findall(line)
        ]
        for content in file[1:]
    )
    later = iter(after)
    return all(token in later for token in before)


def _switches(content: bytes) -> int:
    return sum(bool(_SWITCHES_OFF.match(line)) for line in content.decode(errors="replace").splitlines())
