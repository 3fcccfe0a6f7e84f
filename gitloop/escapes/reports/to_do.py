"""What a maintainer can act on: bugs that could come back, fixes without a test, and where fixes cluster. Pure."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from msgspec import Struct

from gitloop.errors import command

FIND = "git loop escape replay --infer"
PLAN = "git loop escape replay --infer --plan tests.toml"
_MOST_MONTHS = 18  # a longer trend goes by the year
_MOST_PERIODS = 30


class KnownFix(NamedTuple):
    """From a record, or from what its commit says."""

    commit: str | None
    record: str | None
    summary: str
    at: str
    paths: list[str]
    has_test: bool
    has_rule: bool = False
    lost: str | None = None  # why the proof in its record no longer holds
    replayed: Literal["caught", "missed", "stale"] | None = None
    why: str = ""  # the replay came out that way

    @property
    def could_come_back(self) -> bool:
        return bool(self.lost) or self.replayed == "missed"

    @property
    def is_stale(self) -> bool:
        return self.replayed == "stale"

    @property
    def is_unguarded(self) -> bool:
        """A test that came later, for whatever reason, guards it if a replay has seen that."""
        return not self.has_test and not self.has_rule and self.replayed != "caught"


class OpenFix(Struct):
    fix: str | None
    record: str | None
    summary: str
    at: str
    paths: list[str]
    why: str
    next: str
    had_proof: bool = False  # which no longer holds
    is_stale: bool = False  # a replay could not put its bug back


class FixedFile(Struct):
    path: str
    fixes: int
    unguarded: int
    could_come_back: int


class Period(Struct):
    period: str  # a month or a year
    with_test: int
    without_test: int


def could_come_back(fixes: Iterable[KnownFix]) -> list[OpenFix]:
    """Those that the gate once caught come first."""
    found = sorted((fix for fix in fixes if fix.could_come_back), key=lambda fix: not fix.lost)
    return [_open(fix, fix.lost, _replay(fix)) if fix.lost else _open(fix, fix.why, PLAN) for fix in found]


def unguarded(fixes: Iterable[KnownFix]) -> list[OpenFix]:
    """To replay a stale one again would show nothing."""
    return [
        _open(fix, "it came without a test", _show(fix) if fix.is_stale else _replay(fix))
        for fix in fixes
        if fix.is_unguarded
    ]


def _open(fix: KnownFix, why: str, next: str) -> OpenFix:
    return OpenFix(fix.commit, fix.record, fix.summary, fix.at, fix.paths, why, next, bool(fix.lost), fix.is_stale)


def _replay(fix: KnownFix) -> str:
    return command("git", "loop", "escape", "replay", fix.record or (fix.commit or "")[:12])


def _show(fix: KnownFix) -> str:
    return command("git", "show", (fix.commit or "")[:12])


def clusters(fixes: list[KnownFix], exists: Callable[[str], bool]) -> list[FixedFile]:
    """Today's files that were fixed more than once, most often first."""
    every = Counter(path for fix in fixes for path in fix.paths)
    bare = Counter(path for fix in fixes if fix.is_unguarded for path in fix.paths)
    missed = Counter(path for fix in fixes if fix.could_come_back for path in fix.paths)
    found = (FixedFile(path, count, bare[path], missed[path]) for path, count in every.items() if count > 1)
    return sorted((each for each in found if exists(each.path)), key=lambda f: (-f.fixes, -f.unguarded, f.path))


def trend(fixes: list[KnownFix]) -> list[Period]:
    """Oldest first, with the periods that had no fix."""
    if not fixes:
        return []
    months = [int(fix.at[:4]) * 12 + int(fix.at[5:7]) - 1 for fix in fixes]
    step = 1 if max(months) - min(months) < _MOST_MONTHS else 12
    counts = Counter((month // step, fix.has_test) for month, fix in zip(months, fixes, strict=True))
    periods = range(min(months) // step, max(months) // step + 1)[-_MOST_PERIODS:]
    return [
        Period(str(at) if step == 12 else f"{at // 12}-{at % 12 + 1:02}", counts[at, True], counts[at, False])
        for at in periods
    ]
