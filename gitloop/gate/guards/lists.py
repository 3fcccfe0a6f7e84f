"""Every guard. Landings, `check`, `propose` and plain merges all take them from here."""

from collections.abc import Iterator

from gitloop.gate.guards import (
    allowed_paths,
    ci_commands,
    conflict_markers,
    fixes,
    nested,
    other_target,
    protected_paths,
)
from gitloop.gate.guards.interface import DiffGuard, MergedChange, ResultGuard
from gitloop.gate.guards.test_edits import guard as test_edits
from gitloop.gate.hold import Hold
from gitloop.gate.refusals import Rejected

OF_THE_DIFF: list[DiffGuard] = [
    nested.guard,
    conflict_markers.guard,
    allowed_paths.guard,
    protected_paths.guard,
    ci_commands.guard,
    fixes.guard_the_code,
    other_target.guard,
]

OF_THE_RESULTS: list[ResultGuard] = [
    fixes.guard_the_proofs,  # first, since a lost proof says more than the lost assertion that it is too
    test_edits.guard,
]

# The guard of the tests runs whole checks, so a batch asks it once about all its changes. The others see each change.
OF_EACH_IN_A_BATCH = [guard for guard in OF_THE_RESULTS if guard is not test_edits.guard]


def objections_to(merged: MergedChange) -> Iterator[Hold | Rejected]:
    for guard in OF_THE_DIFF:
        yield from guard(merged)
