"""Which tests of some edited files an edit can have reached, going by their text and the names in it."""

import re
from collections import defaultdict
from collections.abc import Iterator

from gitloop.source.scopes import Scope
from gitloop.source.shape import text
from gitloop.source.suite import Role, Suite, Test

Place = tuple[str, ...]


def untouched(old: Suite, new: Suite) -> set[Test]:
    """Of both suites: those that are where they were, and in which nothing has changed, nor in what they name."""
    before, after = texts_of(old), texts_of(new)
    edited = {key for key in before.keys() | after.keys() if before.get(key) != after.get(key)}
    names = reached({name for _, name in edited}, before, after)
    scopes = {
        place
        for texts in (before, after)
        for (place, name), written in texts.items()
        if not name and ((place, name) in edited or not names.isdisjoint(_words(" ".join(written))))
    }
    tests: list[dict[object, list[Test]]] = [defaultdict(list), defaultdict(list)]
    for suite, found in zip((old, new), tests, strict=True):
        for test in suite.parts:
            found[test.role, test.place, test.text].append(test)
    return {
        test
        for key, olds in tests[0].items()
        for test in (*olds, *tests[1][key])
        if len(olds) <= len(tests[1][key])
        and scopes.isdisjoint(each.place for each in test.scope.outwards)
        and names.isdisjoint(_words(test.text))
        and not (test.role is Role.CLASS and test.name in names)
    }


def edited_definitions(old: Suite, new: Suite) -> set[str]:
    """The names that the old files define at their top level, and that now stand for something else."""
    before, after = texts_of(old), texts_of(new)
    names = reached({name for place, name in before if before[place, name] != after.get((place, name))}, before)
    return {name for file in old.files.values() for name in names & file.definitions.keys()}


def texts_of(suite: Suite) -> dict[tuple[Place, str], list[str]]:
    """What each name stands for in each scope. The empty name has the scope's header and setup."""
    found = defaultdict(list)
    for scope in suite.scopes:
        for name, written in _in_scope(scope):
            found[scope.place, name].append(written)
    return found


def _in_scope(scope: Scope) -> Iterator[tuple[str, str]]:
    yield "", str(scope.skips)
    if group := scope.group:
        for node in group.header:
            start, end = (group.hole.start_byte, group.hole.end_byte) if group.hole else (node.end_byte,) * 2
            written = node.text or b""
            yield "", (written[: start - node.start_byte] + written[end - node.start_byte :]).decode(errors="replace")
    yield from (("", text(each.node)) for each in scope.setup)
    yield from ((name, " ".join(map(text, nodes))) for name, nodes in scope.definitions.items())
    yield from (("" if name == "*" else name, f"{each.module} {each.member}") for name, each in scope.imports.items())


def reached(names: set[str], *every: dict[tuple[Place, str], list[str]]) -> set[str]:
    """With those whose definitions use one of them."""
    users = defaultdict(set)
    for texts in every:
        for (_, name), written in texts.items():
            for each in _words(" ".join(written)) if name else ():
                users[each].add(name)
    pending = list(names)
    while pending:
        further = users[pending.pop()] - names
        names |= further
        pending += further
    return names - {""}


def _words(written: str) -> list[str]:
    return re.findall(r"[\w$]+", written)
