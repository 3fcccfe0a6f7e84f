"""Show a run: its events as lines, its tasks as a table, and how it ended."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import msgspec

from gitloop.cli.receipts import spending
from gitloop.cli.reply import Reply, aligned, one_line
from gitloop.runs import events as e
from gitloop.runs.eventlog import EventLog
from gitloop.runs.view import RunView, TaskView, view

_MARKS = {"done": "✓", "failed": "✗", "rejected": "✗", "waiting": "!", "ask": "!", "deferred": "!", "blocked": "!"}
_MOST_ROWS, _OUTPUT_LINES = 20, 10
_REDRAW_EVERY = 1.0


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}h{minutes % 60:02}m" if minutes >= 60 else f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
    )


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
        case e.Undone():
            return f"! {event.task}: blocked, because {event.by[:7]} reverted its landing"
        case e.SetAside():
            return f"· {event.task}: {event.state}"
        case e.Claimed() | e.Approved() | e.Rejected() | e.Reworked():
            return f"· {event.task}: {type(event).__name__.lower()}"
    return None


def _outcome(log: EventLog, task: str, outcome: e.Outcome) -> str:
    lead = f"{_MARKS[outcome.kind]} {task}:"
    if outcome.kind == "done":
        return f"{lead} {outcome.reason}" if outcome.reason else f"{lead} landed as {outcome.commit:.7}"
    if outcome.kind == "ask":
        return f"{lead} waiting for approval: {outcome.reason}\n  Next: {log.command('approve', task)}"
    return f"{lead} {outcome.kind} ({outcome.code}): {outcome.reason}"


def headline(run: RunView) -> str:
    counts = ", ".join(f"{count} {state}" for state, count in Counter(task.state for task in run.tasks).items())
    eta = f"; about {duration(run.eta_seconds)} to go" if run.eta_seconds is not None else ""
    why = f" ({run.reason})" if run.reason and run.code != "halted" else ""
    return f"Run {run.run}: {run.state}{why}. {counts}{f' ({spending(run.usage)})' * bool(spending(run.usage))}{eta}"


def table(run: RunView) -> list[str]:
    """What is going on comes first, and a long plan is cut."""
    order = ("running", "waiting", "failed", "blocked", "cancelled", "pending", "skipped", "done")
    tasks = sorted(run.tasks, key=lambda task: order.index(task.state)) if run.tasks[_MOST_ROWS:] else run.tasks
    cells = [
        ["TASK", "PHASE", "ATTEMPT", "TIME", "CPU", "MEMORY", "SPENT", "LAST LINE"],
        *map(_row, tasks[:_MOST_ROWS]),
    ]
    rows = aligned(cells if any(task.usage for task in tasks) else [[*row[:6], row[7]] for row in cells])
    return [*rows, *([f"and {len(tasks) - _MOST_ROWS} more"] if tasks[_MOST_ROWS:] else [])]


def _row(task: TaskView) -> list[str]:
    return [
        one_line(task.id, 24),
        task.phase or task.state,
        str(task.attempts or "-"),
        duration(task.seconds) if task.seconds else "-",
        "-" if task.cpu is None else f"{task.cpu:.0f}%",
        "-" if task.memory is None else f"{task.memory / 1e6:.0f} MB",
        spending(task.usage, ("tokens", "cost")) or "-",
        one_line(task.line or task.reason, 100),
    ]


def overview(reply: Reply, run: RunView) -> None:
    reply.line(headline(run))
    for line in table(run):
        reply.line(f"  {line}")
    asks = [each for task in run.tasks if task.state in ("waiting", "running") for each in task.next]
    for each in list(dict.fromkeys([*asks, *run.next]))[:_MOST_ROWS]:
        reply.line(f"  next: {each}")


@contextmanager
def following(reply: Reply, log: EventLog, shown: int) -> Iterator[Callable[[], None]]:
    """Yields what to call as the run goes on: it prints the events after the first `shown`, and redraws the table."""
    drawn, asked = 0.0, set[str]()
    if sys.stderr.isatty():
        from gitloop.cli.live import board
    with board() if sys.stderr.isatty() else nullcontext() as draw:

        def observe() -> None:
            nonlocal shown, drawn
            news, shown = log.events[shown:], len(log.events)
            if draw and news:
                draw([])
            for event in news:
                if text := describe(log, event):
                    reply.say(text)
                if isinstance(event, e.Finished):
                    for warning in event.warnings:
                        reply.warn(f"{event.task}: {warning}")
            for name, task in log.state.tasks.items() if news else ():
                if (task.state, task.code) == ("waiting", "manual") and name not in asked:
                    asked.add(name)
                    reply.say(f"! {name}: ready for a person\n  Next: {log.command('next')}")
            if draw and (news or time.monotonic() - drawn > _REDRAW_EVERY):
                drawn, run = time.monotonic(), view(log)
                draw(["", *table(run), headline(run)])

        yield observe


def summarise(reply: Reply, run: RunView) -> None:
    """Each unfinished task's reason and next command."""
    reply.data = msgspec.structs.asdict(run)
    reply.line(f"{'✓' if run.state == 'done' else '✗'} {headline(run)} in {duration(run.active_seconds)}")
    for task in run.tasks:
        if task.state != "done" or task.next:
            code = f" ({task.code})" if task.code not in (None, task.state) else ""
            reply.line(f"{_MARKS.get(task.state, '·')} {task.id}: {task.state}{code}: {task.reason}")
            for line in task.output.splitlines()[-_OUTPUT_LINES:] if task.state == "failed" else ():
                reply.line(f"    {line}")
            reply.suggest(*task.next, lead="  ")
    if run.state != "done":
        reply.conclude(1, run.code or "unfinished", f"Run {run.run} is unfinished: {run.reason}.")
