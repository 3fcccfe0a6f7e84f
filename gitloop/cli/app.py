"""The list of commands. To add one, write a typed function in a module here, and name it below."""

import typer
from typer.core import TyperOption

from gitloop import __version__
from gitloop.cli.groups import BadUsage, LazyGroup, asks_for_json
from gitloop.cli.reply import Reply
from gitloop.cli.shell import Shell
from gitloop.errors import UsageError, command

# By heading: each command's module and function.
_COMMANDS = {
    "Every day": [
        "tasks.start",
        "status.status",
        "landing.check",
        "landing.land",
        "approve.approve",
        "landing.rollback",
    ],
    "Worktrees": [
        "switch.switch",
        "updating.diff",
        "updating.update",
        "tasks.adopt",
        "tasks.drop",
        "tasks.restore",
        "gc.gc",
    ],
    "Setting up": [
        "setup.init",
        "editing.shell_init",
        "setup.hooks",
        "setup.doctor",
        "editing.completion",
        "editing.schema",
        "demo.demo",
    ],
    "Receipts, teams": ["receipts.log", "receipts.show", "proposing.propose", "sharing.sync", "sharing.verify"],
    "Escapes": ["app.escape", "surface.surface", "probing.probe"],
    "Runs": ["runs.run", "runs.resume", "runs.tail", "steering.next_task", "dashboard.serve", "council.council"],
    "Steering a run": [
        f"steering.{name}" for name in ("pause", "halt", "reject", "approval", "block", "skip", "rework", "replan")
    ],
}
_ESCAPE_COMMANDS = {
    "From a fix to a record": ["escapes.suspects", "declaring.declare", "declaring.learn"],
    "The ledger": ["reports.report", "replaying.replay", "escapes.backfill", "declaring.retire"],
}


def _print_version(context: typer.Context, _: object, is_asked: bool) -> None:
    if is_asked and not context.resilient_parsing:
        typer.echo(f"gitloop {__version__}")
        raise typer.Exit


escape = LazyGroup(
    _ESCAPE_COMMANDS,
    described=list(_ESCAPE_COMMANDS),
    help="Trace a bug that got past the gate, and make the gate catch it next time.",
)
app = LazyGroup(
    _COMMANDS,
    described=["Every day"],
    help="Many workers, one repository, and a target branch that only moves to what passed its checks.",
    epilog="New here? `git loop init` sets a project up, and `git loop demo` gives a tour. Every command takes -h.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    params=[
        TyperOption(
            param_decls=["--version"],
            is_flag=True,
            is_eager=True,
            expose_value=False,
            callback=_print_version,
            help="Print the version.",
        )
    ],
)


def run(args: list[str], reply: Reply) -> None:
    reply.as_json = asks_for_json(app, args)
    if args[:1] == ["--json"]:
        args = args[1:] or ["--json"]
    try:
        with app.make_context("git loop", args or ["-h"], obj=reply) as context:
            context.meta["shell"] = Shell()
            app.invoke(context)
    except typer.Exit:
        return
    except typer.Abort:  # Ctrl-C or Ctrl-D at a question
        raise KeyboardInterrupt from None
    except BadUsage as error:
        path = error.ctx.command_path.split()[2:] if error.ctx else []
        raise UsageError("bad-usage", error.format_message(), command("git", "loop", *path, "-h")) from None
