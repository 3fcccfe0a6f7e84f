"""What has become of a branch's work on the target: landed, squashed, or reverted again.

Ancestry alone can't tell. After a revert git still counts the branch as merged; after a squash it never does; and a
branch that merely began after a landing has that landing's commits as ancestors too.
"""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

from gitloop.git import trees
from gitloop.git.repo import Repo
from gitloop.receipts.record import Receipt
from gitloop.receipts.store import Receipts
from gitloop.tasks.record import Task

RESTORES = "Gitloop-Restores"
_REVERTS = re.compile(r"This reverts commit ([0-9a-f]{7,40})")


class Revert(NamedTuple):
    commit: str
    head: str | None  # the branch as it was when the reverted work landed


class Step(NamedTuple):
    """An entry of the branch's reflog."""

    commit: str
    action: str


class Lineage(NamedTuple):
    landings: list[Receipt]
    reverts: list[Revert]  # those still in force, newest first
    has_arrived: bool  # some commit made on the branch is on the target
    reflog: list[Step]  # newest first


def trace(repo: Repo, ref: str, head: str, tip: str, task: Task | None) -> Lineage:
    entries = repo.git.text("log", "-g", "--no-show-signature", "--format=%H %gs", ref, "--", check=False)
    reflog = [Step(*line.partition(" ")[::2]) for line in entries.split("\n") if line]
    floor = _floor(repo, head, tip, reflog, task)
    if floor in (None, tip):
        return Lineage([], [], False, reflog)
    since = f"^{floor}^@"
    trunk = repo.commits("--first-parent", tip, since)
    tips = {head, *(step.commit for step in reflog)}
    # The branch's own commits: those off the target's first-parent line, and those that its reflog shows it making.
    own = set(repo.commits("--first-parent", *tips, since)) - set(trunk) | set(_made(repo, reflog))
    receipts = Receipts(repo)
    moves = (receipts.move_at(commit) for commit in trunk)
    landings = [
        move.receipt
        for move in moves
        if move
        and move.receipt.kind == "landing"
        and (move.receipt.head in own or (task and move.receipt.task == task.id))
    ]
    work: dict[str, str | None] = dict.fromkeys(own - {floor})
    merges = (line.split() for line in repo.git.text("rev-list", "--merges", "--parents", tip, since).splitlines())
    work |= {commit: parents[1] for commit, *parents in merges if parents[1] in own}
    for landing in landings:
        work |= dict.fromkeys(landing.commits)
        work[landing.commit] = landing.head if repo.has(landing.head) else None
    arrived = bool(landings) or not (own - {floor}).isdisjoint(repo.commits(tip, since))
    reverts = _standing(repo, [tip, head, since], work, own, landings) if arrived or own else []
    return Lineage(landings, [revert for revert in reverts if not _abandoned(repo, revert, reflog)], arrived, reflog)


def reverted_by(repo: Repo, landing: Receipt, tip: str) -> str | None:
    found = _standing(repo, [tip, f"^{landing.commit}"], {landing.commit: None}, (), [landing])
    return found[0].commit if found else None


def _floor(repo: Repo, head: str, tip: str, reflog: list[Step], task: Task | None) -> str | None:
    """A commit of the target from before any of the branch's work."""
    if task and repo.has(task.base):
        return repo.merge_base(tip, head, task.base)
    unlanded = repo.commits("--first-parent", head, f"^{tip}")
    return repo.merge_base(tip, head, *unlanded[-1:], *(step.commit for step in reflog[-1:]))


def _made(repo: Repo, reflog: list[Step]) -> Iterator[str]:
    subjects = set()
    for step in reversed(reflog):
        if step.action.startswith(("commit", "cherry-pick", "revert", "am:")):
            subjects.add(repo.subject(step.commit))
            yield step.commit
        elif step.action.startswith("rebase") and repo.subject(step.commit) in subjects:
            yield step.commit


def _standing(
    repo: Repo, selection: list[str], work: dict[str, str | None], own: Collection[str], landings: list[Receipt]
) -> list[Revert]:
    """The commits in `selection` that revert some of `work`, and that nothing has undone since."""
    unannounced = dict(pair for landing in landings for pair in _silent_reverts(repo, landing, selection[0]))
    announced = set(repo.commits("-E", f"--grep=This reverts commit|^{RESTORES}: ", *selection))
    if not announced and not unannounced:
        return []
    work, standing = dict(work), dict[str, Revert]()
    for commit in repo.commits("--topo-order", "--reverse", *selection):
        if commit not in announced and commit not in unannounced:
            continue
        message = repo.message(commit)
        for restored in re.findall(rf"^{RESTORES}: (\w+)", message, re.MULTILINE):
            standing.pop(restored, None)
        if len(repo.parents(commit)) != 1:
            continue  # the merge that lands a revert may quote its message
        names = tuple(_REVERTS.findall(message) or filter(None, [unannounced.get(commit)]))
        if undone := [revert for revert in standing if revert.startswith(names)]:
            work[commit] = [standing.pop(revert) for revert in undone][-1].head
        elif commit not in own and (hit := next((each for each in work if each.startswith(names)), None)):
            standing[commit] = Revert(commit, work[hit])
    return list(reversed(standing.values()))


def _silent_reverts(repo: Repo, landing: Receipt, tip: str) -> Iterator[tuple[str, str]]:
    """Commits that are the exact inverse of a landing, whatever their message says."""
    changes = trees.changes(repo, landing.base, landing.commit) if repo.has(landing.base) else []
    if not changes:
        return
    inverse = [trees.Change(change.path, change.after, change.before) for change in changes]
    git = repo.git.using(GIT_LITERAL_PATHSPECS="1")
    for commit in git.words("rev-list", "--no-merges", tip, f"^{landing.commit}", "--", changes[0].path):
        if repo.parents(commit) and trees.changes(repo, f"{commit}^", commit) == inverse:
            yield commit, landing.commit


def arrival(repo: Repo, revert: str, reflog: list[Step]) -> tuple[Step, str] | None:
    """The step that brought a revert into the branch, and where the branch was before it."""
    for step, earlier in pairwise(reflog):
        if not repo.contains(step.commit, revert):
            return None
        if not repo.contains(earlier.commit, revert):
            return step, earlier.commit
    return None


def _abandoned(repo: Repo, revert: Revert, reflog: list[Step]) -> bool:
    """Resetting a branch to the target means starting again, so the old work stays out."""
    found = arrival(repo, revert.commit, reflog)
    return found is not None and found[0].action.startswith(("reset:", "branch: Reset"))
