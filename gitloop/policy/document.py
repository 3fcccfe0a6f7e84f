"""Turn a file that a person wrote into typed records, with errors that name the place."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Container, Hashable
from functools import cache, partial
from itertools import chain
from typing import Any, TypeVar, cast

import msgspec
from msgspec import inspect

from gitloop.errors import did_you_mean

T = TypeVar("T")
_WORDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a decimal number",
    "bool": "a boolean",
    "array": "a list",
    "object": "a table",
}


LARGEST = 16 << 20
DEEPEST = 64
_TOO_DEEP = f"it is nested too deeply: more than {DEEPEST} levels"
# tomllib takes quadratic time over such a key, so it must not get to see one.
_ENDLESS_KEY = re.compile(
    rf"""(?:^|[\[{{,])[ \t]*+(?:(?:[\w-]++|"(?:\\.|[^"\\\n])*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){{{DEEPEST}}}""",
    re.MULTILINE,
)


class Invalid(Exception):
    pass


def parse_toml(data: bytes) -> dict[str, Any]:
    table: dict[str, Any] = _parse(data, "TOML", _toml)
    return table


def parse_json(data: bytes) -> Any:
    return _parse(data, "JSON", partial(json.loads, object_pairs_hook=_unambiguous))


def _parse(data: bytes, language: str, loads: Callable[[bytes], Any]) -> Any:
    if len(data) > LARGEST:
        raise Invalid(f"it is larger than {LARGEST >> 20} MiB")
    try:
        value = loads(data)
        refuse_if_deep(value)
        json.dumps(value, ensure_ascii=False, default=str).encode()  # fails on a lone surrogate
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise Invalid(f"line {line} is not UTF-8; save the file as UTF-8") from None
    except UnicodeEncodeError as error:
        raise Invalid(f"it holds {error.object[error.start]!a}, an escape sequence that is no character") from None
    except ValueError as error:
        raise Invalid(f"not valid {language}: {error}") from None
    except RecursionError:
        raise Invalid(_TOO_DEEP) from None
    return value


def _toml(data: bytes) -> dict[str, Any]:
    text = data.decode("utf-8-sig")
    if _ENDLESS_KEY.search(text):
        raise Invalid(_TOO_DEEP)
    return tomllib.loads(text)


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = dict(pairs)
    if len(table) < len(pairs):
        twice = Counter(key for key, _ in pairs).most_common(1)[0][0]
        first = json.dumps(dict(pairs[:1]))[1:-1][:60]
        raise Invalid(f"the key {json.dumps(twice)} is given twice, in the object that begins with {first}")
    return table


def refuse_if_newer(table: Any, key: str) -> None:
    version = table.get(key) if isinstance(table, dict) else None
    if isinstance(version, int) and version > 1:
        raise Invalid(f"version {version} needs a newer gitloop; this one reads version 1")


def refuse_if_deep(value: Any) -> None:
    level = [value]
    for _ in range(DEEPEST + 1):
        inside = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = list(chain.from_iterable(inside))
        if not level:
            return
    raise Invalid(_TOO_DEEP)


@cache
def _struct(kind: Hashable) -> inspect.StructType:
    info = inspect.type_info(kind)
    assert isinstance(info, inspect.StructType)
    return info


def convert(value: Any, kind: type[T], place: str = "", top_keys: Container[str] = ()) -> T:
    """msgspec's own errors give neither a table's name nor the nearest key, so each table is checked by itself."""
    info = _struct(cast(Hashable, kind))
    where = f" in {place}" if place else ""
    if isinstance(value, dict):
        fields = {field.encode_name: field.type for field in info.fields}
        for key, item in value.items():
            if key not in fields:
                hint = "; it belongs above the first table" if key in top_keys else did_you_mean(key, fields, cutoff=0)
                raise Invalid(f'unknown key "{key}"{where}{hint}')
            _descend(item, fields[key], f"{place}.{key}" if place else key, top_keys if place else fields)
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise Invalid(_reworded(error, info, place)) from None


def _reworded(error: msgspec.ValidationError, info: inspect.StructType, place: str) -> str:
    """msgspec's message, in the words of someone who edits the file."""
    cause, _, path = str(error).partition(" - at `$")
    key = path.strip(".`").replace("[...]", "")
    cause = re.sub(r"(?:(?<=Expected )|(?<=got ))`([a-z |]+)`", _in_words, cause)
    cause = cause.replace("Object missing required field", "missing the key").replace("enum ", "")
    cause = re.sub(r"Expected text matching regex.*", "it is not in the form that gitloop writes", cause)
    message = cause[:1].lower() + cause[1:]
    choices = _choices(info, key) if "invalid value" in cause.lower() else ()
    if choices:
        message += f"; use {' or '.join(map(repr, choices))}"
    spot = ".".join(filter(None, (place, key)))
    return f"{spot}: {message}" if spot else message


def _choices(info: inspect.StructType, key: str) -> tuple[object, ...]:
    """The values that a key may have, if they are listed."""
    kinds = (field.type for field in info.fields if field.name == key)
    members = (member for kind in kinds for member in getattr(kind, "types", [kind]))
    return next((member.values for member in members if isinstance(member, inspect.LiteralType)), ())


def _in_words(types: re.Match[str]) -> str:
    return " or ".join(_WORDS.get(each, each) for each in types[1].removesuffix(" | null").split(" | "))


def _descend(value: Any, info: inspect.Type, place: str, top_keys: Container[str]) -> None:
    if isinstance(info, inspect.StructType):
        convert(value, info.cls, place, top_keys)
    elif isinstance(info, inspect.UnionType) and isinstance(value, dict):
        for member in info.types:
            _descend(value, member, place, top_keys)
    elif isinstance(info, inspect.DictType) and isinstance(value, dict):
        for name, item in value.items():
            _descend(item, info.value_type, f"{place}.{name}", top_keys)
