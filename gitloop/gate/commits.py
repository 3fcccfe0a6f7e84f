"""The commit that a change lands as, under each strategy."""

from collections.abc import Callable
from typing import NamedTuple

from gitloop.gate.change import Change
from gitloop.gate.combine import Combined
from gitloop.git.cli import Git
from gitloop.git.repo import Repo
from gitloop.receipts.record import TRAILER
from gitloop.tasks import lineage

_MOST_LISTED = 20


class Made(NamedTuple):
    commit: str
    commits: list[str]  # the branch's, newest first
    rebased: tuple[str, ...] = ()


def make(
    repo: Repo,
    merging: Callable[[], Git],
    change: Change,
    tip: str,
    combined: Combined,
    strategy: str,
    receipt: str | None,
) -> Made:
    """Without a `receipt` id the commit is only for checking, and needs neither an identity nor a signature."""
    commits = repo.ahead([change.head], tip, *combined.landed)
    parents = [tip, change.head] if strategy == "merge" else [tip]
    if receipt is None:
        return Made(repo.scratch_commit(combined.tree, *parents), commits)
    work = [commit for commit in reversed(commits) if len(repo.parents(commit)) < 2]
    intent = " ".join((change.task.intent or "").split()) if change.task else ""
    trailers = [revert.trailer for revert in combined.restores]
    if strategy != "merge":  # the commit in which `update` brought work back doesn't reach the target
        trailers = list(dict.fromkeys([*trailers, *lineage.restore_trailers(repo, commits)]))
    if strategy == "rebase" and work:
        from gitloop.gate import rebase

        made = rebase.replay(repo, merging(), tip, combined.tree, work, [*trailers, f"{TRAILER}: {receipt}"])
        return Made(made[0], commits, tuple(made))
    author = change.author
    if strategy == "squash" and work:
        author, *others = dict.fromkeys(map(repo.author, work))
        trailers += [f"Co-authored-by: {name} <{email}>" for name, email in others]
        paragraphs = [
            intent or (f"Land {change.name}" if len(work) > 1 else ""),
            *(repo.message(c).strip() for c in work),
        ]
    else:
        summary = intent or (repo.subject(work[0]) if len(work) == 1 else "")
        listed = [f"* {repo.subject(commit)}" for commit in work[:_MOST_LISTED]] if intent or len(work) > 1 else []
        listed += [f"* and {len(work) - _MOST_LISTED} more"] if len(work) > _MOST_LISTED else []
        paragraphs = [f"Land {change.name}{': ' if summary else ''}{summary}", "\n".join(listed)]
    message = "\n\n".join(filter(None, [*paragraphs, "\n".join([*trailers, f"{TRAILER}: {receipt}\n"])]))
    return Made(repo.commit(combined.tree, parents, message, author), commits)
