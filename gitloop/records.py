"""What all stored records share: ids, times and one JSON form."""

import hashlib
import json
import os
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec


def new_id() -> str:
    return os.urandom(8).hex()


def now(after: Iterable[str] = ()) -> str:
    """Later than the times in `after`, even if the clock has been set back since."""
    moment = max([datetime.now(UTC), *(datetime.fromisoformat(each) + timedelta(milliseconds=1) for each in after)])
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Record(msgspec.Struct, kw_only=True):
    v: int = 1
    id: str = msgspec.field(default_factory=new_id)
    at: str = msgspec.field(default_factory=now)


def readable(text: str) -> str:
    """`text` with the bytes that aren't UTF-8, as in some file names, replaced."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def encode(value: Any) -> bytes:
    """Compact JSON with sorted keys. msgspec's own encoder raises on file names that aren't UTF-8."""
    text = json.dumps(_builtins(value), sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return readable(text).encode()


def _builtins(value: Any) -> Any:
    return msgspec.to_builtins(value, enc_hook=os.fspath)


def digest(value: Any) -> str:
    return hashlib.sha256(encode(value)).hexdigest()
