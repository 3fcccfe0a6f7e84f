"""The commit that the target would become."""

from collections.abc import Callable
from typing import NamedTuple

from gitloop.git.cli import Git
from gitloop.git.repo import Repo
from gitloop.landing import rebase
from gitloop.landing.combine import Combined
from gitloop.landing.ticket import Ticket
from gitloop.receipts.record import TRAILER

_MOST_LISTED = 20


class Candidate(NamedTuple):
    commit: str
    commits: list[str]  # the branch's, newest first
    rebased: tuple[str, ...] = ()


def build(
    repo: Repo,
    merging: Callable[[], Git],
    ticket: Ticket,
    tip: str,
    combined: Combined,
    strategy: str,
    receipt: str | None,
) -> Candidate:
    """Without a `receipt` id the commit is only for checking, and needs neither an identity nor a signature."""
    commits = repo.ahead([ticket.head], tip, *combined.landed)
    parents = [tip, ticket.head] if strategy == "merge" else [tip]
    if receipt is None:
        return Candidate(repo.scratch_commit(combined.tree, *parents), commits)
    work = [commit for commit in reversed(commits) if len(repo.parents(commit)) < 2]
    intent = " ".join((ticket.task.intent or "").split()) if ticket.task else ""
    trailers = [revert.trailer for revert in combined.restores]
    if strategy == "rebase" and work:
        made = rebase.replay(repo, merging(), tip, combined.tree, work, [*trailers, f"{TRAILER}: {receipt}"])
        return Candidate(made[0], commits, tuple(made))
    author = ticket.author
    if strategy == "squash" and work:
        author, *others = dict.fromkeys(map(repo.author, work))
        trailers += [f"Co-authored-by: {name} <{email}>" for name, email in others]
        paragraphs = [intent or (f"Land {ticket.name}" if work[1:] else ""), *(repo.message(c).strip() for c in work)]
    else:
        summary = intent or (repo.subject(work[0]) if len(work) == 1 else "")
        listed = [f"* {repo.subject(commit)}" for commit in work[:_MOST_LISTED]] if intent or work[1:] else []
        listed += [f"* and {len(work) - _MOST_LISTED} more"] if work[_MOST_LISTED:] else []
        paragraphs = [f"Land {ticket.name}{': ' if summary else ''}{summary}", "\n".join(listed)]
    message = "\n\n".join(filter(None, [*paragraphs, "\n".join([*trailers, f"{TRAILER}: {receipt}\n"])]))
    return Candidate(repo.commit(combined.tree, parents, message, author), commits)
