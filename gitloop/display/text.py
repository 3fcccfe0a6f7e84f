"""Small pieces of text."""

import re

from gitloop.records import encode, readable

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Names, messages and output come from workers, and must not steer the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], readable(text))


def one_line(text: str, width: int = 72) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else text[: width - 1] + "…"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def aligned(rows: list[list[str]]) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def size(count: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if count < 1000:
            return f"{count:.0f} {unit}"
        count /= 1000
    return f"{count:.1f} GB"


def envelope(command: str, data: object, error: dict[str, str] | None, warnings: list[str], next: list[str]) -> bytes:
    """What `--json` prints, and the API answers."""
    fields = {"ok": not error, "command": command, "data": data, "error": error, "warnings": warnings, "next": next}
    return encode(fields) + b"\n"
