"""A project's files, as a toolchain looks through them."""

from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

from msgspec import Struct

from gitloop.errors import UsageError, edit
from gitloop.git.cli import Git
from gitloop.policy import document
from gitloop.policy.values import matcher

# A project in one of these is a sample, or someone else's.
_NOT_MEMBERS = {"testdata", "vendor", "node_modules", "fixtures", "__fixtures__", "third_party"}


class Project(Struct):
    root: Path
    names: list[str]  # its files, but for the ignored

    @classmethod
    def at(cls, root: Path) -> "Project":
        return cls(root, Git(root).fields("ls-files", "-z", "-c", "-o", "--exclude-standard"))

    def has(self, *patterns: str) -> bool:
        return any(map(matcher(patterns), self.names))

    def present(self, *patterns: str) -> list[str]:
        return list(filter(self.has, patterns))

    def matching(self, *patterns: str) -> list[str]:
        return list(filter(matcher(patterns), self.names))

    def members(self, *manifests: str) -> list[str]:
        """The folders below the root that hold one of these files."""
        folders = dict.fromkeys(PurePosixPath(name).parent for name in self.matching(*manifests))
        return [str(folder) for folder in folders if folder.parts and _NOT_MEMBERS.isdisjoint(folder.parts)]

    def text(self, name: str) -> str:
        path = self.root / name
        return path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""

    def table(self, name: str, parse: Callable[[bytes], Any]) -> dict[str, Any]:
        try:
            found = parse((self.root / name).read_bytes()) if (self.root / name).is_file() else {}
        except (ValueError, document.Invalid) as error:
            raise UsageError("bad-project", f"Can't read {name}: {error}", edit(self.root / name)) from None
        return found if isinstance(found, dict) else {}
