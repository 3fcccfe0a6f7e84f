"""start, adopt, drop and restore."""

import os
import shutil
from collections.abc import Iterator
from itertools import takewhile
from typing import Annotated

import typer

from gitloop.checks.run.provision import SetupFailed
from gitloop.cli import completion
from gitloop.cli.options import Context, Target, begin, refuse_names_with_all, shell_of, words_of
from gitloop.cli.reply import Reply
from gitloop.errors import Blocked, UsageError, command, listing
from gitloop.git import target as targets
from gitloop.git import worktrees
from gitloop.git.repo import Repo
from gitloop.git.worktrees import Worktree
from gitloop.process import signals
from gitloop.publish import unpushed
from gitloop.tasks import adopt as adopting
from gitloop.tasks import expiry, lookup, markers, naming, places, record, remove, scripts, task_locks
from gitloop.tasks import restore as restoring
from gitloop.tasks import start as starting


def start(
    context: Context,
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="The task's name. With --branch, it may be left out.")
    ] = None,
    program: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="A program to run in the new worktree.")
    ] = None,
    rev: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="TASK|REV",
            help="Stack it on that task, or begin at that commit.",
            autocompletion=completion.landable,
        ),
    ] = None,
    branch: Annotated[
        str | None, typer.Option("--branch", metavar="NAME", help="The branch to make. Default: loop/NAME.")
    ] = None,
    intent: Annotated[str | None, typer.Option("--intent", metavar="TEXT", help="What the task is for.")] = None,
    fix: Annotated[bool, typer.Option("--fix", help="It fixes a bug, so it must declare the bug's origin.")] = False,
    no_setup: Annotated[bool, typer.Option("--no-setup", help="Don't run setup, such as to repair it.")] = False,
    target: Target = None,
) -> None:
    """Make a task: a branch and a worktree. Prints the worktree's path."""
    reply = context.obj
    name, program = _name_and_program(context, name, program or [], branch)
    repo = begin()
    parent = starting.parent_meant_by(repo, rev)
    target = targets.choose(repo, target or (parent.target if parent else None))
    unpushed.warn_of_remote(repo, target)
    try:
        task, worktree = starting.start(
            repo, name, target, rev, intent, fix=fix, branch=branch, with_setup=not no_setup
        )
    except SetupFailed as failure:
        words = [word for word in takewhile("--".__ne__, words_of(context)) if word != "--json"]
        failure.next.append(command("git", "loop", "start", "--no-setup", *(words or [name])))
        raise
    _introduce(context, repo, task, worktree)
    if program:
        _run(reply, program, scripts.environment(repo, task, worktree.path), worktree)
    else:
        reply.path(worktree.path)


def _name_and_program(
    context: Context, name: str | None, program: list[str], branch: str | None
) -> tuple[str, list[str]]:
    words = words_of(context)
    after_dashes = words[words.index("--") + 1 :] if "--" in words else []
    if name is not None and after_dashes == [name, *program] and (branch or program):
        name, program = None, after_dashes
    if name is None and not branch:
        context.fail("Missing argument 'NAME'.")
    name = naming.nearest_name(branch or "") if name is None else name
    if program and program != after_dashes:
        context.fail("A task has one name. To run a program in it, put -- before the program.")
    if program and "/" not in program[0] and not shutil.which(program[0]):
        raise UsageError(
            "bad-usage", f'There is no program "{program[0]}" on PATH.', command("git", "loop", "start", name)
        )
    return name, program


def _run(reply: Reply, program: list[str], env: dict[str, str], worktree: Worktree) -> None:
    """gitloop becomes the program, so that the terminal, signals and the exit status are the program's own."""
    if reply.as_json:
        reply.close()
        os.dup2(2, 1)  # stdout has its one object
    os.chdir(worktree.path)
    try:
        signals.exec_program(program, env)
    except OSError as error:
        message = f"The task is made, but {program[0]} can't be run there: {error.strerror}."
        raise Blocked("os-error", message, command("cd", worktree.path)) from None


def _facts(task: record.Task, worktree: Worktree) -> dict[str, object]:
    return {"name": task.name, "branch": task.branch, "target": task.target, "path": worktree.path, "port": task.port}


