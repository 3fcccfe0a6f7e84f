"""Steer a run from another terminal."""

from pathlib import Path
from typing import get_args

import click
import msgspec

from gitloop.cli import completion
from gitloop.cli.options import FILE, run_option, subcommand
from gitloop.cli.reply import Reply
from gitloop.errors import command
from gitloop.git.repo import Repo
from gitloop.landing import recovery
from gitloop.runs import controls, eventlog
from gitloop.runs.eventlog import EventLog
from gitloop.runs.events import ApprovalChanged, Paused
from gitloop.runs.plan import ApprovalMode
from gitloop.runs.view import view

_task = click.argument("task", metavar="TASK", help="Its id in the plan.", shell_complete=completion.run_tasks)
_waiting = click.argument(
    "task",
    required=False,
    metavar="[TASK]",
    help="Default: the only one that is waiting.",
    shell_complete=completion.run_tasks,
)
_note = click.option("--note", metavar="TEXT", help="Why.")


def _open(run: str | None, task: str | None = None) -> EventLog:
    repo = Repo.discover()  # without recovery, whose checks must not delay a halt
    recovery.refuse_from_inside(repo)
    return eventlog.choose(repo, run, task)


def _applied(reply: Reply, log: EventLog, text: str) -> None:
    if not log.supervisor:
        recovery.recover(log.repo)
    run = view(log)
    reply.data = msgspec.structs.asdict(run)
    reply.line(f"✓ {text}")
    if run.state not in ("running", "done"):
        reply.suggest(*run.next, lead="  ")


@subcommand
@run_option
def pause(reply: Reply, run: str | None) -> None:
    """Start nothing new. What is running finishes."""
    log = _open(run)
    log.append(Paused())
    _applied(reply, log, f"Run {log.id} is paused.")


@subcommand
@run_option
def halt(reply: Reply, run: str | None) -> None:
    """Stop the workers, keep their work, and end the run."""
    log = _open(run)
    controls.halt(log)
    _applied(reply, log, f"Run {log.id} is halted, and its work is kept.")


@subcommand
@_waiting
@run_option
def approve(reply: Reply, task: str | None, run: str | None) -> None:
    """Let a task that is waiting land."""
    log = _open(run, task)
    _applied(reply, log, f"{controls.approve(log, task)} is approved.")


@subcommand
@_waiting
@click.option("--note", default="", metavar="TEXT", help="Goes into its next brief.")
@run_option
def reject(reply: Reply, task: str | None, note: str, run: str | None) -> None:
    """Send a task that is waiting back to its worker."""
    log = _open(run, task)
    _applied(reply, log, f"{controls.reject(log, task, note)} goes back to its worker.")


@subcommand
@click.argument("mode", type=click.Choice(get_args(ApprovalMode)), metavar="always|held|never")
@run_option
def approval(reply: Reply, mode: ApprovalMode, run: str | None) -> None:
    """Change which of a run's tasks wait for approval."""
    log = _open(run)
    log.append(ApprovalChanged(mode=mode))
    _applied(reply, log, f"The approval of run {log.id} is now: {mode}.")


@subcommand
@_task
@_note
@run_option
def block(reply: Reply, task: str, note: str | None, run: str | None) -> None:
    """Stop a task and set it aside. What needs it waits."""
    log = _open(run, task)
    name = controls.set_aside(log, task, "blocked", note)
    _applied(reply, log, f"{name} is blocked until: {log.command('rework', name)}")


@subcommand
@_task
@_note
@run_option
def skip(reply: Reply, task: str, note: str | None, run: str | None) -> None:
    """Give up on a task, and on what needs it."""
    log = _open(run, task)
    _applied(reply, log, f"{controls.set_aside(log, task, 'skipped', note)} is skipped, with all that needs it.")


@subcommand
@_task
@_note
@run_option
def rework(reply: Reply, task: str, note: str | None, run: str | None) -> None:
    """Reopen a task and all that needs it, even if they have landed."""
    log = _open(run, task)
    _applied(reply, log, f"{controls.rework(log, task, note)} is reopened, with all that needs it.")


@subcommand
@click.argument("plan", type=FILE, metavar="PLAN", help="The new plan.")
@run_option
def replan(reply: Reply, plan: Path, run: str | None) -> None:
    """Give a run a new plan. Tasks that have landed stay."""
    log = _open(run)
    controls.replan(log, plan)
    _applied(reply, log, f"Run {log.id} is at revision {log.state.revision}.")


@subcommand
@run_option
def next_task(reply: Reply, run: str | None) -> None:
    """Take the next manual task: prints its worktree, then its brief."""
    log = _open(run)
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
