"""Carry commits between repositories that share no files."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from gitloop.git.repo import Repo


def pieces(repo: Repo, wanted: Iterable[str], known: Iterable[str], size: int = 8 << 20) -> Iterator[bytes]:
    """A pack of what `wanted` has and `known` lacks."""
    revisions = "".join(f"{each}\n" for each in (*wanted, *(f"^{each}" for each in known if repo.is_commit(each))))
    held = bytearray()
    # --shallow leaves out all that the known commits hold, and not just those at the boundary.
    options = ("--revs", "--thin", "--shallow", "--delta-base-offset", "--stdout", "-q")
    for line in repo.git.lines("pack-objects", *options, input=revisions.encode()):
        held += line
        if len(held) >= size:
            yield bytes(held)
            held.clear()
    yield bytes(held)


def unpack(repo: Repo, pack: bytes) -> None:
    repo.git.run("unpack-objects", "-q", "--strict", input=pack)


def keep(repo: Repo, pack: Path) -> None:
    """For one that may be large."""
    with pack.open("rb") as source:
        repo.git.run("index-pack", "--stdin", "--fix-thin", input=source)
