"""The list of commands. Each is imported only when it is asked for, since starting up is most of a quick one's time."""

from importlib import import_module
from typing import Any

import click

from gitloop import __version__
from gitloop.cli.reply import Reply
from gitloop.errors import UsageError, command, did_you_mean

# By heading: each command's module and function.
_COMMANDS = {
    "Every day": ["tasks.start", "status.status", "landing.check", "landing.land", "landing.rollback"],
    "Runs": ["runs.run", "runs.resume", "runs.tail", "steering.next_task", "dashboard.serve", "council.council"],
    "Steering a run": [
        f"steering.{name}"
        for name in ("pause", "halt", "approve", "reject", "approval", "block", "skip", "rework", "replan")
    ],
    "Receipts": ["receipts.log", "receipts.show", "sharing.sync", "sharing.verify"],
    "Escapes": ["app.escape", "surface.surface"],
    "Tidying": ["tasks.drop", "tasks.restore", "tasks.gc"],
    "Setting up": ["setup.init", "setup.hooks", "setup.doctor", "editing.completion", "editing.schema", "demo.demo"],
}
_ESCAPE_COMMANDS = {
    "From a fix to a record": ["escapes.suspects", "declaring.declare", "declaring.learn"],
    "The ledger": ["reports.report", "escapes.replay", "escapes.backfill", "declaring.retire"],
}


def _name(path: str) -> str:
    return path.partition(".")[2].removesuffix("_task")


class _Lazy(click.Group):
    def __init__(self, headings: dict[str, list[str]], **settings: Any) -> None:
        super().__init__(**settings)
        self.headings = headings
        self.paths = {_name(path): path for paths in headings.values() for path in paths}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.paths)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module, _, function = self.paths.get(cmd_name, "").partition(".")
        return getattr(import_module(f"gitloop.cli.{module}"), function) if module else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in self.paths and not ctx.resilient_parsing:
            ctx.fail(f'There is no command "{args[0]}"{did_you_mean(args[0], self.paths)}.')
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, paths in self.headings.items():
            commands = {name: self.get_command(ctx, name) for name in map(_name, paths)}
            with formatter.section(heading):
                formatter.write_dl(
                    [(name.ljust(8), each.get_short_help_str(200)) for name, each in commands.items() if each]
                )


escape = _Lazy(
    _ESCAPE_COMMANDS,
    no_args_is_help=False,
    help="Trace a bug that got past the gate, and make the gate catch it next time.",
)
app = _Lazy(
    _COMMANDS,
    no_args_is_help=False,
    help="Many workers, one repository, and a target branch that only moves to what passed its checks.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
click.version_option(__version__, message="gitloop %(version)s", help="Print the version.")(app)


def run(args: list[str], reply: Reply) -> None:
    if args[:1] == ["--json"]:
        args = [*args[1:], "--json"]
    try:
        with app.make_context("git loop", args or ["-h"], obj=reply) as context:
            app.invoke(context)
    except click.exceptions.Exit:
        return
    except click.UsageError as error:
        path = error.ctx.command_path.split()[2:] if error.ctx else []
        raise UsageError("bad-usage", error.format_message(), command("git", "loop", *path, "-h")) from None