def _introduce(context: Context, repo: Repo, task: record.Task, worktree: Worktree) -> None:
    reply = context.obj
    reply.data = _facts(task, worktree)
    verb = "propose" if repo.setting("loop.remote") else "land"
    reply.next = [command("cd", worktree.path), command("git", "loop", verb, task.name)]
    stacked = f", stacked on {task.parent.name}" if task.parent else ""
    reply.say(f"✓ {task.name}: branch {task.branch}{stacked}, port {task.port}. Commit there, then: {reply.next[1]}")
    shell_of(context).go(repo, worktree.path)


def adopt(
    context: Context,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PATH|BRANCH...]", help="Default: this worktree.", autocompletion=completion.branches),
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Adopt every worktree that is no task.")] = False,
    target: Target = None,
) -> None:
    """Make tasks of worktrees or branches that are there already."""
    reply = context.obj
    refuse_names_with_all(context)
    repo = begin()
    if every:
        chosen = list(_adoptable(reply, repo, targets.choose(repo, target)))
    else:
        if not names and worktrees.current(repo) in (None, worktrees.main(repo)):
            context.fail("Name the worktrees or branches to adopt, or run this in one of those worktrees.")
        chosen = [adopting.choose(repo, name, target) for name in names or [places.name_here(repo, target)]]
    reply.data["tasks"] = []
    for place in chosen:
        task, worktree = adopting.adopt(repo, place, by_name=not every)
        reply.data["tasks"].append(_facts(task, worktree))
        what = "a task already" if place.task else "adopted"
        reply.line(f"✓ {task.name}: {what}, on branch {task.branch}, in {worktree.path}")
    if not chosen:
        reply.line("There is no worktree to adopt.")
    elif every:
        reply.line("A task's worktree and branch are removed only when you land or drop it by name.")
    else:
        reply.line("When a task lands, its worktree and its branch are removed. `land --keep` keeps them.")
    reply.next = ["git loop status"]


def _adoptable(reply: Reply, repo: Repo, target: str) -> Iterator[places.Place]:
    for place in places.others(repo, target):
        try:
            adopting.refuse_if_unfit(repo, place)
            yield place
        except UsageError as error:
            reply.warn(f"Left out {place.name}. {error.message}")


def drop(
    context: Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The task's name.", autocompletion=completion.tasks)],
) -> None:
    """Remove a task, after saving its commits, edits and ignored files."""
    from gitloop.landing import dropping

    reply = context.obj
    repo = begin()
    task = lookup.require(repo, name)
    task_locks.refuse_if_worked_on(repo, task)
    with shell_of(context).stepping_out(repo, task.target) as outside:
        worktree = markers.worktree_of(outside, task)
        in_use = remove.in_use(worktree) if worktree and worktree.path != outside.top else None
        removed = remove.remove(outside, task, "dropped")
        warning = dropping.call_off_landings(outside, task)
    if warning:
        reply.warn(warning)
    if in_use:
        reply.warn(f"Its worktree has been removed, although {in_use}.")
    reply.data = {"name": task.name, "ref": removed.ref, "folder": removed.folder}
    reply.line(f"✓ {task.name}: dropped. Its work is saved as {removed.ref}")
    if removed.folder:
        reply.line(f"  Its ignored files stay for {expiry.KEPT_DAYS} days in {removed.folder}")
    if removed.installs:
        reply.line(f"  Installs and build output stay for a day at most: {listing(removed.installs)}")
    reply.next = [command("git", "loop", "restore", task.name)]
    if outside.top and not outside.top.exists():
        reply.warn(f"You were standing in it. Leave with: {command('cd', repo.common.parent)}")
    reply.line(f"  To undo: {reply.next[0]}")


def restore(
    context: Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The task's name.", autocompletion=completion.restorable)],
    no_setup: Annotated[bool, typer.Option("--no-setup", help="Don't run setup.")] = False,
) -> None:
    """Bring back a removed task as it was. Prints the worktree's path."""
    repo = begin()
    task, worktree = restoring.restore(repo, name, with_setup=not no_setup)
    _introduce(context, repo, task, worktree)
    context.obj.path(worktree.path)
