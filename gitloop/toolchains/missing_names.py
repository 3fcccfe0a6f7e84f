"""How each language says, while a program runs, that a name doesn't exist."""

import re

_MISSING = [
    # Python. To use None as an object is a crash, whatever the attribute.
    r"(?<!'NoneType' object )has no attribute '(\w+)'",
    r"(?:does not have the attribute|cannot import name|unexpected keyword argument) '(\w+)'",
    r"name '(\w+)' is not defined",
    r"No module named '(?:[\w.]+\.)?(\w+)'",
    r"(\w+)\(\) (?:takes (?:no|from \d+ to \d+|\d+ positional)|missing \d+ required)",
    # JavaScript
    r"(\w+)(?:\)|\(\.\.\.\))? is not (?:a function|a constructor|defined)",
    r"(?:Cannot find module|export named) '[^']*?(\w+)(?:\.\w+)?'",
    # Ruby
    r"undefined (?:local variable or )?method [`'](\w+)\S* for (?!nil)",
    r"(?:uninitialized constant (?:\w+::)*|unknown keyword: :)(\w+)",
    # Compilers, and the shell
    r"(?:undefined: |undefined reference to .|cannot find \w+ `|symbol: +\w+ )(\w+)",
    r"(\w+)(?:\.\w+)?'?: (?:(?:command )?not found|No such file)",
    r"No such file or directory: '[^']*?(\w+)(?:\.\w+)?'",
]


def told_in(failure: str) -> set[str]:
    return {name for pattern in _MISSING for name in re.findall(rf"(?<!\w){pattern}", failure)}


def defined_in(line: str) -> list[str]:
    return re.findall(r"\b(?:def|function|func|fn) (\w+)", line)
