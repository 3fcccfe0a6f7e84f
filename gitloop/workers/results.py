"""What a worker says of its work: in a file, or at the end of an agent's last message."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gitloop import progress
from gitloop.policy import document
from gitloop.receipts.record import Claimed

_LARGEST = 1 << 20
_LONGEST_KEPT = 8000
_MOST_STARTS = 200


def from_file(path: Path, stored: Callable[[str], str]) -> dict[str, Any]:
    """One that can't be read counts as none, with a warning."""
    if not path.is_file() or path.is_symlink():  # a link could name a file that its sandbox hides
        return {}
    try:
        if path.stat().st_size > _LARGEST:
            raise document.Invalid("it is larger than 1 MiB")
        said = json.loads(path.read_bytes())
        if not isinstance(said, dict):
            raise document.Invalid("expected a JSON object")
        return _cleaned(said, stored)
    except (document.Invalid, ValueError, RecursionError) as error:
        progress.warn(f"its result file was ignored: {error}")
        return {}


def from_message(message: str, stored: Callable[[str], str]) -> dict[str, Any]:
    """Only an object that begins a line and ends the message: one that it merely quotes might come from the diff."""
    text = message.rstrip().removesuffix("```").rstrip()
    if not text.endswith("}"):
        return {}
    starts = [found.end() - 1 for found in re.finditer(r"^(?:```(?:json)?)?[ \t]*\{", text, re.MULTILINE)]
    for start in reversed(starts[-_MOST_STARTS:]):
        try:
            return _cleaned(json.loads(text[start:]), stored)
        except (document.Invalid, ValueError, RecursionError):
            continue
    return {}


def _cleaned(said: dict[str, Any], stored: Callable[[str], str]) -> dict[str, Any]:
    def clean(value: Any) -> Any:
        if isinstance(value, dict):
            return {stored(key): clean(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(clean, value))
        return stored(value) if isinstance(value, str) else value

    document.refuse_if_deep(said)
    # NaN is Python's addition to JSON, and other readers of receipts would fail on it.
    found: dict[str, Any] = json.loads(json.dumps(clean(said)), parse_constant=str)
    return found


def as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [value] if value else []


def claimed(result: dict[str, Any], message: str | None) -> Claimed | None:
    """The work is judged by the checks, so claims that can't be read are only a warning."""
    said = {key: result[key] for key in ("summary", "contract") if result.get(key) is not None}
    said |= {"risks": as_list(result.get("risks")), "message": message and message[-_LONGEST_KEPT:]}
    try:
        return document.convert(said, Claimed) if result or message else None
    except document.Invalid as error:
        progress.warn(f"its result was ignored: {error}")
        return Claimed(message=said["message"]) if message else None
