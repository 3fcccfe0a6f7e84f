"""What the commands share."""

from typing import Annotated

import typer

from gitloop.cli.reply import Reply
from gitloop.git.repo import Repo

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Target = Annotated[str | None, typer.Option("--target", metavar="BRANCH", help="The branch that work lands on.")]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Run checks even where they have passed before.")]
Run = Annotated[str | None, typer.Option("--run", metavar="RUN", help="Default: the one that is going, or the newest.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="The task's name.")]


def begin(context: typer.Context) -> tuple[Repo, Reply]:
    """The repository, with anything that a killed command left finished or undone."""
    from gitloop.landing import recovery

    repo = Repo.discover()
    recovery.recover(repo)
    return repo, context.obj
