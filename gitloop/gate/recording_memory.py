"""What recording has found out, and would find again. To lose it costs only time."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from gitloop import files
from gitloop.checks.checker import Checker
from gitloop.escapes.kept import Kept
from gitloop.gate.change import Change
from gitloop.gate.guards.interface import MergedChange
from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.policy.config import CONFIG, Config
from gitloop.source import file_kinds

if TYPE_CHECKING:
    from gitloop.escapes.ledger.record import Escape


class Tried(msgspec.Struct):
    """What a change's tests showed on the target's code."""

    base: str  # the tree that they ran on
    change: str  # the id of the one that asked. With --no-cache, only that finds it again
    record: dict[str, Any] | None = None  # if they prove that it fixes a bug


def unless_tried(
    checker: Checker, merged: MergedChange, key: str, attempt: Callable[["Escape | None"], "Escape | None"]
) -> "Escape | None":
    """A batch builds a change several times, and `land` follows `check`. `attempt` gets the record of another base."""
    from gitloop.escapes.ledger.record import Escape

    kept = Kept(checker.repo, "tried", Tried)
    base, change = merged.base, merged.change
    earlier = kept.values.get(key)
    if earlier and not change.use_cache and earlier.change != change.id:
        earlier = None
    record = None
    with suppress(msgspec.ValidationError):
        record = msgspec.convert(earlier.record, Escape | None) if earlier else None
    if not earlier or earlier.base != checker.repo.tree(base):
        try:
            record = attempt(record)
        finally:
            checker.gate.checkout(base)  # a batch's next merge takes its attributes from there
        kept.add(key, Tried(checker.repo.tree(base), change.id, msgspec.to_builtins(record)))
    return record


def forget_record(repo: Repo, change: Change, key: str, base: str) -> None:
    """So that the change's next candidate on this base has none."""
    Kept(repo, "tried", Tried).add(key, Tried(repo.tree(base), change.id))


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
