"""The commit that a change lands as, under each strategy."""

import re
from collections.abc import Callable
from typing import NamedTuple

from gitloop.gate.change import Change
from gitloop.gate.combine import Combined
from gitloop.git.cli import Git
from gitloop.git.repo import Repo
from gitloop.receipts.record import TRAILER, Receipt
from gitloop.records import readable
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
    landings: list[Receipt],
    combined: Combined,
    strategy: str,
    receipt: str | None,
) -> Made:
    """`landings` are the branch's earlier ones.

    Without a `receipt` id the commit is only for checking, and needs neither an identity nor a signature.
    """
    commits = repo.ahead([change.head], tip, *combined.landed)
    parents = [tip, change.head] if strategy == "merge" else [tip]
    if receipt is None:
        return Made(repo.scratch_commit(combined.tree, *parents), commits)
    work = _work(repo, commits)
    intent = " ".join((change.task.intent or "").split()) if change.task else ""
    trailers = [revert.trailer for revert in combined.restores]
    if strategy != "merge":  # the commit in which `update` brought work back doesn't reach the target
        trailers = list(dict.fromkeys([*trailers, *lineage.restore_trailers(repo, commits)]))
    if strategy == "rebase" and work:
        from gitloop.gate import rebase

        made = rebase.replay(repo, merging(), tip, combined.tree, work, [*trailers, f"{TRAILER}: {receipt}"])
        return Made(made[0], commits, tuple(made))
    author = change.author
    if strategy != "merge":  # work that comes back after a rollback keeps its authors and its messages
        heads = {revert.head for revert in combined.restores if not revert.partial}
        earlier = [commit for landing in landings if landing.head in heads for commit in _work(repo, landing.commits)]
        work = list(dict.fromkeys([*earlier, *work]))
    if strategy != "merge" and work:
        author, *others = dict.fromkeys(map(repo.author, work))
        paragraphs, kept = _squashed(repo, work, intent)
        trailers = list(
            dict.fromkeys([*kept, *(f"Co-authored-by: {name} <{email}>" for name, email in others), *trailers])
        )
    else:
        summary = intent or (repo.subject(work[0]) if len(work) == 1 else "")
        listed = [f"* {repo.subject(commit)}" for commit in work[:_MOST_LISTED]] if intent or len(work) > 1 else []
        listed += [f"* and {len(work) - _MOST_LISTED} more"] if len(work) > _MOST_LISTED else []
        paragraphs = [f"Land {change.name}{': ' if summary else ''}{summary}", "\n".join(listed)]
    message = "\n\n".join(filter(None, [*paragraphs, "\n".join([*trailers, f"{TRAILER}: {receipt}\n"])]))
    return Made(repo.commit(combined.tree, parents, message, author), commits)


def _work(repo: Repo, commits: list[str]) -> list[str]:
    """Oldest first, and without merges."""
    return [commit for commit in reversed(commits) if repo.is_commit(commit) and len(repo.parents(commit)) < 2]


def _squashed(repo: Repo, work: list[str], intent: str) -> tuple[list[str], list[str]]:
    """The paragraphs of one message for all these commits, and their trailers, which git reads only at the end."""
    asked = "".join(f"{commit}\n" for commit in work).encode()
    options = ("--no-walk=unsorted", "--stdin", "--no-show-signature", "-z", "--format=%(trailers:only)")
    blocks = dict(zip(work, repo.git.fields("log", *options, input=asked), strict=True))
    leading = _leading(repo, work)
    messages = []
    for commit in [leading, *(each for each in work if each != leading)]:
        text, _, last = repo.message(commit).strip().rpartition("\n\n")
        moved = {"".join(line.split()) for line in blocks[commit].splitlines()}
        rest = (line for line in last.split("\n") if not text or "".join(line.split()) not in moved)
        messages.append("\n\n".join(filter(None, [text, "\n".join(rest)])))
    first, *others = messages
    trailers = [
        each.rstrip() for block in blocks.values() for each in re.split(r"\n(?=\S)", readable(block)) if each.strip()
    ]
    return [first, "" if intent in first else intent, *others], trailers


def _leading(repo: Repo, work: list[str]) -> str:
    """The first commit; or, among conventional commits, the first of the kind that matters most to a release."""
    kinds = (
        r"\w+(\(.*\))?!: ",
        r"feat(\(.*\))?: ",
        r"fix(\(.*\))?: ",
        r"(?!fixup! |squash! |amend! |Work in progress).",
    )
    return next((commit for kind in kinds for commit in work if re.match(kind, repo.subject(commit))), work[0])
