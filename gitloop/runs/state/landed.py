"""Whether a run's task has landed is read from the target, never taken on trust from the log."""

from contextlib import suppress

from gitloop import progress
from gitloop.errors import LoopError
from gitloop.gate.codes import Outcome
from gitloop.git import revert_message
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.publish.journal import unfinished_landings
from gitloop.receipts import walk
from gitloop.receipts.record import Receipt, RunPlace
from gitloop.receipts.store import Receipts
from gitloop.runs.plan.schema import MOST_CONTENDERS
from gitloop.runs.state.eventlog import EventLog, unfinished
from gitloop.runs.state.events import Found, Reworked, TurnEnd, Undone
from gitloop.runs.state.run_state import ROLLBACK_FAILED, RunState, TaskState
from gitloop.tasks import lineage, record, remove, task_locks, verdicts


def landings(repo: Repo, run: RunState) -> dict[RunPlace, Receipt]:
    """The newest landing of each of the run's tasks, but for one whose post-merge checks are still to come."""
    before = unfinished_landings(repo)
    found: dict[RunPlace, Receipt] = {}
    since = [f"^{run.base}"] if repo.has(run.base) else []
    for _, stored in walk.along(repo, targets.tip(repo, run.target), *since, target=run.target):
        if stored and stored.receipt.kind == "landing" and stored.receipt.run:
            found.setdefault(stored.receipt.run, stored.receipt)
    # Read again: a landing may have begun since.
    pending = {each.receipt.id for each in (*before, *unfinished_landings(repo))}
    return {place: receipt for place, receipt in found.items() if receipt.id not in pending}


def done(receipt: Receipt) -> TurnEnd:
    return TurnEnd(kind="done", head=receipt.head, commit=receipt.commit, receipt=receipt.id, noted_on=receipt.commit)


def reconcile(log: EventLog) -> None:
    """Note the tasks that have landed outside a turn, and those whose landing has been taken back."""
    repo, run = log.repo, log.refresh()
    _note_reverts(log)
    names = [name for name, task in run.tasks.items() if _may_have_landed(task)]
    # Looked at first: a task that lands is removed too, but only afterwards.
    gone = [name for name in names if run.tasks[name].state == "running" and not record.TASKS.get(repo, run.name(name))]
    if unfinished_landings(repo):
        gone = []
    found = landings(repo, run) if names else {}
    for name in names:
        if task_locks.is_worked_on(repo, run.name(name)) or name not in run.tasks:
            continue
        place = run.place(name)
        receipt = found.get(place)
        stands = receipt and not lineage.reverted_by(repo, receipt, targets.tip(repo, run.target))
        outcome = done(receipt) if receipt and stands else _landed_empty(repo, run, name)
        if not outcome:
            if name in gone:  # a person took it, and dropped it
                log.offer(Reworked(task=name, note=""))
            continue
        if log.offer(Found(task=name, outcome=outcome, round=place.round)) and not run.is_manual(name):
            with suppress(LoopError, OSError):  # `gc` takes what stays
                remove_task(repo, run.name(name), outcome.head)


def _may_have_landed(task: TaskState) -> bool:
    """A landing that could not be rolled back is on the target too, but its task is not done."""
    return bool(task.attempts) and task.state != "done" and not task.turn and task.code != ROLLBACK_FAILED


def reconcile_all(repo: Repo) -> list[EventLog]:
    """Returns the runs that are still unfinished."""
    logs = unfinished(repo)
    for log in logs:
        if repo.branch(log.state.target):
            reconcile(log)
    return [log for log in logs if log.supervisor or not log.state.complete]


def _note_reverts(log: EventLog) -> None:
    repo, run = log.repo, log.state
    tip = targets.tip(repo, run.target)
    if tip == run.base or not repo.has(run.base):
        return
    if not repo.commits("-1", revert_message.GREP, tip, f"^{run.base}"):
        return
    for place, receipt in landings(repo, run).items():
        task = run.tasks.get(place.task) if place.id == run.id else None
        if task and task.state == "done":
            revert = lineage.reverted_by(repo, receipt, tip)
            if revert:
                log.offer(Undone(task=place.task, receipt=receipt.id, by=revert))


def _landed_empty(repo: Repo, run: RunState, name: str) -> TurnEnd | None:
    """A person's `land` found nothing to land, and accepted the task all the same."""
    verdict = verdicts.of_branch(repo, record.branch_named(repo, run.name(name)))
    if not verdict or verdict.outcome != Outcome.UNCHANGED:
        return None
    receipts = (stored.receipt for stored in Receipts(repo).on(verdict.head))
    if any(each.id == verdict.receipt and each.run == run.place(name) for each in receipts):
        return TurnEnd(
            kind="done", reason="nothing to change", head=verdict.head, receipt=verdict.receipt, noted_on=verdict.head
        )
    return None


def remove_task(repo: Repo, name: str, head: str | None) -> None:
    """Remove a task that has landed at `head`, with any contenders that are left."""
    for number in range(1, MOST_CONTENDERS + 1):
        contender = record.find(repo, f"{name}.{number}")
        place = contender.assignment.place if contender and contender.assignment else None
        if contender and place and name == f"{place.id}-{place.task}":  # another task may have such a name too
            remove.remove_unless_in_use(repo, contender, "dropped")
    task = record.find(repo, name)
    if not task:
        return
    if repo.branch(task.branch) == task.start:
        head = task.start
    cause = remove.reason_to_stay(repo, task, head or "")
    if not cause:
        remove.remove(repo, task, "landed")
    elif remove.remove_unless_in_use(repo, task, "dropped"):
        progress.warn(f"its worktree is removed though {cause}; `git loop restore {name}` brings it back")
