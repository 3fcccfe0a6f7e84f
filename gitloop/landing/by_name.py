"""`check` and `land` as a person calls them: from the names that they typed."""

from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from gitloop import progress
from gitloop.errors import listing
from gitloop.gate.change import Change, Options, pin
from gitloop.gate.codes import Outcome
from gitloop.gate.result import Result
from gitloop.git.repo import Repo
from gitloop.landing import admission, recovery
from gitloop.landing.check import check
from gitloop.landing.completeness import Completeness
from gitloop.landing.land import land
from gitloop.publish import unpushed
from gitloop.queue import speculation
from gitloop.tasks import lineage, places, task_locks
from gitloop.tasks import record as tasks


def check_named(repo: Repo, name: str, options: Options) -> Result:
    change = pin(repo, name, options)
    unpushed.warn_of_remote(repo, change.target)
    result = check(repo, change)
    return result.with_warnings(*Completeness(repo, [change]).warnings(change))


def land_pinned(repo: Repo, changes: list[Change], show: Callable[[Change, Result], None]) -> None:
    completeness = Completeness(repo, changes)
    outcomes: dict[str, Outcome] = {}

    def deliver(change: Change, result: Result) -> None:
        landed = [name for name, outcome in outcomes.items() if outcome is Outcome.LANDED]
        outcomes[change.name] = result.outcome
        show(change, result.with_warnings(*completeness.warnings(change, landed)))

    try:
        land(repo, changes, deliver)
    except KeyboardInterrupt:
        left = [change.name for change in changes if change.name not in outcomes]
        if left and len(changes) > 1:
            progress.warn(f"No answer yet for {listing(left)}. `git loop log` shows what has landed.")
        raise


def pin_all(repo: Repo, names: Sequence[str], options: Options) -> list[Change]:
    """A bad name, policy or setting is an error before anything lands."""
    recovery.refuse_from_inside(repo)
    by_ref = {change.ref: change for change in (pin(repo, name, options) for name in names)}
    for change in by_ref.values():
        admission.require_policy(repo, change, places.tip_for(repo, change.target, change.task))
        if change.task:
            task_locks.refuse_if_worked_on(repo, change.task)
    author = repo.identity()
    speculation.jobs(repo)
    return [replace(change, author=author) for change in by_ref.values()]


def every_task(repo: Repo, target: str | None) -> list[str]:
    """Oldest first. One that was rolled back and has not changed since must be named: --all won't undo a rollback."""
    chosen: dict[str, str] = {}
    for task in _parents_first([task for task in tasks.ready(repo) if target in (None, task.target)]):
        reason = _reason_to_leave_out(repo, task, chosen.keys())
        if reason:
            progress.warn(f"Left out {task.name}{reason}")
        else:
            chosen[task.id] = task.name
    return list(chosen.values())


def _reason_to_leave_out(repo: Repo, task: tasks.Task, chosen_ids: Collection[str]) -> str | None:
    head = repo.branch(task.branch)
    tip = repo.branch(task.target)
    if task.assignment:
        return ", which belongs to a run. Name it to land it by hand."
    if not head or not tip:
        return ": its branch or its target is gone."
    history = lineage.trace(repo, task.ref, head, tip, task)
    landed_heads = [*(revert.head for revert in history.reverts), *(landing.head for landing in history.landings)]
    new = repo.ahead([head], tip, *(each for each in landed_heads if each and repo.has(each)))
    # `update` brings rolled-back work into the task again, in a commit that says so.
    restoring = [commit for commit in new if lineage.restore_trailers(repo, [commit])]
    if not history.reverts and (not restoring or lineage.restored_on_both(repo, head, tip)):
        return None
    if task.parent and not any(landing.task == task.id for landing in history.landings):
        lands_after_parent = task.parent.id in chosen_ids
        return None if lands_after_parent else f", which is stacked on the rolled-back work of {task.parent.name}."
    if all(commit in restoring or len(repo.parents(commit)) > 1 for commit in new):
        return ", which was rolled back and has no new commit. Name it to land it again."
    return None


def _parents_first(every: list[tasks.Task]) -> list[tasks.Task]:
    """A parent that a rollback made again is newer than its children."""
    by_id = {task.id: task for task in every}
    ordered: dict[str, tasks.Task] = {}

    def add(task: tasks.Task) -> None:
        if task.parent and task.parent.id in by_id:
            add(by_id[task.parent.id])
        ordered.setdefault(task.id, task)

    for task in every:
        add(task)
    return list(ordered.values())
