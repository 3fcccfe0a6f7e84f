"""The names that a change to the code under test has replaced or removed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import PurePosixPath
from typing import NamedTuple

from tree_sitter import Node

from gitloop.source import parsing
from gitloop.source.shape import text
from gitloop.source.statements import whole_word

_DEFINES = re.compile(r"_(?:definition|declaration|declarator|item|spec|variant|signature|parameter|elem)$")
_BODIES = ("function", "method", "lambda", "closure", "func_literal")
_LONGEST_LINE = 2000
_MOST_TRIED = 50


class Versions(NamedTuple):
    path: str
    before: bytes
    after: bytes


class Names(NamedTuple):
    renamed: Mapping[str, str] = {}  # the new name by the old
    removed: frozenset[str] = frozenset()  # of functions, types and modules, if the change defines none in their place
    moved: frozenset[str] = frozenset()  # to another module


class _Defined(NamedTuple):
    name: str
    path: str
    is_public: bool  # rather than a parameter, a field or a local variable
    rest: int = 0  # a hash of the definition without its name


def in_change(code: Sequence[Versions], tests: Sequence[Versions]) -> Names:
    """A name is renamed if the tests have a new one in its places, and it is gone or that has its very definition."""
    before = [each for file in code for each in _defined(file.path, file.before)]
    after = [each for file in code for each in _defined(file.path, file.after)]
    homes = [{(each.name, each.path) for each in side if each.rest} for side in (before, after)]
    moved = {name for name, _ in homes[0] - homes[1]} & {name for name, _ in homes[1] - homes[0]}
    old_names, new_names = ({each.name for each in side} for side in (before, after))
    gone, fresh = old_names - new_names, new_names - old_names
    replaced = {each.rest: each.name for each in set(before) - set(after) if each.rest}
    copies = {replaced[each.rest]: each.name for each in after if each.name in fresh and each.rest in replaced}
    renamed = _followed_by_tests(tests, gone | copies.keys(), fresh)
    renamed = {old: new for old, new in renamed.items() if old in gone or copies[old] == new}
    has_replacements = any(each.is_public and each.name in fresh for each in after if each.name not in renamed.values())
    removed = {each.name for each in before if each.is_public and each.name in gone} - renamed.keys()
    return Names(renamed, frozenset() if has_replacements else frozenset(removed), frozenset(moved))


def _followed_by_tests(tests: Sequence[Versions], old: set[str], fresh: set[str]) -> dict[str, str]:
    """From the places where a new name has the neighbours that an old one had."""
    before = Counter(line for file in tests for line in file.before.splitlines())
    after = Counter(line for file in tests for line in file.after.splitlines())
    lost = _places(before - after, old, old | fresh)
    gained = _places(after - before, fresh, old | fresh)
    votes = Counter[tuple[str, str]]()
    for place, names in lost.items():
        others = gained.get(place, [])
        votes.update(zip(names, others, strict=False))
        votes.update(pair for pair in product(set(names[:_MOST_TRIED]), set(others[:_MOST_TRIED])) if _are_alike(*pair))
    renamed: dict[str, str] = {}
    for was, now in sorted(votes, key=lambda pair: (_are_alike(*pair), votes[pair]), reverse=True):
        if was not in renamed and now not in renamed.values():
            renamed[was] = now
    return renamed


def _are_alike(old: str, new: str) -> bool:
    return old.replace("_", "").lower() == new.replace("_", "").lower()


def _places(lines: Iterable[bytes], wanted: set[str], blanked: set[str]) -> dict[tuple[str, ...], list[str]]:
    found = defaultdict(list)
    for line in lines:
        tokens = re.findall(r"\w+|\S", line[:_LONGEST_LINE].decode(errors="replace"))
        around = ["", "", *("?" if token in blanked else token for token in tokens), "", ""]
        for place, token in enumerate(tokens):
            if token in wanted:
                found[tuple(around[place : place + 5])].append(token)
                found[tuple(around[place + 1 : place + 4])].append(token)
    return found


def _defined(path: str, content: bytes) -> Iterator[_Defined]:
    root = parsing.parse(path, content) if content else None
    if not root:
        return
    yield from (_Defined(part, path, True) for part in PurePosixPath(path).with_suffix("").parts)
    pending = [(root, True)]
    while pending:
        node, is_public = pending.pop()
        for name in _names(node):
            has_body = is_public and (node.child_by_field_name("body") or node.child_by_field_name("value"))
            rest = hash(tuple(re.sub(whole_word(re.escape(text(name))), "", text(node)).split())) if has_body else 0
            yield _Defined(text(name), path, is_public and "param" not in node.type and node.type != "pair", rest)
        is_inside = any(each in node.type for each in _BODIES)
        pending += [(child, is_public and not is_inside) for child in node.named_children]


def _names(node: Node) -> list[Node]:
    if node.type in ("parameters", "formal_parameters", "typed_parameter", "required_parameter", "optional_parameter"):
        found = list(node.named_children)
    elif node.type in ("assignment", "assignment_expression", "pair"):
        target = node.named_children[0]
        found = [target.child_by_field_name("attribute") or target.child_by_field_name("property") or target]
    else:
        found = node.children_by_field_name("name") if _DEFINES.search(node.type) else []
    return [each for each in found if each.type.endswith("identifier")]


def applied(names: Mapping[str, str], old: bytes, surviving: set[bytes]) -> bytes:
    """An old test file with the new names, but in the lines that the change has left as they were."""

    def respelled(line: bytes) -> bytes:
        return re.sub(rb"\w+", lambda word: names.get(word[0].decode(), word[0].decode()).encode(), line)

    return b"".join(line if line.strip() in surviving else respelled(line) for line in old.splitlines(keepends=True))
