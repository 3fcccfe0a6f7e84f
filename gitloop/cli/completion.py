"""The words that may come next on a command line. The shells' scripts are in `shells/`."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import click

from gitloop import progress
from gitloop.errors import LoopError
from gitloop.git.repo import Repo

Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def complete(app: click.Group, words: list[str], incomplete: str) -> list[str]:
    """Nothing stands for file names."""
    from click.shell_completion import ShellComplete

    progress.listen(progress.Listener())
    items = ShellComplete(app, {}, "git loop", "").get_completions(words, incomplete)
    return [item.value for item in items if item.type == "plain"]


def _completer(names: Callable[[Repo, click.Context], Iterable[str]]) -> Completer:
    def matching(context: click.Context, _: click.Parameter, incomplete: str) -> list[str]:
        with suppress(LoopError):
            return [name for name in dict.fromkeys(names(Repo.discover(), context)) if name.startswith(incomplete)]
        return []

    return matching


def _tasks(repo: Repo) -> list[str]:
    return list(repo.refs("refs/gitloop/tasks/"))


def _branches(repo: Repo) -> list[str]:
    return [name for name in repo.refs("refs/heads/") if not name.startswith("loop/")]


def _run_tasks(repo: Repo, context: click.Context) -> Iterable[str]:
    from gitloop.runs import eventlog

    return eventlog.choose(repo, context.params.get("run")).state.tasks


def _remotes(repo: Repo, _: click.Context) -> Iterable[str]:
    from gitloop.git.remote import names

    return names(repo)


tasks = _completer(lambda repo, _: _tasks(repo))
branches = _completer(lambda repo, _: _branches(repo))
landable = _completer(lambda repo, _: [*_tasks(repo), *_branches(repo)])
restorable = _completer(lambda repo, _: (key.partition("/")[0] for key in repo.refs("refs/gitloop/saved/")))
runs = _completer(lambda repo, _: repo.refs("refs/gitloop/runs/"))
run_tasks = _completer(_run_tasks)
remotes = _completer(_remotes)
