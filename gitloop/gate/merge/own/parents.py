"""Commits that a branch has from the tasks or branches that it is stacked on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gitloop.gate.merge.own.branch import Branch
from gitloop.gate.merge.own.sources import Source, Why
from gitloop.git import reflogs, revert_message, trees
from gitloop.git.repo import EMPTY, Repo
from gitloop.receipts.record import Receipt
from gitloop.tasks import lineage, record
from gitloop.tasks.lineage import Revert
from gitloop.tasks.saved import SAVED


class Stack(NamedTuple):
    own_reverts: list[Revert]  # those of the branch's own work, and not of a parent's
    rolled_back: Source | None


class _Parent(NamedTuple):
    name: str
    states: list[str]  # commits at which it has been
    head: str | None  # None if it is gone
    task: str | None
    has_landed: bool = False
    landings: Sequence[Receipt] = ()  # by which it was found


def add_from_parents(branch: Branch) -> Stack:
    repo = branch.repo
    reverts = branch.history.reverts
    rolled_back = []
    for parent in _parents(branch):
        # A plain branch has no worktree to be fixed in, so what is begun on it after a rollback is its fix.
        theirs = [revert for revert in reverts if parent.task and _reverts_work_of(branch, revert, parent)]
        reverts = [revert for revert in reverts if revert not in theirs]
        commits = branch.shared_with(parent.states) - branch.made - _landed_as_they_are(branch)
        commits |= {commit for commit in branch.ahead if _restores_work_of(branch, commit, parent)}
        landings = _landings_of(branch, parent)
        if theirs or any(lineage.reverted_by(repo, landing, branch.tip) for landing in landings):
            why = Why.PARENT_ROLLED_BACK if parent.head else Why.PARENT_DROPPED
            rolled_back.append(Source(why, parent.name, parent.head))
        elif not parent.head:
            why = Why.PARENT_LANDED if parent.has_landed or landings else Why.PARENT_DROPPED
        elif _still_has(branch, parent.head, commits):
            continue
        elif any(_is_later(branch, landing) for landing in landings):
            why = Why.PARENT_LANDED  # and its task was kept
        else:
            why = Why.PARENT_CHANGED
        branch.leave_out(Source(why, parent.name, parent.head), commits)
    # One that can be fixed comes first.
    return Stack(reverts, min(rolled_back, key=lambda source: not source.tip, default=None))


# Who they are.


def _parents(branch: Branch) -> Iterator[_Parent]:
    """The lowest first."""
    if branch.task and branch.task.parent:
        yield from (_recorded(branch, parent) for parent in branch.task.parent.stack())
    elif branch.states and branch.states[-1] != branch.head:
        has_restored = bool(lineage.restore_trailers(branch.repo, branch.ahead))
        if branch.began_with - branch.sources.keys() or branch.history.reverts or has_restored:
            yield from _makers(branch, branch.states[-1])


def _recorded(branch: Branch, parent: record.Parent) -> _Parent:
    repo = branch.repo
    task = next((each for each in record.ready(repo) if each.id == parent.id), None)
    head = repo.ref(task.ref) if task else None
    states = [parent.head, *_merged_from(branch, task.branch if task else record.BRANCHES + parent.name)]
    if task and head:
        states += [head, *(entry.commit for entry in reflogs.read(repo, task.ref))]
    saved = [] if head else [work for work in SAVED.all(repo).values() if work.task.id == parent.id]
    states += [commit for work in saved for commit in (work.head, *work.earlier)]
    has_landed = all(work.reason == "landed" for work in saved)
    return _Parent(parent.name, list(filter(repo.is_commit, states)), head, parent.id, has_landed)


def _merged_from(branch: Branch, name: str) -> Iterator[str]:
    for step in branch.history.reflog:
        if step.action.startswith(f"merge {name}: "):
            yield step.commit if "Fast-forward" in step.action else branch.repo.parents(step.commit)[-1]


def _makers(branch: Branch, start: str) -> Iterator[_Parent]:
    """For a branch that was stacked with plain git: the branch or task that made the commit at which it began."""
    repo = branch.repo
    landings = _tasks_that_landed(branch, start)
    tasks = record.ready(repo)
    remade = {task.branch for task in tasks if task.id in landings}  # by a rollback, and so with a new reflog
    for name, head in repo.refs("refs/heads/").items():
        if name in (branch.name, branch.target, *branch.other_targets):
            continue
        ref = f"refs/heads/{name}"
        reflog = lineage.reflog_of(repo, ref)
        if name not in remade and start not in lineage.made(repo, reflog):
            continue
        task = record.of_ref(repo, ref)
        if not task and reflog[0].action.startswith(reflogs.RESETTING) and repo.contains(branch.tip, head):
            continue  # its work has moved to this branch
        states = [head, *(step.commit for step in reflog)]
        yield _Parent(task.name if task else name, states, head, task.id if task else None)
    for task_id, landing in landings.items():
        if all(task.id != task_id for task in tasks) and lineage.reverted_by(repo, landing, branch.tip):
            yield _Parent(
                landing.name, [start, *filter(repo.is_commit, [landing.head])], None, task_id, True, [landing]
            )
    for work in SAVED.all(repo).values():
        states = list(filter(repo.is_commit, [work.head, *work.earlier]))
        is_another = not branch.task or branch.task.id != work.task.id
        if work.reason == "landed" and is_another and start in branch.shared_with(states):
            yield _Parent(work.task.name, states, None, work.task.id, has_landed=True)


def _tasks_that_landed(branch: Branch, commit: str) -> dict[str, Receipt]:
    """By each task's id, its landing of this commit. The receipt outlives the task and its saved work."""
    since = branch.repo.commits(branch.tip, f"^{commit}^@")
    moves = [*(stored.receipt for each in since if (stored := branch.receipts.move_at(each))), *branch.history.landings]
    landings = (move for move in moves if move.kind == "landing" and commit in (move.head, *move.commits))
    return {landing.task: landing for landing in landings if landing.task and landing.name != branch.name}


