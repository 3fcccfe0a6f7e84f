"""Tasks, verdicts and proposals follow their branch, and their target, through `git branch -m`."""

from datetime import datetime
from urllib.parse import unquote

from msgspec.structs import replace

from gitloop.git import reflogs, refs, renamed
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.process import locks
from gitloop.tasks import markers, proposals, record, task_locks
from gitloop.tasks.proposals import PROPOSALS, Proposal
from gitloop.tasks.record import BRANCHES, Task
from gitloop.tasks.verdicts import AUDITS, VERDICTS, Verdict, verdict_key


def update_records(repo: Repo, tasks: list[Task], *, has_renames: bool) -> None:
    """Give the records their branches' present names. Without a rename in any reflog, only a target can change."""
    if has_renames:
        targets.remember_rename(repo)
    usual = targets.default(repo) if tasks else None
    for task in tasks:
        branch = _new_branch(repo, task) if has_renames else None
        is_as_before = task.target == usual and repo.branch(task.target)
        _follow_task(repo, task, branch or task.branch, task.target if is_as_before else target_of(repo, task))
    if not has_renames:
        return
    _follow_verdicts(repo)
    for key in repo.refs(AUDITS):
        if not repo.branch(unquote(key)) and (branch := renamed.to(repo, unquote(key))):
            _move(repo, AUDITS, unquote(key), branch)
    for proposal in PROPOSALS.all(repo).values():
        _follow_proposal(repo, proposal)


def _follow_task(repo: Repo, task: Task, branch: str, target: str) -> None:
    if (branch, target) == (task.branch, task.target) or task_locks.is_worked_on(repo, task.name):
        return
    with locks.hold(repo.lock("refs")):
        if record.TASKS.get(repo, task.name) != task:
            return
        followed = replace(task, target=target)
        if branch != task.branch:
            for prefix in (VERDICTS.prefix, AUDITS):
                _move(repo, prefix, task.branch, branch)
            # A name of the user's own choosing may be meant to last.
            followed.is_removable = branch.startswith(BRANCHES) and task.is_removable
            followed.other_branch = None if branch == BRANCHES + task.name else branch
        verdict = VERDICTS.get(repo, verdict_key(branch))
        if verdict and verdict.target == task.target != target:
            VERDICTS.put(repo, verdict_key(branch), _for_target(verdict, target), keeps=verdict.head)
        record.save(repo, followed)


def _new_branch(repo: Repo, task: Task) -> str | None:
    worktree = markers.worktree_of(repo, task)
    checked_out = worktree.branch if worktree else None
    if checked_out == task.branch and repo.branch(task.branch):
        return None
    # An earlier task may have had the same name.
    later = (each.branch for each in renamed.of(repo, task.branch) if each.time >= _seconds(task.at))
    if repo.branch(task.branch):  # perhaps a new one of the old name
        found = [branch for branch in later if branch == checked_out]
    elif checked_out and renamed.was_called(repo, checked_out, task.branch):
        found = [checked_out]
    else:
        found = list(later)
    others = [other for other in record.ready(repo) if other.id != task.id] if found else []
    taken = {task.target, *(other.target for other in others), *(each.branch for each in others if _holds(repo, each))}
    return next((branch for branch in found if branch not in taken), None)


def _holds(repo: Repo, task: Task) -> bool:
    """Whether the branch of that name is still the task's. Two tasks may have swapped names."""
    worktree = markers.worktree_of(repo, task)
    return not (worktree and worktree.branch not in (None, task.branch))


def target_of(repo: Repo, task: Task) -> str:
    """What its target is called now."""
    is_gone = not repo.branch(task.target)
    if is_gone and (new := renamed.to(repo, task.target, _seconds(task.at))):
        return new
    usual = targets.default(repo) if task.has_default_target and not task.assignment else None
    tip = repo.branch(usual) if usual and usual != task.target else None
    if not usual or not tip or not repo.contains(tip, task.base):
        return task.target
    # The remote has renamed it. Or `git branch -m` only set commits aside, and the old name is the target again.
    has_given_way = targets.has_lost_upstream(repo, task.target) or renamed.was_called(repo, task.target, usual)
    return usual if is_gone or has_given_way else task.target


def new_branch_name(repo: Repo, branch: str, head: str, *, recorded_at: str) -> str | None:
    """Returns the name of the branch that was at `head` at that time, if it has been renamed since."""
    tip = repo.branch(branch)
    if tip == head or (not tip and (repo.ref(f"refs/remotes/{branch}") or repo.ref(branch))):
        return None
    if tip and any(entry.commit == head for entry in reflogs.read(repo, f"refs/heads/{branch}")):
        return None
    renames = renamed.of(repo, branch)
    same = [each.branch for each in renames if repo.branch(each.branch) == head]
    later = [each.branch for each in renames if each.time >= _seconds(recorded_at) and each.branch != branch]
    return next(iter(same + later), None)


def _follow_verdicts(repo: Repo) -> None:
    every = VERDICTS.all(repo)
    changed = {}
    for key, verdict in every.items():
        branch = new_branch_name(repo, unquote(key), verdict.head, recorded_at=verdict.at)
        target = None if repo.branch(verdict.target) else renamed.to(repo, verdict.target)
        if branch or target:
            changed[key] = (verdict_key(branch) if branch else key, _for_target(verdict, target or verdict.target))
    if not changed:
        return
    with locks.hold(repo.lock("refs")):
        if VERDICTS.all(repo) != every:
            return  # the next command sees to it
        staying = {key: verdict for key, verdict in every.items() if key not in changed}
        newest = {key: each for key, each in changed.values() if key not in staying or staying[key].at < each.at}
        VERDICTS.put_all(repo, {key: (verdict, verdict.head) for key, verdict in newest.items()})
        # Not `delete`, which would forget the private text that the moved record still needs.
        refs.write_all(repo, {VERDICTS.prefix + key: None for key in changed.keys() - newest.keys()})


def _for_target(verdict: Verdict, target: str) -> Verdict:
    options = [f"--target={target}" if each.startswith("--target=") else each for each in verdict.options]
    return replace(verdict, target=target, options=options)


def _follow_proposal(repo: Repo, proposal: Proposal) -> None:
    followed = proposal
    branch = new_branch_name(repo, proposal.local_branch, proposal.head, recorded_at=proposal.at)
    if branch:
        followed = replace(followed, renamed_to=branch, name=proposal.name if proposal.task else branch)
    tracking = f"refs/remotes/{proposal.remote}/"
    target = None if repo.ref(tracking + proposal.target) else renamed.to(repo, proposal.target)
    if target and repo.ref(tracking + target):
        followed = replace(followed, target=target)
    if followed != proposal:
        with locks.hold(repo.lock("refs")):
            if proposals.pushed_as(repo, proposal.branch) == proposal:
                proposals.save(repo, followed)


def _move(repo: Repo, prefix: str, old: str, new: str) -> None:
    value = repo.ref(prefix + verdict_key(old))
    is_swap = repo.branch(old) and repo.ref(prefix + verdict_key(new))  # `_follow_verdicts` moves both at once
    if value and not is_swap:
        refs.write(repo, prefix + verdict_key(new), value)
        refs.write(repo, prefix + verdict_key(old), None)


def _seconds(time: str) -> int:
    return int(datetime.fromisoformat(time).timestamp())
