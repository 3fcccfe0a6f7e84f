"""What the commands share."""

import os
from collections.abc import Callable
from pathlib import Path

import click

from gitloop.cli import completion
from gitloop.errors import UsageError
from gitloop.git.repo import Repo

FILE = click.Path(readable=False, path_type=Path)
json_option = click.option("--json", is_flag=True, expose_value=False, help="Print one JSON object.")
target_option = click.option(
    "--target", metavar="BRANCH", help="The branch that work lands on.", shell_complete=completion.branches
)
no_cache_option = click.option("--no-cache", is_flag=True, help="Run checks even where they have passed before.")
cluster_option = click.option(
    "--cluster", metavar="ADDRESS", help="A Dask scheduler, or `local`. Default: loop.cluster."
)
run_option = click.option(
    "--run", metavar="RUN", help="Default: the one that is going, or the newest.", shell_complete=completion.runs
)


def subcommand(function: Callable[..., None]) -> click.Command:
    """A command that is given the reply, and takes --json, which the entry point has already acted on."""
    made = click.command(function.__name__.removesuffix("_task"))(click.pass_obj(function))
    return json_option(made)


def begin() -> Repo:
    """The repository, with anything that a killed command left finished or undone."""
    from gitloop.git import relink
    from gitloop.landing import recovery

    repo = Repo.discover()
    if "GITLOOP_SCRATCH" in os.environ and (repo.caller_is_worker or repo.is_checking_caller):
        raise UsageError("worker-forbidden", "`git loop` doesn't work in a sandbox or a container.", "git status")
    relink.refuse_if_in_a_copy(repo)
    recovery.recover(repo)
    return repo
