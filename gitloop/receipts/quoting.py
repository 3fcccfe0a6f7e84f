"""Whether what a worker declares repeats private text that it was shown."""

from collections.abc import Iterable, Iterator
from typing import Any

_RUN = 10  # characters. Chance matches are common, and only keep a declaration in this clone


def quotes(said: Any, shown: Iterable[str]) -> bool:
    """`said` is text, or JSON that holds some."""
    runs = {run for text in shown for run in _runs(text)}
    return any(run in runs for text in _texts(said) for run in _runs(text))


def _runs(text: str) -> Iterator[str]:
    flat = " ".join(text.split())
    return (flat[start : start + _RUN] for start in range(len(flat) - _RUN + 1))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif value is not None:
        yield str(value)
