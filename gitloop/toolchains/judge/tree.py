"""The files of one tree, read as they are asked for."""

import fnmatch
import posixpath
from collections.abc import Callable, Iterable
from functools import cached_property

from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.git.trees import Entry
from gitloop.policy.document import Invalid
from gitloop.toolchains.formats import Settings

_MOST_LINKS = 8


class Tree:
    def __init__(self, repo: Repo, name: str, read: Callable[[str, bytes], Settings]) -> None:
        self._read = read
        self._repo = repo
        self._name = name
        self._entries: dict[str, Entry | None] = {}
        self._settings: dict[str, Settings] = {}

    def entry(self, path: str) -> Entry | None:
        """Of a file or a link."""
        if path not in self._entries:
            self._entries[path] = trees.entries(self._repo, self._name, path).get(path) if path else None
        return self._entries[path]

    def has(self, path: str) -> bool:
        """A file or a folder."""
        return not path or bool(trees.entries(self._repo, self._name, path))

    def below(self, *folders: str) -> list[str]:
        return list(trees.entries(self._repo, self._name, *folders))

    @cached_property
    def paths(self) -> list[str]:
        """This starts git, which the other methods don't."""
        return list(trees.entries(self._repo, self._name))

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in self.paths:
            found.setdefault(posixpath.basename(path), []).append(path)
        return found

    def named(self, patterns: Iterable[str]) -> list[str]:
        """The files that `is_named` so, in any folder."""
        found: list[str] = []
        for pattern in patterns:
            last = posixpath.basename(pattern)
            names = fnmatch.filter(self._by_name, last) if is_glob(last) else [last]
            found += (path for name in names for path in self._by_name.get(name, ()) if is_named(path, [pattern]))
        return list(dict.fromkeys(found))

    def matching(self, pattern: str) -> list[str]:
        """As a shell would expand it, from the root."""
        return [path for path in self.paths if is_match(path, pattern)] if is_glob(pattern) else [pattern]

    def with_links(self, path: str) -> list[str]:
        """The path, and those that it leads to."""
        chain = [path]
        while len(chain) < _MOST_LINKS and (entry := self.entry(chain[-1])) and entry.mode == trees.SYMLINK:
            end = inside(posixpath.dirname(chain[-1]), trees.content(self._repo, entry.oid).decode(errors="replace"))
            if not end:
                break
            chain.append(end)
        return chain

    def content(self, path: str) -> bytes:
        """Through links. Empty if there is no such file."""
        entry = self.entry(self.with_links(path)[-1])
        return trees.content(self._repo, entry.oid) if entry and entry.mode != trees.SUBMODULE else b""

    def text(self, path: str) -> str:
        return self.content(path).decode("utf-8-sig", errors="surrogateescape")

    def settings(self, path: str) -> Settings:
        """Raises `Invalid`."""
        if path not in self._settings:
            self._settings[path] = self._read(path, self.content(path)) if self.entry(path) else {}
        return self._settings[path]

    def readable_settings(self, path: str) -> Settings:
        """To find what else to look at. A change to a file that can't be read is held for that."""
        try:
            return self.settings(path)
        except Invalid:
            return {}


def inside(folder: str, word: str) -> str | None:
    """The path from the root, which itself is "". None for one that leads out."""
    path = posixpath.normpath(posixpath.join(folder, word))
    if path.startswith(("/", "../")) or path == ".." or "\0" in path:
        return None
    return "" if path == "." else path


def upwards(folder: str) -> list[str]:
    """The folder and those above it, nearest first."""
    parts = folder.split("/") if folder else []
    return ["/".join(parts[:depth]) for depth in range(len(parts), -1, -1)]


def is_glob(word: str) -> bool:
    return "*" in word or "?" in word


def is_match(path: str, pattern: str) -> bool:
    return ("**" in pattern or path.count("/") == pattern.count("/")) and fnmatch.fnmatchcase(path, pattern)


def is_named(path: str, patterns: Iterable[str]) -> bool:
    """Whether its last parts match one of these."""
    parts = path.split("/")
    return any(fnmatch.fnmatchcase("/".join(parts[-1 - pattern.count("/") :]), pattern) for pattern in patterns)
