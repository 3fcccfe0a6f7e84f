"""Hold a change that removes from CI a command that a check came from. CI's other edits are the team's own business."""

from collections.abc import Iterator

from gitloop.errors import listing
from gitloop.gate.guards import parts
from gitloop.gate.guards.interface import MergedChange
from gitloop.gate.guards.protected_paths import CODE
from gitloop.gate.hold import Hold
from gitloop.workflows import places


def guard(merged: MergedChange) -> Iterator[Hold]:
    edited = [file for file in merged.diff if places.may_describe_ci(file.path)]
    if not edited or not places.has_ci(merged.repo, merged.base):
        return
    from gitloop.workflows import reading

    lost = reading.lost_commands(merged.repo, merged.base, merged.tree, merged.change.target, merged.config)
    if lost:
        files = [file for file in edited if file.path in lost.values()] or edited
        shown = [parts.of_text(file, "no longer runs on a pull request", command, "") for command, file in lost.items()]
        yield Hold(CODE, f"it removes from CI what a check came from: {listing(lost, 3)}", files, shown)
