"""Reject a plan's task that changes files outside its `writes`."""

from collections.abc import Callable, Iterator

from gitloop.errors import listing
from gitloop.gate.codes import Code
from gitloop.gate.guards.interface import MergedChange
from gitloop.gate.refusals import Rejected
from gitloop.policy.load import LEDGER
from gitloop.policy.values import matcher

CODE = Code("outside-writes")


def guard(merged: MergedChange) -> Iterator[Rejected]:
    assignment = merged.change.assignment
    if not assignment or not assignment.writes:
        return
    allowed = may_write(assignment.writes)
    # Any task may add a record or a rule: a fix has to.
    outside = [
        file.path
        for file in merged.diff
        if not allowed(file.path) and not (file.added and file.path.startswith(LEDGER))
    ]
    if outside:
        yield Rejected(CODE, f"it changes {listing(outside)}, but may write only {listing(assignment.writes)}", outside)


def may_write(writes: list[str]) -> Callable[[str], bool]:
    return matcher([_from_root(pattern) for pattern in writes]) if writes else lambda path: True


def _from_root(pattern: str) -> str:
    """Tasks are kept apart by how their patterns begin, so `conf.py` must not allow `src/conf.py`."""
    return pattern if pattern.startswith(("!", "/", "./", "*", "?", "[")) else f"/{pattern}"
