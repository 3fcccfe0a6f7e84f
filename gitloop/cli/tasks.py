"""start, status, drop, restore and gc."""

from typing import Annotated

import msgspec
import typer

from gitloop.cli import run_display
from gitloop.cli.options import Json, Name, Target, begin
from gitloop.cli.reply import Reply, aligned, one_line
from gitloop.errors import command, listing
from gitloop.git import target as targets
from gitloop.git.worktrees import Worktree
from gitloop.landing import gc as collector
from gitloop.landing import status as overview
from gitloop.runs import landed
from gitloop.runs.view import view
from gitloop.tasks import record, remove, saved
from gitloop.tasks import restore as restoring
from gitloop.tasks import start as starting

_UNGATED_SHOWN = 3


def start(
    context: typer.Context,
    name: Name,
    rev: Annotated[
        str | None, typer.Option("--from", metavar="REV", help="Begin here, not at the target's tip.")
    ] = None,
    intent: Annotated[str | None, typer.Option("--intent", metavar="TEXT", help="What the task is for.")] = None,
    fix: Annotated[bool, typer.Option("--fix", help="It fixes a bug, so it must declare the bug's origin.")] = False,
    target: Target = None,
    json: Json = False,
) -> None:
    """Make a task: a branch and a worktree. Prints the worktree's path."""
    repo, reply = begin(context)
    _introduce(reply, *starting.start(repo, name, targets.choose(repo, target), rev, intent, fix=fix))


def _introduce(reply: Reply, task: record.Task, worktree: Worktree) -> None:
    reply.data = {
        "name": task.name,
        "branch": task.branch,
        "target": task.target,
        "path": worktree.path,
        "port": task.port,
    }
    reply.next = [command("cd", worktree.path), command("git", "loop", "land", task.name)]
    reply.say(f"✓ {task.name}: branch {task.branch}, port {task.port}. Commit there, then: {reply.next[1]}")
    reply.path(worktree.path)


def status(context: typer.Context, target: Target = None, json: Json = False) -> None:
    """Show each task, what it would conflict with, and what to do next."""
    repo, reply = begin(context)
    runs = [view(log) for log in landed.reconcile_all(repo)]
    found = overview.status(repo, targets.choose(repo, target))
    in_runs = {task.name: task for run in runs for task in run.tasks if task.state != "done"}
    for task in found.tasks:
        if task.name in in_runs:
            task.next = (in_runs[task.name].next or ["git loop status"])[-1]
    reply.data = msgspec.structs.asdict(found) | {"runs": runs}
    reply.next = list(
        dict.fromkeys([*(task.next for task in found.tasks), *(each for run in runs for each in run.next)])
    )
    reply.line(f"{found.target} is at {found.commit[:7]}: {one_line(repo.subject(found.commit))}")
    if own := [task for task in found.tasks if task.name not in in_runs]:
        reply.line()
        header, *rows = aligned([["TASK", "AHEAD", "BEHIND", "STATE", "VERDICT"], *map(_row, own)])
        reply.line(header)
        for task, row in zip(own, rows, strict=True):
            reply.line(row)
            for name, files in task.conflicts.items():
                reply.line(f"    conflicts with {name} in {listing(files, 3)}")
            reply.line(f"    next: {task.next}")
    elif not runs:
        reply.line("No tasks. `git loop start NAME` makes one.")
    for run in runs:
        reply.line()
        run_display.overview(reply, run)
    if found.queue:
        reply.line(f"\nIn the queue: {', '.join(found.queue)}")
    if dropped := [each["name"] for each in found.saved if each["reason"] == "dropped"]:
        reply.line(f"\nDropped, and there for `git loop restore`: {listing(dict.fromkeys(dropped))}")
    if found.ungated:
        reply.line(f"\nOn {found.target} but not gated ({len(found.ungated)}):")
        for each in found.ungated[:_UNGATED_SHOWN]:
            reply.line(f"  {each['commit'][:7]} {one_line(each['subject'])}")


def _row(task: overview.TaskStatus) -> list[str]:
    flags = {"dirty": task.dirty, "queued": task.queued, "landed": task.landed, "reverted": task.reverted_by}
    state = [*filter(None, [task.problem and one_line(task.problem, 40)]), *(name for name, on in flags.items() if on)]
    verdict = "-"
    if last := task.verdict:
        verdict = last.outcome + (f": {last.code}" if last.code else "") + ("" if last.current else " (older commit)")
    return [task.name, str(task.ahead), str(task.behind), ", ".join(state) or "clean", verdict]


def drop(context: typer.Context, name: Name, json: Json = False) -> None:
    """Remove a task, after saving its commits, edits and ignored files."""
    repo, reply = begin(context)
    task = record.require(repo, name)
    record.refuse_if_worked_on(repo, task)
    removed = remove.remove(repo, task, "dropped")
    reply.data = {"name": task.name, "ref": removed.ref, "folder": removed.folder}
    reply.line(f"✓ {task.name}: dropped. Its work is saved as {removed.ref}")
    if removed.folder:
        reply.line(f"  Its ignored files stay for {saved.KEPT_DAYS} days in {removed.folder}")
    reply.next = [command("git", "loop", "restore", task.name)]
    if repo.top and not repo.top.exists():
        reply.warn(f"You were standing in it. Leave with: {command('cd', repo.common.parent)}")
    reply.line(f"  To undo: {reply.next[0]}")


def restore(context: typer.Context, name: Name, json: Json = False) -> None:
    """Bring back a removed task as it was. Prints the worktree's path."""
    repo, reply = begin(context)
    _introduce(reply, *restoring.restore(repo, name))


def gc(
    context: typer.Context,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    json: Json = False,
) -> None:
    """Remove the tasks that have landed, and saved ignored files that have expired."""
    repo, reply = begin(context)
    done = collector.collect(repo, dry_run=dry_run)
    reply.data = msgspec.structs.asdict(done)
    verb = "Would remove" if dry_run else "Removed"
    lines = [f"{verb} {name}, which has landed" for name in done.removed]
    lines += [f"{verb} {folder}, which is over {saved.KEPT_DAYS} days old" for folder in done.expired]
    lines += [f"Kept {name}: {cause}" for name, cause in done.kept.items()]
    reply.line("\n".join(lines) or "Nothing to remove.")
