"""Hold a branch that would bring all of another long-lived branch along."""

from collections.abc import Iterator

from gitloop.gate.codes import Code
from gitloop.gate.guards.interface import MergedChange
from gitloop.gate.hold import Hold

CODE = Code("merges-branch")


def guard(merged: MergedChange) -> Iterator[Hold]:
    other = merged.merged_target
    if other:
        yield Hold(
            CODE, f"it began by merging {other}, so all of {other} would land with its own commits", merged.diff, []
        )
