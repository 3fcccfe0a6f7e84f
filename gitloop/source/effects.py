"""What a step of a test does besides calling the code: patching it, or changing what other tests see."""

import re
from collections.abc import Container
from pathlib import PurePosixPath

from gitloop.source.shape import Kind, Shape, within

_PATCHES = re.compile(r"(?i)patch|setattr|spyon|(?:do)?mock|stub|replace|method")
_PATCHERS = re.compile(r"(?i).*(?:mock|patch).*|setattr|jest|vi|sinon")
# Steps on these last no longer than the test, or leave the code alone.
_HARMLESS = {"self", "this", "t", "pytest", "monkeypatch", "tmp_path", "capsys", "caplog", "print", "console", "done"}
_FILLS = {"update", "add", "append", "extend", "insert", "clear", "setdefault", "register", "push", "set"}
_OWN = (Kind.LIST, Kind.FUNCTION, Kind.AFTER, "dictionary", "object")


def patched_by(call: Shape) -> set[str] | None:
    """The names in `patch("shop.fee")` and its like. None for any other call."""
    path = call.path
    if not (_PATCHES.match(call.last_word) or "patch" in path[:-1]) or not any(map(_PATCHERS.fullmatch, path)):
        return None
    names = (each.text for each in within(call.parts[1:3], closed=_OWN) if each.kind is Kind.STRING)
    return {PurePosixPath(name).stem if "/" in name else name.rpartition(".")[2] for name in names}


def fills_a_table(statement: Shape, tables: Container[str]) -> bool:
    calls = (each for each in within([statement]) if each.kind is Kind.CALL)
    return any(each.last_word in _FILLS and len(each.path) == 2 and each.path[0] in tables for each in calls)


def reaches_out(step: Shape) -> bool:
    """Whether it may change something that the test hasn't made: anything but a call on an object of its own."""
    subject = next((each for each in step.parts if each.kind is not Kind.WORD), None)
    if subject is None or step.kind == "import_statement":  # as in `import "./patch"`
        return subject is not None and subject.kind is Kind.STRING
    while subject.parts and subject.kind not in _OWN:
        if subject.kind is Kind.CALL and step.kind is Kind.CALL:  # `shop.registry().add(x)` may be anyone's, though
            return not subject.last_word[:1].isupper() and step.last_word in _FILLS
        subject = subject.parts[0]
    is_hook = step.kind is Kind.CALL and re.match("before|after", step.last_word)
    return subject.kind in (Kind.NAME, Kind.MODULE) and subject.text not in _HARMLESS and not is_hook


def on_loading(constant: Shape) -> list[Shape]:
    """The calls that a file makes for the value of one of its constants."""
    return [each for each in within([constant]) if each.kind is Kind.CALL and each.path[0] not in _HARMLESS]


def is_imported(value: Shape) -> bool:
    while value.kind is Kind.MEMBER:
        value = value.parts[0]
    return value.kind is Kind.MODULE
