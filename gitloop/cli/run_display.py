"""Show a run: its events as lines, its tasks as a table, and how it ended."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import msgspec

from gitloop.cli.reply import Reply
from gitloop.display import holds
from gitloop.display.receipts import spending
from gitloop.display.runs import MARKS, describe, headline
from gitloop.display.text import aligned, duration, one_line
from gitloop.errors import command
from gitloop.execution.site import UNREACHABLE
from gitloop.runs.state import events as e
from gitloop.runs.state.eventlog import EventLog
from gitloop.runs.state.view import RunView, TaskView, view

_MOST_ROWS = 20
_OUTPUT_LINES = 10
_REDRAW_EVERY = 1.0


def table(run: RunView) -> list[str]:
    """What is going on comes first, and a long plan is cut."""
    order = ("running", "waiting", "failed", "blocked", "cancelled", "pending", "skipped", "done")
    tasks = sorted(run.tasks, key=lambda task: order.index(task.state)) if len(run.tasks) > _MOST_ROWS else run.tasks
    cells = [
        ["TASK", "PHASE", "ATTEMPT", "TIME", "CPU", "MEMORY", "SPENT", "LAST LINE"],
        *map(_row, tasks[:_MOST_ROWS]),
    ]
    rows = aligned(cells if any(task.usage for task in tasks) else [[*row[:6], row[7]] for row in cells])
    return [*rows, *([f"and {len(tasks) - _MOST_ROWS} more"] if len(tasks) > _MOST_ROWS else [])]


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
    for task in [task for task in run.tasks if _waits_for_approval(task)][:_MOST_ROWS]:
        reply.line(f"  {_whose_decision(run, task)}")


def _waits_for_approval(task: TaskView) -> bool:
    return task.state == "waiting" and task.code != "manual"


def _whose_decision(run: RunView, task: TaskView) -> str:
    return holds.whose_decision(command("git", "loop", "approve", task.id, "--run", run.run))


@contextmanager
def following(reply: Reply, log: EventLog, shown: int) -> Iterator[Callable[[], None]]:
    """Yields what to call as the run goes on: it prints the events after the first `shown`, and redraws the table."""
    drawn = 0.0
    asked: set[str] = set()
    if sys.stderr.isatty():
        from gitloop.cli.live import board
    with board() if sys.stderr.isatty() else nullcontext() as draw:

        def observe() -> None:
            nonlocal shown, drawn
            news = log.events[shown:]
            shown += len(news)
            if draw and news:
                draw([])
            for event in news:
                text = describe(log, event)
                if text:
                    reply.say(text)
                if isinstance(event, e.Finished):
                    for warning in event.warnings:
                        reply.warn(f"{event.task}: {warning}")
            for name, task in log.state.tasks.items() if news else ():
                if task.is_on_offer and name not in asked:
                    asked.add(name)
                    reply.say(f"! {name}: ready for a person\n  Next: {log.command('next')}")
            if draw and (news or time.monotonic() - drawn > _REDRAW_EVERY):
                drawn = time.monotonic()
                run = view(log)
                draw(["", *table(run), headline(run)])

        yield observe


def summarise(reply: Reply, run: RunView) -> None:
    """Each unfinished task's reason and next command."""
    reply.data = msgspec.structs.asdict(run)
    reply.line(f"{'✓' if run.state == 'done' else '✗'} {headline(run)} in {duration(run.active_seconds)}")
    for task in run.tasks:
        if task.state != "done" or task.next:
            code = f" ({task.code})" if task.code not in (None, task.state) else ""
            reply.line(f"{MARKS.get(task.state, '·')} {task.id}: {task.state}{code}: {task.reason}")
            reply.indented(task.output.splitlines()[-_OUTPUT_LINES:] if task.state == "failed" else ())
            if _waits_for_approval(task):
                reply.line(f"  {_whose_decision(run, task)}")
            reply.suggest(*task.next, lead="  ")
    if run.state != "done":
        reply.conclude(
            3 if run.code == UNREACHABLE else 1, run.code or "unfinished", f"Run {run.run} is unfinished: {run.reason}."
        )
