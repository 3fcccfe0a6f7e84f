"""A program that only seems to be the code under test may be a smoke test. So it has to stay as able to fail."""

import re
from collections import Counter

from gitloop.source import file_kinds
from gitloop.toolchains.judge import programs, shell
from gitloop.toolchains.judge.tree import Tree

_EXIT = r"(\bexit|\bSystemExit)\b *+\(?+ *+"
_FAILS = rf"^\s*(console\.)?(assert|expect\()|{_EXIT}(?![0\s);]|$|main\b)|\braise AssertionError|check=True|check_call"
_FAILS_IN_SHELL = r"^set .*(-\w*e|pipefail)|^(! |test |\[\[? |grep -q|diff |cmp )"
_PASSES = rf"{_EXIT}0?[ );]*+\s*$|^set \+\w*e|\|\| *(true|:)\s*$"


def is_one_lost(before: Tree, after: Tree, path: str) -> bool:
    lost = _ways_to_fail(before, path) - _ways_to_fail(after, path)
    return bool(lost) or len(_lines(after, path, _PASSES)) > len(_lines(before, path, _PASSES))


def _ways_to_fail(tree: Tree, path: str) -> Counter[tuple[str, ...]]:
    """The lines that assert or exit with an error, the programs that it starts, and that it uses the project's code."""
    text = tree.text(path)
    found = Counter(_lines(tree, path, _FAILS))
    if programs.is_shell(path, text):
        found.update(_lines(tree, path, _FAILS_IN_SHELL))
        started = {step.words[0] for step in shell.steps(text) if not step.is_function and "=" not in step.words[0]}
        found.update(("starts", program) for program in started - shell.PLAIN_PROGRAMS)
    elif any(map(tree.entry, programs.imports(tree, path))):
        found["imports",] = 1
    return found


def _lines(tree: Tree, path: str, pattern: str) -> list[tuple[str, ...]]:
    matching = (line for line in tree.text(path).splitlines() if re.search(pattern, line))
    return list(filter(None, (file_kinds.statement(path, line) for line in matching)))
