"""What a guard is given. A guard is a function that takes one of these, and yields what it finds."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from gitloop.gate.change import Change
from gitloop.gate.hold import Hold
from gitloop.gate.refusals import Rejected
from gitloop.git.repo import Repo
from gitloop.git.trees import FileDiff
from gitloop.policy.config import Config
from gitloop.receipts.record import Proof

if TYPE_CHECKING:
    from gitloop.checks.checker import Checker
    from gitloop.checks.result import CheckRun
    from gitloop.escapes.proofs.guarded import GuardedFix


class MergedChange(NamedTuple):
    """A change that has been merged with the target, and not yet checked."""

    repo: Repo
    change: Change
    base: str  # the commit that it was merged into
    tree: str
    diff: list[FileDiff]  # from `base` to `tree`
    config: Config  # of `base`, since a change doesn't choose its own guards
    fixes: Sequence["GuardedFix"] = ()  # landed ones whose files it touches
    merged_target: str | None = None  # another target, which its branch began by merging


class CheckedChange(NamedTuple):
    """A change that has passed the checks."""

    checker: "Checker"  # for more runs. It has the `repo` and the `config`
    change: Change
    base: str
    commit: str
    diff: list[FileDiff]
    runs: list["CheckRun"]  # in a batch, those of its top
    fixes: Sequence["GuardedFix"] = ()


DiffGuard = Callable[[MergedChange], Iterable[Hold | Rejected]]  # no approval lets a rejected change through
ResultGuard = Callable[[CheckedChange], Iterable[Hold | Proof]]  # a proof goes on the receipt
