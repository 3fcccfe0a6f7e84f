"""start, drop, restore and gc."""

import click
import msgspec

from gitloop.cli import completion
from gitloop.cli.options import begin, subcommand, target_option
from gitloop.cli.reply import Reply
from gitloop.errors import command
from gitloop.git import target as targets
from gitloop.git.worktrees import Worktree
from gitloop.landing import gc as collector
from gitloop.tasks import record, remove, saved
from gitloop.tasks import restore as restoring
from gitloop.tasks import start as starting


@subcommand
@click.argument("name", metavar="NAME", help="The task's name.")
@click.option("--from", "rev", metavar="REV", help="Begin here, not at the target's tip.")
@click.option("--intent", metavar="TEXT", help="What the task is for.")
@click.option("--fix", is_flag=True, help="It fixes a bug, so it must declare the bug's origin.")
@target_option
def start(reply: Reply, name: str, rev: str | None, intent: str | None, fix: bool, target: str | None) -> None:
    """Make a task: a branch and a worktree. Prints the worktree's path."""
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


@subcommand
@click.argument("name", metavar="NAME", help="The task's name.", shell_complete=completion.tasks)
def drop(reply: Reply, name: str) -> None:
    """Remove a task, after saving its commits, edits and ignored files."""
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


@subcommand
@click.argument("name", metavar="NAME", help="The task's name.", shell_complete=completion.restorable)
def restore(reply: Reply, name: str) -> None:
    """Bring back a removed task as it was. Prints the worktree's path."""
    repo = begin()
    _introduce(reply, *restoring.restore(repo, name))


@subcommand
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
def gc(reply: Reply, dry_run: bool) -> None:
    """Remove the tasks that have landed, expired saved files, and containers that a crash left."""
    repo = begin()
    done = collector.collect(repo, dry_run=dry_run)
    reply.data = msgspec.structs.asdict(done)
    verb = "Would remove" if dry_run else "Removed"
    lines = [f"{verb} {name}, which has landed" for name in done.removed]
    lines += [f"{verb} {folder}, which is over {saved.KEPT_DAYS} days old" for folder in done.expired]
    lines += [f"{verb} the container {name}, which a crash had left" for name in done.containers]
    lines += [f"Kept {name}: {cause}" for name, cause in done.kept.items()]
    reply.line("\n".join(lines) or "Nothing to remove.")
