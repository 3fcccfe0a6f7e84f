"""All that gitloop asks of a forge."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, Protocol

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


class Forge(Protocol):
    """Each method may raise `ForgeError`."""

    def pull_request(self, number: int) -> PullRequest: ...

    def open_pull_requests(self, branch: str | None = None) -> Iterator[PullRequest]: ...

    def open(self, branch: str, target: str, title: str, description: str) -> PullRequest: ...

    def describe(self, number: int, description: str) -> PullRequest: ...

    def own_comments(self, number: int) -> Iterator[Comment]: ...

    def comment(self, number: int, text: str, replacing: Comment | None = None) -> Comment: ...
