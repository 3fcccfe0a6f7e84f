"""A run's events and state, in words."""

from collections import Counter

from gitloop.display import holds
from gitloop.display.receipts import spending
from gitloop.display.text import duration
from gitloop.runs.state import events as e
from gitloop.runs.state.eventlog import EventLog
from gitloop.runs.state.view import RunView

MARKS = {"done": "✓", "failed": "✗", "rejected": "✗", "waiting": "!", "ask": "!", "deferred": "!", "blocked": "!"}


def describe(log: EventLog, event: e.Event) -> str | None:
    match event:
        case e.Started():
            return f"Run {event.run}: {len(event.plan.task)} task(s) for {event.target}, {event.jobs} at a time"
        case e.Supervised() if event.generation > 1:
            return f"Run {log.id} goes on under a new supervisor"
        case e.Began():
            return f"· {event.task}: working (attempt {event.attempt})"
        case e.Contested() if event.winner:
            return f"· {event.task}: {event.winner} wins"
        case e.Finished() | e.Found():
            return _outcome(log, event.task, event.outcome)
        case e.PolicyChanged():
            return "! The policy on the target changed, so earlier verdicts and approvals no longer count"
        case e.Halted():
            return f"! Stopping: {event.reason}"
        case e.Paused() | e.Unpaused() | e.Resumed() | e.Replanned():
            return f"· {type(event).__name__}"
        case e.ApprovalChanged():
            return f"· Approval is now: {event.mode}"
        case e.Undone():
            return f"! {event.task}: blocked, because {event.by[:7]} reverted its landing"
        case e.SetAside():
            return f"· {event.task}: {event.state}"
        case e.Rejected(note=note) | e.Reworked(note=note) if note:
            return f"· {event.task}: {type(event).__name__.lower()}: {note}"
        case e.Claimed() | e.Approved() | e.Rejected() | e.Reworked():
            return f"· {event.task}: {type(event).__name__.lower()}"
    return None


def _outcome(log: EventLog, task: str, outcome: e.TurnEnd) -> str:
    lead = f"{MARKS[outcome.kind]} {task}:"
    if outcome.kind == "done":
        return f"{lead} {outcome.reason}" if outcome.reason else f"{lead} landed as {outcome.commit:.7}"
    if outcome.kind == "ask":
        lines = [f"{lead} waiting for approval: {outcome.reason}", *holds.lines(outcome.holds)]
        return "\n".join([*lines, f"  {holds.whose_decision(log.command('approve', task))}"])
    return f"{lead} {outcome.kind} ({outcome.code}): {outcome.reason}"


def headline(run: RunView) -> str:
    counts = ", ".join(f"{count} {state}" for state, count in Counter(task.state for task in run.tasks).items())
    eta = f"; about {duration(run.eta_seconds)} to go" if run.eta_seconds is not None else ""
    why = f" ({run.reason})" if run.reason and run.code != "halted" else ""
    spent = spending(run.usage)
    if spent:
        counts += f" ({spent})"
    return f"Run {run.run}: {run.state}{why}. {counts}{eta}"
