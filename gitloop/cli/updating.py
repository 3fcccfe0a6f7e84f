"""diff and update."""

import os
from pathlib import Path
from typing import Annotated

import typer

from gitloop.cli.options import Context, Target, begin, landable, refuse_names_with_all, words_of
from gitloop.cli.results import report
from gitloop.git import trees
from gitloop.git.cli import Git, hand_over
from gitloop.git.repo import Repo
from gitloop.landing import contribution
from gitloop.landing import update as updating
from gitloop.publish import unpushed
from gitloop.tasks import lookup, places, record


def diff(
    context: Context,
    # For help and completion; its value is among the words for git.
    name: Annotated[str | None, landable("A task, branch or worktree. Default: this one.")] = None,
    target: Target = None,
) -> None:
    """Show all that a task would bring: commits, edits and untracked files. Other options go to `git diff`."""
    reply = context.obj
    repo = begin()
    name, options = _name_and_options(repo, words_of(context))
    place = places.named(repo, name, target)
    old, new = contribution.span(repo, place)
    if not reply.as_json:
        hand_over("diff", old, new, *options)
    git = Git(Path.cwd())
    reply.data = {
        "name": place.name,
        "base": old,
        "tree": new,
        "files": trees.changed_paths(repo, old, new),
        "patch": git.text("diff", "--no-color", "--no-ext-diff", old, new, *options),
    }


def _name_and_options(repo: Repo, words: list[str]) -> tuple[str | None, list[str]]:
    """The name may stand before or after git's options. Any other first word that is no path is a wrong name."""
    before_paths = words[: words.index("--")] if "--" in words else words
    plain = [word for word in before_paths if not word.startswith("-")]
    name = next((word for word in plain if lookup.resolve(repo, word)), None)
    if name is None and plain[:1] == words[:1] and plain and not os.path.lexists(plain[0]):
        name = plain[0]
    options = list(words)
    if name is not None:
        options.remove(name)
    return name, options


def update(
    context: Context,
    names: Annotated[list[str] | None, landable("Tasks or worktrees. Default: this one.", "[NAME...]")] = None,
    every: Annotated[bool, typer.Option("--all", help="Update every task, but for those of a run.")] = False,
    target: Target = None,
) -> None:
    """Merge the target into a task, and keep its uncommitted work."""
    reply = context.obj
    refuse_names_with_all(context)
    repo = begin()
    if every:
        own = (task for task in record.ready(repo) if not task.assignment and target in (None, task.target))
        chosen = [places.of_task(repo, task) for task in own]
    else:
        chosen = [places.named(repo, name, target) for name in names or [places.name_here(repo, target)]]
        for place in chosen:
            places.head_of(repo, place)
            places.require_worktree(place)
    for each in dict.fromkeys(place.target for place in chosen if repo.branch(place.target)):
        unpushed.warn_of_remote(repo, each)
    reply.data["results"] = []
    for place in chosen:
        report(reply, updating.update(repo, place), alone=False)
    if not chosen:
        reply.line("There are no tasks to update.")
