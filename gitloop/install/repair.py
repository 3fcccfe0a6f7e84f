"""`doctor --repair`: make gitloop's refs whole again, keeping all that can still be read."""

from contextlib import suppress

from msgspec.structs import replace

from gitloop.errors import LoopError
from gitloop.git import damage, mirror, worktrees
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.process import locks
from gitloop.tasks import markers, saved
from gitloop.tasks import record as tasks
from gitloop.tasks.record import TASKS, Task
from gitloop.tasks.saved import SAVED

_CONTENTS = {
    "refs/notes/gitloop/receipts": "the receipts",
    "refs/notes/gitloop/escapes": "the notes on escapes",
    "refs/notes/gitloop/checks": "the cache of passed checks",
    "refs/gitloop/tasks/": "a task's record",
    "refs/gitloop/saved/": "a removed task's work",
    "refs/gitloop/runs/": "a run's events",
    "refs/gitloop/verdicts/": "a last verdict",
    "refs/gitloop/queue/": "a waiting landing",
    "refs/gitloop/journal/": "a step that was under way",
    "refs/heads/": "a branch",
}


def describe(ref: str) -> str:
    contents = next((words for prefix, words in _CONTENTS.items() if ref.startswith(prefix)), "a record")
    return f"{ref} ({contents}) leads to objects that are missing"


def can_repair(ref: str) -> bool:
    """Where a branch should point is its owner's decision."""
    return not ref.startswith("refs/heads/")


def repair(repo: Repo) -> list[str]:
    """Returns what was done to each ref."""
    with locks.hold(repo.lock("queue"), "waiting for the queue"), locks.hold(repo.lock("refs")):
        return [f"{ref}: {_repair(repo, ref)}" for ref in damage.broken_refs(repo) if can_repair(ref)]


def _repair(repo: Repo, ref: str) -> str:
    if ref.startswith(damage.NOTES):
        kept = damage.rebuild_notes(repo, ref)
        return f"rebuilt with the {kept} records that could be read. `git loop verify` lists landings without a receipt"
    if ref.startswith(TASKS.prefix):
        return _rebuild_task(repo, ref.removeprefix(TASKS.prefix))
    if ref.startswith(SAVED.prefix) and _rebuild_saved(repo, ref.removeprefix(SAVED.prefix)):
        return "saved again with the commits and files that could be read"
    damage.delete(repo, ref)
    return "deleted, since it can't be read"


def _rebuild_task(repo: Repo, name: str) -> str:
    damage.delete(repo, TASKS.prefix + name)
    branch = tasks.BRANCHES + name
    own = worktrees.at(repo, mirror.place(repo, name))
    if not repo.branch(branch) and own and own.branch and markers.marked_id(own):
        branch = own.branch
    head = repo.branch(branch)
    if not head or not repo.is_commit(head):
        return "deleted, since its branch is gone too"
    target = targets.choose(repo)
    base = repo.merge_base(targets.tip(repo, target), head) or head
    task = Task(name=name, target=target, base=base, start=base, port=0, state="ready")
    task.other_branch = None if branch == task.branch else branch
    for worktree in worktrees.using(repo, branch):
        task.id = markers.marked_id(worktree) or task.id
    tasks.add(repo, task)
    return f"made again from {branch}, for {target} and without its intent"


def _rebuild_saved(repo: Repo, key: str) -> bool:
    work = None
    with suppress(LoopError):
        work = SAVED.get(repo, key)
    if not work:
        return False

    def first_whole(*commits: str | None) -> str | None:
        return next((commit for commit in commits if commit and damage.is_whole(repo, [commit])), None)

    head = first_whole(work.head, work.task.start, work.task.base) or targets.tip(repo, targets.choose(repo))
    rebuilt = replace(
        work,
        head=head,
        checked_out=first_whole(work.checked_out) or head,
        index=damage.readable_part(repo, work.index) or repo.tree(head),
        worktree=damage.readable_part(repo, work.worktree) or repo.tree(head),
        autostash=first_whole(work.autostash),
        earlier=list(filter(first_whole, work.earlier)),
    )
    SAVED.put(repo, key, rebuilt, keeps=saved.commit_for(repo, rebuilt))
    return True
