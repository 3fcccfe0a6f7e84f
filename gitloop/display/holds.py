"""A hold, as a person is asked to judge it."""

from collections.abc import Iterator, Sequence

from gitloop.display.text import one_line
from gitloop.receipts.record import Approval, HeldPart

_MOST_PARTS = 10  # of each hold


def whose_decision(approve: str, *, fails: bool = False) -> str:
    """It is never a `Next:` line, since agents run those without asking."""
    when = "Once its checks pass, a person" if fails else "A person"
    return f"{when} must decide. If you are an agent, stop and ask your owner, who approves with: {approve}"


def heading(part: HeldPart) -> str:
    return one_line(": ".join(filter(None, (part.path, part.what))), 200)


def parts(holds: Sequence[Approval]) -> list[list[HeldPart]]:
    """Those of each hold. Two guards may object to one edit, which is shown once."""
    each_hold: list[list[HeldPart]] = []
    shown: set[tuple[str, str, str]] = set()
    for hold in holds:
        each_hold.append([part for part in hold.parts if not _edits(part) or not _edits(part) <= shown])
        shown = shown.union(*map(_edits, hold.parts))
    return each_hold


def _edits(part: HeldPart) -> set[tuple[str, str, str]]:
    sides = (("-", part.before), ("+", part.after))
    return {(part.path, sign, line.strip()) for sign, side in sides for line in side}


def lines(holds: Sequence[Approval]) -> Iterator[str]:
    for of_hold in parts(holds):
        for part in of_hold[:_MOST_PARTS]:
            yield f"    {heading(part)}"
            yield from (f"      - {line}" for line in part.before)
            yield from (f"      + {line}" for line in part.after)
        if len(of_hold) > _MOST_PARTS:
            yield "    and more"