# What has become of their work.


def _landings_of(branch: Branch, parent: _Parent) -> list[Receipt]:
    """The branch's own lineage lacks those of a parent that was rewritten before it landed."""
    repo = branch.repo
    task = record.by_name(repo, parent.name) if parent.task and parent.head else None
    theirs = lineage.trace(repo, task.ref, parent.head, branch.tip, task).landings if task and parent.head else []
    every = {landing.id: landing for landing in (*parent.landings, *branch.history.landings, *theirs)}
    return [landing for landing in every.values() if parent.task and landing.task == parent.task]


def _is_later(branch: Branch, landing: Receipt) -> bool:
    """Whether the branch was not built on this landing, in either of its forms."""
    return not any(
        branch.repo.contains(branch.head, each) for each in (landing.head, landing.commit) if branch.repo.has(each)
    )


def _landed_as_they_are(branch: Branch) -> set[str]:
    """After a squash or a rebase. They add nothing, and need not be taken out of the branch."""
    moves = ((commit, branch.receipts.move_at(landing)) for commit, landing in branch.history.copied.items())
    return branch.shared_with([commit for commit, move in moves if not move or commit in move.receipt.commits])


def _reverts_work_of(branch: Branch, revert: Revert, parent: _Parent) -> bool:
    repo = branch.repo
    named = revert_message.commits_in(repo.message(revert.patch))
    reverted = revert.head or (named[0] if named else "")
    if not repo.is_commit(reverted) or reverted in branch.made:
        return False
    return any(repo.contains(state, reverted) for state in parent.states)


def _restores_work_of(branch: Branch, commit: str, parent: _Parent) -> bool:
    """`update` keeps a parent's rolled-back work in the child, in such a commit."""
    repo = branch.repo
    reverts = lineage.restored_by(repo, [commit])
    if not reverts or not parent.task or len(repo.parents(commit)) > 1:
        return False
    moves = (branch.receipts.move_at(revert) if repo.is_commit(revert) else None for revert in reverts)
    return all(move and move.receipt.task == parent.task for move in moves)


def _still_has(branch: Branch, now: str, commits: set[str]) -> bool:
    """Whether the parent has those of its commits that the branch has, and has taken back no line of theirs."""
    repo = branch.repo
    coming = {commit for commit in branch.ahead if commit in commits and commit not in branch.sources}
    newest = coming.difference(*map(repo.parents, coming))
    return all(repo.contains(now, each) and not _takes_back(repo, branch.tip, each, now) for each in newest)


def _takes_back(repo: Repo, tip: str, earlier: str, later: str) -> bool:
    """Whether `later` lacks a line that `earlier` had added to the target, or has one again that it had removed."""
    since = {change.path: change.after for change in trees.changes(repo, earlier, later)}
    for change in trees.changes(repo, repo.merge_base(tip, earlier) or EMPTY, earlier) if since else ():
        if change.path in since:
            was, then, now = (_lines(repo, entry) for entry in (change.before, change.after, since[change.path]))
            if not then - was <= now or not (was - then).isdisjoint(now):
                return True
    return False


def _lines(repo: Repo, entry: trees.Entry) -> set[bytes]:
    if entry == trees.ABSENT or entry.mode == trees.SUBMODULE:
        return {entry.oid.encode()}
    return set(trees.content(repo, entry.oid).splitlines())
