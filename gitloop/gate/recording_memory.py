"""What recording has found out, and would find again. To lose it costs only time."""

from contextlib import suppress
from typing import Any

import msgspec

from gitloop import files
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy.config import CONFIG, Config
from gitloop.source import file_kinds

_MOST_LOOKS = 100


class Look(msgspec.Struct):
    """At whether a change fixes a bug."""

    base: str = ""  # the tree that its tests ran on
    record: dict[str, Any] | None = None  # if they prove that it does
    is_void: bool = False  # the check turned out not to run them


def recall(repo: Repo, key: str) -> Look | None:
    return _looks(repo).get(key)


def remember(repo: Repo, key: str, look: Look) -> None:
    others = [(name, each) for name, each in _looks(repo).items() if name != key]
    files.write_atomically(
        repo.live / "ledger" / "looks", msgspec.json.encode(dict([*others, (key, look)][-_MOST_LOOKS:]))
    )


def _looks(repo: Repo) -> dict[str, Look]:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(_read(repo, "looks"), type=dict[str, Look])
    return {}


def nothing_waits(repo: Repo, state: tuple[str | None, str | None]) -> bool:
    """`state` is the commit of the notes, and the tree of the tracked records."""
    return _read(repo, "complete") == repr(state).encode()


def note_that_nothing_waits(repo: Repo, state: tuple[str | None, str | None]) -> None:
    with suppress(OSError):
        files.write_atomically(repo.live / "ledger" / "complete", repr(state).encode())


def note_objection(repo: Repo, tree: str) -> None:
    """A check passed this tree, and failed it with a record added."""
    files.write_atomically(repo.live / "ledger" / "objection", tree.encode())


def is_objected_to(repo: Repo, config: Config, tree: str) -> bool:
    """Until a file changes that may be a setting of that check. Otherwise each landing would fail once."""
    then = _read(repo, "objection").decode(errors="replace")
    if not then or not repo.has(then):
        return False
    from gitloop.toolchains.loosening import Judge

    changed = trees.changed_paths(repo, then, tree)
    may_be_settings = (path for path in changed if file_kinds.is_product(path) and not file_kinds.is_source(path))
    return CONFIG not in changed and not any(may_be_settings) and Judge(repo, tree, config).files().isdisjoint(changed)


def _read(repo: Repo, name: str) -> bytes:
    with suppress(OSError):
        return (repo.live / "ledger" / name).read_bytes()
    return b""
