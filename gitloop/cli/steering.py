"""Steer a run from another terminal."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from gitloop.cli import completion
from gitloop.cli.options import Context, Run
from gitloop.errors import command
from gitloop.git.repo import Repo
from gitloop.landing import recovery
from gitloop.runs import controls
from gitloop.runs.plan.schema import ApprovalMode
from gitloop.runs.state import eventlog
from gitloop.runs.state.eventlog import EventLog
from gitloop.runs.state.events import ApprovalChanged, Paused
from gitloop.runs.state.view import view

_Task = Annotated[str, typer.Argument(metavar="TASK", help="Its id in the plan.", autocompletion=completion.run_tasks)]
_Waiting = Annotated[
    str | None,
    typer.Argument(
        metavar="[TASK]", help="Default: the only one that is waiting.", autocompletion=completion.run_tasks
    ),
]
_Note = Annotated[str | None, typer.Option("--note", metavar="TEXT", help="Why.")]


def open_run(run: str | None, task: str | None = None) -> EventLog:
    repo = Repo.discover()  # without recovery, whose checks must not delay a halt
    recovery.refuse_from_inside(repo)
    return eventlog.choose(repo, run, task)


def applied(context: Context, log: EventLog, text: str) -> None:
    reply = context.obj
    if not log.supervisor:
        recovery.recover(log.repo)
    run = view(log)
    reply.data = msgspec.structs.asdict(run)
    reply.line(f"✓ {text}")
    if run.state not in ("running", "done"):
        reply.suggest(*run.next, lead="  ")


def pause(context: Context, run: Run = None) -> None:
    """Start nothing new. What is running finishes."""
    log = open_run(run)
    log.append(Paused())
    applied(context, log, f"Run {log.id} is paused.")


def halt(context: Context, run: Run = None) -> None:
    """Stop the workers, keep their work, and end the run."""
    log = open_run(run)
    controls.halt(log)
    applied(context, log, f"Run {log.id} is halted, and its work is kept.")


def reject(
    context: Context,
    task: _Waiting = None,
    note: Annotated[str, typer.Option("--note", metavar="TEXT", help="Goes into its next brief.")] = "",
    run: Run = None,
) -> None:
    """Send a task that is waiting back to its worker."""
    log = open_run(run, task)
    applied(context, log, f"{controls.reject(log, task, note)} goes back to its worker.")


def approval(
    context: Context, mode: Annotated[ApprovalMode, typer.Argument(metavar="always|held|never")], run: Run = None
) -> None:
    """Change which of a run's tasks wait for approval."""
    log = open_run(run)
    log.append(ApprovalChanged(mode=mode))
    applied(context, log, f"The approval of run {log.id} is now: {mode}.")


def block(context: Context, task: _Task, note: _Note = None, run: Run = None) -> None:
    """Stop a task and set it aside. The tasks that need it wait."""
    log = open_run(run, task)
    name = controls.set_aside(log, task, "blocked", note)
    applied(context, log, f"{name} is blocked until: {log.command('rework', name)}")


def skip(context: Context, task: _Task, note: _Note = None, run: Run = None) -> None:
    """Give up on a task, and on what needs it."""
    log = open_run(run, task)
    applied(context, log, f"{controls.set_aside(log, task, 'skipped', note)} is skipped, with all that needs it.")


def rework(context: Context, task: _Task, note: _Note = None, run: Run = None) -> None:
    """Reopen a task and all that needs it, even if they have landed."""
    log = open_run(run, task)
    applied(context, log, f"{controls.rework(log, task, note)} is reopened, with all that needs it.")


def replan(
    context: Context,
    plan: Annotated[Path, typer.Argument(readable=False, metavar="PLAN", help="The new plan.")],
    run: Run = None,
) -> None:
    """Give a run a new plan. Tasks that have landed stay."""
    log = open_run(run)
    controls.replan(log, plan)
    applied(context, log, f"Run {log.id} is at revision {log.state.revision}.")


def next_task(context: Context, run: Run = None) -> None:
    """Take the next manual task: prints its worktree, then its brief."""
    reply = context.obj
    log = open_run(run)
    recovery.recover(log.repo)
    handed = controls.hand_out(log)
    reply.data = {
        "run": log.id,
        "id": handed.id,
        "name": handed.task.name,
        "path": handed.worktree.path,
        "port": handed.task.port,
        "brief": handed.brief,
        "brief_path": handed.brief_path,
    }
    reply.next = [command("cd", handed.worktree.path), command("git", "loop", "land", handed.task.name)]
    reply.path(handed.worktree.path)
    reply.line(f"\n{handed.brief.rstrip()}")
