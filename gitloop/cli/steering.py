"""Steer a run from another terminal."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from gitloop.cli.options import Json, Run
from gitloop.cli.reply import Reply
from gitloop.errors import command
from gitloop.git.repo import Repo
from gitloop.landing import recovery
from gitloop.runs import controls, eventlog
from gitloop.runs.eventlog import EventLog
from gitloop.runs.events import Paused
from gitloop.runs.view import view

Task = Annotated[str, typer.Argument(metavar="TASK", help="Its id in the plan.")]
Waiting = Annotated[str | None, typer.Argument(metavar="TASK", help="Default: the only one that is waiting.")]
Note = Annotated[str | None, typer.Option("--note", metavar="TEXT", help="Why.")]


def _open(context: typer.Context, run: str | None, task: str | None = None) -> tuple[EventLog, Reply]:
    repo = Repo.discover()  # without recovery, whose checks must not delay a halt
    recovery.refuse_from_inside(repo)
    return eventlog.choose(repo, run, task), context.obj


def _applied(reply: Reply, log: EventLog, text: str) -> None:
    if not log.supervisor:
        recovery.recover(log.repo)
    run = view(log)
    reply.data = msgspec.structs.asdict(run)
    reply.line(f"✓ {text}")
    if run.state not in ("running", "done"):
        reply.suggest(*run.next, lead="  ")


def pause(context: typer.Context, run: Run = None, json: Json = False) -> None:
    """Start nothing new. What is running finishes."""
    log, reply = _open(context, run)
    log.append(Paused())
    _applied(reply, log, f"Run {log.id} is paused.")


def halt(context: typer.Context, run: Run = None, json: Json = False) -> None:
    """Stop the workers, keep their work, and end the run."""
    log, reply = _open(context, run)
    controls.halt(log)
    _applied(reply, log, f"Run {log.id} is halted, and its work is kept.")


def approve(context: typer.Context, task: Waiting = None, run: Run = None, json: Json = False) -> None:
    """Let a task that is waiting land."""
    log, reply = _open(context, run, task)
    _applied(reply, log, f"{controls.approve(log, task)} is approved.")


def reject(
    context: typer.Context,
    task: Waiting = None,
    note: Annotated[str, typer.Option("--note", metavar="TEXT", help="Goes into its next brief.")] = "",
    run: Run = None,
    json: Json = False,
) -> None:
    """Send a task that is waiting back to its worker."""
    log, reply = _open(context, run, task)
    _applied(
        reply, log, f"{controls.reject(log, task, note or 'A person rejected the change.')} goes back to its worker."
    )


def block(context: typer.Context, task: Task, note: Note = None, run: Run = None, json: Json = False) -> None:
    """Stop a task and set it aside. What needs it waits."""
    log, reply = _open(context, run, task)
    name = controls.set_aside(log, task, "blocked", note)
    _applied(reply, log, f"{name} is blocked until: {log.command('rework', name)}")


def skip(context: typer.Context, task: Task, note: Note = None, run: Run = None, json: Json = False) -> None:
    """Give up on a task, and on what needs it."""
    log, reply = _open(context, run, task)
    _applied(reply, log, f"{controls.set_aside(log, task, 'skipped', note)} is skipped, with all that needs it.")


def rework(context: typer.Context, task: Task, note: Note = None, run: Run = None, json: Json = False) -> None:
    """Reopen a task and all that needs it, even if they have landed."""
    log, reply = _open(context, run, task)
    _applied(reply, log, f"{controls.rework(log, task, note)} is reopened, with all that needs it.")


def replan(
    context: typer.Context,
    plan: Annotated[Path, typer.Argument(metavar="PLAN", help="The new plan.")],
    run: Run = None,
    json: Json = False,
) -> None:
    """Give a run a new plan. Tasks that have landed stay."""
    log, reply = _open(context, run)
    controls.replan(log, plan)
    _applied(reply, log, f"Run {log.id} is at revision {log.state.revision}.")


def next_task(context: typer.Context, run: Run = None, json: Json = False) -> None:
    """Take the next manual task: prints its worktree, then its brief."""
    log, reply = _open(context, run)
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
