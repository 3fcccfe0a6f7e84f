"""What a forge answers."""

from typing import Literal, NamedTuple

from gitloop.errors import Blocked

MOST_CHARACTERS = 60_000  # of a description or a comment. GitHub takes 65,536
LONGEST_TITLE = 200


class PullRequest(NamedTuple):
    number: int
    url: str
    state: Literal["open", "merged", "closed"]
    branch: str | None  # None if it comes from a fork
    head: str
    target: str
    description: str


class Comment(NamedTuple):
    id: int
    url: str
    text: str


class ForgeError(Blocked):
    """Its code is forge-failed, forge-login or rate-limited."""


class NotFound(ForgeError):
    """The forge is there, but not what was asked for."""
