"""approve: a change that is held, or a run's task that waits."""

from typing import Annotated

import typer

from gitloop.cli import completion, steering
from gitloop.cli.landing import land_and_report
from gitloop.cli.options import Context, Run, begin, via
from gitloop.errors import LoopError, UsageError, command, listing
from gitloop.gate import holds
from gitloop.gate.change import Options
from gitloop.git.repo import Repo
from gitloop.landing import by_name, recovery
from gitloop.runs import controls
from gitloop.runs.state import eventlog
from gitloop.tasks import lookup
from gitloop.tasks import record as tasks


def approve(
    context: Context,
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[TASK]",
            help="A task, a branch or a run's task. Default: the only one that is waiting.",
            autocompletion=completion.approvable,
        ),
    ] = None,
    run: Run = None,
) -> None:
    """Approve what a hold showed, and land the change."""
    repo = Repo.discover()
    recovery.refuse_from_inside(repo)
    key = _held_outside_runs(repo, name) if run is None else None
    if key:
        repo = begin()
        verdict = holds.answer(repo, key, None, approved=via())
        land_and_report(context, repo, by_name.pin_all(repo, [verdict.name], Options.from_flags(verdict.options)))
        return
    log = steering.open_run(run, name)
    steering.applied(context, log, f"{controls.approve(log, name, via())} is approved.")


def _held_outside_runs(repo: Repo, name: str | None) -> str | None:
    """The key of its verdict. None leaves it to a run, whose waiting tasks come first."""
    if any(_waits(log, name) for log in eventlog.unfinished(repo)):
        return None
    shown = {verdict.name: key for key, verdict in holds.shown(repo).items()}
    if name is not None:
        return _named(repo, name, shown)
    if len(shown) > 1:
        look = command("git", "loop", "check", next(iter(shown)))
        raise UsageError("bad-usage", f"Several changes are held: {listing(shown)}. Name one.", look)
    if not shown and not repo.refs(eventlog.PREFIX):
        raise UsageError("unknown-run", "No change is held, and there is no run yet.", "git loop status")
    return next(iter(shown.values()), None)


def _waits(log: eventlog.EventLog, name: str | None) -> bool:
    run = log.state
    waiting = (each for each, task in run.tasks.items() if task.awaits_approval)
    return any(name in (None, each, run.name(each)) for each in waiting)


def _named(repo: Repo, name: str, shown: dict[str, str]) -> str | None:
    ref = lookup.resolve(repo, name)
    if not ref:
        if repo.refs(eventlog.PREFIX):
            return None
        raise lookup.unknown_branch(repo, name)
    name = lookup.name_of(repo, ref)
    task = tasks.of_ref(repo, ref)
    if name in shown or (task and task.assignment):
        return shown.get(name)
    message = f"No hold has been shown for {name} as it is now, so there is nothing to approve yet."
    raise LoopError("not-applicable", message, command("git", "loop", "check", name))
