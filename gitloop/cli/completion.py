"""The names that complete an argument. The shells' scripts are in `shells/`."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import typer

from gitloop.errors import LoopError
from gitloop.git import worktrees
from gitloop.git.repo import Repo


def _completer(names: Callable[[Repo, typer.Context], Iterable[str]]) -> Callable[[typer.Context, str], list[str]]:
    def matching(context: typer.Context, incomplete: str) -> list[str]:
        with suppress(LoopError):
            return [name for name in dict.fromkeys(names(Repo.discover(), context)) if name.startswith(incomplete)]
        return []

    return matching


def _tasks(repo: Repo) -> list[str]:
    return list(repo.refs("refs/gitloop/tasks/"))


def _branches(repo: Repo) -> list[str]:
    return [name for name in repo.refs("refs/heads/") if not name.startswith("loop/")]


def _detached(repo: Repo) -> list[str]:
    return [each.git_dir.name for each in worktrees.linked(repo) if not each.branch and not each.is_gate]


def _run_tasks(repo: Repo, context: typer.Context) -> Iterable[str]:
    from gitloop.runs.state import eventlog

    return eventlog.choose(repo, context.params.get("run")).state.tasks


def _approvable(repo: Repo, context: typer.Context) -> Iterable[str]:
    of_run = _run_tasks(repo, context) if repo.refs("refs/gitloop/runs/") else ()
    return [*of_run, *_tasks(repo), *_branches(repo)]


def _remotes(repo: Repo, _: typer.Context) -> Iterable[str]:
    from gitloop.git.remote import names

    return names(repo)


tasks = _completer(lambda repo, _: _tasks(repo))
branches = _completer(lambda repo, _: _branches(repo))
landable = _completer(lambda repo, _: [*_tasks(repo), *_branches(repo), *_detached(repo)])
restorable = _completer(lambda repo, _: (key.partition("/")[0] for key in repo.refs("refs/gitloop/saved/")))
runs = _completer(lambda repo, _: repo.refs("refs/gitloop/runs/"))
run_tasks = _completer(_run_tasks)
approvable = _completer(_approvable)
remotes = _completer(_remotes)
