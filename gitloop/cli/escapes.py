"""escape suspects."""

from typing import Annotated

import typer

from gitloop.cli.options import Json
from gitloop.cli.reply import Reply, one_line
from gitloop.errors import command
from gitloop.escapes import fix as fixes
from gitloop.escapes import suspects as ranking
from gitloop.git.repo import Repo

_SHOWN = 5


def suspects(
    context: typer.Context,
    fix: Annotated[
        str | None, typer.Argument(metavar="FIX", help="A commit, task or branch. Default: the work here.")
    ] = None,
    diff_only: Annotated[bool, typer.Option("--diff-only", help="Ignore the fix's message.")] = False,
    check: Annotated[
        str | None,
        typer.Option("--check", metavar="NAME", help="Bisect the landings with this check and the fix's tests."),
    ] = None,
    json: Json = False,
) -> None:
    """Rank the commits that may have brought in the bug that a fix corrects."""
    reply: Reply = context.obj
    repo = Repo.discover()  # it only reads, so it leaves recovery to other commands
    found = ranking.suspects(repo, fixes.resolve(repo, fix), diff_only=diff_only, check=check)
    reply.data = {"suspects": found}
    for each in found[:_SHOWN]:
        landed = f" (landed as {each.landing}, receipt {each.receipt})" if each.receipt else ""
        reply.line(f"{each.confidence:4.0%}  {each.commit[:12]}  {one_line(each.subject)}{landed}")
        for evidence in each.evidence:
            reply.line(f"        {evidence.text}")
    if found:
        reply.suggest(command("git", *(["loop"] if found[0].receipt else []), "show", found[0].commit[:12]))
    else:
        reply.line("No suspect: the fix touches no existing line, and takes up no rare name.")
