"""The list of commands."""

from collections.abc import Callable
from copy import copy
from typing import Annotated

import typer

from gitloop import __version__
from gitloop.cli import declaring, demo, escapes, landing, receipts, reports, runs, setup, steering, surface, tasks
from gitloop.cli.reply import Reply
from gitloop.errors import UsageError, command

app = typer.Typer(
    help="Many workers, one repository, and a target branch that only moves to what passed its checks.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

function: Callable[..., None]
for panel, functions in {
    "Every day": (tasks.start, tasks.status, landing.check, landing.land, landing.rollback),
    "Runs": (runs.run, runs.resume, runs.tail, steering.next_task),
    "Steering a run": (
        steering.pause,
        steering.halt,
        steering.approve,
        steering.reject,
        steering.block,
        steering.skip,
        steering.rework,
        steering.replan,
    ),
    "Receipts": (receipts.log, receipts.show),
    "Tidying": (tasks.drop, tasks.restore, tasks.gc),
    "Setting up": (setup.init, setup.hooks, setup.doctor, demo.demo),
}.items():
    for function in functions:
        app.command(function.__name__.removesuffix("_task"), rich_help_panel=panel)(function)

escape = typer.Typer(help="Trace a bug that got past the gate, and make the gate catch it next time.")
for function in (
    escapes.suspects,
    declaring.declare,
    declaring.learn,
    declaring.retire,
    escapes.replay,
    escapes.backfill,
    reports.report,
):
    escape.command()(function)
app.add_typer(escape, name="escape", rich_help_panel="Escapes")

audit = typer.Typer()
audit.callback(invoke_without_command=True)(surface.surface)
for function in (surface.exclude, surface.include, surface.query):
    audit.command()(function)
app.add_typer(audit, name="surface", rich_help_panel="Escapes")


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    if version:
        context.obj.line(f"gitloop {__version__}")
        raise typer.Exit


def run(args: list[str], reply: Reply) -> None:
    if args[:1] == ["--json"]:
        args = [*args[1:], "--json"]
    named = [each for each in app.registered_commands if each.name == reply.command]
    chosen = copy(app)
    if named and args[0] == reply.command:  # typer spends a millisecond or two on each command that it is given
        chosen.registered_commands, chosen.registered_groups = named, []
    try:
        status = chosen(args or ["-h"], prog_name="git loop", standalone_mode=False, obj=reply)
    except typer.TyperException as error:
        where = getattr(error, "ctx", None)
        path = where.command_path.split()[2:] if where else [reply.command] * bool(named)
        raise UsageError("bad-usage", error.format_message(), command("git", "loop", *path, "-h")) from None
    if status == 130:  # typer turns Ctrl-C into a return value
        raise KeyboardInterrupt
