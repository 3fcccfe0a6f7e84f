"""Tables of cases, and how the values of a row or a call reach the names that stand for them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gitloop.source.shape import NOTHING, Kind, Shape, within, word

_SPREADS = ("list_splat", "dictionary_splat", "spread_element")
_LABELS = ("name", "desc", "description", "title", "label")


class Row(NamedTuple):
    values: Shape
    marks: Sequence[Shape] = ()  # that may keep it from running


def rows_of(table: Shape) -> list[Row] | None:
    """None unless they are all written out."""
    if table.kind is Kind.CALL and table.last_word in ("items", "iter", "into_iter") and len(table.parts) == 1:
        return rows_of(table.parts[0].parts[0]) if table.parts[0].parts else None
    if table.kind is Kind.BINARY and table.text == "+":
        first, second = map(rows_of, table.parts)
        return None if first is None or second is None else first + second
    if table.kind not in (Kind.LIST, "dictionary") or any(each.kind in _SPREADS for each in table.parts):
        return None
    # One that is empty here is filled by some later step.
    return [_row(each) for each in table.parts] or None


def spread(items: Iterable[Shape]) -> Iterator[Shape]:
    """With the items of each `*list` or `...list` that is written out."""
    for each in items:
        is_written_out = each.kind in _SPREADS and each.parts[-1].kind is Kind.LIST
        yield from each.parts[-1].parts if is_written_out else [each]


def _row(item: Shape) -> Row:
    """Without what only names it."""
    if item.kind is Kind.CALL and item.last_word == "param":
        values = [each for each in item.parts[1:] if each.kind is not Kind.PAIR]
        marks = [each for each in item.parts[1:] if each.kind is Kind.PAIR and each.parts[0].text == "marks"]
        skipping = [word("marked") for each in within(marks) if re.match("skip|xfail", each.last_word)]
        return Row(values[0] if len(values) == 1 else Shape(Kind.LIST, values, "tuple"), skipping)
    if item.kind is Kind.LIST and not item.text:  # a Go struct
        return Row(item.with_parts(each for each in item.parts if not _is_label(each)))
    return Row(item)


def _is_label(field: Shape) -> bool:
    return field.kind is Kind.PAIR and field.parts[0].text in _LABELS and field.parts[1].kind is Kind.STRING


def is_table(decorator: Shape) -> bool:
    return decorator.kind is Kind.CALL and decorator.last_word in ("parametrize", "case", "test_case")


def is_fixture(definition: Shape) -> bool:
    return definition.kind is Kind.FUNCTION and any(each.last_word == "fixture" for each in definition.parts[2:])


def of_fixture(function: Shape) -> list[Shape]:
    options = (each for decorator in function.parts[2:] for each in decorator.parts[1:] if each.kind is Kind.PAIR)
    return [each.parts[1] for each in options if each.parts[0].text == "params"]


def looped(body: Shape, parameters: Shape, decorators: Sequence[Shape]) -> Shape:
    """A function's body, inside a loop for each table that its decorators give it."""
    cases = [each for each in decorators if is_table(each) and each.last_word != "parametrize"]
    if cases:  # Rust has an attribute for each row
        names = Shape(Kind.LIST, (each for each in parameters.parts if each.kind is Kind.NAME))
        rows = (Shape(Kind.LIST, each.parts[1:], "tuple") for each in cases)
        body = Shape(Kind.FOR, [names, Shape(Kind.LIST, rows), body], "cases")
    for each in decorators:
        if each.kind is Kind.CALL and each.last_word == "parametrize" and len(each.parts) > 2:
            target, table = (part.parts[1] if part.kind is Kind.PAIR else part for part in each.parts[1:3])
            body = Shape(Kind.FOR, [_named_by(target), table, body], "cases")
    return body


def _named_by(strings: Shape) -> Shape:
    if strings.kind is Kind.LIST:
        return Shape(Kind.LIST, map(_named_by, strings.parts))
    names = [Shape(Kind.NAME, text=name) for name in re.findall(r"\w+", strings.text)]
    return names[0] if len(names) == 1 else Shape(Kind.LIST, names)


def bound(target: Shape, value: Shape) -> Iterator[tuple[str, Shape]]:
    """The names in the target of an assignment or a loop, each with its part of the value."""
    if target.kind is Kind.NAME or target.kind is Kind.WORD:
        yield target.text, value
    elif target.kind is Kind.PAIR:
        yield from bound(target.parts[0], value)
    elif target.kind is Kind.LIST:
        is_written_out = value.kind in (Kind.LIST, Kind.PAIR) and len(value.parts) == len(target.parts)
        for place, each in enumerate(target.parts):
            yield from bound(each, value.parts[place] if is_written_out else member(value, word(str(place))))
    elif target is not NOTHING:
        for name in (each.text for each in within([target]) if each.kind is Kind.NAME):
            yield name, member(value, word(name))


def member(owner: Shape, name: Shape) -> Shape:
    if owner.kind in (Kind.LIST, "object") and len(owner.parts) < 100:
        for field in owner.parts:
            if field.kind is Kind.PAIR and field.parts[0] == name:
                return field.parts[1]
    return Shape(Kind.MEMBER, [owner, name])


def passed(parameters: Sequence[Shape], arguments: Sequence[Shape]) -> dict[str, Shape]:
    """What a call gives each name in a function's parameters."""
    values = {each.parts[0].text: each.parts[1] for each in parameters if each.kind is Kind.PAIR}
    in_order = [each for each in arguments if each.kind is not Kind.PAIR]
    for place, parameter in enumerate(parameters):
        if re.search("splat|rest", parameter.kind):
            values |= bound(parameter, Shape(Kind.LIST, arguments[place:]))
        elif place < len(in_order):
            values |= bound(parameter, in_order[place])
    return values | {each.parts[0].text: each.parts[1] for each in arguments if each.kind is Kind.PAIR}
