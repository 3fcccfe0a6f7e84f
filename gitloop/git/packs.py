"""Packs: to carry commits to a repository that shares no files, and to keep new objects from a running `git gc`."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

from gitloop import files
from gitloop.errors import Blocked
from gitloop.git.cli import GitError, revision_lines
from gitloop.git.repo import Repo

_PIECE = 8 << 20


def pieces(repo: Repo, wanted: Iterable[str], known: Iterable[str]) -> Iterator[bytes]:
    """A pack of what `wanted` has and `known` lacks."""
    from more_itertools import constrained_batches

    # --shallow leaves out all that the known commits hold, and not just those at the boundary.
    options = ("--revs", "--thin", "--shallow", "--delta-base-offset", "--stdout", "-q")
    pack = repo.git.lines("pack-objects", *options, input=revision_lines(wanted, filter(repo.is_commit, known)))
    return map(b"".join, constrained_batches(pack, _PIECE, strict=False))


def unpack(repo: Repo, pack: bytes) -> None:
    repo.git.run("unpack-objects", "-q", "--strict", input=pack)


def keep(repo: Repo, pack: Path) -> None:
    """For one that may be large."""
    with pack.open("rb") as source:
        repo.git.run("index-pack", "--stdin", "--fix-thin", input=source)


class Pruned(Blocked):
    def __init__(self) -> None:
        message = (
            "Objects that gitloop had just written are gone, as `git gc --prune=now` does to them. "
            "This step was not taken. Try again when that has ended."
        )
        super().__init__("objects-pruned", message, "git loop doctor")


def is_gc_at_work(repo: Repo) -> bool:
    """Now, or so lately that it may have pruned what this process wrote. Each gc rewrites packed-refs."""
    with suppress(FileNotFoundError):
        if (repo.common / "packed-refs").stat().st_mtime >= max(repo.opened_at, time.time() - 60):
            return True
    return (repo.common / "gc.pid").exists()


@contextmanager
def pinned(repo: Repo, wanted: Iterable[str], known: Iterable[str]) -> Iterator[None]:
    """Read back all that `wanted` has and `known` lacks, into a pack that no gc touches while a ref is being written.

    Looking is not enough: a `git prune` that is under way deletes loose objects that have become reachable since it
    began. Raises `Pruned` if any is gone already.
    """
    revisions = revision_lines(wanted, filter(repo.has, known))
    with TemporaryFile() as pack:
        try:
            pack.writelines(repo.git.lines("pack-objects", "--revs", "--stdout", "-q", input=revisions))
        except GitError:
            raise Pruned from None
        pack.seek(0)
        name = repo.git.run("index-pack", "--stdin", "--keep=gitloop", input=pack).stdout.split()[1].decode()
    try:
        yield
    finally:
        files.remove(repo.common / f"objects/pack/pack-{name}.keep", within=repo.common / "objects")
