"""Results of runs that are kept in the git folder, so that the next command needn't make them again."""

from contextlib import suppress
from typing import Generic, TypeVar

import msgspec

from gitloop import files
from gitloop.git.repo import Repo

T = TypeVar("T")
_MOST_KEPT = 2000


class Kept(Generic[T]):
    """The latest values, by key. To lose them only costs runs."""

    def __init__(self, repo: Repo, name: str, kind: type[T]) -> None:
        self._path = repo.live / "ledger" / f"{name}.json"
        self._kind = kind
        self.values = self._read()

    def _read(self) -> dict[str, T]:
        with suppress(OSError, ValueError, msgspec.ValidationError):
            return files.read_json(self._path, dict[str, self._kind])  # type: ignore[name-defined]
        return {}

    def add(self, key: str, value: T) -> None:
        earlier = [item for item in self._read().items() if item[0] != key]  # another command may have added some
        self.values = dict([*earlier[-_MOST_KEPT:], (key, value)])
        files.write_json(self._path, self.values)
