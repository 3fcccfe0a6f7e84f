"""Commits that a branch has from its target: purged from the remote, lost here, or only in the other of the two."""

import re
from itertools import pairwise

from gitloop.gate.merge.own.branch import Branch
from gitloop.gate.merge.own.sources import Source, Why
from gitloop.git import reflogs
from gitloop.git import target as targets
from gitloop.git.reflogs import Step
from gitloop.git.repo import Repo
from gitloop.tasks import record


def without_purged(repo: Repo, target: str, tip: str) -> str:
    """`tip`; or its upstream's, if `tip` still has commits that a force-push took off that."""
    for ref in targets.upstream_refs(repo, target, with_forks=False):
        now = repo.ref(ref) if ref.startswith("refs/remotes/") else None
        shared = (repo.merge_base(tip, loss.old) for loss in reflogs.losses(repo, ref))
        if now and any(commit and not repo.contains(now, commit) for commit in shared):
            return now
    return tip


def add_purged(branch: Branch) -> None:
    """Even what the branch made itself: someone has taken it back from everyone."""
    repo = branch.repo
    for name in (branch.target, *branch.other_targets):
        for ref in branch.upstream_refs(name):
            _add_losses(branch, ref, reflogs.losses(repo, ref))
    # A reviewer can also purge commits from the branch's pull request, by resetting it on the remote.
    if branch.upstream_refs(branch.target):
        ref = f"refs/remotes/{targets.remote_of(repo, branch.target)}/{branch.name}"
        by_others = (loss for loss in reflogs.losses(repo, ref) if loss.action != "update by push")
        _add_losses(branch, ref, [loss for loss in by_others if repo.contains(loss.old, loss.new)])


def _add_losses(branch: Branch, ref: str, losses: list[Step]) -> None:
    """With the originals of the landings among them, which may have been squashed or rebased."""
    repo = branch.repo
    now = repo.ref(ref) if losses else None
    if not now:
        return
    purged = repo.ahead([loss.old for loss in losses], now, branch.tip)
    for landing in [stored.receipt for commit in purged if (stored := branch.receipts.move_at(commit))]:
        purged += landing.commits
        purged += branch.made & branch.shared_with([landing.head]) if repo.is_commit(landing.head) else ()
    branch.leave_out(Source(Why.PURGED, ref.removeprefix("refs/remotes/"), now), branch.ever_ahead.intersection(purged))


def add_from_target(branch: Branch) -> None:
    repo = branch.repo
    local = f"refs/heads/{branch.target}"
    for ref in (*branch.upstream_refs(branch.target), local):
        now = repo.ref(ref)
        commits = branch.taken_from(ref, [now]) if now and ref != branch.ref else set()
        if commits and not (ref == local and _was_made_to_keep(branch, commits, None)):
            name = branch.target if ref == local else ref.removeprefix("refs/remotes/")
            branch.leave_out(Source(Why.ELSEWHERE, name, now), commits)
    for loss in reflogs.losses(repo, local):
        commits = branch.taken_from(local, loss.left)
        if commits and not _was_made_to_keep(branch, commits, loss):
            branch.leave_out(Source(Why.LOST, branch.target), commits)


def _was_made_to_keep(branch: Branch, commits: set[str], loss: Step | None) -> bool:
    """As by `git branch keep && git reset --hard HEAD~`: it began at them, and had no work before they were lost."""
    reflog = reflogs.read(branch.repo, branch.ref) if branch.states else []
    first = branch.states[-1] if branch.states else branch.head
    if first not in commits or (branch.task and branch.repo.contains(branch.task.base, first)):
        return False
    if reflog and reflog[-1].action == record.STARTED:  # its --from named them
        return True
    if loss and re.search(r"amend|rebase", loss.action.partition(":")[0]):  # they were replaced, and not moved
        return False
    work = [entry for entry in reflog if entry.commit != first]
    return not work or bool(loss and _came_after(branch.repo, work[-1], loss))


def _came_after(repo: Repo, work: reflogs.Position, loss: Step) -> bool:
    """Within one second, only the reflog of a checkout that did both can tell."""
    if work.time != loss.time:
        return work.time > loss.time
    visited = [entry.commit for entry in reflogs.read(repo, "main-worktree/HEAD")]  # newest first
    resets = [place for place, step in enumerate(pairwise(visited)) if step == (loss.new, loss.old)]
    return bool(resets) and work.commit in visited and work.commit not in visited[resets[-1] :]
