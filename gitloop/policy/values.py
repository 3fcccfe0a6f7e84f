"""Durations, sizes, path patterns and commands, as the config writes them."""

import re
import shlex
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import cache

Command = str | list[str]
Duration = str | float
Size = str | int

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)\s*"


def seconds(duration: Duration) -> float:
    if not isinstance(duration, str):
        total = duration
    elif re.fullmatch(f"(?:{_PART})+", duration.strip()):
        total = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, duration))
    else:
        total = 0
    if not 0 < total < 1e12:
        raise ValueError(f'{duration!r} is not a duration such as "90s", "30m" or "1h30m"')
    return total


def size_in_bytes(size: Size) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([KMGT])(i?))?B?", str(size).strip(), re.IGNORECASE)
    total = 0.0
    if found:
        number, prefix, binary = found.groups()
        base = 1024 if binary else 1000
        power = "KMGT".index(prefix.upper()) + 1 if prefix else 0
        total = float(number) * base**power
    if not 1e6 <= total < 1e18:
        raise ValueError(f'{size!r} is not a size of at least a megabyte, such as "500MB" or "2GiB"')
    return int(total)


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Whether a path matches, by the rules of .gitignore."""
    return _matcher(tuple(patterns)) if patterns else lambda path: False


@cache
def _matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    from pathspec import GitIgnoreSpec

    spec = GitIgnoreSpec.from_lines(as_gitignore(composed(pattern)) for pattern in patterns)
    # pathspec's wildcards stop at a newline, and git's don't. No path or pattern holds a NUL.
    return lambda path: spec.match_file(composed(path).replace("\n", "\0"))


def composed(text: str) -> str:
    """An accent may be a character of its own, as in names that were made on macOS."""
    return unicodedata.normalize("NFC", text)


def forms(text: str) -> list[str]:
    """For a search that compares bytes."""
    return list(dict.fromkeys([text, composed(text), unicodedata.normalize("NFD", text)]))


def as_gitignore(pattern: str) -> str:
    """In .gitignore "./x" matches nothing, which would switch a guard off without a word."""
    return re.sub(r"^(!?)\./", r"\1/", pattern)


def literal(path: str) -> str:
    """The pattern for just this path."""
    # What no line of a .gitignore can hold is matched by "?". Wildcards and a last space are escaped.
    special = r"[\\\n\r\udc80-\udcff\ufffd]|([*?\[\]]| $)"
    return "/" + re.sub(special, lambda found: f"\\{found[1]}" if found[1] else "?", path)


def validate_patterns(key: str, patterns: Sequence[str] | None) -> None:
    for pattern in patterns or ():
        # Only a backslash, a bracket or a lone "!" can be invalid, and pathspec is slow to import.
        if re.search(r"\\\w", pattern):
            raise ValueError(f"{key}: write {pattern!r} with forward slashes")
        if re.search(r"[\\\[!]", pattern):
            try:
                matcher([pattern])
            except (ValueError, re.error):
                raise ValueError(f"{key}: {pattern!r} is not a valid pattern") from None


def validate_command(key: str, command: Command | None) -> None:
    if command is None:
        return
    words = [command] if isinstance(command, str) else command
    if not words or not words[0].strip():
        raise ValueError(f"{key} is empty")
    if any("\0" in word for word in words):
        raise ValueError(f"{key} holds a NUL character")


def validate_variables(names: Sequence[str]) -> None:
    if any(not name or "=" in name or "\0" in name for name in names):
        raise ValueError("env lists the names of variables, without values")


def validate_values(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or "\0" in value:
            raise ValueError(f"variables: a shell can't set {name!r} to that value")


def exports(variables: Mapping[str, str]) -> str:
    """Shell commands that set them. In a value, $NAME and ${NAME} are filled in, $$ is a $, and the rest is text."""

    def escaped(found: re.Match[str]) -> str:
        return found[1] or f"\\{found[0][0]}"

    special = r"""(\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*\})|\$\$?|[\\`"]"""
    return "".join(f'export {name}="{re.sub(special, escaped, value)}"; ' for name, value in variables.items())


def placed(command: Command, folder: str = "", variables: Mapping[str, str] = {}) -> Command:
    """The command, behind what sets its variables and enters its folder."""
    start = exports(variables) + (f"cd {shlex.quote(f'./{folder}')} || exit; " if folder else "")
    if not start:
        return command
    return start + (command if isinstance(command, str) else f"exec {shlex.join(command)}")
