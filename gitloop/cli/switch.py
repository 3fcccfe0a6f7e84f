"""switch."""

import os
import sys
from pathlib import Path
from typing import Annotated

from gitloop.cli.options import Context, Target, begin, landable, shell_of
from gitloop.cli.reply import Reply
from gitloop.cli.shell import home_of
from gitloop.display.text import aligned, one_line
from gitloop.errors import UsageError
from gitloop.git import target as targets
from gitloop.git.repo import Repo
from gitloop.tasks import lookup, places, record


def switch(
    context: Context,
    name: Annotated[
        str | None, landable("A task, a worktree, the target, or - for the one before. Default: ask at a terminal.")
    ] = None,
    target: Target = None,
) -> None:
    """Go to a task or to the target's checkout. Without `shell-init`, print its path."""
    reply = context.obj
    shell = shell_of(context)
    repo = begin()
    target = targets.choose(repo, target)
    if name is None:
        name = _pick(reply, repo, target) if reply.may_ask and sys.stderr.isatty() else target
    if name == "-":
        folder = shell.previous(repo)
        if not folder:
            raise UsageError(
                "no-worktree", "There is no earlier worktree to go back to, or it has been removed.", "git loop status"
            )
    elif name == target:
        folder = home_of(repo, target)
    else:
        folder = places.require_worktree(places.named(repo, name, target)).path
    reply.data = {"name": _name_at(repo, folder), "path": folder}
    shell.go(repo, folder)
    if not shell.can_move:
        reply.path(folder)
        if sys.stdout.isatty():
            reply.say("To change folder, load `git loop shell-init` in your shell, and type `gitloop switch`.")


def _name_at(repo: Repo, folder: Path) -> str | None:
    worktree = lookup.worktree_named(repo, os.fspath(folder))
    return lookup.name_of(repo, lookup.ref_in(repo, worktree)) if worktree else None


def _pick(reply: Reply, repo: Repo, target: str) -> str:
    """By number, or by any part of a name."""
    every = [*(places.of_task(repo, task) for task in record.ready(repo)), *places.others(repo, target)]
    choices = {target: "the target's checkout"} | {place.name: _about(repo, place) for place in every if place.worktree}
    while len(choices) > 1:
        names = list(choices)
        for row in aligned([[f"{number:>3}", name, choices[name]] for number, name in enumerate(names, 1)]):
            reply.say(row)
        sys.stderr.write("Go to (a number or part of a name; Enter for 1): ")
        sys.stderr.flush()
        line = sys.stdin.readline()
        if not line:
            raise KeyboardInterrupt
        answer = line.strip() or "1"
        numbered = {str(number): name for number, name in enumerate(names, 1)}
        if answer in choices or answer in numbered:
            return numbered.get(answer, answer)
        choices = {name: choices[name] for name in names if answer.casefold() in name.casefold()} or choices
    return next(iter(choices))


def _about(repo: Repo, place: places.Place) -> str:
    head = repo.ref(place.ref)
    return one_line((place.task and place.task.intent) or (repo.subject(head) if head else ""), 60)
