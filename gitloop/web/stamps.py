"""A control carries a stamp of the state that it was shown with, so that it can't act on another."""

from gitloop.errors import LoopError
from gitloop.runs import landed
from gitloop.runs.eventlog import EventLog
from gitloop.runs.view import view


def of_run(log: EventLog) -> str:
    run = log.state
    return f"{run.generation}.{run.revision}.{run.plan.approval}.{view(log).state}"


def of_task(log: EventLog, name: str) -> str:
    """With its dependents that have landed, since to reopen it reopens them."""
    task = log.state.tasks.get(name)
    return f"{task.round}.{task.attempts}.{task.state}.{len(landed_with(log, name))}" if task else ""


def landed_with(log: EventLog, name: str) -> list[str]:
    run = log.state
    return [each for each in (name, *run.graph.descendants(name)) if run.tasks[each].state == "done"]


def require(log: EventLog, seen: str | None, task: str | None = None) -> None:
    """Now, and again when the event is written."""
    if seen is None:
        return

    def compare() -> None:
        if seen != (of_task(log, task) if task else of_run(log)):
            message = f"{task or f'Run {log.id}'} has changed since you looked at it. Nothing was done: look again."
            raise LoopError("not-applicable", message, "git loop status")

    if task and not log.state.complete:  # a person may have landed it
        landed.reconcile(log)
    compare()
    log.precondition = compare
