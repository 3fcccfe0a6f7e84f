"""Which names in the code under test lead to a function that changes state outside itself, going by their text."""

import re
from pathlib import PurePosixPath

from gitloop.source import touched
from gitloop.source.scopes import Scope
from gitloop.source.shape import text
from gitloop.source.suite import Suite

_ALWAYS = re.compile(r"\b(?:global\b|(?:globals|vars|setattr|delattr|exec|Setenv|assign)\()|static mut\b")
_PLACE = r"(?:\.\w+|\[[^\n]*\]|\([^\n()]*\))"  # a member, an item or a result
_ASSIGNS = re.compile(rf"(?m)^[ \t]*(?:del +)?([\w$]+)({_PLACE}*+) *(?:[-+*/|&]?=(?!=)|\+\+|--|$)")


def names_that_write(code: Suite) -> set[str]:
    """With the modules that do so as they load."""
    texts = touched.texts_of(code)
    shared = {scope.path: _shared_in(scope) for scope in code.files.values()}
    writers = {
        name or place[-1]
        for (place, name), written in texts.items()
        if (name or len(place) > 1) and any(_writes(each.partition("\n")[2], place[0], shared) for each in written)
    }
    names = touched.reached(writers, texts)
    for path, scope in code.files.items():
        decorators = re.findall(r"(?m)^@.*", " \n".join(text(each[0]) for each in scope.definitions.values()))
        loading = "\n".join([*(text(each.node) for each in scope.setup), *decorators])
        if _writes(loading, path, shared) or not names.isdisjoint(re.findall(r"\w+", loading)):
            module = PurePosixPath(path)
            names.add(module.parent.name if module.stem in ("__init__", "index") else module.stem)
    return names


def _shared_in(file: Scope) -> set[str]:
    return {*file.definitions, *file.imports, "cls", "process", "globalThis"}


def _writes(code: str, path: str, shared: dict[str, set[str]]) -> bool:
    """It assigns to something of its module, or calls a method of that for its effect."""
    if _ALWAYS.search(code):
        return True
    for found in _ASSIGNS.finditer(code):
        name, place = found.groups()
        is_plain_call = place.startswith("(") and "." not in place  # what that function does is judged by itself
        is_local = not place and path.endswith(".py")
        if name in shared[path] and not is_plain_call and not is_local:
            return True
    return False
