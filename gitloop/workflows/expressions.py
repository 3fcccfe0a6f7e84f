"""GitHub's `${{ expressions }}`. What only a real run could tell is unknown, and so is all that depends on it."""

import json
import math
import operator
import re
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

from gitloop.workflows.model import ONLY_IN_CI, SECRET

_TOKEN = r"\s*('(?:[^']|'')*'|-?\d[\w.]*|[A-Za-z_][\w-]*|[=!<>]=|&&|\|\||\S)"
_EMBEDDED = r"\$\{\{((?:'(?:[^']|'')*+'|[^'])*?)\}\}"
_CONSTANTS = {"true": True, "false": False, "null": None}
_COMPARISONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le}
_COMPARISONS |= {">": operator.gt, ">=": operator.ge}


class Unknown(Enum):
    """Its value says why a step that needs it can't be taken."""

    VALUE = ONLY_IN_CI
    SECRET = SECRET


class Partial(dict[str, Any]):
    """A context of which only some keys are known."""


def evaluate(expression: str, context: Mapping[str, Any]) -> Any:
    parser = _Parser(re.findall(_TOKEN, expression), context)
    try:
        value = parser.either()
    except (IndexError, KeyError, TypeError, ValueError, RecursionError):  # CI would refuse it too
        return Unknown.VALUE
    return Unknown.VALUE if parser.tokens else value


def filled(value: Any, context: Mapping[str, Any]) -> Any:
    """Text that is one expression keeps that one's type. Lists and tables are filled in item by item."""
    if isinstance(value, list):
        return [filled(each, context) for each in value]
    if isinstance(value, dict):
        return {key: filled(each, context) for key, each in value.items()}
    if not isinstance(value, str):
        return value
    parts = re.split(_EMBEDDED, value, flags=re.DOTALL)
    results = [evaluate(each, context) for each in parts[1::2]]
    if len(results) == 1 and not (parts[0] + parts[2]).strip():
        return results[0]
    parts[1::2] = map(as_text, results)
    return _unknown_among(*results) or "".join(parts)


def may_hold(condition: Any, context: Mapping[str, Any]) -> bool:
    """For an `if`. One that is unknown may."""
    if not isinstance(condition, str):
        return True
    value = filled(condition, context) if "${{" in condition else evaluate(condition, context)
    return _is_truthy(value)


def as_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def _is_truthy(value: Any) -> bool:
    """The file's booleans were read as text."""
    return value not in (False, None, "", "false")


def _unknown_among(*values: Any) -> Unknown | None:
    return next((each for each in (Unknown.SECRET, Unknown.VALUE) if any(each is value for value in values)), None)


def _compare(symbol: str, left: Any, right: Any) -> bool:
    """Text is compared without case, and all else as numbers."""
    if not isinstance(left, float) and not isinstance(right, float):
        return bool(_COMPARISONS[symbol](as_text(left).lower(), as_text(right).lower()))
    return bool(_COMPARISONS[symbol](_number(left), _number(right)))


def _number(value: Any) -> float:
    try:
        return float(value or 0)
    except (TypeError, ValueError):
        return math.nan


def _member(value: Any, key: Any) -> Any:
    if unknown := _unknown_among(value, key):
        return unknown
    if isinstance(value, list):
        return value if key == "*" or not value else value[int(key)]
    found = {name.lower(): each for name, each in value.items()} if isinstance(value, dict) else {}
    return found.get(as_text(key).lower(), Unknown.VALUE if isinstance(value, Partial) else None)


def _contains(whole: Any, part: Any) -> bool:
    if isinstance(whole, list):
        return any(_compare("==", each, part) for each in whole)
    return as_text(part).lower() in as_text(whole).lower()


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "contains": _contains,
    "startswith": lambda whole, part: as_text(whole).lower().startswith(as_text(part).lower()),
    "endswith": lambda whole, part: as_text(whole).lower().endswith(as_text(part).lower()),
    "format": lambda form, *values: re.sub(r"\{(\d+)\}", lambda found: as_text(values[int(found[1])]), form),
    "join": lambda values, gap=",": gap.join(map(as_text, values)) if isinstance(values, list) else values,
    "fromjson": lambda value: json.loads(as_text(value), parse_int=str, parse_float=str),
    "success": lambda: True,
    "always": lambda: True,
    "failure": lambda: False,
    "cancelled": lambda: False,
}


class _Parser:
    """It evaluates as it reads. Each method takes what binds more tightly than the one before."""

    def __init__(self, tokens: list[str], context: Mapping[str, Any]) -> None:
        self.tokens = tokens[::-1]
        self._context = context

    def either(self) -> Any:
        value = self._both()
        while self._take("||"):
            other = self._both()
            if isinstance(value, Unknown):
                value = _unknown_among(value, other)
            elif not _is_truthy(value):
                value = other
        return value

    def _both(self) -> Any:
        value = self._comparison()
        while self._take("&&"):
            other = self._comparison()
            if isinstance(value, Unknown) and _is_truthy(other):
                value = _unknown_among(value, other)
            elif _is_truthy(value):
                value = other
        return value

    def _comparison(self) -> Any:
        value = self._negation()
        while symbol := self._take(*_COMPARISONS):
            other = self._negation()
            value = _unknown_among(value, other) or _compare(symbol, value, other)
        return value

    def _negation(self) -> Any:
        if not self._take("!"):
            return self._members()
        value = self._negation()
        return _unknown_among(value) or not _is_truthy(value)

    def _members(self) -> Any:
        value = self._operand()
        while opening := self._take(".", "["):
            value = _member(value, self.tokens.pop() if opening == "." else self._up_to("]"))
        return value

    def _operand(self) -> Any:
        token = self.tokens.pop()
        if token == "(":
            return self._up_to(")")
        if token[0] == "'":
            return token[1:-1].replace("''", "'")
        if re.match(r"-?\d", token):
            return float(token)
        name = token.lower()
        if not self._take("("):
            return _CONSTANTS[name] if name in _CONSTANTS else self._context.get(name, Unknown.VALUE)
        arguments = []
        while not self._take(")"):
            arguments.append(self.either())
            self._take(",")
        return _unknown_among(*arguments) or (_FUNCTIONS[name](*arguments) if name in _FUNCTIONS else Unknown.VALUE)

    def _up_to(self, closing: str) -> Any:
        value = self.either()
        if not self._take(closing):
            raise ValueError(closing)
        return value

    def _take(self, *symbols: str) -> str | None:
        return self.tokens.pop() if self.tokens and self.tokens[-1] in symbols else None
