"""What the commands share."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gitloop.cli import completion
from gitloop.cli.reply import Reply
from gitloop.cli.shell import Shell
from gitloop.errors import LoopError, UsageError
from gitloop.git.repo import Repo


class Context(typer.Context):
    """Every command's first parameter."""

    obj: Reply


def shell_of(context: Context) -> Shell:
    shell: Shell = context.meta["shell"]
    return shell


def words_of(context: Context) -> list[str]:
    """What was typed after the command's name, or for `diff` what is meant for git. The parser drops a `--`."""
    words: list[str] = context.meta["words"]
    return words


Target = Annotated[
    str | None,
    typer.Option(
        "--target", metavar="BRANCH", help="The branch that work lands on.", autocompletion=completion.branches
    ),
]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Run checks even where they have passed before.")]
Cluster = Annotated[
    str | None,
    typer.Option("--cluster", metavar="ADDRESS", help="A Dask scheduler, or `local`. Default: loop.cluster."),
]
Run = Annotated[
    str | None,
    typer.Option(
        "--run", metavar="RUN", help="Default: the one that is going, or the newest.", autocompletion=completion.runs
    ),
]


def landable(help: str, metavar: str = "[NAME]") -> Any:
    """An argument that names a task, a branch or a worktree."""
    return typer.Argument(metavar=metavar, help=help, autocompletion=completion.landable)


def refuse_names_with_all(context: Context) -> None:
    if context.params["every"] and context.params["names"]:
        raise UsageError("bad-usage", "Give names or --all, not both.", f"{context.command_path} --all")


def begin(*, acts_on_newest: bool = False) -> Repo:
    """The repository, with anything that a killed command left finished or undone, and plain merges judged."""
    from gitloop.git import relink
    from gitloop.install import hooks
    from gitloop.landing import recovery
    from gitloop.tasks import absent

    try:
        repo = Repo.discover()
    except UsageError as error:
        if error.code != "not-a-repository" or not absent.find_from_inside(Path.cwd()):
            raise
        repo = Repo.discover()
    if "GITLOOP_SCRATCH" in os.environ and (repo.caller_is_worker or repo.is_checking_caller):
        raise UsageError("worker-forbidden", "`git loop` doesn't work in a sandbox or a container.", "git status")
    relink.refuse_if_in_a_copy(repo)
    missed = recovery.recover(repo)
    hooks.keep_working(repo, has_missed=bool(missed))
    undone = next((each for each in missed if each.outcome == "rolled-back"), None)
    if undone and acts_on_newest:
        message = f"The merge of {undone.name} has just been undone, so nothing else is. To go further back, name it."
        raise LoopError("check-failed", message, "git loop log")
    return repo


def refresh_pull_requests(repo: Repo) -> None:
    if repo.refs("refs/gitloop/proposals/") and not repo.caller_is_worker:
        from gitloop.publish import pull_requests  # it loads an HTTP client

        pull_requests.refresh(repo)


def via() -> Literal["terminal", "neither"]:
    """Where an approval on this command line comes from. An agent's shell has no terminal as a rule."""
    return "terminal" if os.isatty(0) else "neither"
