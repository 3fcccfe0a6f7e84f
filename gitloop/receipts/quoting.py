"""Whether what a worker declares repeats private text that it was shown."""

from collections.abc import Iterable, Iterator
from typing import Any

_LENGTH = 10  # characters. Chance matches are common, and only keep a declaration in this clone


def quotes(said: Any, shown: Iterable[str]) -> bool:
    """`said` is text, or JSON that holds some."""
    pieces = {piece for text in shown for piece in _pieces(text)}
    return any(piece in pieces for text in _texts(said) for piece in _pieces(text))


def _pieces(text: str) -> Iterator[str]:
    flat = " ".join(text.split())
    return (flat[start : start + _LENGTH] for start in range(len(flat) - _LENGTH + 1))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif value is not None:
        yield str(value)
