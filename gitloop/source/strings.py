"""One shape for a string, whether it is put together by a template, by `+` or by `format`."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from string import Formatter

from gitloop.source.shape import Kind, Shape, word

TEMPLATE = "template"


def literal(content: str, *, is_raw: bool = False) -> Shape:
    return Shape(Kind.STRING, text=content if is_raw else re.sub(r"""\\([\\"'`])""", r"\1", content))


def joined(pieces: Iterable[Shape]) -> Shape:
    flat = (each for piece in pieces for each in (piece.parts if piece.kind == TEMPLATE else [piece]))
    parts: list[Shape] = []
    for is_text, run in groupby(flat, lambda each: each.kind is Kind.STRING and not each.parts):
        alike = list(run)
        parts += [Shape(Kind.STRING, text="".join(each.text for each in alike))] if is_text else alike
    parts = [each for each in parts if each.parts or each.text] or [Shape(Kind.STRING)]
    return parts[0] if len(parts) == 1 and parts[0].kind is Kind.STRING else Shape(TEMPLATE, parts)


def is_string(shape: Shape) -> bool:
    return shape.kind in (Kind.STRING, TEMPLATE)


def field(value: Shape, how: str) -> Shape:
    """`how` is a conversion and a format, as in `!r:>4`."""
    return Shape("formatted", [value, word(how)]) if how else value


def formatted(pattern: Shape, arguments: Sequence[Shape]) -> Shape | None:
    """Python's `pattern.format(*arguments)`. None unless each field is plainly one of them."""
    values = {each.parts[0].text: each.parts[1] for each in arguments if each.kind is Kind.PAIR}
    values |= {str(place): each for place, each in enumerate(arguments) if each.kind is not Kind.PAIR}
    pieces = []
    try:
        for place, (text, name, form, conversion) in enumerate(Formatter().parse(pattern.text)):
            pieces.append(Shape(Kind.STRING, text=text))
            if name is not None:
                how = (f"!{conversion}" if conversion else "") + (f":{form}" if form else "")
                pieces.append(field(values[name or str(place)], how))
    except (KeyError, ValueError):
        return None
    return joined(pieces)
