"""A hold, as a person is asked to judge it."""

from collections.abc import Iterator, Sequence

from gitloop.display.text import one_line
from gitloop.receipts.record import Approval, HeldPart

_MOST_PARTS = 10  # of each hold


def whose_decision(approve: str) -> str:
    """It is never a `Next:` line, since agents run those without asking."""
    return f"A person must decide. If you are an agent, stop and ask your owner, who approves with: {approve}"


def heading(part: HeldPart) -> str:
    return one_line(": ".join(filter(None, (part.path, part.what))), 200)


def lines(holds: Sequence[Approval]) -> Iterator[str]:
    for hold in holds:
        for part in hold.parts[:_MOST_PARTS]:
            yield f"    {heading(part)}"
            yield from (f"      - {line}" for line in part.before)
            yield from (f"      + {line}" for line in part.after)
        if len(hold.parts) > _MOST_PARTS:
            yield "    and more"
