"""A control carries a stamp of the state that it was shown with, so that it can't act on another."""

from collections.abc import Callable

from gitloop.gate import holds
from gitloop.records import digest
from gitloop.runs.state import landed
from gitloop.runs.state.eventlog import EventLog
from gitloop.runs.state.run_state import TaskState
from gitloop.runs.state.view import view

# By control: the states of the tasks that it reopens or releases. No other task's progress may hold it up.
ACTS_ON = {
    "pause": (),
    "halt": (),
    "resume": ("failed", "cancelled"),
    "approval": ("waiting",),
    "replan": ("failed", "cancelled", "waiting"),
}


def of_run(log: EventLog, control: str, state: str) -> str:
    """`state` is the run's, as its view has it."""
    run = log.state
    tasks = {name: _facts(task) for name, task in run.tasks.items() if task.state in ACTS_ON[control]}
    return digest([run.generation, run.revision, run.plan.approval, state, tasks])


def of_task(log: EventLog, name: str) -> str:
    """With its dependents that have landed, since to reopen it reopens them."""
    task = log.state.tasks.get(name)
    return digest([log.state.revision, _facts(task), landed_with(log, name)]) if task else ""


def _facts(task: TaskState) -> list[object]:
    facts: list[object] = [task.round, task.attempts, task.state]
    asked = task.outcome
    return [*facts, asked.head, asked.code, holds.stamp_of_holds(asked.holds)] if asked else facts


def landed_with(log: EventLog, name: str) -> list[str]:
    run = log.state
    return [each for each in (name, *run.graph.descendants(name)) if run.tasks[each].state == "done"]


def require_task(log: EventLog, seen: str | None, task: str | None) -> None:
    """A stamp is of a task that is named, so without a name none fits."""
    if seen is not None and not log.state.complete:  # a person may have landed it
        landed.reconcile(log)
    _require(log, seen, task or f"Run {log.id}", lambda: of_task(log, task) if task else "")


def require_run(log: EventLog, seen: str | None, control: str) -> None:
    _require(log, seen, f"Run {log.id}", lambda: of_run(log, control, view(log).state))


def _require(log: EventLog, seen: str | None, name: str, stamp: Callable[[], str]) -> None:
    """Now, and again when the event is written."""

    def compare() -> None:
        if seen is not None and seen != stamp():
            raise holds.changed(name)

    compare()
    log.precondition = compare
