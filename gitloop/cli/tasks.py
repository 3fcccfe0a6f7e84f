"""start, drop, restore and gc."""

from typing import Annotated

import msgspec
import typer

from gitloop.cli import completion
from gitloop.cli.options import Context, Target, begin
from gitloop.cli.reply import Reply
from gitloop.errors import command
from gitloop.git import target as targets
from gitloop.git.worktrees import Worktree
from gitloop.landing import gc as collector
from gitloop.tasks import record, remove, saved
from gitloop.tasks import restore as restoring
from gitloop.tasks import start as starting


def start(
    context: Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The task's name.")],
    rev: Annotated[
        str | None, typer.Option("--from", metavar="REV", help="Begin here, not at the target's tip.")
    ] = None,
    intent: Annotated[str | None, typer.Option("--intent", metavar="TEXT", help="What the task is for.")] = None,
    fix: Annotated[bool, typer.Option("--fix", help="It fixes a bug, so it must declare the bug's origin.")] = False,
    target: Target = None,
) -> None:
    """Make a task: a branch and a worktree. Prints the worktree's path."""
    reply = context.obj
    repo = begin()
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


def drop(
    context: Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The task's name.", autocompletion=completion.tasks)],
) -> None:
    """Remove a task, after saving its commits, edits and ignored files."""
    reply = context.obj
    repo = begin()
    task = record.require(repo, name)
    record.refuse_if_worked_on(repo, task)
    worktree = record.worktree_of(repo, task)
    in_use = remove.in_use(worktree) if worktree and worktree.path != repo.top else None
    removed = remove.remove(repo, task, "dropped")
    if in_use:
        reply.warn(f"Its worktree has been removed, although {in_use}.")
    reply.data = {"name": task.name, "ref": removed.ref, "folder": removed.folder}
    reply.line(f"✓ {task.name}: dropped. Its work is saved as {removed.ref}")
    if removed.folder:
        reply.line(f"  Its ignored files stay for {saved.KEPT_DAYS} days in {removed.folder}")
    reply.next = [command("git", "loop", "restore", task.name)]
    if repo.top and not repo.top.exists():
        reply.warn(f"You were standing in it. Leave with: {command('cd', repo.common.parent)}")
    reply.line(f"  To undo: {reply.next[0]}")


def restore(
    context: Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The task's name.", autocompletion=completion.restorable)],
) -> None:
    """Bring back a removed task as it was. Prints the worktree's path."""
    reply = context.obj
    repo = begin()
    _introduce(reply, *restoring.restore(repo, name))


def gc(
    context: Context, dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False
) -> None:
    """Remove the tasks that have landed, expired saved files, and containers that a crash left."""
    reply = context.obj
    repo = begin()
    done = collector.collect(repo, dry_run=dry_run)
    reply.data = msgspec.structs.asdict(done)
    verb = "Would remove" if dry_run else "Removed"
    lines = [f"{verb} {name}, which has landed" for name in done.removed]
    lines += [f"{verb} {folder}, which is over {saved.KEPT_DAYS} days old" for folder in done.expired]
    lines += [f"{verb} the container {name}, which a crash had left" for name in done.containers]
    lines += [f"Kept {name}: {cause}" for name, cause in done.kept.items()]
    reply.line("\n".join(lines) or "Nothing to remove.")
