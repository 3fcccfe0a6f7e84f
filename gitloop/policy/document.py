"""Turn a file that a person wrote into typed records, with errors that name the place."""

import json
import re
import tomllib
from collections.abc import Hashable
from functools import cache
from typing import Any, TypeVar, cast

import msgspec
from msgspec import inspect

from gitloop.errors import did_you_mean

T = TypeVar("T")
_WORDS = {"`str`": "text", "`int`": "a whole number", "`array`": "a list", "`object`": "a table", "`bool`": "a boolean"}


class Invalid(Exception):
    pass


def parse_toml(data: bytes) -> dict[str, Any]:
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise Invalid(f"line {line} is not UTF-8; save the file as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise Invalid(f"not valid TOML: {error}") from None
    except RecursionError:
        raise Invalid("it is nested too deeply") from None


def parse_json(data: bytes) -> Any:
    try:
        return json.loads(data)
    except ValueError as error:
        raise Invalid(f"not valid JSON: {error}") from None
    except RecursionError:
        raise Invalid("it is nested too deeply") from None


@cache
def _struct(kind: Hashable) -> inspect.StructType:
    info = inspect.type_info(kind)
    assert isinstance(info, inspect.StructType)
    return info


def convert(value: Any, kind: type[T], place: str = "") -> T:
    """msgspec's own errors give neither a table's name nor the nearest key, so each table is checked by itself."""
    info = _struct(cast(Hashable, kind))
    where = f" in {place}" if place else ""
    if isinstance(value, dict):
        fields = {field.encode_name: field.type for field in info.fields}
        for key, item in value.items():
            if key not in fields:
                raise Invalid(f'unknown key "{key}"{where}{did_you_mean(key, fields, cutoff=0)}')
            _descend(item, fields[key], f"{place}.{key}" if place else key)
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        key = path.strip(".`")
        for term, word in _WORDS.items():
            cause = cause.replace(term, word)
        cause = cause.replace("Object missing required field", "missing the key").replace("enum ", "")
        cause = re.sub(r"Expected text matching regex.*", "it is not in the form that gitloop writes", cause)
        asked = [field.type for field in info.fields if field.name == key and "invalid value" in cause.lower()]
        members = (each for whole in asked for each in getattr(whole, "types", [whole]))
        choices = next((each.values for each in members if isinstance(each, inspect.LiteralType)), ())
        allowed = f"; use {' or '.join(map(repr, choices))}" if choices else ""
        spot = ".".join(filter(None, (place, key)))
        raise Invalid(f"{spot + ': ' if spot else ''}{cause[:1].lower()}{cause[1:]}{allowed}") from None


def _descend(value: Any, info: inspect.Type, place: str) -> None:
    if isinstance(info, inspect.StructType):
        convert(value, info.cls, place)
    elif isinstance(info, inspect.UnionType) and isinstance(value, dict):
        for member in info.types:
            _descend(value, member, place)
    elif isinstance(info, inspect.DictType) and isinstance(value, dict):
        for name, item in value.items():
            _descend(item, info.value_type, f"{place}.{name}")
