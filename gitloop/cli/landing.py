"""check, land and rollback."""

from functools import partial
from typing import Annotated

import typer

from gitloop.cli.options import Json, NoCache, Target, begin
from gitloop.cli.results import report
from gitloop.errors import UsageError
from gitloop.git import target as targets
from gitloop.landing import requests
from gitloop.landing.ticket import name_here
from gitloop.runs import landed


def check(
    context: typer.Context,
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="A task or branch. Default: this worktree's.")
    ] = None,
    no_cache: NoCache = False,
    target: Target = None,
    json: Json = False,
) -> None:
    """Give the verdict that land would give, without landing."""
    repo, reply = begin(context)
    report(
        reply, requests.check(repo, name_here(repo, target) if name is None else name, target, use_cache=not no_cache)
    )


def land(
    context: typer.Context,
    names: Annotated[
        list[str] | None, typer.Argument(metavar="NAME", help="Tasks or branches. Default: this worktree's.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Land every task, oldest first.")] = False,
    approve: Annotated[bool, typer.Option("--approve", help="Let a change to protected files or tests land.")] = False,
    keep: Annotated[bool, typer.Option("--keep", help="Keep the task's worktree and branch.")] = False,
    no_cache: NoCache = False,
    target: Target = None,
    json: Json = False,
) -> None:
    """Merge, check, and move the target if the checks pass."""
    if every and approve:
        raise UsageError(
            "bad-usage", "--all --approve would approve changes unseen. Approve them by name.", "git loop land --all"
        )
    if every and names:
        raise UsageError("bad-usage", "Give names or --all, not both.", "git loop land --all")
    repo, reply = begin(context)
    reply.data["results"] = []
    if every:
        names = requests.every_task(repo, target)
        if not names:
            reply.line(f"There are no tasks to land on {targets.choose(repo, target)}.")
            return
    chosen = names or [name_here(repo, target)]
    approver = repo.identity() if approve else None
    requests.land(repo, chosen, target, partial(report, reply), approver=approver, keep=keep, use_cache=not no_cache)
    landed.reconcile_all(repo)  # one of these may have been a run's task


def rollback(
    context: typer.Context,
    rev: Annotated[
        str | None, typer.Argument(metavar="REV", help="Any commit of the landing, or its name. Default: the newest.")
    ] = None,
    target: Target = None,
    json: Json = False,
) -> None:
    """Revert a whole landing, through the gate."""
    repo, reply = begin(context)
    result = requests.rollback(repo, rev, target)
    report(reply, result, status=0 if result.outcome == "rolled-back" else None)
