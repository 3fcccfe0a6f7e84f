"""Whether a run's task has landed is read from the target, never taken on trust from the log."""

from contextlib import suppress

from gitloop.errors import LoopError
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.landing.journal import WATCH
from gitloop.receipts.record import Receipt, RunPlace
from gitloop.receipts.store import Receipts
from gitloop.runs.eventlog import EventLog
from gitloop.runs.events import Found, Outcome
from gitloop.runs.state import RunState
from gitloop.tasks import lineage, record, remove


def landings(repo: Repo, run: RunState) -> dict[RunPlace, Receipt]:
    """The newest landing of each of the run's tasks, but for one whose post-merge checks are still to come."""
    watch, found = WATCH.get(repo, "watch"), dict[RunPlace, Receipt]()
    since = [f"^{run.base}"] if repo.has(run.base) else []
    for _, stored in Receipts(repo).along(targets.tip(repo, run.target), *since, target=run.target):
        if stored and stored.receipt.kind == "landing" and stored.receipt.run:
            found.setdefault(stored.receipt.run, stored.receipt)
    # Read again: a landing may have begun since.
    pending = {each.receipt.id for each in (watch, WATCH.get(repo, "watch")) if each}
    return {place: receipt for place, receipt in found.items() if receipt.id not in pending}


def done(receipt: Receipt) -> Outcome:
    return Outcome(kind="done", head=receipt.head, commit=receipt.commit, receipt=receipt.id, noted_on=receipt.commit)


def reconcile(log: EventLog) -> None:
    """Note the tasks that have landed outside a turn."""
    repo, run = log.repo, log.refresh()
    names = [name for name, task in run.tasks.items() if task.attempts and task.state != "done" and not task.turn]
    found = landings(repo, run) if names else {}
    for name in names:
        if record.is_worked_on(repo, run.name(name)) or name not in run.tasks:
            continue
        place, receipt = run.place(name), found.get(run.place(name))
        stands = receipt and not lineage.reverted_by(repo, receipt, targets.tip(repo, run.target))
        outcome = done(receipt) if receipt and stands else _landed_empty(repo, run, name)
        if not outcome:
            continue
        if log.offer(Found(task=name, outcome=outcome, round=place.round)) and not run.is_manual(name):
            with suppress(LoopError, OSError):  # `gc` takes what stays
                clear_away(repo, run.name(name), outcome.head)


def _landed_empty(repo: Repo, run: RunState, name: str) -> Outcome | None:
    """A person's `land` found nothing to land, and the plan allows that."""
    task = record.find(repo, run.name(name))
    if not task or not task.assignment or not task.assignment.allow_empty:
        return None
    verdict = record.VERDICTS.get(repo, record.verdict_key(task.branch))
    if not verdict or verdict.outcome != "unchanged":
        return None
    receipts = (stored.receipt for stored in Receipts(repo).on(verdict.head))
    if any(each.id == verdict.receipt and each.run == run.place(name) for each in receipts):
        return Outcome(kind="done", head=verdict.head, receipt=verdict.receipt, noted_on=verdict.head)
    return None


def clear_away(repo: Repo, name: str, head: str | None) -> None:
    if task := record.find(repo, name):
        # Saved either way; but what came after the landed commit can be restored by name.
        remove.remove(repo, task, "dropped" if remove.reason_to_stay(repo, task, head or "") else "landed")
