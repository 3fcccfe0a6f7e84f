"""What a replay has found. To read it runs nothing."""

from collections import Counter
from typing import Literal

from msgspec import Struct

from gitloop.escapes.kept import Kept
from gitloop.git.repo import Repo
from gitloop.records import digest

Result = Literal["caught", "missed", "stale"]


class Replayed(Struct, kw_only=True):
    id: str  # of its record, or else the start of its fix's commit
    result: Result
    reason: str
    proven: bool  # the record claims that the gate catches it
    summary: str
    fix: str | None  # None if this clone lacks it
    paths: list[str]  # of its fix
    has_tests: bool  # its fix came with some, or its record names a check
    is_back: bool = False  # its fix has been undone
    path: str | None = None  # where the bug would be today
    line: int | None = None
    tip: str  # the commit of the target that it was put into


def id_for(fix: str) -> str:
    """Of a fix that has no record."""
    return fix[:12]


def remember(repo: Repo, replayed: Replayed) -> None:
    Kept(repo, "results", Replayed).add(replayed.id, replayed)


def known(repo: Repo, tip: str) -> list[Replayed]:
    """The latest result of each fix, if it is for this commit or an earlier one."""
    every = Kept(repo, "results", Replayed).values.values()
    tips = {each for each in {result.tip for result in every} if repo.is_commit(each) and repo.contains(tip, each)}
    return [result for result in every if result.tip in tips]


def stamp(repo: Repo) -> str:
    """It changes whenever a replay has found something."""
    return digest(Kept(repo, "results", Replayed).values)


class Cluster(Struct):
    path: str
    escapes: int
    missed: int


def clusters(results: list[Replayed]) -> list[Cluster]:
    """The files that were fixed more than once, most often first."""
    every = Counter(path for each in results for path in each.paths)
    missed = Counter(path for each in results if each.result == "missed" for path in each.paths)
    return [Cluster(path, count, missed[path]) for path, count in every.most_common() if count > 1]
