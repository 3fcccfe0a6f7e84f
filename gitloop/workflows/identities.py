"""How the config names a command in CI: the same for each version in a matrix, and on each machine."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_VERSION = r"\d\.\d|\bpy(py)?\d"


class Identity(NamedTuple):
    command: str
    folder: str = ""
    shard: str = ""

    def __str__(self) -> str:
        return (
            (f"cd {self.folder}; " if self.folder else "") + self.command + (f" # {self.shard}" if self.shard else "")
        )

    def is_extended_by(self, other: "Identity") -> bool:
        """Whether the other is the same command, with more arguments or behind a launcher."""
        remaining = map(_plain, other.command.split())
        return self[1:] == other[1:] and all(_plain(word) in remaining for word in self.command.split())


def _plain(word: str) -> str:
    return word.strip("\"'").removeprefix("./").removesuffix("/")


def parse(text: str) -> Identity:
    found = re.fullmatch(r"(?:cd ([^;]*); )?(.*?)(?: # ([^#]*))?", text, re.DOTALL)
    assert found
    return Identity(found[2], found[1] or "", found[3] or "")


def masked(command: str, machine: Iterable[str]) -> str:
    """Its words, with a `*` for each version, and for each of the values that describe the machine."""
    values = "|".join(re.escape(value) for value in machine if value) or "(?!)"

    def mask(word: str) -> str:
        if re.search(_VERSION, word):
            return re.sub(r"(?:pypy-?|py)?\d[\d.]*t?", "*", word)
        return re.sub(rf"(?<![A-Za-z\d])(?:{values})(?![A-Za-z\d])", "*", word)

    return " ".join(map(mask, command.split()))
