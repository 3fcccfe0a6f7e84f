"""Which other landings must go with one that can't be reverted alone.

A later landing may build on it. And only the last commit of a batch is checked, so it may hide the break of an earlier
one. The commit before the batch has passed, though, so there is a way back.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations

from gitloop.checks.run.gate_worktree import GateWorktree
from gitloop.gate.refusals import CannotRevert, Refused
from gitloop.git.repo import Repo
from gitloop.publish import revert
from gitloop.publish.revert import Undo
from gitloop.receipts.record import Receipt

_Places = frozenset[int]


def may_help(refused: Refused) -> bool:
    """Not if a check gave no verdict, or fails on the target as it is."""
    return isinstance(refused.refusal, CannotRevert) and not isinstance(refused, revert.RedTarget)


def fewest(gate: GateWorktree, target: str, tip: str, every: Sequence[Undo], needed: Sequence[Undo]) -> list[Undo]:
    """Of `every`, which is newest first, `needed` and as few others as leave `tip` green. Empty if there is no way."""
    kept = frozenset(place for place, each in enumerate(every) if each in needed)
    oldest = max(kept)

    stacked = [
        (child, parent)
        for child, parent in combinations(range(len(every)), 2)
        if parent not in kept and _came_with(gate.repo, every[child].landing, every[parent].landing)
    ]

    @cache
    def is_green(going: _Places) -> bool:
        if any(parent in going and child not in going for child, parent in stacked):
            return False
        try:
            revert.candidates(gate, [every[place] for place in sorted(going)], target, tip)
        except Refused as refused:
            if not isinstance(refused.refusal, CannotRevert):
                raise
            return False
        return True

    # Earlier landings go only if the later ones are not enough.
    for going in (frozenset(range(oldest + 1)), frozenset(range(len(every)))):
        if going != kept and is_green(going):
            return [every[place] for place in sorted(_without(going, sorted(going - kept, reverse=True), is_green))]
    return []


def _came_with(repo: Repo, child: Receipt, parent: Receipt) -> bool:
    """Whether it came with the other's work in one batch, and so would stay without that."""
    heads = child.head, parent.head
    return child.checked_commit == parent.checked_commit and all(map(repo.is_commit, heads)) and repo.contains(*heads)


def _without(going: _Places, spare: list[int], is_green: Callable[[_Places], bool]) -> _Places:
    """`going`, which is green, less all of `spare` that it can do without. Halves are tried together."""
    if is_green(going.difference(spare)):
        return going.difference(spare)
    if len(spare) == 1:
        return going
    half = len(spare) // 2
    return _without(_without(going, spare[:half], is_green), spare[half:], is_green)
